#include "sensors/channel_sharing.h"

#include "support/clock.h"
#include "support/text.h"

#include <math.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each process fixes its clock's rate for itself, so the clocks part by a few parts in a million.
 */
static void compare_clocks(ws_channel_set *set) {
    int64_t before = ws_now();
    int64_t monotonic = ws_system_time(CLOCK_MONOTONIC);
    if (!ws_clock_counts_cycles())
        set->to_monotonic = 0;
    else if (ws_now() - before < 50 * WS_MICROSECOND)
        set->to_monotonic = monotonic - before;
}

void ws_sharing_start(ws_channel_set *set) {
    set->to_monotonic = ws_system_time(CLOCK_MONOTONIC) - ws_now();
    compare_clocks(set);
    uint64_t seed[] = {(uint64_t)getpid(), (uint64_t)ws_system_time(CLOCK_REALTIME)};
    set->group_id = ws_hash(seed, sizeof seed) | 1;
}

static int64_t start_of_use(const ws_channel_set *set) {
    return WS_MAX(set->options.origin, set->options.since) + set->to_monotonic;
}

/* Members must have the same clocks, or they could not use each other's times. */
static void join_group(ws_channel_set *set) {
    const ws_sampler_options *options = &set->options;
    set->tried_group = true;
    if (!options->group_key)
        return;
    struct stat time_namespace = {0};
    stat("/proc/self/ns/time", &time_namespace);
    uint64_t key[] = {options->group_key, time_namespace.st_ino, ws_clock_counts_cycles()};
    set->group = ws_reader_group_join(ws_hash(key, sizeof key), start_of_use(set), options->wraps);
    if (set->group)
        set->group_id = ws_reader_group_id(set->group);
}

static void follow_or_take_over(ws_sampled_channel *channel, int64_t now) {
    channel->follows = !ws_device_slot_claim(channel->set->group, channel->slot);
    ws_device_slot_read(channel->slot, &channel->news, channel->follows ? NULL : &channel->totals);
    if (channel->follows) {
        ws_sampled_channel_update(channel, now);
        return;
    }
    ws_sampled_channel_take_over(channel, now);
    ws_sharing_publish(channel);
}

void ws_sharing_add(ws_sampled_channel *channel, int64_t now) {
    ws_channel_set *set = channel->set;
    channel->share.settled_at = start_of_use(set);
    if (channel->sensor.flags & WS_CHANNEL_PER_PROCESS)
        return;
    if (!set->tried_group)
        join_group(set);
    if (set->group)
        channel->slot =
            ws_reader_group_use(set->group, channel->backend_number, channel->sensor.device);
    if (channel->slot)
        follow_or_take_over(channel, now);
}

void ws_sharing_publish(ws_sampled_channel *channel) {
    if (!channel->slot || channel->follows)
        return;
    ws_device_slot_publish(channel->set->group, channel->slot, &channel->news, &channel->totals,
                           channel->unshared);
    channel->unshared = channel->totals.end;
}

static ws_shared_totals latest_totals(ws_sampled_channel *channel) {
    if (channel->follows)
        ws_device_slot_read(channel->slot, &channel->news, &channel->totals);
    return (ws_shared_totals){&channel->totals, channel->set->group, channel->slot};
}

void ws_sharing_tend(ws_channel_set *set, int64_t now, bool last) {
    compare_clocks(set);
    int64_t monotonic = now + set->to_monotonic;
    if (set->group)
        ws_reader_group_tend(set->group, monotonic, last);
    WS_EACH_CHANNEL(channel, set) {
        if (channel->follows)
            follow_or_take_over(channel, now);
        if (channel->news.answered && ws_live_share_is_due(&channel->share, monotonic))
            ws_live_share_settle(&channel->share, latest_totals(channel), monotonic);
    }
}

double ws_sharing_joules(ws_channel_set *set, int64_t time) {
    double microjoules = NAN;
    WS_EACH_CHANNEL(channel, set) {
        ws_shared_totals device = latest_totals(channel);
        if (channel->follows)
            ws_sampled_channel_update(channel, time);
        if (!channel->news.answered || channel->written.flags & WS_CHANNEL_UNCOUNTED)
            continue;
        microjoules = (isnan(microjoules) ? 0 : microjoules) +
                      ws_live_share_at(&channel->share, device, time + set->to_monotonic);
    }
    return microjoules * 1e-6;
}

void ws_sharing_leave(ws_channel_set *set, int64_t time) {
    WS_EACH_CHANNEL(channel, set) {
        channel->news.finished = true;
        ws_sharing_publish(channel);
        channel->slot = NULL;
    }
    if (set->group)
        ws_reader_group_leave(set->group, time + set->to_monotonic);
    set->group = NULL;
}
