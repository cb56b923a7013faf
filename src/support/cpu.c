#include "support/cpu.h"

#include "support/system.h"

#include <stdatomic.h>

#if defined(__x86_64__)
#include <cpuid.h>
#endif

bool ws_cpu_portable_only(void) { return ws_env_flag("WATTSPAN_PORTABLE"); }

static bool find_bit_instructions(void) {
#if defined(__x86_64__)
    unsigned a;
    unsigned b;
    unsigned features;
    unsigned d;
    return __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
           __get_cpuid(0x80000001, &a, &b, &features, &d) && features & bit_LZCNT;
#else
    return false;
#endif
}

static bool find_wide_vectors(void) {
#if defined(__x86_64__)
    return __builtin_cpu_supports("avx");
#else
    return false;
#endif
}

static bool find_once(atomic_int *answer, bool find(void)) {
    enum { UNKNOWN, ABSENT, PRESENT };
    if (*answer == UNKNOWN)
        *answer = !ws_cpu_portable_only() && find() ? PRESENT : ABSENT;
    return *answer == PRESENT;
}

bool ws_cpu_has_bit_instructions(void) {
    static atomic_int answer;
    return find_once(&answer, find_bit_instructions);
}

bool ws_cpu_has_wide_vectors(void) {
    static atomic_int answer;
    return find_once(&answer, find_wide_vectors);
}
