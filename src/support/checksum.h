#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* CRC-32C (Castagnoli), by the CPU's instruction where it has one. */
uint32_t ws_crc32c(const void *bytes, size_t size);
uint32_t ws_crc32c_portable(const void *bytes, size_t size);

/* The rest is for a loop over many short pieces. It must be marked WS_CRC_INSTRUCTION, and may run
 * only if this is true. */
bool ws_crc_has_instruction(void);

/* From this size on, ws_crc32c is faster. */
enum { WS_CRC_SHORT = 768 };

#if defined(__x86_64__)
#define WS_CRC_INSTRUCTION __attribute__((target("sse4.2")))

WS_CRC_INSTRUCTION static inline uint64_t ws_crc_word(uint64_t crc, uint64_t word) {
    return __builtin_ia32_crc32di(crc, word);
}

WS_CRC_INSTRUCTION static inline uint32_t ws_crc_byte(uint32_t crc, uint8_t byte) {
    return __builtin_ia32_crc32qi(crc, byte);
}
#elif defined(__aarch64__)
#define WS_CRC_INSTRUCTION

static inline uint64_t ws_crc_word(uint64_t crc, uint64_t word) {
    __asm__(".arch_extension crc\n\tcrc32cx %w0, %w0, %x1" : "+r"(crc) : "r"(word));
    return crc;
}

static inline uint32_t ws_crc_byte(uint32_t crc, uint8_t byte) {
    __asm__(".arch_extension crc\n\tcrc32cb %w0, %w0, %w1" : "+r"(crc) : "r"(byte));
    return crc;
}
#endif

#ifdef WS_CRC_INSTRUCTION
static inline uint64_t ws_word_at(const uint8_t *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The checksum is the complement of this, begun with UINT32_MAX. */
WS_CRC_INSTRUCTION static inline uint32_t ws_crc_update(uint32_t crc, const uint8_t *bytes,
                                                        size_t size) {
    if (size < 8) {
#pragma GCC unroll 4
        for (size_t i = 0; i < size; i++)
            crc = ws_crc_byte(crc, bytes[i]);
        return crc;
    }
    /* The odd bytes go first, as the end of one word: zeros before them change nothing. Frames vary
     * in length, and a loop over the bytes would cost a mispredicted branch for each frame. */
    const uint8_t *end = bytes + size;
    size_t odd_bits = size % 8 * 8;
    uint64_t wide = ws_crc_word(0, (ws_word_at(bytes) ^ crc) << 1 << (63 - odd_bits)) ^
                    (uint64_t)crc >> odd_bits;
    for (bytes += size % 8; bytes != end; bytes += 8)
        wide = ws_crc_word(wide, ws_word_at(bytes));
    return (uint32_t)wide;
}
#endif
