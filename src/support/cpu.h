/* The run-time choice between special instructions and their portable twins. */
#pragma once

#include <stdbool.h>

/* WATTSPAN_PORTABLE=1 turns off every CPU-specific path, so that tests can run both. */
bool ws_cpu_portable_only(void);

/* Marks the twin of a function that is compiled to count and shift bits in one instruction each.
 * It may be called only if ws_cpu_has_bit_instructions(). */
#if defined(__x86_64__)
#define WS_BIT_INSTRUCTIONS __attribute__((target("bmi,bmi2,lzcnt")))
#else
#define WS_BIT_INSTRUCTIONS
#endif

bool ws_cpu_has_bit_instructions(void);

/* The same for a twin that works on four doubles at once. It rounds as the portable one does. */
#if defined(__x86_64__)
#define WS_WIDE_VECTORS __attribute__((target("avx")))
#else
#define WS_WIDE_VECTORS
#endif

bool ws_cpu_has_wide_vectors(void);
