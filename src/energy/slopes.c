#include "energy/slopes.h"

#include <assert.h>
#include <stdlib.h>

enum { SAMPLES_AT_ONCE = 64 };

/* One share between two samples of its channel. Times are on the process's clock. */
typedef struct ws_share_cursor {
    int64_t from;
    int64_t to;
    double joules; /* the share's, at `from` */
    double per_nanosecond;
    const ws_channel_share *share;
    size_t next; /* the sample at `to` */
    size_t count;
    ws_sample samples[SAMPLES_AT_ONCE];
} ws_share_cursor;

static inline void take_next_pair(ws_share_cursor *cursor) {
    const ws_channel_share *share = cursor->share;
    const ws_sample *pair = &cursor->samples[cursor->next++];
    cursor->from = pair[0].time - share->shift;
    cursor->to = pair[1].time - share->shift;
    cursor->joules = share->weight * (pair[0].joules - share->base);
    cursor->per_nanosecond =
        share->weight * (pair[1].joules - pair[0].joules) / (double)(pair[1].time - pair[0].time);
}

static void seek(ws_slope_maker *maker, ws_share_cursor *cursor, int64_t time) {
    const ws_channel_share *share = cursor->share;
    cursor->count = ws_samples_from(&maker->samples, share->file, share->channel,
                                    time + share->shift, cursor->samples, SAMPLES_AT_ONCE);
    cursor->next = 0;
    /* Before a channel's first sample and after its last, the far time stands for none. */
    bool before_first = cursor->samples[0].time == -WS_MAX_TIME;
    bool after_last = cursor->samples[1].time == WS_MAX_TIME;
    take_next_pair(cursor);
    cursor->from = before_first ? -WS_MAX_TIME : cursor->from;
    cursor->to = after_last ? WS_MAX_TIME : cursor->to;
}

static void find_active(ws_slope_maker *maker, int64_t time) {
    maker->from = -WS_MAX_TIME;
    maker->to = WS_MAX_TIME;
    maker->cursor_count = 0;
    maker->done = 0;
    for (size_t i = 0; i < maker->share_count; i++) {
        const ws_channel_share *share = maker->shares[i];
        if (time >= share->to) {
            maker->done += share->joules;
            maker->from = WS_MAX(maker->from, share->to);
        } else if (time < share->from) {
            maker->to = WS_MIN(maker->to, share->from);
        } else if (WS_RESERVE(maker->cursors, maker->cursor_capacity, maker->cursor_count + 1)) {
            maker->from = WS_MAX(maker->from, share->from);
            maker->to = WS_MIN(maker->to, share->to);
            ws_share_cursor *cursor = &maker->cursors[maker->cursor_count++];
            cursor->share = share;
            cursor->from = cursor->to = INT64_MIN;
        } else {
            (void)ws_fail_memory(&maker->samples.error);
        }
    }
}

/* Puts the cursors at `time`, and returns where its slope begins. */
static int64_t seek_all(ws_slope_maker *maker, int64_t time) {
    if (time < maker->from || time >= maker->to)
        find_active(maker, time);
    int64_t from = maker->from;
    for (size_t i = 0; i < maker->cursor_count; i++) {
        ws_share_cursor *cursor = &maker->cursors[i];
        if (time < cursor->from || time >= cursor->to)
            seek(maker, cursor, time);
        from = WS_MAX(from, cursor->from);
    }
    return from;
}

/* The slope that begins at `from`, where no cursor ends earlier. */
static inline ws_slope make_slope(ws_slope_maker *maker, int64_t from) {
    ws_slope slope = {from, maker->to, 0, 0};
    ws_share_cursor *cursor = maker->cursors;
    for (size_t left = maker->cursor_count; left; left--, cursor++) {
        if (cursor->to == from) {
            if (WS_LIKELY(cursor->next + 1 < cursor->count))
                take_next_pair(cursor);
            else
                seek(maker, cursor, from);
        }
        slope.to = WS_MIN(slope.to, cursor->to);
        slope.joules += cursor->joules + cursor->per_nanosecond * (double)(from - cursor->from);
        slope.per_nanosecond += cursor->per_nanosecond;
    }
    slope.joules += maker->done;
    return slope;
}

size_t ws_make_slopes(ws_slope_maker *maker, int64_t time, ws_slope *slopes, size_t most) {
    assert(time >= 0 && time <= WS_LONGEST_RUN && most > 0);
    int64_t from = seek_all(maker, time);
    size_t count = 0;
    do {
        if (WS_UNLIKELY(from == maker->to))
            seek_all(maker, from);
        slopes[count] = make_slope(maker, from);
        from = slopes[count++].to;
    } while (count < most && from <= WS_LONGEST_RUN);
    return count;
}

bool ws_slope_maker_close(ws_slope_maker *maker, wattspan_error *error) {
    free(maker->cursors);
    return ws_sample_reader_close(&maker->samples, error);
}
