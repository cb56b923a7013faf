#include "powerlog/integrate/rows.h"

#include "powerlog/text/number.h"

#include <stdlib.h>
#include <string.h>

bool ws_rows_init(ws_rows *rows, const ws_layout *layout, ws_log_diagnostics *diagnostics) {
    *rows = (ws_rows){.layout = layout,
                      .diagnostics = diagnostics,
                      .cells = calloc(WS_MOST_COLUMNS + 1, sizeof *rows->cells),
                      .values = calloc(layout->reading_count, sizeof *rows->values),
                      .duration = WS_NO_DURATION,
                      .given = calloc(layout->reading_count, sizeof *rows->given),
                      .usual_values = calloc(layout->reading_count, sizeof *rows->values)};
    if (!rows->cells || !rows->values || !rows->given || !rows->usual_values)
        return ws_fail_memory(diagnostics->error);
    return ws_log_clock_init(&rows->times, layout, diagnostics) &&
           ws_log_clock_init(&rows->ends, layout, diagnostics);
}

void ws_rows_free(ws_rows *rows) {
    free(rows->cells);
    free(rows->values);
    free(rows->given);
    free(rows->usual_values);
}

static double read_value(const ws_log_reading *reading, ws_cell cell) {
    ws_number number;
    if (!cell.start)
        return WS_ABSENT;
    if (!ws_scan_number(cell, reading->decimal_mark, &number))
        return NAN;
    /* The "2" of "247.46 W", in a torn row that a spreadsheet has filled up. */
    if (*reading->suffix && !ws_cell_size(number.suffix) && number.decimals < reading->decimals)
        return NAN;
    double scale = reading->scale;
    if (ws_cell_size(number.suffix) &&
        !ws_cell_is(number.suffix, reading->suffix + (reading->suffix[0] == ' '))) {
        ws_quantity quantity;
        if (!ws_parse_unit(number.suffix, &quantity, &scale) ||
            (quantity == WS_POWER) != (reading->traits.quantity == WS_POWER))
            return NAN;
    }
    double value = ws_number_value(&number) * (reading->unit_given ? reading->scale : scale);
    return isfinite(value) ? value : NAN;
}

static bool has_title_at(const ws_rows *rows, size_t count, size_t column) {
    const ws_layout *layout = rows->layout;
    size_t title = column - layout->untitled;
    return title >= layout->title_count || (layout->splitter.prefixed && !column) ||
           ws_cell_is_figure(layout->titles[title]) ||
           (title < count && ws_cell_equal(rows->cells[title], layout->titles[title]));
}

static bool is_the_header(const ws_rows *rows, size_t count) {
    const ws_layout *layout = rows->layout;
    bool same = has_title_at(rows, count, layout->time.column);
    for (size_t i = 0; same && i < layout->reading_count; i++)
        same = has_title_at(rows, count, layout->readings[i].column);
    for (size_t role = 0; same && role < WS_COUNT(layout->keys); role++)
        same = has_title_at(rows, count, layout->keys[role]);
    return same;
}

static bool shares_a_title(const ws_rows *rows, size_t count) {
    const ws_layout *layout = rows->layout;
    size_t title = layout->readings[0].column - layout->untitled;
    ws_cell reading = layout->titles[title < layout->title_count ? title : 0];
    bool shares = false;
    for (size_t i = 0; i < count; i++) {
        ws_cell cell = rows->cells[i];
        if (i && ws_cell_size(cell) && ws_is_digit(*cell.start))
            return false;
        shares |= !ws_cell_is_figure(cell) &&
                  (ws_cell_equal(cell, layout->titles[0]) || ws_cell_equal(cell, reading));
    }
    return shares && count > 1;
}

/* Classifies a line that is no row. Lines above the first row, and lines of words, are skipped with
 * no warning. */
static ws_line_kind not_a_row(const ws_rows *rows, const ws_line *line, size_t count) {
    const ws_layout *layout = rows->layout;
    ws_cell text = ws_cell_trim(line->text);
    size_t column = layout->readings[0].column;
    ws_number number;
    bool like_a_row =
        (count && ws_cell_size(rows->cells[0]) && ws_is_digit(*rows->cells[0].start)) ||
        (column < count && ws_scan_number(rows->cells[column], '.', &number));
    if (!rows->any_row || *text.start == '#' || (line->ended && !like_a_row) ||
        layout->format->summary_rows)
        return WS_OTHER_LINE;
    return line->ended                           ? WS_BROKEN_ROW
           : like_a_row || !layout->figure_first ? WS_TORN_ROW
                                                 : WS_OTHER_LINE;
}

/* A row with no line end is whole unless its last value looks cut: it lacks the unit or the
 * decimals that all others have, or a digit that the one before had. */
static bool looks_torn(const ws_rows *rows, const ws_line *line) {
    const ws_layout *layout = rows->layout;
    const char *end = ws_cell_trim(line->text).end;
    for (size_t i = 0; i < layout->reading_count; i++) {
        const ws_log_reading *reading = &layout->readings[i];
        ws_cell cell = rows->cells[reading->column];
        ws_number number;
        if (!cell.start || cell.end != end)
            continue;
        if (!ws_scan_number(cell, reading->decimal_mark, &number))
            return !ws_cell_size(cell) || !ws_cell_is_missing(cell);
        if (ws_cell_size(number.suffix))
            return false;
        if (*reading->suffix || number.decimals < reading->decimals)
            return true;
        return !number.decimals &&
               (number.decimal_mark || rows->values[i] * 3.2 < rows->usual_values[i]);
    }
    size_t time =
        layout->time.clock_column != WS_NO_COLUMN ? layout->time.clock_column : layout->time.column;
    return time != WS_NO_COLUMN && rows->cells[time].end == end &&
           ws_cell_size(rows->cells[time]) < rows->time_size;
}

static bool read_time(ws_rows *rows) {
    const ws_time_layout *time = &rows->layout->time;
    if (time->column == WS_NO_COLUMN ||
        ((rows->layout->labelled || rows->layout->time_once) && !rows->cells[time->column].start))
        return !time->kind || rows->has_time;
    ws_cell clock =
        time->clock_column == WS_NO_COLUMN ? (ws_cell){0} : rows->cells[time->clock_column];
    rows->has_time = ws_log_clock_read(&rows->times, rows->cells[time->column], clock, &rows->time);
    for (const ws_time_part *part = time->parts;
         rows->has_time && part < time->parts + time->part_count; part++) {
        ws_number number;
        int64_t more = 0;
        rows->has_time = ws_scan_number(rows->cells[part->column], '.', &number) &&
                         ws_number_scaled(&number, part->unit, &more) && more >= 0 &&
                         more <= 31 * WS_DAY;
        rows->time += rows->has_time ? more : 0;
    }
    return rows->has_time;
}

/* False if no reading has a cell that is a number, or that stands for a missing one. */
static bool read_values(ws_rows *rows) {
    const ws_layout *layout = rows->layout;
    bool timed = layout->time.column != WS_NO_COLUMN;
    bool any = false;
    for (size_t i = 0; i < layout->reading_count; i++) {
        ws_cell cell = rows->cells[layout->readings[i].column];
        bool absent = layout->format->sparse && ws_cell_is_missing(cell);
        rows->values[i] = absent ? WS_ABSENT : read_value(&layout->readings[i], cell);
        /* A wrapper that stamps every line also stamps the row of units. */
        any |= cell.start && (!isnan(rows->values[i]) || ws_cell_is_missing(cell) ||
                              (timed && !ws_is_unit(cell)));
    }
    return any;
}

/* Among labelled lines, "GPU: 0" may stand above the line with its reading. */
static void carry_keys(ws_rows *rows) {
    for (size_t role = 0; role < WS_COUNT(rows->keys); role++) {
        if (rows->layout->keys[role] == WS_NO_COLUMN)
            continue;
        ws_cell *cell = &rows->cells[rows->layout->keys[role]];
        if (cell->start)
            ws_cell_copy(*cell, rows->keys[role], sizeof rows->keys[role]);
        *cell = ws_cell_of(rows->keys[role]);
    }
}

/* nvidia-smi -q repeats "Power Draw" under headings such as "GPU Memory Power Readings". */
static bool is_in_other_section(ws_rows *rows, ws_cell line, size_t count) {
    size_t indent = (size_t)(ws_cell_trim(line).start - line.start);
    if (rows->section_indent && indent > rows->section_indent)
        return true;
    ws_traits heading = count || !indent ? (ws_traits){0} : ws_describe(line);
    bool other = heading.quantity && (heading.part || heading.kind == WS_CHANNEL_PLATFORM) &&
                 !memchr(line.start, ':', ws_cell_size(line));
    rows->section_indent = other ? indent : 0;
    return false;
}

/* A labelled line with no duration or run belongs to the interval and run of an earlier line. If it
 * repeats a reading of that interval, the first counts. */
static void read_duration_and_run(ws_rows *rows) {
    const ws_layout *layout = rows->layout;
    const ws_interval_layout *intervals = &layout->intervals;
    uint64_t run = ws_layout_run(layout, rows->cells);
    rows->run = run || !layout->labelled ? run : rows->run;
    if (intervals->column == WS_NO_COLUMN)
        return;
    ws_cell cell = rows->cells[intervals->column];
    int64_t end;
    if (intervals->column_is_end)
        rows->duration = ws_log_clock_read(&rows->ends, cell, (ws_cell){0}, &end) &&
                                 end >= rows->time && end - rows->time <= WS_LONGEST_DURATION
                             ? end - rows->time
                             : WS_NO_DURATION;
    else if (cell.start || !layout->labelled)
        rows->duration = ws_read_duration(cell, intervals->decimal_mark, intervals->unit);
    for (size_t i = 0; layout->labelled && i < layout->reading_count; i++) {
        bool repeated = rows->given[i] && !cell.start;
        rows->given[i] = repeated || rows->values[i] != WS_ABSENT;
        rows->values[i] = repeated ? WS_ABSENT : rows->values[i];
    }
}

static bool is_totals_row(const ws_rows *rows) {
    return rows->layout->intervals.column != WS_NO_COLUMN && rows->layout->format->generic &&
           rows->any_row &&
           ws_cell_among(rows->cells[0], "total totals sum overall mean average avg");
}

static bool counts_as_row(ws_rows *rows) {
    const ws_layout *layout = rows->layout;
    if (layout->summary_column != WS_NO_COLUMN)
        return ws_cell_is(rows->cells[layout->summary_column], "-");
    return !layout->summary_by_header || rows->after_header;
}

static ws_line_kind read_row(ws_rows *rows, const ws_line *line, size_t count) {
    const ws_layout *layout = rows->layout;
    bool timed = layout->time.column != WS_NO_COLUMN;
    if (!ws_layout_fits(layout, rows->cells, count) || *line->text.start == '#' ||
        (!layout->labelled && !ws_filled_cells(rows->cells, count)) ||
        (!timed && layout->figure_first && !ws_cell_is_figure(rows->cells[0])))
        return not_a_row(rows, line, count);
    if (layout->labelled)
        carry_keys(rows);
    bool has_values = read_values(rows);
    if (has_values && !line->ended && looks_torn(rows, line))
        return WS_TORN_ROW;
    if (!read_time(rows))
        return not_a_row(rows, line, count);
    read_duration_and_run(rows);
    if (!has_values || !counts_as_row(rows))
        return WS_OTHER_LINE;
    if (layout->intervals.present && layout->intervals.column != WS_NO_COLUMN &&
        rows->duration == WS_NO_DURATION)
        return WS_BROKEN_ROW;
    if (timed)
        rows->time_size = ws_cell_size(
            rows->cells[layout->time.clock_column != WS_NO_COLUMN ? layout->time.clock_column
                                                                  : layout->time.column]);
    for (size_t i = 0; i < layout->reading_count; i++)
        rows->usual_values[i] = rows->values[i] >= 0 ? rows->values[i] : rows->usual_values[i];
    rows->any_row = true;
    rows->after_header = false;
    return WS_ROW;
}

static ws_line_kind classify(ws_rows *rows, const ws_line *line) {
    const ws_layout *layout = rows->layout;
    int64_t time;
    if (layout->time.kind && layout->time.column == WS_NO_COLUMN &&
        ws_log_clock_read(&rows->times, ws_cell_trim(line->text), (ws_cell){0}, &time)) {
        rows->time = time;
        rows->has_time = true;
        return WS_OTHER_LINE;
    }
    size_t count = ws_layout_cells(layout, line->text, rows->cells);
    if (layout->labelled && is_in_other_section(rows, line->text, count))
        return WS_OTHER_LINE;
    if (layout->titles && is_the_header(rows, count)) {
        rows->other_header = 0;
        rows->after_header = true;
        return WS_HEADER;
    }
    if (count && is_totals_row(rows))
        return WS_TOTALS_ROW;
    ws_line_kind kind = read_row(rows, line, count);
    if (kind != WS_ROW && rows->any_row && layout->titles && shares_a_title(rows, count)) {
        rows->other_header = line->number;
        return WS_OTHER_LINE;
    }
    return kind;
}

ws_line_kind ws_rows_read(ws_rows *rows, const ws_line *line) {
    ws_line_kind kind = classify(rows, line);
    if (rows->times.undecidable)
        ws_log_set_error(rows->diagnostics, line->number,
                         "the dates could have the day or the month first, which changes the "
                         "result: give --dates dmy or --dates mdy");
    else if (rows->other_header && (kind == WS_ROW || kind == WS_BROKEN_ROW))
        ws_log_set_error(rows->diagnostics, rows->other_header,
                         "a header with other columns starts here: cut the file in two at this "
                         "line, and give both parts");
    else
        return kind;
    return WS_REFUSED;
}
