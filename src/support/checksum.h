#pragma once

#include <stddef.h>
#include <stdint.h>

/* CRC-32C (Castagnoli), by the CPU's instruction where it has one. */
uint32_t ws_crc32c(const void *bytes, size_t size);
uint32_t ws_crc32c_portable(const void *bytes, size_t size);
