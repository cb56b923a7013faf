#include "analysis/diff/overall.h"

#include "energy/energy_curve.h"

/* With no repeated timer, what the others leave over is the work only if it is this much of a run.
 */
#define LEAST_SHARE_WITH_NO_LOOP 0.25

/* From the first repeated call of a process to its last. What comes before is start-up. */
typedef struct loop {
    int64_t start;
    int64_t end;
} loop;

static const ws_timer_extent *extent_in(const ws_calls *calls, const ws_process *process) {
    for (size_t i = 0; calls && i < calls->merged->extent_count; i++)
        if (calls->merged->extents[i].process == process)
            return &calls->merged->extents[i];
    return NULL;
}

/* Threads beside the main one, and workers, cost the run no time. */
static bool is_in_loop(const ws_timer_diff *timer, size_t launch) {
    return timer->repeats && timer->calls[launch] && timer->calls[launch]->merged->extent_count;
}

static bool has_loop(const ws_diff *diff, size_t launch) {
    for (size_t i = 0; i < diff->timer_count; i++)
        if (is_in_loop(diff->timers[i], launch))
            return true;
    return false;
}

static bool all_have_loops(const ws_diff *diff) {
    for (size_t i = 0; i < diff->launch_count; i++)
        if (!has_loop(diff, i))
            return false;
    return true;
}

static loop find_loop(const ws_diff *diff, size_t launch, const ws_process *process) {
    loop found = {process->end, 0};
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_extent *extent = extent_in(diff->timers[i]->calls[launch], process);
        if (extent && diff->timers[i]->repeats)
            found = (loop){WS_MIN(found.start, extent->start), WS_MAX(found.end, extent->end)};
    }
    return (loop){found.start, WS_MAX(found.start, found.end)};
}

/* The outermost timer around this one that is in the loop, or NULL. */
static const ws_calls *loop_around(const ws_diff *diff, const ws_timer_diff *timer, size_t launch) {
    const ws_calls *outermost = NULL;
    while ((timer = ws_parent_of(diff, timer))->node != WS_ROOT_NODE)
        outermost = is_in_loop(timer, launch) ? timer->calls[launch] : outermost;
    return outermost;
}

/* An epoch around its steps is not: the time between the steps is in it. */
static bool is_set_aside(const ws_timer_diff *timer, size_t launch) {
    return timer->calls[launch] && !timer->repeats && !timer->encloses;
}

/* Calls on several tracks may run at once. This is the part of their total that the run spent. */
static double wall_fraction(const ws_calls *calls) {
    return fmin(calls->merged->usage.busy / calls->row->total, 1);
}

/* The seconds of a timer that is set aside, without those that start-up or warm-up already take. */
static double seconds_aside(const ws_timer_extent *extent, loop steps, const ws_calls *around) {
    if (extent->end <= steps.start)
        return 0;
    const ws_timer_extent *outer =
        around && around->warm_up ? extent_in(around, extent->process) : NULL;
    bool first_is_taken = extent->first_end <= (outer ? outer->first_end : steps.start);
    return ((double)extent->total -
            (first_is_taken ? (double)(extent->first_end - extent->start) : 0)) /
           1e9;
}

typedef struct sums {
    double seconds;
    double joules;
    double tail;
    double aside_in_loop; /* seconds that are set aside within repeated calls */
} sums;

static void add_process(const ws_diff *diff, size_t launch, const ws_process *process, loop steps,
                        sums *sum) {
    sum->seconds += (double)(process->end - steps.start) / 1e9;
    double tail = (double)(process->end - steps.end) / 1e9;
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        const ws_calls *calls = timer->calls[launch];
        const ws_timer_extent *extent = extent_in(calls, process);
        if (!extent || !is_set_aside(timer, launch) ||
            is_set_aside(ws_parent_of(diff, timer), launch))
            continue;
        const ws_calls *around = loop_around(diff, timer, launch);
        double seconds = seconds_aside(extent, steps, around);
        if (calls->row->joules > 0 && seconds > 0)
            sum->joules -= calls->row->joules * seconds / calls->row->total;
        seconds *= wall_fraction(calls);
        sum->seconds -= seconds;
        sum->aside_in_loop += around ? seconds : 0;
        tail -= extent->start >= steps.end ? seconds
                : extent->end > steps.end  ? calls->row->mean
                                           : 0;
    }
    sum->tail += fmax(tail, 0);
}

/* Adds the joules of all ranks from a time of one process to its end. */
static bool add_joules_from(const ws_run *run, const ws_process *lead, int64_t start,
                            double *joules, wattspan_error *error) {
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        int64_t from = WS_MAX(ws_process_time(process, ws_wall_time(lead, start)), 0);
        int64_t to = WS_MIN(ws_process_time(process, ws_wall_time(lead, lead->end)), process->end);
        if (from >= to || isnan(process->joules))
            continue;
        ws_energy_curve *curve = ws_energy_curve_open(process);
        if (!curve)
            return ws_fail_memory(error);
        *joules -= ws_energy_curve_joules(curve, from);
        *joules += ws_energy_curve_joules(curve, to);
        if (!ws_energy_curve_close(curve, error))
            return false;
    }
    return true;
}

/* The repeated calls give the spread and the warm-up. The rest of the time was measured once. */
static ws_level level_of(const ws_diff *diff, size_t launch, const sums *sum) {
    ws_level calls_level = {0};
    double spent = 0;
    for (size_t i = 0; i < diff->timer_count; i++) {
        const ws_timer_diff *timer = diff->timers[i];
        const ws_calls *calls = timer->calls[launch];
        if (!is_in_loop(timer, launch) || isnan(calls->seconds.margin) ||
            loop_around(diff, timer, launch))
            continue;
        spent += calls->row->total * wall_fraction(calls);
        ws_level_add(&calls_level, ws_level_times(calls->seconds, (double)calls->row->calls *
                                                                      wall_fraction(calls)));
    }
    /* A call that holds a timer which is set aside is long, so the calm figures lack that time. */
    double cut = calls_level.mean - calls_level.calm_mean;
    calls_level.calm_mean += fmin(fmax(cut, 0), sum->aside_in_loop);
    calls_level.fast += sum->aside_in_loop;
    if (spent <= sum->seconds + sum->aside_in_loop)
        return ws_level_with_rest(calls_level, sum->seconds - spent);
    /* Timers overlap, as on a GPU and its host, so each counts for its part. */
    return ws_level_with_rest(
        ws_level_times(calls_level, (sum->seconds + sum->aside_in_loop) / spent),
        -sum->aside_in_loop);
}

static bool find_steady_part(ws_diff *diff, size_t launch, bool has_loops, wattspan_error *error) {
    const ws_run *run = diff->launches[launch].run;
    const ws_process *lowest = NULL;
    sums sum = {0};
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        lowest = lowest || !process->is_rank ? lowest : process;
        if (!process->is_rank || process->rank != lowest->rank)
            continue;
        loop steps = has_loops ? find_loop(diff, launch, process) : (loop){0, process->end};
        add_process(diff, launch, process, steps, &sum);
        if (!diff->same_length && !diff->by_calls &&
            !add_joules_from(run, process, steps.start, &sum.joules, error))
            return false;
    }
    ws_level seconds = level_of(diff, launch, &sum);
    diff->launches[launch].steady = (ws_steady_part){
        seconds.mean > 0 ? seconds : ws_lone_level(NAN, NAN), sum.joules, sum.tail};
    return true;
}

double ws_tail_noise(const ws_diff *diff) {
    double tail = 0;
    double seconds = 0;
    for (size_t i = 0; i < diff->base_count; i++) {
        tail += diff->launches[i].steady.tail;
        seconds += diff->launches[i].steady.seconds.mean;
    }
    double lengths = ws_first_launch(diff, WS_BASE)->work / ws_first_launch(diff, WS_NEW)->work;
    return tail < seconds ? fabs(log1p(tail / seconds * (lengths - 1))) : 0;
}

bool ws_diff_overall(ws_diff *diff, wattspan_error *error) {
    bool has_loops = all_have_loops(diff);
    for (size_t i = 0; i < diff->launch_count; i++) {
        if (!find_steady_part(diff, i, has_loops, error))
            return false;
        const ws_launch *launch = &diff->launches[i];
        diff->levels[i] = ws_level_over(launch->steady.seconds, launch->work);
        diff->overall_share =
            fmax(diff->overall_share, launch->steady.seconds.mean / launch->run->seconds);
    }
    bool any_repeats = diff->by_node[WS_ROOT_NODE].encloses;
    bool is_known = (has_loops || diff->overall_share >= LEAST_SHARE_WITH_NO_LOOP) &&
                    (!diff->by_calls || (diff->same_length && (diff->leading || !any_repeats)));
    diff->overall = is_known ? ws_compare_sides(diff, 1, ws_tail_noise(diff)) : WS_UNKNOWN_CHANGE;
    return true;
}
