#include "energy/slopes.h"

#include <assert.h>
#include <stdlib.h>

enum { SAMPLES_AT_ONCE = 64, LINES_AT_ONCE = 4 };

/* Lines are given at a round time, at most this long before the slope. So they can be added up as
 * they are, and yet no digits are lost. */
#define ORIGIN_STEP (INT64_C(1) << 30)
#define NO_ORIGIN 1

/* Joules at the origin, and joules per nanosecond. */
typedef struct ws_line {
    double terms __attribute__((vector_size(2 * sizeof(double)), aligned(sizeof(double))));
} ws_line;

/* One share between two samples of its channel. Times are on the process's clock. */
typedef struct ws_share_cursor {
    int64_t from;
    int64_t to;
    double joules; /* the share's, at `from` */
    double per_nanosecond;
    ws_line *line;
    struct ws_share_cursor *later;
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

static inline void draw_line(const ws_share_cursor *cursor, int64_t origin) {
    double joules = cursor->joules + cursor->per_nanosecond * (double)(origin - cursor->from);
    *cursor->line = (ws_line){{joules, cursor->per_nanosecond}};
}

/* Channels mostly take turns, so one that has just moved on is the last to end. */
static inline void put_in_order(ws_slope_maker *maker, ws_share_cursor *cursor) {
    ws_share_cursor **link = &maker->earliest;
    if (WS_LIKELY(*link && maker->latest->to <= cursor->to))
        link = &maker->latest->later;
    while (*link && (*link)->to <= cursor->to)
        link = &(*link)->later;
    cursor->later = *link;
    *link = cursor;
    maker->latest = cursor->later ? maker->latest : cursor;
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
        } else if (WS_RESERVE(maker->cursors, maker->cursor_capacity, maker->cursor_count + 1) &&
                   WS_RESERVE(maker->lines, maker->line_capacity,
                              maker->cursor_count + LINES_AT_ONCE)) {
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
    maker->earliest = NULL;
    maker->origin = NO_ORIGIN;
    for (size_t i = 0; i < maker->cursor_count; i++) {
        ws_share_cursor *cursor = &maker->cursors[i];
        if (time < cursor->from || time >= cursor->to)
            seek(maker, cursor, time);
        from = WS_MAX(from, cursor->from);
        cursor->line = &maker->lines[i];
        put_in_order(maker, cursor);
    }
    for (size_t i = maker->cursor_count; i % LINES_AT_ONCE; i++)
        maker->lines[i] = (ws_line){0};
    return from;
}

/* The slope that begins at `from`, where no cursor ends earlier. */
static inline ws_slope make_slope(ws_slope_maker *maker, int64_t from) {
    if (WS_UNLIKELY(!maker->earliest))
        return (ws_slope){from, maker->to, maker->done, 0};
    int64_t origin = from & -ORIGIN_STEP;
    for (ws_share_cursor *cursor; (cursor = maker->earliest)->to == from;) {
        maker->earliest = cursor->later;
        if (WS_LIKELY(cursor->next + 1 < cursor->count))
            take_next_pair(cursor);
        else
            seek(maker, cursor, from);
        draw_line(cursor, origin);
        put_in_order(maker, cursor);
    }
    if (WS_UNLIKELY(origin != maker->origin)) {
        maker->origin = origin;
        for (size_t i = 0; i < maker->cursor_count; i++)
            draw_line(&maker->cursors[i], origin);
    }
    ws_line sum = {0};
    const ws_line *end = maker->lines + maker->cursor_count;
    for (const ws_line *line = maker->lines; line < end; line += LINES_AT_ONCE)
        sum.terms += (line[0].terms + line[1].terms) + (line[2].terms + line[3].terms);
    double joules = sum.terms[0] + sum.terms[1] * (double)(from - origin);
    return (ws_slope){from, WS_MIN(maker->to, maker->earliest->to), joules + maker->done,
                      sum.terms[1]};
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
    free(maker->lines);
    return ws_sample_reader_close(&maker->samples, error);
}
