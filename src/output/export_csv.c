#include "output/csv.h"
#include "output/decimal.h"
#include "output/export.h"
#include "output/report_work.h"
#include "output/span_rows.h"

#include <math.h>
#include <stdlib.h>

typedef struct csv_export {
    ws_staged_file *file;
    ws_buffer run_id;
    ws_buffer *names; /* cells, by name_id */
    ws_work work;
} csv_export;

static void put_number(ws_buffer *out, int64_t value, unsigned decimals) {
    ws_put_decimal(out, value, decimals);
    ws_buffer_byte(out, ',');
}

static void put_cell(ws_buffer *out, const ws_buffer *cell) {
    ws_buffer_append(out, cell->data, cell->size);
    ws_buffer_byte(out, ',');
    out->failed |= cell->failed;
}

static bool put_row(void *context, const ws_span_row *row, wattspan_error *error) {
    csv_export *csv = context;
    ws_buffer *out = &csv->file->pending;
    put_cell(out, &csv->run_id);
    put_number(out, row->id, 0);
    put_number(out, row->parent_id, 0);
    put_cell(out, &csv->names[row->name_id]);
    put_number(out, row->rank, 0);
    put_number(out, row->attempt, 0);
    put_number(out, row->track, 0);
    ws_buffer_text(out, row->on_gpu ? "gpu," : "host,");
    put_number(out, row->step, 0);
    put_number(out, row->start, 9);
    put_number(out, row->duration, 9);
    put_number(out, row->calls, 0);
    if (isfinite(row->joules))
        ws_put_rounded(out, row->joules);
    ws_buffer_byte(out, ',');
    ws_csv_text(out, row->metadata);
    for (size_t i = 0; i < csv->work.count; i++) {
        ws_buffer_byte(out, ',');
        ws_json_amount(&(ws_json){.out = out}, NULL, ws_unit_total(row->work, i));
    }
    ws_buffer_byte(out, '\n');
    return ws_staged_write(csv->file, error);
}

static void put_titles(ws_buffer *out, const ws_work *work) {
    ws_buffer_text(out, "run_id,id,parent_id,name,rank,attempt,track,clock,step,start,duration,"
                        "calls,joules,metadata");
    ws_buffer title = {0};
    for (size_t i = 0; i < work->count; i++) {
        title.size = 0;
        ws_buffer_printf(&title, "work/%s", work->units[i].name);
        ws_buffer_byte(out, ',');
        ws_csv_text(out, ws_buffer_string(&title));
    }
    ws_buffer_byte(out, '\n');
    out->failed |= title.failed;
    ws_buffer_free(&title);
}

bool ws_export_csv(const ws_run *run, int64_t rank, ws_staged_file *file, wattspan_error *error) {
    const ws_names *names = &run->tree.names;
    csv_export csv = {.file = file, .names = calloc(names->count + 1, sizeof *csv.names)};
    if (!csv.names)
        return ws_fail_memory(error);
    ws_csv_text(&csv.run_id, run->header.run_id);
    for (size_t i = 0; i < names->count; i++)
        ws_csv_text(&csv.names[i], names->texts[i]);

    bool done = ws_work_make(run, rank, &csv.work) || ws_fail_memory(error);
    put_titles(&file->pending, &csv.work);
    done = done && ws_visit_rows(run, ws_all_rows(rank), &csv.work, put_row, &csv, error);
    ws_work_free(&csv.work);

    for (size_t i = 0; i < names->count; i++)
        ws_buffer_free(&csv.names[i]);
    free(csv.names);
    ws_buffer_free(&csv.run_id);
    return done;
}
