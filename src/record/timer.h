/* A run's named timers, and the sums of those that accumulate. */
#pragma once

#include "record/run.h"

typedef enum ws_mistake {
    WS_STARTED_TWICE,
    WS_NOT_RUNNING,
    WS_RUNNING_AT_FINISH,
    WS_TOO_MANY_POINTS,
    WS_OPTION_CHANGED,
    WS_NO_CUDA,
    WS_SYNC_FAILED,
    WS_BAD_STEP,
    WS_NOTHING_TO_ANNOTATE
} ws_mistake;

struct wattspan_timer {
    /* One cache line has all that a stop needs: after real work, each line is a miss. */
    _Alignas(64) wattspan_run *run;
    uint64_t tag;
    uint32_t id;
    unsigned flags; /* enum ws_timer_flag */
    _Atomic int64_t sum;
    _Atomic uint64_t sum_calls;
    _Atomic int64_t sum_start; /* the earliest; 0 for none */

    const char *name;
    bool disabled; /* the user asked for one that logs nothing */
    struct wattspan_timer *older;
    atomic_uint mistakes_told;
    int64_t unreported; /* see metrics.c; under the drain's lock */
    ws_tally tally;     /* calls that found no room in a stream */
};

/* Why a name cannot be a timer's, or NULL. */
const char *ws_timer_name_fault(const char *name);

/* The name must have no fault. NULL if out of memory. */
wattspan_timer *ws_timer_get(wattspan_run *run, const char *name, unsigned flags);

/* A timer that only measures, to free. `run` has ended, or is NULL. NULL if out of memory. */
wattspan_timer *ws_timer_detached(wattspan_run *run, const char *name, unsigned flags);

/* Such a timer in the state of one whose run has ended. */
wattspan_timer *ws_timer_detached_copy(const wattspan_timer *timer);

/* Frees an ended run's timers and names, for a caller who knows that no handle is left. */
void ws_run_free_timers(wattspan_run *run);

static inline void ws_timer_add_to_sum(wattspan_timer *timer, int64_t start, int64_t duration) {
    int64_t first = atomic_load_explicit(&timer->sum_start, memory_order_relaxed);
    while ((first == 0 || start < first) &&
           !atomic_compare_exchange_weak(&timer->sum_start, &first, start)) {
    }
    timer->sum += duration;
    timer->sum_calls++;
}

/* Logs the sum, resets it and returns it; -1 if no span was summed. */
int64_t ws_timer_flush(wattspan_timer *timer, int64_t step);

/* The warning for a mistake's first time, else false. `detail` may be NULL. */
bool ws_timer_describe_mistake(wattspan_timer *timer, ws_mistake mistake, const char *detail,
                               char *message, size_t size);

/* Warns of each span begun by wattspan_start that is still open. */
void ws_timers_warn_running(wattspan_run *run);
