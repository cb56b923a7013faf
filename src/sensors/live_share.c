#include "sensors/live_share.h"

#include "support/clock.h"

#define UNSETTLED (15 * WS_SECOND)
#define SETTLE_EVERY (5 * WS_SECOND)
#define LATEST_POWER_OVER (250 * WS_MILLISECOND)
#define STEADY_POWER_OVER WS_SECOND

static ws_history_point point_before(const ws_history *totals, int64_t time) {
    return ws_history_get(totals, WS_MAX(ws_history_after(totals, time), totals->first + 1) - 1);
}

static double power_between(ws_history_point earlier, ws_history_point later) {
    return (later.total - earlier.total) / (double)(later.time - earlier.time);
}

static double total_at(const ws_history *totals, int64_t time) {
    if (totals->end - totals->first < 2)
        return ws_history_at(totals, time);
    ws_history_point last = ws_history_get(totals, totals->end - 1);
    if (time <= last.time)
        return ws_history_at(totals, time);
    ws_history_point earlier = point_before(totals, last.time - LATEST_POWER_OVER);
    int64_t ahead = WS_MIN(time - last.time, WS_SECOND / 2 + 2 * (last.time - earlier.time));
    /* The lower, since too little is made up by the next reading, and too much may be the last. */
    double latest = power_between(earlier, last);
    double steady = power_between(point_before(totals, last.time - STEADY_POWER_OVER), last);
    return last.total + WS_MIN(latest, steady) * (double)ahead;
}

static ws_live_share advanced(ws_live_share share, ws_shared_totals device, int64_t time) {
    if (!share.has_total)
        share.total = total_at(device.totals, share.settled_at);
    share.has_total = true;
    while (share.settled_at < time) {
        int64_t until = time;
        int users = 1;
        if (device.slot)
            users = ws_device_slot_users(device.group, device.slot, share.settled_at, &until);
        share.settled_at = WS_MIN(until, time);
        double total = total_at(device.totals, share.settled_at);
        share.share += (total - share.total) / WS_MAX(users, 1);
        share.total = total;
    }
    return share;
}

bool ws_live_share_is_due(const ws_live_share *share, int64_t now) {
    return now - share->settled_at > UNSETTLED + SETTLE_EVERY;
}

void ws_live_share_settle(ws_live_share *share, ws_shared_totals device, int64_t now) {
    *share = advanced(*share, device, now - UNSETTLED);
}

double ws_live_share_at(const ws_live_share *share, ws_shared_totals device, int64_t time) {
    return advanced(*share, device, time).share;
}
