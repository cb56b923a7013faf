#include "record/timer.h"

#include "support/text.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define OTHER_TIMERS "(other)"

const char *ws_timer_name_fault(const char *name) {
    if (!name[strspn(name, "/")])
        return *name ? "is only slashes" : "is empty";
    return ws_has_control(name) ? "holds a control character" : NULL;
}

static void init_timer(wattspan_timer *timer, wattspan_run *run, uint32_t id, const char *name,
                       unsigned flags) {
    uint64_t accumulates = flags & WS_TIMER_ACCUMULATE ? WS_TAG_ACCUMULATES : 0;
    *timer = (wattspan_timer){.run = run,
                              .tag = (uint64_t)id << WS_TAG_TIMER_SHIFT | accumulates,
                              .id = id,
                              .flags = flags,
                              .name = name};
}

typedef char full_name[WS_MAX_NAME_BYTES + 2];

/* A helper job's timers are named job/name. */
static void make_full_name(wattspan_run *run, const char *name, full_name full) {
    const char *job = run->claim.header->process.job;
    snprintf(full, sizeof(full_name), "%s%s%s", job, *job ? "/" : "", name);
    size_t length = ws_utf8_fit(full, WS_MAX_NAME_BYTES);
    if (full[length])
        ws_notice_raise(&run->notices, WS_NOTICE_LONG_NAME);
    full[length] = 0;
}

/* One block holds the timer and its name. */
static wattspan_timer *allocate_detached(wattspan_run *run, const char *name, unsigned flags) {
    const size_t alignment = _Alignof(wattspan_timer);
    size_t name_size = strlen(name) + 1;
    wattspan_timer *timer = aligned_alloc(alignment, sizeof *timer + (name_size + alignment - 1) /
                                                                         alignment * alignment);
    if (timer)
        init_timer(timer, run, 0, memcpy(timer + 1, name, name_size), flags);
    return timer;
}

wattspan_timer *ws_timer_detached(wattspan_run *run, const char *name, unsigned flags) {
    static wattspan_run no_run;
    ws_clock_init();
    if (!run)
        return allocate_detached(&no_run, name, flags);
    assert(!ws_run_is_open(run));
    full_name full;
    make_full_name(run, name, full);
    return allocate_detached(run, full, flags);
}

wattspan_timer *ws_timer_detached_copy(const wattspan_timer *timer) {
    assert(!ws_run_is_open(timer->run));
    wattspan_timer *copy = allocate_detached(timer->run, timer->name, timer->flags);
    if (copy) {
        copy->sum = timer->sum;
        copy->sum_calls = timer->sum_calls;
        copy->mistakes_told = timer->mistakes_told;
    }
    return copy;
}

void ws_run_free_timers(wattspan_run *run) {
    assert(run->state == WS_RUN_ENDED);
    pthread_mutex_lock(&ws_names_lock);
    run->newest_timer = NULL;
    for (size_t id = 0; id < run->timer_names.count; id++)
        free(run->timers[id]);
    free(run->timers);
    run->timers = NULL;
    run->timer_capacity = 0;
    ws_names_free(&run->timer_names);
    ws_names_free(&run->keys);
    pthread_mutex_unlock(&ws_names_lock);
}

static wattspan_timer *find_or_add(wattspan_run *run, const char *name, unsigned flags) {
    uint32_t id = ws_names_find(&run->timer_names, name);
    if (id != WS_NO_NAME)
        return run->timers[id];
    size_t count = run->timer_names.count;
    if (count >= WS_MAX_TIMERS - 1 && strcmp(name, OTHER_TIMERS) != 0) {
        ws_notice_raise(&run->notices, WS_NOTICE_MANY_TIMERS);
        return find_or_add(run, OTHER_TIMERS, 0);
    }
    wattspan_timer *timer = aligned_alloc(_Alignof(wattspan_timer), sizeof *timer);
    if (!timer || !WS_RESERVE(run->timers, run->timer_capacity, count + 1) ||
        (id = ws_names_add(&run->timer_names, name)) == WS_NO_NAME) {
        free(timer);
        ws_notice_raise(&run->notices, WS_NOTICE_MEMORY);
        return NULL;
    }
    init_timer(timer, run, id, run->timer_names.texts[id], flags);
    timer->older = run->newest_timer;
    run->timers[id] = timer;
    run->newest_timer = timer;
    ws_run_put(run, &(ws_record){.kind = WS_RECORD_TIMER, .name = {id, flags, name}});
    return timer;
}

wattspan_timer *ws_timer_get(wattspan_run *run, const char *name, unsigned flags) {
    assert(!ws_timer_name_fault(name));
    full_name full;
    make_full_name(run, name, full);
    pthread_mutex_lock(&ws_names_lock);
    wattspan_timer *timer = find_or_add(run, full, flags);
    pthread_mutex_unlock(&ws_names_lock);
    if (ws_run_is_open(run))
        ws_notices_deliver(&run->notices);
    return timer;
}

wattspan_timer *wattspan_get_timer(wattspan_run *run, const char *name, unsigned flags) {
    if (!run || !name)
        return NULL;
    const char *fault = ws_timer_name_fault(name);
    if (!fault)
        return ws_timer_get(run, name, flags & (WATTSPAN_ACCUMULATE | WATTSPAN_ALL_RANKS));
    ws_notices_say(&run->notices, "a timer's name %s, so it records nothing", fault);
    return NULL;
}

/* A stop that races with this may be split between two points, but nothing is lost. */
int64_t ws_timer_flush(wattspan_timer *timer, int64_t step) {
    uint64_t calls = atomic_exchange(&timer->sum_calls, 0);
    if (calls == 0)
        return -1;
    int64_t total = atomic_exchange(&timer->sum, 0);
    int64_t start = atomic_exchange(&timer->sum_start, 0);
    wattspan_run *run = timer->run;
    int64_t time = (start ? start : ws_now()) - run->tracks.origin;
    ws_run_put(run,
               &(ws_record){.kind = WS_RECORD_SUM,
                            .sum = {.timer = timer->id,
                                    .step = step == WATTSPAN_AUTO_STEP ? run->latest_step : step,
                                    .time = (uint64_t)WS_MAX(time, 0),
                                    .total = (uint64_t)total,
                                    .calls = calls}});
    return total;
}

double wattspan_flush_timer(wattspan_timer *timer, int64_t step) {
    int64_t total = timer && ws_run_is_open(timer->run) ? ws_timer_flush(timer, step) : 0;
    return ws_seconds(WS_MAX(total, 0));
}

bool ws_timer_describe_mistake(wattspan_timer *timer, ws_mistake mistake, const char *detail,
                               char *message, size_t size) {
    static const char *const wordings[] = {
        [WS_STARTED_TWICE] = "was started while already running, so it restarts",
        [WS_NOT_RUNNING] = "was stopped without being started",
        [WS_RUNNING_AT_FINISH] = "was still running at finish(), so that span is dropped",
        [WS_TOO_MANY_POINTS] = "logs more than 5 points a second; with accumulate=True it would "
                               "log their sum at each flush()",
        [WS_OPTION_CHANGED] = "keeps the options of its first use, and ignores this ",
        [WS_NO_CUDA] = "has sync=\"event\", but CUDA is not available through torch, so it keeps "
                       "host time",
        [WS_SYNC_FAILED] = "could not synchronize the GPU: ",
        [WS_BAD_STEP] = "ignores a step that is not a finite number of at most 64 bits: ",
        [WS_NOTHING_TO_ANNOTATE] =
            "has no span open on this thread or task, so annotate() adds nothing"};
    if (atomic_fetch_or(&timer->mistakes_told, 1U << mistake) >> mistake & 1)
        return false;
    snprintf(message, size, "timer '%.*s' %s%s", WS_MAX_NAME_BYTES, timer->name, wordings[mistake],
             detail ? detail : "");
    return true;
}
