#include "energy/device_shares.h"

#include "energy/channel_order.h"
#include "reader/sample_reader.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

/* How far before a process's end its readings may stop and yet not be missing: where it closed its
 * file, and where it runs or crashed. */
#define CLOSING (150 * WS_MILLISECOND)
#define UNWRITTEN (500 * WS_MILLISECOND)

typedef struct channel_user {
    ws_process *process;
    ws_channel_use *use;
} channel_user;

/* From `time` on, a channel has this many users. */
typedef struct user_count_change {
    int64_t time;
    int ranks;
    int wrappers;
} user_count_change;

static int by_row(const void *left, const void *right) {
    const channel_user *a = left;
    const channel_user *b = right;
    if (a->use->row != b->use->row)
        return a->use->row < b->use->row ? -1 : 1;
    if (a->use->counted != b->use->counted)
        return a->use->counted ? -1 : 1;
    return (a->process->index > b->process->index) - (a->process->index < b->process->index);
}

static int by_time(const void *left, const void *right) {
    int64_t a = ((const user_count_change *)left)->time;
    int64_t b = ((const user_count_change *)right)->time;
    return (a > b) - (a < b);
}

/* A slow sensor's samples are stored that much later. */
static int64_t unwritten(const ws_channel_use *use) {
    const ws_channel_record *record = ws_file_channel(use->file, use->channel);
    bool waits = use->being_stored && record->group;
    return UNWRITTEN + (waits ? (int64_t)WS_MIN(record->resolution, WS_LONGEST_RUN) : 0);
}

static bool is_being_read(const ws_process *process, const ws_channel_use *use) {
    return process->status == WS_STATUS_RUNNING && !use->continued &&
           process->end - use->to <= unwritten(use);
}

static size_t count_users(const channel_user *users, size_t count, user_count_change *changes) {
    for (size_t i = 0; i < count; i++) {
        const ws_process *process = users[i].process;
        const ws_channel_use *use = users[i].use;
        int64_t origin = ws_process_origin(process);
        int64_t to = use->to + (is_being_read(process, use) ? 2 * unwritten(use) : 0);
        int wraps = process->rank < 0;
        changes[2 * i] = (user_count_change){origin + use->from, !wraps, wraps};
        changes[2 * i + 1] = (user_count_change){origin + to, -!wraps, -wraps};
    }
    qsort(changes, 2 * count, sizeof *changes, by_time);
    size_t kept = 0;
    for (size_t i = 1; i < 2 * count; i++) {
        user_count_change next = {changes[i].time, changes[kept].ranks + changes[i].ranks,
                                  changes[kept].wrappers + changes[i].wrappers};
        kept += next.time != changes[kept].time;
        changes[kept] = next;
    }
    return kept + 1;
}

static double beyond_rounding(double seconds) { return seconds > 1e-7 ? seconds : 0; }

static bool add_share(ws_sample_reader *samples, channel_user user, ws_channel_share share) {
    ws_sample first = ws_sample_at(samples, share.file, share.channel, share.from + share.shift);
    ws_sample last = ws_sample_at(samples, share.file, share.channel, share.to + share.shift);
    /* Only a log's use reaches past its samples by more than the rounding between two clocks. */
    int64_t length = user.use->is_log ? last.time - first.time : share.to - share.from;
    double seconds = (double)length / 1e9 - (last.missed - first.missed);
    seconds = last.missed > first.missed ? beyond_rounding(seconds) : seconds;
    share.base = first.joules;
    share.joules = (last.joules - first.joules) * share.weight;
    user.use->joules += share.joules;
    user.use->seconds += seconds;
    user.use->shared_seconds += seconds * share.weight;
    ws_process_energy *energy = user.process->energy;
    if (!user.use->counted || share.weight == 0)
        return true;
    if (!WS_RESERVE(energy->shares, energy->share_capacity, energy->share_count + 1))
        return false;
    energy->shares[energy->share_count++] = share;
    return true;
}

static bool add_shares(ws_sample_reader *samples, channel_user user, int64_t from, int64_t to,
                       double weight) {
    const ws_channel_use *use = user.use;
    ws_channel_share share = {.file = use->file, .channel = use->channel, .weight = weight};
    for (share.from = from; share.from < to; share.from = share.to) {
        share.to = to;
        share.shift = ws_use_shift(user.process, use, share.from, &share.to);
        share.to = WS_MIN(share.to, to);
        if (!add_share(samples, user, share))
            return false;
    }
    return true;
}

static size_t last_change_until(const user_count_change *changes, size_t count, int64_t time) {
    size_t low = 0;
    for (size_t high = count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(changes[middle].time <= time ? &low : &high) = middle;
    }
    return low;
}

static bool share_channel(ws_sample_reader *samples, const channel_user *users, size_t count,
                          user_count_change *changes) {
    size_t change_count = count_users(users, count, changes);
    for (size_t i = 0; i < count; i++) {
        int64_t origin = ws_process_origin(users[i].process);
        for (size_t at = last_change_until(changes, change_count, origin + users[i].use->from);
             at + 1 < change_count && changes[at].time < origin + users[i].use->to; at++) {
            int64_t from = WS_MAX(changes[at].time - origin, users[i].use->from);
            int64_t to = WS_MIN(changes[at + 1].time - origin, users[i].use->to);
            if (from >= to)
                continue;
            bool yields = users[i].process->rank < 0 && changes[at].ranks > 0;
            int sharers = changes[at].ranks ? changes[at].ranks : changes[at].wrappers;
            if (!add_shares(samples, users[i], from, to, yields ? 0 : 1.0 / sharers))
                return false;
        }
    }
    return true;
}

static bool share_channels(ws_run *run, ws_sample_reader *samples) {
    size_t count = 0;
    for (size_t i = 0; i < run->process_count; i++)
        count += run->processes[i]->energy->use_count;
    channel_user *users = calloc(count + 1, sizeof *users);
    user_count_change *changes = calloc(2 * count + 1, sizeof *changes);
    bool ok = users && changes;
    count = 0;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        ws_process_energy *energy = run->processes[i]->energy;
        for (size_t use = 0; use < energy->use_count; use++)
            if (energy->uses[use].from < energy->uses[use].to)
                users[count++] = (channel_user){run->processes[i], &energy->uses[use]};
    }
    if (ok)
        qsort(users, count, sizeof *users, by_row);
    for (size_t first = 0, next = 0; ok && first < count; first = next) {
        while (next < count && users[next].use->row == users[first].use->row &&
               users[next].use->counted == users[first].use->counted)
            next++;
        ok = share_channel(samples, users + first, next - first, changes);
    }
    free(users);
    free(changes);
    return ok;
}

/* The seconds without readings for one of the process's channels, and for any that includes it. */
static double missing_recorded(const ws_process *process, const ws_channel_use *use) {
    double seconds = 0;
    int64_t to = 0;
    int64_t slack = process->file->pulse.state == WS_RUNNING ? UNWRITTEN : CLOSING;
    for (size_t i = 0; i < process->energy->use_count; i++) {
        const ws_channel_use *other = &process->energy->uses[i];
        if (other->is_log || !other->counted || other->stands_for != use->stands_for ||
            other->from == other->to)
            continue;
        seconds += other->seconds;
        to = WS_MAX(to, other->to);
        if (other->being_stored && ws_file_channel(other->file, other->channel)->group)
            slack = WS_MAX(slack, unwritten(other));
    }
    bool prompt = seconds > 0 && process->end - to <= slack;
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
        for (size_t i = 0; i < process->energy->use_count; i++) {
            const ws_channel_use *use = &process->energy->uses[i];
            if (!use->is_log || !use->counted || use->from == use->to)
                continue;
            const ws_sampled *all = &use->file->samples.channels[use->channel];
            int64_t ahead = use->file->header->process.start_wall - process->header->start_wall;
            int64_t from = WS_MAX(all->first.time + ahead, 0);
            int64_t to = WS_MIN(all->last.time + ahead, process->end);
            gaps = fmax(gaps, ((double)to - (double)from) / 1e9 - use->seconds);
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
    process->energy->read_until = process->end;
    for (size_t i = 0; i < process->energy->use_count; i++) {
        ws_channel_use *use = &process->energy->uses[i];
        if (!use->counted)
            continue;
        if (!use->continued)
            use->missing =
                beyond_rounding(use->is_log ? life - use->seconds : missing_recorded(process, use));
        missing = use->is_log ? missing : fmax(missing, use->missing);
        logs |= use->is_log;
        if (use->seconds <= 0)
            continue;
        int64_t resolution = (int64_t)ws_file_channel(use->file, use->channel)->resolution;
        process->joules += use->joules;
        process->sources |= run->channels[use->row].source;
        process->resolution = WS_MAX(process->resolution, resolution);
        if (is_being_read(process, use))
            process->energy->read_until = WS_MIN(process->energy->read_until, use->to);
    }
    missing = fmax(missing, logs ? beyond_rounding(missing_in_logs(process)) : 0);
    process->coverage = process->sources ? fmax(1 - missing / life, 0) : 0;
    process->joules = process->sources ? process->joules : NAN;
}

static ws_channel unread(const ws_channel *known, bool counted) {
    return (ws_channel){known->host,   known->record, known->log,   known->notes,
                        known->source, counted,       .joules = NAN};
}

/* The part of a channel's stored samples that lies within a use. */
static double samples_in(const ws_process *process, const ws_channel_use *use) {
    const ws_sampled *sampled = ws_sample_index_channel(&use->file->samples, use->channel);
    if (!sampled || !ws_file_channel(use->file, use->channel)->group)
        return sampled && use->file == process->file ? (double)sampled->count : 0;
    double part =
        (double)(use->to - use->from) / (double)(sampled->last.time - sampled->first.time);
    return (double)sampled->count * fmin(part, 1);
}

/* Gauges are summed up for a file as a whole, so a use takes a part of them by its length. */
static void add_gauges(ws_channel *channel, const ws_channel_use *use, double weight) {
    const ws_file *file = use->file;
    const ws_channel_record *record = ws_file_channel(file, use->channel);
    int64_t length = use->from < use->to ? use->to - use->from : file->end;
    for (size_t id = 0; id < file->gauge_capacity; id++)
        if (id == use->channel || ws_are_one_device(record, ws_file_channel(file, id)))
            ws_gauge_summary_add(&channel->gauges, &file->gauges[id],
                                 weight * (double)length / (double)WS_MAX(file->end, 1));
}

/* Where a channel is counted for some of the time, its row tells of that time alone. */
static void add_to_channel(ws_channel *channel, const ws_process *process,
                           const ws_channel_use *use, bool one_rank) {
    if (use->counted && !channel->counted)
        *channel = unread(channel, true);
    if (use->counted != channel->counted)
        return;
    const ws_channel_record *record = ws_file_channel(use->file, use->channel);
    bool follows = record->flags & WS_CHANNEL_FOLLOWED;
    double weight = one_rank || use->seconds <= 0 ? 1 : use->shared_seconds / use->seconds;
    channel->seconds += use->seconds * weight;
    /* Those that follow one lost reader all miss the same time. */
    channel->missing =
        follows ? fmax(channel->missing, use->missing) : channel->missing + use->missing * weight;
    if (use->seconds > 0)
        channel->joules = (isnan(channel->joules) ? 0 : channel->joules) + use->joules;
    if (record->counter_fault || (channel->record->flags & WS_CHANNEL_FOLLOWED && !follows))
        channel->record = record;
    add_gauges(channel, use, weight);
    if (use->is_log) {
        channel->samples = (double)WS_MIN(record->samples, WS_LONGEST_RUN);
    } else if (use->file == process->file || record->group) {
        channel->samples += samples_in(process, use) * weight;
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
        for (size_t at = 0; at < process->energy->use_count; at++) {
            const ws_channel_use *use = &process->energy->uses[at];
            channels[use->row].host = use->file->header->process.host;
            add_to_channel(&channels[use->row], process, use, rank != WS_ALL_RANKS);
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
    bool ok = ws_assign_channels(run) && ws_order_channels(run) && share_channels(run, &samples);
    if (!ws_sample_reader_close(&samples, error))
        return false;
    if (!ok)
        return ws_fail_memory(error);
    for (size_t i = 0; i < run->process_count; i++)
        sum_process(run, run->processes[i]);
    ws_energy_sum sum = ws_sum_energy(run, WS_ALL_RANKS, run->channels);
    run->joules = sum.joules;
    run->sources = sum.sources;
    run->coverage = sum.coverage;
    return true;
}

void ws_process_energy_free(ws_process_energy *energy) {
    if (!energy)
        return;
    free(energy->sources.items);
    free(energy->shares);
    free(energy->uses);
    free(energy);
}
