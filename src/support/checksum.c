#include "support/checksum.h"

#include "support/cpu.h"

#include <pthread.h>
#include <stdatomic.h>

#if defined(__aarch64__)
#include <sys/auxv.h>
#define CRC_SUPPORTED() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#elif defined(WS_CRC_INSTRUCTION)
#define CRC_SUPPORTED() __builtin_cpu_supports("sse4.2")
#endif

typedef uint32_t update_function(uint32_t crc, const uint8_t *bytes, size_t size);

static uint32_t table[256];
static _Atomic(update_function *) chosen;

static uint32_t update_by_table(uint32_t crc, const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        crc = table[(crc ^ bytes[i]) & 0xff] ^ (crc >> 8);
    return crc;
}

#ifdef CRC_SUPPORTED
/* The instruction takes three cycles, but one can start in each, so three lanes run at once. */
enum { LANE = WS_CRC_SHORT / 3 };

/* What each byte of a checksum becomes after a lane of zeros. */
static uint32_t past_lane[4][256];

static uint32_t skip_lane(uint32_t crc) {
    return past_lane[0][crc & 0xff] ^ past_lane[1][crc >> 8 & 0xff] ^
           past_lane[2][crc >> 16 & 0xff] ^ past_lane[3][crc >> 24];
}

WS_CRC_INSTRUCTION static uint32_t update_by_instruction(uint32_t crc, const uint8_t *bytes,
                                                         size_t size) {
    for (; size >= 3 * LANE; bytes += 3 * LANE, size -= 3 * LANE) {
        uint64_t first = crc;
        uint64_t second = 0;
        uint64_t third = 0;
        for (size_t i = 0; i < LANE; i += 8) {
            first = ws_crc_word(first, ws_word_at(bytes + i));
            second = ws_crc_word(second, ws_word_at(bytes + LANE + i));
            third = ws_crc_word(third, ws_word_at(bytes + 2 * LANE + i));
        }
        crc = skip_lane(skip_lane((uint32_t)first) ^ (uint32_t)second) ^ (uint32_t)third;
    }
    return ws_crc_update(crc, bytes, size);
}
#endif

static void choose(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78U : 0);
        table[byte] = crc;
    }
    update_function *best = update_by_table;
#ifdef CRC_SUPPORTED
    if (!ws_cpu_portable_only() && CRC_SUPPORTED()) {
        static const uint8_t zeros[LANE];
        for (uint32_t i = 0; i < 4 * 256; i++)
            past_lane[i / 256][i % 256] =
                update_by_instruction(i % 256 << i / 256 * 8, zeros, LANE);
        best = update_by_instruction;
    }
#endif
    chosen = best;
}

static update_function *best_update(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!chosen)
        pthread_once(&once, choose);
    return chosen;
}

uint32_t ws_crc32c(const void *bytes, size_t size) {
    return ~best_update()(UINT32_MAX, bytes, size);
}

uint32_t ws_crc32c_portable(const void *bytes, size_t size) {
    best_update();
    return ~update_by_table(UINT32_MAX, bytes, size);
}

bool ws_crc_has_instruction(void) { return best_update() != update_by_table; }
