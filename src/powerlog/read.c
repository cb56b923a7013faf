/* Reads a log: its first lines to find the layout, then every line by the fast or general path. */
#include "powerlog/integrate/blocks.h"
#include "powerlog/integrate/channels.h"

#include "powerlog/text/json_records.h"
#include "powerlog/text/quoted_lines.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { HEAD_LINES = 2048, HEAD_BYTES = 1024 * 1024 };

/* A stream that starts with more NUL bytes than this is taken to be endless, as /dev/zero is. */
#define MOST_LEADING_NULS (UINT64_C(1) << 30)

typedef struct reader {
    ws_log_diagnostics diagnostics;
    ws_log_source source;
    ws_log_blocks blocks;
    ws_lines lines;
    ws_quoted_lines quoted;
    ws_json_records records;
    ws_line head[HEAD_LINES];
    size_t head_count;
    ws_buffer head_text; /* a NUL after each line */
    bool has_layout;
    ws_layout layout;
    ws_fast_plan plan;
    ws_rows rows;
    ws_devices devices;
    ws_incidents broken;
    ws_incidents torn;
    ws_incidents totals;
    uint64_t good_rows;
} reader;

static bool take_row(reader *self, const ws_line *line) {
    ws_line_kind kind = ws_rows_read(&self->rows, line);
    if (kind == WS_HEADER)
        ws_devices_restart(&self->devices);
    if (kind == WS_BROKEN_ROW || kind == WS_TORN_ROW) {
        ws_incident(kind == WS_TORN_ROW ? &self->torn : &self->broken, line->number);
        ws_devices_skip_row(&self->devices);
    }
    if (kind == WS_TOTALS_ROW)
        ws_incident(&self->totals, line->number);
    self->good_rows += kind == WS_ROW;
    return kind == WS_ROW ? ws_devices_take(&self->devices, &self->rows, line->number)
                          : kind != WS_REFUSED;
}

static bool start_rows(reader *self) {
    self->has_layout = true;
    if (self->head_text.failed)
        return ws_fail_memory(self->diagnostics.error);
    for (size_t i = 0; i < self->head_count; i++)
        self->head[i].text =
            ws_cell_of(i ? self->head[i - 1].text.end + 1 : (const char *)self->head_text.data);
    if (!ws_find_layout(&self->layout, (ws_head){self->head, self->head_count},
                        &self->diagnostics) ||
        !ws_rows_init(&self->rows, &self->layout, &self->diagnostics) ||
        !ws_devices_init(&self->devices, &self->layout, &self->diagnostics))
        return false;
    for (size_t i = 0; i < self->head_count; i++)
        if (!take_row(self, &self->head[i]))
            return false;
    return true;
}

static bool take_line(void *context, const ws_line *line) {
    reader *self = context;
    if (self->has_layout)
        return take_row(self, line);
    ws_buffer_append(&self->head_text, line->text.start, ws_cell_size(line->text));
    ws_buffer_byte(&self->head_text, 0);
    self->head[self->head_count++] = *line;
    return (self->head_count < HEAD_LINES && self->head_text.size < HEAD_BYTES) || start_rows(self);
}

/* Whether the general path is in the middle of something that a fast row must not pass. */
static bool needs_every_line(const reader *self) {
    return self->rows.other_header || self->quoted.held || self->records.state == WS_IN_JSON_LIST;
}

static bool take_block(reader *self, const ws_log_block *block) {
    const ws_fast_plan *plan = &self->plan;
    if (!block->row_count)
        return ws_lines_feed(&self->lines, block->text, block->text + block->size);
    size_t start = 0;
    for (size_t i = 0; i < block->row_count; i++) {
        const ws_fast_row *row = ws_fast_row_at(plan, block->rows, i);
        size_t taken = needs_every_line(self)
                           ? 0
                           : ws_devices_take_fast(&self->devices, plan, block->text, row,
                                                  &self->rows.times.zone, self->lines.count + 1);
        if (taken) {
            i += taken - 1;
            row = ws_fast_row_at(plan, block->rows, i);
            self->lines.count += taken;
            self->good_rows += taken;
            memcpy(self->rows.usual_values, row->values,
                   self->layout.reading_count * sizeof(double));
        } else if (!ws_lines_feed(&self->lines, block->text + start, block->text + row->end)) {
            return false;
        }
        start = row->end;
    }
    return true;
}

static bool read_blocks(reader *self) {
    const ws_log_options *options = self->diagnostics.options;
    for (bool may_speed_up = !options->general_only;;) {
        const ws_log_block *block = ws_log_blocks_next(&self->blocks);
        if (!block)
            return ws_fail_memory(self->diagnostics.error);
        if (block->size <= 0)
            return block->size == 0 || ws_log_source_explain(&self->source, &self->diagnostics);
        if (!take_block(self, block))
            return false;
        if (!self->lines.any_text && !self->source.size &&
            self->lines.hole_bytes > MOST_LEADING_NULS)
            return ws_log_refuse(&self->diagnostics, 0, "this is a binary stream of NUL bytes");
        if (options->progress &&
            !options->progress(options->context, ws_log_blocks_position(&self->blocks),
                               self->source.size))
            return ws_log_refuse(&self->diagnostics, 0, "the reading was stopped");
        if (may_speed_up && self->has_layout) {
            may_speed_up = false;
            if (ws_fast_plan_for(&self->layout, &self->plan) &&
                !ws_log_blocks_speed_up(&self->blocks, &self->plan))
                return ws_fail_memory(self->diagnostics.error);
        }
    }
}

static bool finish(reader *self) {
    ws_log_diagnostics *diagnostics = &self->diagnostics;
    if (self->lines.hole_bytes && !self->lines.any_text && !self->lines.unfinished.size)
        return ws_log_refuse(diagnostics, 0, "this is a binary file of NUL bytes");
    if (!ws_lines_finish(&self->lines) || !ws_quoted_lines_release(&self->quoted) ||
        !ws_json_records_finish(&self->records) || (!self->has_layout && !start_rows(self)))
        return false;
    if (self->broken.count > 2 && self->broken.count * 2 > self->good_rows)
        return ws_log_refuse(diagnostics, self->broken.line,
                             "many rows, from this one on, have another number of "
                             "cells than the rest or no time that can be read");
    if (self->source.cut_short)
        ws_log_warn(diagnostics, "the gzip data ends early, so the log's end may be lost");
    ws_log_warn_of(
        diagnostics, self->broken,
        "a row with no time that can be read, or with too few or too many cells, was left out");
    if (diagnostics->options->rule != WS_RULE_ZEUS)
        ws_log_warn_of(diagnostics, self->torn, "a torn last row was dropped");
    ws_log_warn_of(diagnostics, self->totals, "a row of totals or means was left out");
    if (self->devices.intervals.started)
        self->rows.times.first = self->devices.intervals.earliest;
    diagnostics->log->format = self->layout.format->name;
    diagnostics->log->spill->shift = ws_log_clock_finish(&self->rows.times, diagnostics);
    return ws_finish_channels(&self->devices, diagnostics) &&
           (!diagnostics->out_of_memory || ws_fail_memory(diagnostics->error));
}

static bool check_options(const ws_log_options *options, wattspan_error *error) {
    const char *dashes = options->python_names ? "" : "--";
    ws_quantity quantity;
    double scale;
    if (options->unit && !ws_parse_unit(ws_cell_of(options->unit), &quantity, &scale))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "%sunit takes W, mW, uW, kW, J, mJ, uJ, kJ, mWh, Wh or kWh, not '%s'",
                       dashes, options->unit);
    if (options->dates && !ws_cell_among(ws_cell_of(options->dates), "dmy mdy"))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "%sdates takes dmy or mdy, not '%s'", dashes,
                       options->dates);
    if (options->energy &&
        !ws_cell_among(ws_cell_of(options->energy), "counter cumulative per-row"))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "%senergy takes counter, cumulative or per-row, not '%s'", dashes,
                       options->energy);
    if (options->period != 0 && !(options->period >= 1e-9 && options->period <= 1e7))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "%speriod takes seconds above 0, up to 10 million", dashes);
    if (options->devices < 0 || options->devices > WS_MOST_CHANNELS)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "%sdevices takes a count from 1 to %d", dashes,
                       WS_MOST_CHANNELS);
    if (!(fabs(options->offset) <= 2e9))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "%soffset takes seconds, up to 2 billion either way", dashes);
    return true;
}

static void free_reader(reader *self) {
    ws_log_blocks_free(&self->blocks);
    ws_log_source_close(&self->source);
    ws_buffer_free(&self->lines.unfinished);
    ws_buffer_free(&self->quoted.text);
    ws_buffer_free(&self->records.record);
    ws_devices_free(&self->devices);
    ws_rows_free(&self->rows);
    ws_layout_free(&self->layout);
    ws_buffer_free(&self->head_text);
}

/* Whatever went wrong in a JSON or XML document, the cause is that it is no table. */
static void explain_failure(reader *self) {
    const ws_log_options *options = self->diagnostics.options;
    if (!self->has_layout || self->head_text.failed || options->column || options->channel ||
        !self->diagnostics.error || self->diagnostics.error->code != WATTSPAN_BAD_INPUT)
        return;
    const char *cause = ws_why_no_table((ws_head){self->head, self->head_count});
    if (cause)
        ws_log_set_error(&self->diagnostics, 0, "%s", cause);
}

static bool read_into(ws_log *log, const char *path, const ws_log_options *options,
                      wattspan_error *error) {
    reader *self = calloc(1, sizeof *self);
    if (!self)
        return ws_fail_memory(error);
    self->diagnostics = (ws_log_diagnostics){.log = log, .options = options, .error = error};
    /* Text goes through `lines`, `quoted` and `records` to take_line. */
    self->records =
        (ws_json_records){.diagnostics = &self->diagnostics, .take = take_line, .context = self};
    self->quoted = (ws_quoted_lines){
        .diagnostics = &self->diagnostics, .take = ws_json_records_take, .context = &self->records};
    self->lines = (ws_lines){
        .diagnostics = &self->diagnostics, .take = ws_quoted_lines_take, .context = &self->quoted};
    self->blocks.source = &self->source;

    bool ok = ws_log_source_open(&self->source, path, &self->diagnostics) && read_blocks(self) &&
              finish(self);
    if (!ok)
        explain_failure(self);
    free_reader(self);
    free(self);
    return ok;
}

ws_log *ws_log_read(const char *path, const ws_log_options *options, wattspan_error *error) {
    static const ws_log_options defaults;
    options = options ? options : &defaults;
    if (!check_options(options, error))
        return NULL;
    ws_log *log = calloc(1, sizeof *log);
    if (log)
        *log = (ws_log){.path = strdup(strcmp(path, "-") == 0 ? "standard input" : path),
                        .rule = options->rule,
                        .spill = calloc(1, sizeof *log->spill)};
    if (((log && log->path && log->spill) || ws_fail_memory(error)) &&
        read_into(log, path, options, error))
        return log;
    ws_log_free(log);
    return NULL;
}

void ws_log_free(ws_log *log) {
    if (!log)
        return;
    for (size_t i = 0; i < log->channel_count; i++)
        ws_log_channel_free(&log->channels[i]);
    for (size_t i = 0; i < log->warning_count; i++)
        free(log->warnings[i]);
    ws_spill_free(log->spill);
    free(log->channels);
    free(log->warnings);
    free((char *)log->path);
    free(log);
}
