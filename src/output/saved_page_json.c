#include "output/views_json.h"

#include "analysis/groups.h"

#include <stdlib.h>

enum {
    MOST_TIMERS = 64,    /* that have their charts: the largest */
    MOST_RANKS = 64,     /* that have a lane */
    MOST_EPOCHS = 8,     /* that have a timeline of their own, besides the slowest */
    MOST_GROUPINGS = 4,  /* metadata keys whose groups it holds */
    RUN_BLOCKS = 60000,  /* in the timelines of the whole run together */
    EPOCH_BLOCKS = 8000, /* in those of each epoch */
    RUN_CELLS = 120000,  /* of power, in the lanes of the whole run together */
    EPOCH_CELLS = 8000,
    LEAST_CELLS = 600,      /* in one lane: a screen's worth */
    FINEST_CELL = 10000000, /* nanoseconds: finer than sensors are read */
    RUN_PIXELS = 1 << 22,
    EPOCH_PIXELS = 1 << 14
};

typedef struct page {
    ws_json *json;
    const ws_run *run;
    bool coarse; /* a timeline so far has merged spans, or power that is not at its finest */
} page;

static int larger_first(const void *a, const void *b) {
    const ws_timer_row *left = a;
    const ws_timer_row *right = b;
    if (left->share != right->share)
        return left->share > right->share ? -1 : 1;
    return left->node < right->node ? -1 : 1;
}

static bool gather(const ws_report *report, ws_epochs *epochs, size_t count,
                   wattspan_error *error) {
    ws_timer_row *rows = calloc(report->timer_count + 1, sizeof *rows);
    if (!rows)
        return ws_fail_memory(error);
    for (size_t i = 0; i < report->timer_count; i++)
        rows[i] = report->timers[i];
    qsort(rows, report->timer_count, sizeof *rows, larger_first);
    ws_span_visitor visitors[MOST_TIMERS];
    for (size_t i = 0; i < count; i++) {
        epochs[i] = ws_epochs_of(report, &rows[i], 0);
        visitors[i] = ws_epochs_visitor(&epochs[i]);
    }
    free(rows);
    return count == 0 || ws_stream_spans(report->run, (ws_stream_options){.rank = WS_ALL_RANKS},
                                         visitors, count, error);
}

/* A timeline for each set of lanes. They share the window's blocks and cells. */
static bool put_window(page *saved, ws_window window, wattspan_error *error) {
    size_t ranks = WS_MIN(ws_list_ranks(saved->run, 0, NULL, 0), (size_t)MOST_RANKS);
    if (ranks == 0 || window.to_wall <= window.from_wall)
        return true;
    window.most_blocks /= (ranks + WS_TIMELINE_LANES - 1) / WS_TIMELINE_LANES;
    size_t finest = (size_t)((window.to_wall - window.from_wall) / FINEST_CELL);
    window.cells = WS_MAX(WS_MIN(window.cells / ranks, finest), (size_t)LEAST_CELLS);
    saved->coarse |= window.cells < finest;
    for (; window.first_lane < ranks; window.first_lane += WS_TIMELINE_LANES) {
        ws_timeline *timeline = ws_timeline_make(saved->run, window, error);
        if (!timeline)
            return error->code == WATTSPAN_BAD_ARGUMENT; /* too many timers to draw */
        ws_json_timeline(saved->json, NULL, timeline);
        saved->coarse |= timeline->merged;
        window.pixels = timeline->window.pixels;
        ws_timeline_free(timeline);
    }
    return true;
}

static bool put_epoch(page *saved, ws_epoch_point point, wattspan_error *error) {
    /* The tab shows a little on either side. */
    int64_t margin = (point.end_wall - point.start_wall) / 25;
    ws_window window = {.from_wall = point.start_wall - margin,
                        .to_wall = point.end_wall + margin,
                        .pixels = EPOCH_PIXELS,
                        .most_blocks = EPOCH_BLOCKS,
                        .cells = EPOCH_CELLS};
    return put_window(saved, window, error);
}

/* The slowest epoch, and some spread evenly up to the last. */
static bool put_some_epochs(page *saved, const ws_epochs *epochs, wattspan_error *error) {
    size_t stride = (epochs->point_count + MOST_EPOCHS - 1) / MOST_EPOCHS;
    size_t remaining = epochs->point_count;
    ws_epoch_point slowest = {0};
    bool slowest_done = true;
    for (size_t a = 0; a < epochs->attempt_capacity; a++) {
        for (size_t i = 0; i < epochs->attempts[a].count; i++) {
            ws_epoch_point point = epochs->attempts[a].points[i];
            bool due = --remaining % stride == 0;
            if (due && !put_epoch(saved, point, error))
                return false;
            if (point.most > slowest.most) {
                slowest = point;
                slowest_done = due;
            }
        }
    }
    return slowest_done || put_epoch(saved, slowest, error);
}

static bool put_timelines(page *saved, const ws_epochs *epochs, size_t count,
                          wattspan_error *error) {
    ws_window whole = {.from_wall = saved->run->start_wall,
                       .to_wall = saved->run->end_wall,
                       .pixels = RUN_PIXELS,
                       .most_blocks = RUN_BLOCKS,
                       .cells = RUN_CELLS};
    if (!put_window(saved, whole, error))
        return false;
    for (size_t i = 0; saved->coarse && i < count; i++)
        if (epochs[i].point_count > 1)
            return put_some_epochs(saved, &epochs[i], error);
    return true;
}

static bool put_groupings(ws_json *json, const ws_report *report, wattspan_error *error) {
    ws_names keys = {0};
    bool ok = ws_metadata_keys(report, &keys, error);
    ws_json_list(json, "groupings");
    for (size_t i = 0; ok && i < WS_MIN(keys.count, (size_t)MOST_GROUPINGS); i++)
        ok = ws_json_grouping(json, report, keys.texts[i], error);
    ws_json_list_end(json);
    ws_names_free(&keys);
    return ok;
}

bool ws_json_saved_page(ws_json *json, const ws_report *report, const ws_tariff *tariff,
                        wattspan_error *error) {
    ws_epochs epochs[MOST_TIMERS] = {0};
    size_t count = WS_MIN(report->timer_count, (size_t)MOST_TIMERS);
    bool done = gather(report, epochs, count, error);
    if (done) {
        ws_json_object(json, NULL);
        ws_json_timing(json, "timing", report, tariff);
        ws_json_list(json, "epochs");
        for (size_t i = 0; i < count; i++)
            ws_json_epochs(json, NULL, &epochs[i]);
        ws_json_list_end(json);
        ws_json_list(json, "timelines");
        done = put_timelines(&(page){.json = json, .run = report->run}, epochs, count, error);
        ws_json_list_end(json);
        done = done && put_groupings(json, report, error);
        ws_json_object_end(json);
    }
    for (size_t i = 0; i < count; i++)
        ws_epochs_free(&epochs[i]);
    return done && (!json->out->failed || ws_fail_memory(error));
}
