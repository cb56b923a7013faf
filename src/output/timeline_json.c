#include "output/views_json.h"

#include <math.h>
#include <stdlib.h>

typedef struct writer {
    ws_json *json;
    const ws_timeline *timeline;
    uint32_t *numbers; /* by node: its place in `nodes`, plus 1 */
    uint32_t *nodes;   /* those met so far */
    uint32_t node_count;
} writer;

/* To six digits, which is more than is shown, and a third of the bytes and of the time to write. */
static void put_rounded(ws_json *json, double value) {
    if (!(value > 1e-12 && value < 1e6)) {
        ws_json_number(json, NULL, value);
        return;
    }
    unsigned decimals = 0;
    for (; value < 1e5; decimals++)
        value *= 10;
    ws_json_decimal(json, NULL, llround(value), decimals);
}

static void put_block(writer *write, const ws_timeline_block *block) {
    ws_json *json = write->json;
    if (!write->numbers[block->node]) {
        write->nodes[write->node_count++] = block->node;
        write->numbers[block->node] = write->node_count;
    }
    ws_json_list(json, NULL);
    ws_json_integer(json, NULL, write->numbers[block->node] - 1);
    ws_json_integer(json, NULL, block->kind);
    ws_json_integer(json, NULL, block->start);
    ws_json_integer(json, NULL, block->end - block->start);
    ws_json_integer(json, NULL, block->duration);
    ws_json_integer(json, NULL, (int64_t)block->calls);
    ws_json_integer(json, NULL, block->step);
    put_rounded(json, block->joules);
    if (block->metadata && block->kind != WS_BLOCK_MERGED)
        ws_json_string(json, NULL, (const char *)write->timeline->texts.data + block->metadata);
    ws_json_list_end(json);
}

static void put_track(writer *write, const ws_lane_track *track) {
    static const char *const kinds[] = {[WS_TRACK_MAIN] = "main",
                                        [WS_TRACK_THREAD] = "thread",
                                        [WS_TRACK_TASK] = "task",
                                        [WS_TRACK_GPU] = "GPU"};
    ws_json *json = write->json;
    ws_json_object(json, NULL);
    ws_json_string(json, "kind", kinds[track->kind]);
    ws_json_integer(json, "id", (int64_t)track->id);
    ws_json_string(json, "job", track->job);
    ws_json_list(json, "rows");
    for (const ws_row *row = track->rows; row < track->rows + WS_LANE_DEPTH; row++) {
        if (row->count == 0)
            continue;
        ws_json_list(json, NULL);
        for (size_t i = 0; i < row->count; i++)
            put_block(write, &row->blocks[i]);
        ws_json_list_end(json);
    }
    ws_json_list_end(json);
    ws_json_object_end(json);
}

static void put_lane(writer *write, const ws_lane *lane) {
    ws_json *json = write->json;
    ws_json_object(json, NULL);
    ws_json_integer(json, "rank", lane->rank);
    ws_json_string(json, "host", lane->host);
    ws_json_integer(json, "left_out", (int64_t)lane->left_out);
    ws_json_list(json, "tracks");
    for (size_t i = 0; i < lane->track_count; i++)
        put_track(write, &lane->tracks[i]);
    ws_json_list_end(json);
    ws_json_list(json, "watts");
    for (size_t i = 0; lane->watts && i < write->timeline->cells; i++)
        put_rounded(json, lane->watts[i]);
    ws_json_list_end(json);
    ws_json_object_end(json);
}

static void put_timeline(writer *write, const char *key) {
    ws_json *json = write->json;
    const ws_timeline *timeline = write->timeline;
    const ws_run *run = timeline->run;
    ws_json_object(json, key);
    ws_json_number(json, "start", ws_seconds_into(run, timeline->window.from_wall));
    ws_json_number(json, "end", ws_seconds_into(run, timeline->window.to_wall));
    ws_json_integer(json, "first", (int64_t)timeline->window.first_lane);
    ws_json_integer(json, "pixels", (int64_t)timeline->window.pixels);
    ws_json_list(json, "lanes");
    for (size_t i = 0; i < timeline->lane_count; i++)
        put_lane(write, &timeline->lanes[i]);
    ws_json_list_end(json);
    ws_json_list(json, "paths");
    for (size_t i = 0; i < write->node_count; i++)
        ws_json_path(json, NULL, &run->tree, write->nodes[i]);
    ws_json_list_end(json);
    ws_json_object_end(json);
}

void ws_json_timeline(ws_json *json, const char *key, const ws_timeline *timeline) {
    size_t nodes = timeline->run->tree.count;
    uint32_t *both = calloc(2 * nodes, sizeof *both);
    if (both)
        put_timeline(&(writer){json, timeline, both, both + nodes, 0}, key);
    else
        json->out->failed = true;
    free(both);
}
