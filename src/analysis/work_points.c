#include "analysis/work_points.h"

#include "analysis/work.h"

#include <math.h>
#include <stdlib.h>

typedef struct unit_series {
    ws_buffer key;
    bool wanted;
    int64_t points;
    double earlier; /* the total of the processes before */
    double own;     /* of the process in hand; negative before its first point */
} unit_series;

typedef struct rank_series {
    ws_work work;
    unit_series *units;
    ws_point_visitor *visit;
    void *context;
} rank_series;

static bool open_series(rank_series *series, const ws_run *run, int64_t rank) {
    bool ok = ws_work_make(run, rank, &series->work) &&
              (series->units = calloc(series->work.count + 1, sizeof *series->units));
    for (size_t i = 0; ok && i < series->work.count; i++) {
        ws_buffer *key = &series->units[i].key;
        ws_buffer_printf(key, "%s/work/%s", run->header.system_prefix, series->work.units[i].name);
        ok = !key->failed;
    }
    return ok;
}

static void close_series(rank_series *series) {
    for (size_t i = 0; series->units && i < series->work.count; i++)
        ws_buffer_free(&series->units[i].key);
    free(series->units);
    ws_work_free(&series->work);
}

static bool give_point(const rank_series *series, const ws_process *process,
                       const ws_work_record *work, int64_t step, wattspan_error *error) {
    size_t index = ws_work_unit_of(&series->work, process, work->unit);
    unit_series *unit = index == WS_NO_UNIT ? NULL : &series->units[index];
    if (!unit || !unit->wanted || work->total <= unit->own)
        return true;
    unit->own = work->total;
    ws_point point = {.key = ws_buffer_string(&unit->key),
                      .key_id = (uint32_t)index,
                      .kind = WS_POINT_WORK,
                      .step = process->file->steps.takes ? step : unit->points,
                      .wall = ws_wall_time(process, (int64_t)WS_MIN(work->time, WS_LONGEST_RUN)),
                      .value = unit->earlier + unit->own,
                      .joules = NAN};
    unit->points++;
    return series->visit(series->context, &point, error);
}

static bool visit_process(const rank_series *series, const ws_process *process,
                          wattspan_error *error) {
    for (unit_series *unit = series->units; unit != WS_END(series->units, series->work.count);
         unit++) {
        unit->earlier += fmax(unit->own, 0);
        unit->own = -1;
    }
    ws_frame_file frames;
    if (!ws_file_open_frames(process->file, &frames, error))
        return false;
    frames.read_ahead = WS_SKIMMING_READ;
    int64_t step = process->file->steps.lowest;
    bool going = true;
    ws_frame frame;
    ws_record record;
    while (going && ws_frame_file_next(&frames, WS_FRAME_BIT(WS_FRAME_POINTS), &frame))
        while (going && ws_record_next(&frame.payload, &record) == WS_DECODED) {
            step = record.kind == WS_RECORD_SCALAR ? record.scalar.step : step;
            going = record.kind != WS_RECORD_WORK ||
                    give_point(series, process, &record.work, step, error);
        }
    return ws_file_close_frames(process->file, &frames, going ? error : NULL) && going;
}

bool ws_visit_work_points(const ws_run *run, int64_t rank, const char *key, ws_point_visitor *visit,
                          void *context, wattspan_error *error) {
    rank_series series = {.visit = visit, .context = context};
    bool ok = open_series(&series, run, rank) || ws_fail_memory(error);
    bool any_wanted = false;
    for (size_t i = 0; ok && i < series.work.count; i++) {
        series.units[i].wanted = !key || strcmp(key, ws_buffer_string(&series.units[i].key)) == 0;
        any_wanted |= series.units[i].wanted;
    }
    for (size_t i = 0; ok && any_wanted && i < run->process_count; i++)
        ok = run->processes[i]->rank != rank || visit_process(&series, run->processes[i], error);
    close_series(&series);
    return ok;
}

bool ws_add_work_keys(const ws_run *run, int64_t rank, ws_names *keys) {
    rank_series series = {0};
    bool ok = open_series(&series, run, rank);
    for (size_t i = 0; ok && i < series.work.count; i++)
        ok = ws_names_add(keys, ws_buffer_string(&series.units[i].key)) != WS_NO_NAME;
    close_series(&series);
    return ok;
}
