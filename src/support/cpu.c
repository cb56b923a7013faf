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

bool ws_cpu_has_bit_instructions(void) {
    enum { UNKNOWN, ABSENT, PRESENT };
    static atomic_int answer;
    if (answer == UNKNOWN)
        answer = !ws_cpu_portable_only() && find_bit_instructions() ? PRESENT : ABSENT;
    return answer == PRESENT;
}
