#include "support/checksum.h"

#include "support/cpu.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_SUPPORTED() __builtin_cpu_supports("sse4.2")

CRC_TARGET static inline uint32_t crc_word(uint32_t crc, uint64_t word) {
    return (uint32_t)_mm_crc32_u64(crc, word);
}

CRC_TARGET static inline uint32_t crc_byte(uint32_t crc, uint8_t byte) {
    return _mm_crc32_u8(crc, byte);
}
#elif defined(__aarch64__)
#include <sys/auxv.h>
#define CRC_TARGET
#define CRC_SUPPORTED() (getauxval(AT_HWCAP) & HWCAP_CRC32)

static inline uint32_t crc_word(uint32_t crc, uint64_t word) {
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}

static inline uint32_t crc_byte(uint32_t crc, uint8_t byte) {
    __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
    return crc;
}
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
enum { LANE = 256 };

/* What each byte of a checksum becomes after a lane of zeros. */
static uint32_t past_lane[4][256];

static uint32_t skip_lane(uint32_t crc) {
    return past_lane[0][crc & 0xff] ^ past_lane[1][crc >> 8 & 0xff] ^
           past_lane[2][crc >> 16 & 0xff] ^ past_lane[3][crc >> 24];
}

static inline uint64_t word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

CRC_TARGET static uint32_t update_by_instruction(uint32_t crc, const uint8_t *bytes, size_t size) {
    for (; size >= 3 * LANE; bytes += 3 * LANE, size -= 3 * LANE) {
        uint32_t second = 0;
        uint32_t third = 0;
        for (size_t i = 0; i < LANE; i += 8) {
            crc = crc_word(crc, word_at(bytes + i));
            second = crc_word(second, word_at(bytes + LANE + i));
            third = crc_word(third, word_at(bytes + 2 * LANE + i));
        }
        crc = skip_lane(skip_lane(crc) ^ second) ^ third;
    }
    /* The odd bytes go first, as the end of one word: zeros before them change nothing. Frames vary
     * in length, and a loop over the bytes would cost a mispredicted branch for each frame. */
    if (size >= 8) {
        size_t odd_bits = size % 8 * 8;
        crc = crc_word(0, (word_at(bytes) ^ crc) << 1 << (63 - odd_bits)) ^
              (uint32_t)((uint64_t)crc >> odd_bits);
        bytes += size % 8;
        size -= size % 8;
    }
    for (; size >= 8; bytes += 8, size -= 8)
        crc = crc_word(crc, word_at(bytes));
    for (; size > 0; size--)
        crc = crc_byte(crc, *bytes++);
    return crc;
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
