#include "replay/excerpts.h"

#include "energy/device_users.h"
#include "energy/energy_fingerprint.h"
#include "reader/sample_reader.h"
#include "replay/attribution.h"
#include "replay/merge_tracks.h"
#include "replay/span_stream.h"
#include "resolve/resolve.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_EXCERPTS = 32,
    MOST_DEVICES = 64,
    /* Over all excerpts. One that reaches its part of a limit is cut short. */
    MOST_SPANS = 1 << 20,
    MOST_CALLS = 1 << 18,
    MOST_POINTS = 1 << 18,
    CALLS_TO_JUDGE = 256, /* before a timer is left out as far too short */
};
#define EXCERPT (12800 * WS_MILLISECOND)
#define SHORTEST_PROCESS WS_SECOND
#define UNSETTLED (2 * WS_SECOND) /* a running process's last calls and readings may be missing */
#define SLOW_SENSOR (450 * WS_MILLISECOND)

static double milliseconds(int64_t time) { return (double)time / 1e6; }

/* A counted device of the process. Its readings may be in several files and channels. */
typedef struct device {
    const ws_channel_share *longest;
    int64_t from;
    int64_t to;
} device;

typedef struct devices {
    device items[MOST_DEVICES];
    size_t count;
} devices;

static const ws_channel_record *record_of(const ws_channel_share *share) {
    return ws_file_channel(share->file, share->channel);
}

static bool is_from_log(const ws_process *process, const ws_channel_share *share) {
    for (size_t i = 0; i < process->energy->use_count; i++)
        if (process->energy->uses[i].file == share->file)
            return process->energy->uses[i].is_log;
    return false;
}

static bool is_same_device(const ws_process *process, const ws_channel_share *a,
                           const ws_channel_share *b) {
    if (a->file == b->file && a->channel == b->channel)
        return true;
    return *record_of(a)->device && strcmp(record_of(a)->device, record_of(b)->device) == 0 &&
           !is_from_log(process, a) && !is_from_log(process, b);
}

static uint64_t method_of(const ws_channel_share *share) {
    return (record_of(share)->flags & WS_CHANNEL_COUNTER) |
           (record_of(share)->resolution > SLOW_SENSOR);
}

static int64_t length_until(const ws_channel_share *share, int64_t end) {
    return WS_MIN(share->to, end) - share->from;
}

static bool find_devices(const ws_process *process, int64_t end, devices *found) {
    const ws_process_energy *energy = process->energy;
    found->count = 0;
    for (const ws_channel_share *share = energy->shares;
         share != WS_END(energy->shares, energy->share_count); share++) {
        if (length_until(share, end) <= 0)
            continue;
        device *each = found->items;
        while (each < found->items + found->count && !is_same_device(process, each->longest, share))
            each++;
        if (each == found->items + MOST_DEVICES)
            return false;
        if (each == found->items + found->count)
            found->items[found->count++] = (device){share, share->from};
        if (length_until(share, end) > length_until(each->longest, end))
            each->longest = share;
        each->from = WS_MIN(each->from, share->from);
        each->to = WS_MAX(each->to, WS_MIN(share->to, end));
    }
    return found->count > 0;
}

static size_t most_excerpts(const devices *found) {
    return found->count > 2 ? MOST_EXCERPTS / 2 : MOST_EXCERPTS;
}

/* Keeps the highest four bits, so that the result moves in steps of 6% to 12%. */
static int64_t round_down(int64_t time) {
    int shift = 60 - __builtin_clzll((uint64_t)WS_MAX(time, 16));
    return time >> shift << shift;
}

static bool uses_gpu(const ws_process *process) {
    for (size_t i = 0; i < process->energy->use_count; i++) {
        const ws_channel_use *use = &process->energy->uses[i];
        uint64_t kind = ws_file_channel(use->file, use->channel)->kind;
        /* A module or a board that a sensor counts as one holds a GPU. */
        if (kind == WS_CHANNEL_GPU || (kind == WS_CHANNEL_PLATFORM && use->counted && !use->is_log))
            return true;
    }
    for (size_t i = 0; i < process->file->spans.track_count; i++)
        if (process->file->spans.tracks[i].kind == WS_TRACK_GPU)
            return true;
    return false;
}

/* A channel's record is written again as its figures change, and any rank may flag a timer. */
static uint64_t fingerprint(const ws_run *run, const ws_process *process, int64_t end) {
    const ws_file *file = process->file;
    uint64_t hash = ws_mix_energy((uint64_t)file->clock.tolerance, process, end - 1);
    hash =
        ws_mix(ws_mix(hash, ws_gpus_are_told_apart(process)), ws_has_gpu_readings(process, NULL));
    for (size_t i = 0; i < process->energy->share_count; i++) {
        const ws_channel_share *share = &process->energy->shares[i];
        if (share->from < end)
            hash = ws_mix(ws_mix(hash, method_of(share)), record_of(share)->resolution);
    }
    for (uint32_t place = 0; place < file->place_capacity; place++) {
        uint32_t node = ws_file_node(file, place);
        hash = ws_mix(ws_mix(hash, node), run->tree.nodes[node].flags & WS_TIMER_SYNC);
    }
    return hash;
}

static ws_excerpt_plan make_plan(const ws_run *run, const ws_process *process, devices *found) {
    ws_excerpt_plan plan = {.to = process->end, .has_gpu = uses_gpu(process)};
    if (process->status == WS_STATUS_RUNNING)
        plan.to = round_down(WS_MAX(plan.to - UNSETTLED, 1));
    else if (plan.to > MOST_EXCERPTS * EXCERPT)
        plan.to = round_down(plan.to - UNSETTLED);
    bool synchronised = false;
    for (size_t i = 0; i < process->file->timer_capacity; i++)
        synchronised |= process->file->timers[i].flags & (WS_TIMER_SYNC | WS_TIMER_EVENTS);
    for (size_t i = 0; i < process->file->spans.track_count; i++)
        synchronised |= process->file->spans.tracks[i].kind == WS_TRACK_GPU;
    plan.refusal = !process->sources                        ? WS_REFUSED_NO_READINGS
                   : process->sources == WS_ESTIMATED       ? WS_REFUSED_ESTIMATE
                   : !process->file->spans.track_count      ? WS_REFUSED_FEW_CALLS
                   : plan.has_gpu && !synchronised          ? WS_REFUSED_UNSYNCHRONISED
                   : plan.to < SHORTEST_PROCESS             ? WS_REFUSED_SHORT_RUN
                   : !find_devices(process, plan.to, found) ? WS_REFUSED_PARTIAL
                                                            : WS_NOT_REFUSED;
    if (plan.refusal)
        return plan;
    int64_t end = plan.to;
    int64_t longest = 0;
    for (const device *each = found->items; each < found->items + found->count; each++) {
        plan.from = WS_MAX(plan.from, each->from);
        plan.to = WS_MIN(plan.to, each->to);
        longest = WS_MAX(longest, each->to - each->from);
    }
    if (plan.to - plan.from < longest / 4)
        plan.refusal = WS_REFUSED_PARTIAL;
    plan.fingerprint = fingerprint(run, process, end);
    return plan;
}

typedef struct stretch {
    int64_t from;
    int64_t to;
} stretch;

/* One excerpt in each equal part of the range. Where in its part goes by the golden ratio, so that
 * the excerpts do not keep time with the run's epochs. */
static size_t place_excerpts(ws_excerpt_plan plan, size_t most, stretch *excerpts) {
    int64_t part = (plan.to - plan.from) / (int64_t)most;
    if (part <= EXCERPT) {
        excerpts[0] = (stretch){plan.from, plan.to};
        return 1;
    }
    for (size_t i = 0; i < most; i++) {
        double position = fmod(0.5 + 0.6180339887498949 * (double)i, 1);
        int64_t from =
            plan.from + (int64_t)i * part + (int64_t)(position * (double)(part - EXCERPT));
        excerpts[i] = (stretch){from, from + EXCERPT};
    }
    return most;
}

/* Adds the samples that are within both the share and the excerpt, up to `most` in all. */
static bool add_points(ws_sample_reader *reader, const ws_channel_share *share, stretch excerpt,
                       size_t most, ws_energy_trace *trace) {
    int64_t time = WS_MAX(excerpt.from, share->from) + share->shift;
    int64_t end = WS_MIN(excerpt.to, share->to) + share->shift;
    for (bool first = true; time < end && trace->count < most;) {
        ws_sample pair[2];
        ws_samples_around(reader, share->file, share->channel, time, pair);
        double at = milliseconds(pair[1].time - share->shift);
        if ((time = pair[1].time) > end)
            break;
        if (trace->count && at <= trace->points[trace->count - 1].time)
            continue;
        if (!WS_RESERVE(trace->points, trace->capacity, trace->count + 1))
            return false;
        trace->points[trace->count++] = (ws_energy_point){
            at, pair[1].joules, (float)share->weight, !first && pair[1].missed == pair[0].missed};
        first = false;
    }
    return true;
}

/* Only the shares that were read in the same way as the longest are taken. */
static bool add_excerpt(ws_sample_reader *reader, const ws_process *process, const device *source,
                        stretch excerpt, size_t most, ws_energy_trace *trace) {
    const ws_process_energy *energy = process->energy;
    for (;;) {
        const ws_channel_share *next = NULL;
        for (const ws_channel_share *share = energy->shares;
             share != WS_END(energy->shares, energy->share_count); share++)
            if (share->to > excerpt.from && share->from < excerpt.to &&
                (!next || share->from < next->from) &&
                is_same_device(process, share, source->longest) &&
                method_of(share) == method_of(source->longest))
                next = share;
        if (!next)
            return true;
        if (!add_points(reader, next, excerpt, most, trace))
            return false;
        excerpt.from = next->to;
    }
}

static ws_energy_trace empty_trace(const ws_process *process, const device *source) {
    const ws_channel_record *record = record_of(source->longest);
    bool from_log = is_from_log(process, source->longest);
    /* A log's resolution is the time between its rows, unless they are known to be long means. */
    bool known = !from_log || record->resolution > SLOW_SENSOR;
    return (ws_energy_trace){.kind = record->flags & WS_CHANNEL_COUNTER ? WS_TRACE_COUNTER
                                     : from_log                         ? WS_TRACE_RAMPED
                                                                        : WS_TRACE_HELD,
                             .resolution = known ? milliseconds((int64_t)record->resolution) : 0};
}

/* All devices go through each excerpt together, as their samples share pages. */
static bool read_channels(const ws_process *process, const devices *found, const stretch *excerpts,
                          size_t count, ws_ticked_channel *channels, wattspan_error *error) {
    ws_sample_reader reader = {.most_pages = 2 * found->count + 2};
    ws_energy_trace traces[MOST_DEVICES];
    for (size_t i = 0; i < found->count; i++)
        traces[i] = empty_trace(process, &found->items[i]);
    bool ok = true;
    for (size_t k = 0; k < count; k++)
        for (size_t i = 0; ok && i < found->count; i++)
            ok = add_excerpt(&reader, process, &found->items[i], excerpts[k],
                             traces[i].count + MOST_POINTS / found->count / count, &traces[i]);
    for (size_t i = 0; i < found->count; i++) {
        channels[i].kind = (ws_channel_kind)record_of(found->items[i].longest)->kind;
        ok = ok && ws_find_ticks(&traces[i], &channels[i].ticks);
        free(traces[i].points);
    }
    return ws_sample_reader_close(&reader, error) && (ok || ws_fail_memory(error));
}

typedef struct call_sum {
    uint64_t calls;
    int64_t total;
} call_sum;

typedef struct collector {
    const ws_run *run;
    ws_excerpts *excerpts;
    call_sum *sums; /* by node */
    stretch excerpt;
    size_t spans_left;
    size_t calls_left;
} collector;

static bool is_far_too_short(const call_sum *sum) {
    return sum->calls >= CALLS_TO_JUDGE &&
           milliseconds(sum->total) < WS_SHORTEST_MEAN_CALL / 4 * (double)sum->calls;
}

static bool is_full(const collector *work) { return !work->spans_left || !work->calls_left; }

static bool add_span(collector *work, const ws_span *span) {
    ws_excerpts *excerpts = work->excerpts;
    bool folded = span->kind == WS_SPAN_FOLD;
    int64_t start = folded ? WS_MAX(span->start, work->excerpt.from) : span->start;
    int64_t end = folded ? WS_MIN(span->fold->end, work->excerpt.to) : start + span->duration;
    if (start < work->excerpt.from || end > work->excerpt.to || start >= work->excerpt.to)
        return true;
    call_sum *sum = &work->sums[span->node];
    if (folded ? excerpts->count && excerpts->calls[excerpts->count - 1].node == WS_FOLD_NODE &&
                     excerpts->calls[excerpts->count - 1].start == milliseconds(start)
               : span->kind != WS_SPAN_CALL || is_far_too_short(sum))
        return true;
    sum->calls += !folded;
    sum->total += folded ? 0 : span->duration;
    if (!WS_RESERVE(excerpts->calls, excerpts->capacity, excerpts->count + 1))
        return false;
    ws_track_kind kind = span->track->kind;
    excerpts->calls[excerpts->count++] =
        (ws_excerpt_call){.start = milliseconds(start),
                          .end = milliseconds(end),
                          .joules = span->joules > 0 ? (float)span->joules : 0,
                          .node = folded ? WS_FOLD_NODE : span->node,
                          .class = kind == WS_TRACK_GPU    ? WS_CALL_ON_GPU
                                   : kind == WS_TRACK_MAIN ? WS_CALL_ON_MAIN
                                                           : WS_CALL_ON_THREAD,
                          .synchronised = kind == WS_TRACK_GPU ||
                                          work->run->tree.nodes[span->node].flags & WS_TIMER_SYNC};
    work->calls_left--;
    return true;
}

/* Stops the stream, with no error, once the excerpt is full. */
static bool take_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    collector *work = context;
    for (const ws_span *span = spans; span < spans + count && !is_full(work); span++) {
        if (!add_span(work, span))
            return ws_fail_memory(error);
        work->spans_left--;
    }
    return !is_full(work);
}

static bool read_calls(const ws_run *run, const ws_process *process, const stretch *excerpts,
                       size_t count, ws_excerpts *into, wattspan_error *error) {
    collector work = {run, into, calloc(run->tree.count, sizeof *work.sums)};
    bool ok = work.sums || ws_fail_memory(error);
    for (size_t i = 0; ok && i < count; i++) {
        work.excerpt = excerpts[i];
        work.spans_left = MOST_SPANS / count;
        work.calls_left = MOST_CALLS / count;
        ws_stream_options options = {.rank = WS_ALL_RANKS,
                                     .only = process,
                                     .from_wall = ws_wall_time(process, excerpts[i].from),
                                     .to_wall = ws_wall_time(process, excerpts[i].to)};
        ws_span_visitor visitor = {.context = &work, .spans = take_spans};
        ok = ws_stream_spans(run, options, &visitor, 1, error) || is_full(&work);
    }
    free(work.sums);
    return ok;
}

static bool resolve_calls(const ws_run *run, const ws_process *process, const stretch *excerpts,
                          size_t count, const ws_ticked_channel *channels, size_t channel_count,
                          ws_process_resolution *resolution, wattspan_error *error) {
    double ends[MOST_EXCERPTS];
    for (size_t i = 0; i < count; i++)
        ends[i] = milliseconds(excerpts[i].to);
    uint32_t *parents = malloc(run->tree.count * sizeof *parents);
    for (size_t node = 0; parents && node < run->tree.count; node++)
        parents[node] = run->tree.nodes[node].parent;
    ws_excerpts calls = {
        .ends = ends, .end_count = count, .parents = parents, .node_count = run->tree.count};
    bool ok = (parents || ws_fail_memory(error)) &&
              read_calls(run, process, excerpts, count, &calls, error) &&
              (ws_resolve(&calls, channels, channel_count, resolution->plan.has_gpu,
                          &resolution->result) ||
               ws_fail_memory(error));
    free(calls.calls);
    free(parents);
    return ok;
}

static bool is_same_plan(const ws_excerpt_plan *a, const ws_excerpt_plan *b) {
    return a->from == b->from && a->to == b->to && a->fingerprint == b->fingerprint &&
           a->refusal == b->refusal && a->has_gpu == b->has_gpu;
}

bool ws_process_resolution_update(const ws_run *run, const ws_process *process,
                                  ws_process_resolution *resolution, bool *anew,
                                  wattspan_error *error) {
    devices found;
    ws_excerpt_plan plan = make_plan(run, process, &found);
    *anew = !resolution->made || !is_same_plan(&resolution->plan, &plan) ||
            (!plan.refusal && !ws_spans_follow(process->file, resolution->offset, plan.to));
    if (*anew)
        *resolution = (ws_process_resolution){.plan = plan, .result.refusal = plan.refusal};
    resolution->offset = process->file->last_frame.end;
    if (!*anew)
        return true;
    if (plan.refusal)
        return resolution->made = true;

    stretch excerpts[MOST_EXCERPTS];
    size_t count = place_excerpts(plan, most_excerpts(&found), excerpts);
    ws_ticked_channel channels[MOST_DEVICES] = {0};
    bool ok = read_channels(process, &found, excerpts, count, channels, error);
    if (ok && !(resolution->result.refusal = ws_refuse_channels(channels, found.count)))
        ok = resolve_calls(run, process, excerpts, count, channels, found.count, resolution, error);
    for (size_t i = 0; i < found.count; i++)
        free(channels[i].ticks.items);
    return resolution->made = ok;
}
