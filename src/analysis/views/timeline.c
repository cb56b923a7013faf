#include "analysis/views/timeline.h"

#include "analysis/answer_cache.h"
#include "analysis/views/extent.h"
#include "energy/energy_curve.h"
#include "support/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    NARROWEST_PIXELS = 2, /* of a span that is a block of its own */
    STRETCH_PIXELS = 8,   /* of the blocks that narrower ones are merged into */
    CELL_PIXELS = 3,
    MOST_CELLS = 2000,
    METADATA_BYTES = 400,
    METADATA_BYTES_PER_BLOCK = 40 /* on average; past that, only a closer look shows it */
};

typedef struct builder {
    ws_timeline *timeline;
    ws_lane *lane;
    int64_t narrowest;
    int64_t stretch;
    bool overflowed;
} builder;

size_t ws_list_ranks(const ws_run *run, size_t first, int64_t *ranks, size_t most) {
    size_t count = 0;
    int64_t latest = WS_ALL_RANKS;
    for (size_t i = 0; i < run->process_count; i++) {
        if (run->processes[i]->rank <= latest)
            continue;
        latest = run->processes[i]->rank;
        if (count >= first && count - first < most)
            ranks[count - first] = latest;
        count++;
    }
    return count;
}

/* Attempts share their tracks. The last place is kept for the rank's main thread. */
static ws_lane_track *track_for(builder *build, const ws_track *track) {
    ws_lane *lane = build->lane;
    const char *job = track->process->header->job;
    bool is_main = track->kind == WS_TRACK_MAIN;
    uint64_t id = is_main ? 0 : track->id;
    for (ws_lane_track *at = lane->tracks; at < lane->tracks + lane->track_count; at++)
        if (at->kind == track->kind && at->id == id && strcmp(at->job, job) == 0)
            return at;
    if (lane->track_count + (is_main && !*job ? 0 : 1) >= WS_LANE_TRACKS)
        return NULL;
    char *copy = strdup(job);
    if (!copy) {
        build->timeline->texts.failed = true;
        return NULL;
    }
    lane->tracks[lane->track_count] = (ws_lane_track){.job = copy, .kind = track->kind, .id = id};
    return &lane->tracks[lane->track_count++];
}

static size_t keep_metadata(ws_timeline *timeline, const char *json) {
    if (!json || timeline->texts.size > timeline->window.most_blocks * METADATA_BYTES_PER_BLOCK)
        return 0;
    size_t at = timeline->texts.size;
    size_t length = ws_utf8_fit(json, METADATA_BYTES);
    ws_buffer_append(&timeline->texts, json, length);
    ws_buffer_text(&timeline->texts, json[length] ? "…" : "");
    ws_buffer_byte(&timeline->texts, 0);
    return at;
}

static bool append(ws_timeline *timeline, ws_row *row, ws_timeline_block block) {
    if (!WS_RESERVE(row->blocks, row->capacity, row->count + 1))
        return false;
    row->blocks[row->count++] = block;
    timeline->block_count++;
    return true;
}

/* Adds a short span or a fold to the stretch at the row's end. */
static bool join(ws_timeline *timeline, ws_row *row, ws_timeline_block block) {
    ws_timeline_block *first = &row->blocks[row->count - row->merging];
    ws_timeline_block *same = NULL;
    block = (ws_timeline_block){block.node,
                                WS_BLOCK_MERGED,
                                WS_MIN(first->start, block.start),
                                WS_MAX(first->end, block.end),
                                block.duration,
                                block.calls,
                                block.step,
                                block.joules,
                                0};
    for (ws_timeline_block *at = first; at < first + row->merging; at++) {
        at->kind = WS_BLOCK_MERGED;
        at->start = block.start;
        at->end = block.end;
        if (at->node == block.node)
            same = at;
    }
    timeline->merged = true;
    if (!same) {
        row->merging++;
        return append(timeline, row, block);
    }
    same->duration += block.duration;
    same->calls += block.calls;
    same->joules += block.joules;
    return true;
}

static bool can_join(const builder *build, const ws_row *row, const ws_timeline_block *block) {
    if (row->merging == 0)
        return false;
    const ws_timeline_block *last = &row->blocks[row->count - 1];
    bool same_fold = block->start == last->start && block->end == last->end;
    return same_fold || block->end - last->start <= build->stretch;
}

static bool add_span(builder *build, ws_lane_track *track, const ws_span *span) {
    ws_timeline *timeline = build->timeline;
    uint32_t depth = timeline->run->tree.nodes[span->node].depth;
    if (!track || depth - 1 >= WS_LANE_DEPTH) {
        build->lane->left_out += span->calls;
        return true;
    }
    bool is_fold = span->kind == WS_SPAN_FOLD;
    ws_extent extent = ws_extent_of(span);
    int64_t start = ws_wall_time(span->track->process, extent.start) - timeline->window.from_wall;
    int64_t length = extent.end - extent.start;
    ws_block_kind kind = span->kind == WS_SPAN_OPEN ? WS_BLOCK_OPEN : WS_BLOCK_CALL;
    ws_timeline_block block = {.node = span->node,
                               .kind = is_fold ? WS_BLOCK_MERGED : kind,
                               .start = start,
                               .end = start + length,
                               .duration = span->duration,
                               .calls = span->calls,
                               .step = span->step,
                               .joules = span->joules};
    ws_row *row = &track->rows[depth - 1];
    bool may_merge = is_fold || (kind == WS_BLOCK_CALL && length < build->narrowest);
    if (may_merge && can_join(build, row, &block))
        return join(timeline, row, block);
    row->merging = may_merge;
    block.metadata = keep_metadata(timeline, ws_span_metadata(span));
    return append(timeline, row, block);
}

static bool on_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    builder *build = context;
    const ws_track *known = NULL;
    ws_lane_track *track = NULL;
    build->timeline->spans_read += count;
    for (const ws_span *span = spans; span < spans + count; span++) {
        if (span->kind == WS_SPAN_TALLY || (span->kind == WS_SPAN_FOLD && span->calls == 0))
            continue;
        if (span->track != known) {
            known = span->track;
            track = track_for(build, known);
        }
        if (!add_span(build, track, span))
            return ws_fail_memory(error);
    }
    if (build->timeline->texts.failed)
        return ws_fail_memory(error);
    build->overflowed = build->timeline->block_count > build->timeline->window.most_blocks;
    return !build->overflowed ||
           ws_fail(error, WATTSPAN_BAD_ARGUMENT, "this window has too many timers to draw");
}

static void transfer_tracks(ws_transfer *transfer, ws_lane *lane) {
    for (ws_lane_track *track = lane->tracks; track < lane->tracks + lane->track_count; track++) {
        ws_transfer_text(transfer, &track->job);
        for (ws_row *row = track->rows; row < track->rows + WS_LANE_DEPTH; row++)
            WS_TRANSFER_ARRAY(transfer, row->blocks, row->count, row->capacity, NULL);
    }
}

static void transfer_timeline(ws_transfer *transfer, void *value) {
    ws_timeline *timeline = value;
    for (ws_lane *lane = timeline->lanes; lane < timeline->lanes + timeline->lane_count; lane++) {
        size_t cells = lane->watts ? timeline->cells : 0;
        WS_TRANSFER_ARRAY(transfer, lane->watts, cells, cells, NULL);
        ws_transfer_text(transfer, &lane->host);
        transfer_tracks(transfer, lane);
    }
    ws_buffer *texts = &timeline->texts;
    WS_TRANSFER_ARRAY(transfer, texts->data, texts->size, texts->capacity, NULL);
}

static void clear_blocks(ws_timeline *timeline) {
    for (ws_lane *lane = timeline->lanes; lane < timeline->lanes + timeline->lane_count; lane++) {
        transfer_tracks(WS_FREEING, lane);
        lane->track_count = 0;
        lane->left_out = 0;
    }
    timeline->block_count = 0;
    timeline->merged = false;
    ws_buffer_truncate(&timeline->texts, 0);
}

static bool walk_lanes(builder *build, wattspan_error *error) {
    ws_timeline *timeline = build->timeline;
    const ws_window *window = &timeline->window;
    double pixel = (double)(window->to_wall - window->from_wall) / (double)window->pixels;
    build->narrowest = (int64_t)fmin(pixel * NARROWEST_PIXELS, 0x1p62);
    build->stretch = (int64_t)fmin(pixel * STRETCH_PIXELS, 0x1p62);
    ws_buffer_byte(&timeline->texts, 0);
    ws_span_visitor visitor = {.context = build, .spans = on_spans};
    for (size_t i = 0; i < timeline->lane_count; i++) {
        build->lane = &timeline->lanes[i];
        ws_stream_options options = {
            .rank = build->lane->rank, .from_wall = window->from_wall, .to_wall = window->to_wall};
        if (!ws_stream_spans(timeline->run, options, &visitor, 1, error))
            return false;
    }
    return !timeline->texts.failed || ws_fail_memory(error);
}

static bool add_blocks(ws_timeline *timeline, wattspan_error *error) {
    for (;;) {
        builder build = {.timeline = timeline};
        if (walk_lanes(&build, error))
            return true;
        if (!build.overflowed || timeline->window.pixels == 1)
            return false;
        clear_blocks(timeline);
        timeline->window.pixels /= 2;
    }
}

/* A cell's mean is over the part of it in which the process was alive. */
static bool add_power(const ws_timeline *timeline, const ws_process *process, double *watts,
                      wattspan_error *error) {
    ws_energy_curve *curve = ws_energy_curve_open(process);
    if (!curve)
        return ws_fail_memory(error);
    const ws_window *window = &timeline->window;
    double cell = (double)(window->to_wall - window->from_wall) / (double)timeline->cells;
    int64_t before = 0;
    double joules_before = 0;
    for (size_t edge = 0; edge <= timeline->cells; edge++) {
        int64_t time = ws_process_time(process, window->from_wall + (int64_t)(cell * (double)edge));
        time = WS_MIN(WS_MAX(time, 0), process->end);
        double joules = ws_energy_curve_joules(curve, time);
        if (edge > 0 && time > before && joules > joules_before) {
            double mean = (joules - joules_before) / ((double)(time - before) * 1e-9);
            watts[edge - 1] = mean + (isnan(watts[edge - 1]) ? 0 : watts[edge - 1]);
        }
        before = time;
        joules_before = joules;
    }
    return ws_energy_curve_close(curve, error);
}

static bool describe_lane(const ws_timeline *timeline, ws_lane *lane, wattspan_error *error) {
    const char *host = NULL;
    for (size_t i = 0; i < timeline->run->process_count; i++) {
        const ws_process *process = timeline->run->processes[i];
        if (process->rank != lane->rank)
            continue;
        bool alive = ws_wall_time(process, 0) < timeline->window.to_wall &&
                     ws_wall_time(process, process->end) > timeline->window.from_wall;
        if (!host || (alive && process->is_rank))
            host = process->header->host;
        if (!alive || isnan(process->joules))
            continue;
        if (!lane->watts) {
            if (!(lane->watts = malloc(timeline->cells * sizeof *lane->watts)))
                return ws_fail_memory(error);
            for (size_t cell = 0; cell < timeline->cells; cell++)
                lane->watts[cell] = NAN;
        }
        if (!add_power(timeline, process, lane->watts, error))
            return false;
    }
    return !host || (lane->host = strdup(host)) || ws_fail_memory(error);
}

static bool fill(ws_timeline *timeline, wattspan_error *error) {
    const ws_window *window = &timeline->window;
    int64_t ranks[WS_TIMELINE_LANES] = {0};
    size_t all = ws_list_ranks(timeline->run, window->first_lane, ranks, WS_TIMELINE_LANES);
    if (window->to_wall <= window->from_wall || window->pixels == 0 || window->first_lane >= all)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "this window of the timeline is empty");
    timeline->lane_count = WS_MIN(all - window->first_lane, (size_t)WS_TIMELINE_LANES);
    timeline->cells = window->cells ? window->cells
                                    : WS_MIN(window->pixels / CELL_PIXELS + 1, (size_t)MOST_CELLS);
    for (size_t i = 0; i < timeline->lane_count; i++) {
        timeline->lanes[i].rank = ranks[i];
        if (!describe_lane(timeline, &timeline->lanes[i], error))
            return false;
    }
    return add_blocks(timeline, error);
}

ws_timeline *ws_timeline_make(const ws_run *run, ws_window window, wattspan_error *error) {
    ws_timeline *timeline = calloc(1, sizeof *timeline);
    if (!timeline) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    ws_question question =
        WS_QUESTION(ws_timeline, transfer_timeline, NULL, window.from_wall, window.to_wall,
                    (int64_t)window.pixels, (int64_t)window.first_lane, (int64_t)window.most_blocks,
                    (int64_t)window.cells);
    timeline->window = window;
    bool loaded = ws_answer_load(run, question, timeline);
    timeline->run = run;
    if (!loaded && !fill(timeline, error)) {
        ws_timeline_free(timeline);
        return NULL;
    }
    /* A close view is quick, and seldom asked for twice. A span takes at least a byte. */
    if (!loaded && timeline->spans_read >= run->options.cache.least_file_bytes)
        ws_answer_save(run, question, timeline);
    return timeline;
}

void ws_timeline_free(ws_timeline *timeline) {
    if (timeline)
        transfer_timeline(WS_FREEING, timeline);
    free(timeline);
}
