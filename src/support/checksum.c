#include "support/checksum.h"

#include "support/cpu.h"

#include <pthread.h>
#include <string.h>

#if defined(__x86_64__)
#include <nmmintrin.h>
#define CRC_TARGET __attribute__((target("sse4.2")))
#define CRC_WORD(crc, word) (uint32_t) _mm_crc32_u64(crc, word)
#define CRC_SUPPORTED() __builtin_cpu_supports("sse4.2")
#elif defined(__aarch64__)
#include <sys/auxv.h>
static inline uint32_t crc_word(uint32_t crc, uint64_t word) {
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}
#define CRC_TARGET
#define CRC_WORD(crc, word) crc_word(crc, word)
#define CRC_SUPPORTED() (getauxval(AT_HWCAP) & HWCAP_CRC32)
#endif

static uint32_t table[256];
static uint32_t (*update)(uint32_t crc, const uint8_t *bytes, size_t size);
static pthread_once_t chosen = PTHREAD_ONCE_INIT;

static uint32_t update_by_table(uint32_t crc, const uint8_t *bytes, size_t size) {
    for (size_t i = 0; i < size; i++)
        crc = table[(crc ^ bytes[i]) & 0xff] ^ (crc >> 8);
    return crc;
}

#ifdef CRC_WORD
CRC_TARGET static uint32_t update_by_instruction(uint32_t crc, const uint8_t *bytes, size_t size) {
    for (; size >= 8; bytes += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, bytes, 8);
        crc = CRC_WORD(crc, word);
    }
    return update_by_table(crc, bytes, size);
}
#endif

static void choose(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1 ? 0x82f63b78U : 0);
        table[byte] = crc;
    }
    update = update_by_table;
#ifdef CRC_WORD
    if (!ws_cpu_portable_only() && CRC_SUPPORTED())
        update = update_by_instruction;
#endif
}

uint32_t ws_crc32c(const void *bytes, size_t size) {
    pthread_once(&chosen, choose);
    return ~update(UINT32_MAX, bytes, size);
}

uint32_t ws_crc32c_portable(const void *bytes, size_t size) {
    pthread_once(&chosen, choose);
    return ~update_by_table(UINT32_MAX, bytes, size);
}
