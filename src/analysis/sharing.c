#include "analysis/sharing.h"

#include "analysis/run_files.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

/* How far before a process's end its readings may stop and yet not be missing: where it closed its
 * file, and where it runs or crashed. */
#define CLOSING (150 * WS_MILLISECOND)
#define UNWRITTEN (500 * WS_MILLISECOND)

typedef struct use {
    ws_process *process;
    ws_part *part;
} use;

/* From `time` on, a channel has this many users. */
typedef struct crowd {
    int64_t time;
    int ranks;
    int wrappers;
} crowd;

static int by_row(const void *left, const void *right) {
    const use *a = left;
    const use *b = right;
    if (a->part->row != b->part->row)
        return a->part->row < b->part->row ? -1 : 1;
    if (a->part->counted != b->part->counted)
        return a->part->counted ? -1 : 1;
    return (a->process->index > b->process->index) - (a->process->index < b->process->index);
}

static int by_time(const void *left, const void *right) {
    int64_t a = ((const crowd *)left)->time;
    int64_t b = ((const crowd *)right)->time;
    return (a > b) - (a < b);
}

static bool is_being_read(const ws_process *process, const ws_part *part) {
    return process->status == WS_STATUS_RUNNING && process->end - part->to <= UNWRITTEN;
}

static size_t count_crowds(const use *uses, size_t count, crowd *crowds) {
    for (size_t i = 0; i < count; i++) {
        const ws_process *process = uses[i].process;
        const ws_part *part = uses[i].part;
        int64_t origin = ws_process_origin(process);
        int64_t to = part->to + (is_being_read(process, part) ? 2 * UNWRITTEN : 0);
        int wraps = process->rank < 0;
        crowds[2 * i] = (crowd){origin + part->from, !wraps, wraps};
        crowds[2 * i + 1] = (crowd){origin + to, -!wraps, -wraps};
    }
    qsort(crowds, 2 * count, sizeof *crowds, by_time);
    size_t kept = 0;
    for (size_t i = 1; i < 2 * count; i++) {
        crowd next = {crowds[i].time, crowds[kept].ranks + crowds[i].ranks,
                      crowds[kept].wrappers + crowds[i].wrappers};
        kept += next.time != crowds[kept].time;
        crowds[kept] = next;
    }
    return kept + 1;
}

static double beyond_rounding(double seconds) { return seconds > 1e-7 ? seconds : 0; }

static bool add_feed(ws_sample_reader *samples, use user, ws_feed feed) {
    ws_sample first = ws_sample_at(samples, feed.file, feed.channel, feed.from + feed.shift);
    ws_sample last = ws_sample_at(samples, feed.file, feed.channel, feed.to + feed.shift);
    double seconds = (double)(last.time - first.time) / 1e9 - (last.missed - first.missed);
    seconds = last.missed > first.missed ? beyond_rounding(seconds) : seconds;
    feed.base = first.joules;
    feed.joules = (last.joules - first.joules) * feed.weight;
    user.part->joules += feed.joules;
    user.part->seconds += seconds;
    user.part->shared_seconds += seconds * feed.weight;
    ws_feeds *feeds = user.process->feeds;
    if (!user.part->counted || feed.weight == 0)
        return true;
    if (!WS_RESERVE(feeds->items, feeds->capacity, feeds->count + 1))
        return false;
    feeds->items[feeds->count++] = feed;
    return true;
}

/* A log keeps wall time, so its shift changes wherever the process's wall clock did. */
static bool add_feeds(ws_sample_reader *samples, use user, int64_t from, int64_t to,
                      double weight) {
    const ws_part *part = user.part;
    ws_feed feed = {.file = part->file, .channel = part->channel, .weight = weight};
    for (feed.from = from; feed.from < to; feed.from = feed.to) {
        feed.to = to;
        feed.shift = user.process->header->start_wall - part->file->header->process.start_wall;
        if (part->is_log)
            feed.shift += ws_wall_clock_drift(&user.process->file->clock, feed.from, &feed.to);
        feed.to = WS_MIN(feed.to, to);
        if (!add_feed(samples, user, feed))
            return false;
    }
    return true;
}

static bool share_channel(ws_sample_reader *samples, const use *uses, size_t count, crowd *crowds) {
    size_t crowd_count = count_crowds(uses, count, crowds);
    for (size_t i = 0; i < count; i++) {
        int64_t origin = ws_process_origin(uses[i].process);
        for (size_t at = 0; at + 1 < crowd_count; at++) {
            int64_t from = WS_MAX(crowds[at].time - origin, uses[i].part->from);
            int64_t to = WS_MIN(crowds[at + 1].time - origin, uses[i].part->to);
            if (from >= to)
                continue;
            bool yields = uses[i].process->rank < 0 && crowds[at].ranks > 0;
            int users = crowds[at].ranks ? crowds[at].ranks : crowds[at].wrappers;
            if (!add_feeds(samples, uses[i], from, to, yields ? 0 : 1.0 / users))
                return false;
        }
    }
    return true;
}

static bool share_channels(ws_run *run, ws_sample_reader *samples) {
    size_t count = 0;
    for (size_t i = 0; i < run->process_count; i++)
        count += run->processes[i]->feeds->part_count;
    use *uses = calloc(count + 1, sizeof *uses);
    crowd *crowds = calloc(2 * count + 1, sizeof *crowds);
    bool whole = uses && crowds;
    count = 0;
    for (size_t i = 0; whole && i < run->process_count; i++) {
        ws_feeds *feeds = run->processes[i]->feeds;
        for (size_t part = 0; part < feeds->part_count; part++)
            if (feeds->parts[part].from < feeds->parts[part].to)
                uses[count++] = (use){run->processes[i], &feeds->parts[part]};
    }
    if (whole)
        qsort(uses, count, sizeof *uses, by_row);
    for (size_t first = 0, next = 0; whole && first < count; first = next) {
        while (next < count && uses[next].part->row == uses[first].part->row &&
               uses[next].part->counted == uses[first].part->counted)
            next++;
        whole = share_channel(samples, uses + first, next - first, crowds);
    }
    free(uses);
    free(crowds);
    return whole;
}

/* The seconds without readings for one of the process's channels, and for any that includes it. */
static double missing_recorded(const ws_process *process, const ws_part *part) {
    double seconds = 0;
    int64_t to = 0;
    for (size_t i = 0; i < process->feeds->part_count; i++) {
        const ws_part *other = &process->feeds->parts[i];
        if (other->is_log || !other->counted || other->stands_for != part->stands_for ||
            other->from == other->to)
            continue;
        seconds += other->seconds;
        to = WS_MAX(to, other->to);
    }
    bool closed = process->file->pulse.state != WS_RUNNING;
    bool prompt = seconds > 0 && process->end - to <= (closed ? CLOSING : UNWRITTEN);
    return (double)(prompt ? to : process->end) / 1e9 - seconds;
}

/* Logs may follow one another, so only time that none of them reaches is missing, and their gaps.
 */
static double missing_in_logs(const ws_process *process) {
    double gaps = 0;
    int64_t reached = 0;
    for (int64_t until = 0; until < process->end;) {
        int64_t next_from = process->end;
        int64_t next_to = process->end;
        for (size_t i = 0; i < process->feeds->part_count; i++) {
            const ws_part *part = &process->feeds->parts[i];
            if (!part->is_log || !part->counted || part->from == part->to)
                continue;
            const ws_sampled *all = &part->file->samples.channels[part->channel];
            int64_t ahead = part->file->header->process.start_wall - process->header->start_wall;
            int64_t from = WS_MAX(all->first.time + ahead, 0);
            int64_t to = WS_MIN(all->last.time + ahead, process->end);
            gaps = fmax(gaps, ((double)to - (double)from) / 1e9 - part->seconds);
            if (to > until && WS_MAX(from, until) < next_from) {
                next_from = WS_MAX(from, until);
                next_to = to;
            }
        }
        reached += WS_MAX(next_to - next_from, 0);
        until = next_to;
    }
    return (double)(process->end - reached) / 1e9 + gaps;
}

static void sum_process(const ws_run *run, ws_process *process) {
    double life = (double)process->end / 1e9;
    double missing = 0;
    bool logs = false;
    process->joules = 0;
    process->sources = 0;
    process->resolution = 0;
    process->feeds->read_until = process->end;
    for (size_t i = 0; i < process->feeds->part_count; i++) {
        ws_part *part = &process->feeds->parts[i];
        if (!part->counted)
            continue;
        part->missing =
            beyond_rounding(part->is_log ? life - part->seconds : missing_recorded(process, part));
        missing = part->is_log ? missing : fmax(missing, part->missing);
        logs |= part->is_log;
        if (part->seconds <= 0)
            continue;
        int64_t resolution = (int64_t)ws_file_channel(part->file, part->channel)->resolution;
        process->joules += part->joules;
        process->sources |= run->channels[part->row].source;
        process->resolution = WS_MAX(process->resolution, resolution);
        if (is_being_read(process, part))
            process->feeds->read_until = WS_MIN(process->feeds->read_until, part->to);
    }
    missing = fmax(missing, logs ? beyond_rounding(missing_in_logs(process)) : 0);
    process->coverage = process->sources ? fmax(1 - missing / life, 0) : 0;
    process->joules = process->sources ? process->joules : NAN;
}

static ws_channel unread(const ws_channel *known, bool counted) {
    return (ws_channel){known->host,   known->record, known->log,   known->notes,
                        known->source, counted,       .joules = NAN};
}

/* Where a channel is counted for some of the time, its row tells of that time alone. */
static void add_to_channel(ws_channel *channel, const ws_process *process, const ws_part *part,
                           bool one_rank) {
    if (part->counted && !channel->counted)
        *channel = unread(channel, true);
    if (part->counted != channel->counted)
        return;
    double weight = one_rank || part->seconds <= 0 ? 1 : part->shared_seconds / part->seconds;
    channel->seconds += part->seconds * weight;
    channel->missing += part->missing * weight;
    if (part->seconds > 0)
        channel->joules = (isnan(channel->joules) ? 0 : channel->joules) + part->joules;
    const ws_channel_record *record = ws_file_channel(part->file, part->channel);
    const ws_sampled *sampled = ws_sample_index_channel(&part->file->samples, part->channel);
    if (part->is_log) {
        channel->samples = (double)WS_MIN(record->samples, WS_LONGEST_RUN);
    } else if (part->file == process->file) {
        channel->samples += sampled ? (double)sampled->count * weight : 0;
        channel->late = WS_MAX(channel->late, record->late);
        channel->failed = WS_MAX(channel->failed, record->failed);
    }
}

ws_energy_sum ws_sum_energy(const ws_run *run, int64_t rank, ws_channel *channels) {
    ws_energy_sum sum = {0};
    double alive = 0;
    for (size_t row = 0; row < run->channel_count; row++) {
        channels[row] = unread(&run->channels[row], false);
        channels[row].host = NULL; /* until it is used */
    }
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (!ws_process_in(process, rank))
            continue;
        for (size_t at = 0; at < process->feeds->part_count; at++) {
            const ws_part *part = &process->feeds->parts[at];
            channels[part->row].host = part->file->header->process.host;
            add_to_channel(&channels[part->row], process, part, rank != WS_ALL_RANKS);
        }
        sum.joules += process->sources ? process->joules : 0;
        sum.sources |= process->sources;
        sum.coverage += process->is_rank ? process->coverage * (double)process->end : 0;
        alive += process->is_rank ? (double)process->end : 0;
    }
    for (size_t row = 0; row < run->channel_count; row++)
        if (channels[row].host)
            channels[sum.channel_count++] = channels[row];
    sum.coverage = alive > 0 ? sum.coverage / alive : 0;
    sum.joules = sum.sources ? sum.joules : NAN;
    return sum;
}

bool ws_share_energy(ws_run *run, wattspan_error *error) {
    ws_sample_reader samples = {.most_pages = 32};
    bool whole = ws_assign_channels(run) && share_channels(run, &samples);
    if (!ws_sample_reader_close(&samples, error))
        return false;
    if (!whole)
        return ws_fail_memory(error);
    for (size_t i = 0; i < run->process_count; i++)
        sum_process(run, run->processes[i]);
    ws_energy_sum sum = ws_sum_energy(run, WS_ALL_RANKS, run->channels);
    run->joules = sum.joules;
    run->sources = sum.sources;
    run->coverage = sum.coverage;
    return true;
}

void ws_feeds_free(ws_feeds *feeds) {
    if (!feeds)
        return;
    free(feeds->items);
    free(feeds->parts);
    free(feeds);
}
