/* Finds the separator, the header and the columns' names. */
#include "powerlog/detect.h"
#include "powerlog/labels.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_TITLES_TRIED = 2 * WS_MOST_COLUMNS, MOST_LINES_SCORED = 300 };

/* In order of preference, where all else is equal. */
static const ws_splitter splitters[] = {
    {'\t'}, {';'}, {'|'}, {','}, {0}, {0, .join_times = true}, {0, .wide = true}};

typedef struct line_shape {
    size_t count;
    size_t filled;
    size_t digits; /* in the cells that are numbers or times */
    bool data;     /* has a number */
    bool titles;   /* could be a header: words, and no number but perhaps a time in front */
} line_shape;

/* How well one splitter explains the head. */
typedef struct attempt {
    const ws_splitter *splitter;
    line_shape *shapes;
    size_t data_lines;
    size_t usual_count;
    size_t header; /* a line of the head, or WS_NO_COLUMN */
    bool header_reads;
    size_t fitting; /* data lines as wide as the header */
    size_t digits;
} attempt;

bool ws_name_matches(ws_cell name, ws_cell wanted) {
    ws_cell bare = name;
    if (ws_cell_size(name) && memchr("])", name.end[-1], 2))
        while (bare.end > bare.start && !memchr("[(", *--bare.end, 2)) {
        }
    return ws_cell_size(wanted) &&
           (ws_cell_equal(name, wanted) || ws_cell_equal(ws_cell_trim(bare), wanted));
}

bool ws_names_reading(const ws_detector *detector, ws_cell name) {
    const char *wanted = detector->notes->options->column;
    if (wanted && ws_name_matches(name, ws_cell_of(wanted)))
        return true;
    ws_traits traits = ws_describe(name);
    return traits.quantity || ws_cell_among(name, "totec powinst");
}

static line_shape shape_of(const ws_cell *cells, size_t count) {
    line_shape shape = {.count = count, .filled = ws_filled_cells(cells, count)};
    bool words = false;
    bool has_values = false;
    for (size_t i = 0; i < count; i++) {
        ws_number number;
        ws_stamp stamp;
        bool numeric = ws_scan_number(cells[i], '.', &number);
        shape.data |= numeric;
        has_values |= (numeric && i) || ws_cell_among(cells[i], ": =");
        if (numeric || ws_parse_stamp(cells[i], &stamp))
            for (const char *p = cells[i].start; p < cells[i].end; p++)
                shape.digits += ws_is_digit(*p);
        else
            words |= !ws_cell_is_figure(cells[i]);
    }
    shape.titles = words && !has_values;
    return shape;
}

static bool is_as_wide(const line_shape *row, const line_shape *header) {
    return row->data && !(row->titles && header->data) && row->count >= header->filled &&
           row->filled <= header->count;
}

static void find_usual_count(const ws_detector *detector, attempt *best, size_t lines) {
    size_t most = 0;
    size_t *digits = calloc(WS_MOST_COLUMNS + 2, sizeof *digits);
    for (size_t i = 0; digits && i < lines; i++) {
        const line_shape *shape = &best->shapes[i];
        if (shape->data && (digits[shape->count] += shape->digits) > most) {
            most = best->digits = digits[shape->count];
            best->usual_count = shape->count;
        }
    }
    detector->notes->out_of_memory |= !digits;
    free(digits);
}

/* A line that names neither readings nor times is a header only right above rows of its width. */
static int header_score(const ws_detector *detector, const attempt *tried, size_t line,
                        size_t lines, bool *reads) {
    const line_shape *shape = &tried->shapes[line];
    size_t count = ws_split(tried->splitter, detector->head.lines[line].text, detector->cells);
    bool times = false;
    *reads = false;
    for (size_t i = 0; i < count; i++) {
        ws_cell cell = detector->cells[i];
        bool word = !ws_cell_is_figure(cell);
        ws_quantity quantity;
        double scale;
        /* "W" alone may be in a row of units, which must not win over the names above it. */
        if (word && !*reads &&
            !(line && tried->header == line - 1 && ws_parse_unit(cell, &quantity, &scale)))
            *reads = ws_names_reading(detector, cell);
        times = times || (word && ws_describe(cell).time);
    }
    bool fits = false;
    for (size_t i = 0; i < lines && !fits; i++)
        fits = is_as_wide(&tried->shapes[i], shape) && (i > line || tried->shapes[i].count > 1);
    bool above_row = line + 1 < lines && is_as_wide(&tried->shapes[line + 1], shape);
    bool figure_first = ws_cell_size(detector->cells[0]) && ws_cell_is_figure(detector->cells[0]);
    if (!*reads && (figure_first || shape->data || !(times || above_row)))
        return 0;
    if (shape->filled == 1 && tried->usual_count > 1 && !(*reads && tried->usual_count == 2))
        return 0;
    return 1 + 8 * (*reads && fits) + 2 * *reads + 2 * times + 2 * fits +
           (shape->count == tried->usual_count);
}

static void find_header(const ws_detector *detector, attempt *tried, size_t lines) {
    int best = 0;
    for (size_t i = 0, looked_at = 0; i < lines && looked_at < MOST_TITLES_TRIED; i++) {
        const line_shape *shape = &tried->shapes[i];
        /* Rows follow a header soon, past its units and a rule. */
        bool near_rows = false;
        for (size_t below = i + 1; below < lines && below <= i + 4; below++)
            near_rows |= tried->shapes[below].data;
        if (!shape->titles || !near_rows || shape->count > WS_MOST_COLUMNS ||
            (shape->filled == 1 && tried->usual_count > 2))
            continue;
        looked_at += shape->count;
        bool reads;
        int score = header_score(detector, tried, i, lines, &reads);
        if (score > best) {
            best = score;
            tried->header = i;
            tried->header_reads = reads;
        }
    }
    size_t digits = 0;
    for (size_t i = 0; best && i < lines; i++)
        if (is_as_wide(&tried->shapes[i], &tried->shapes[tried->header])) {
            tried->fitting++;
            digits += tried->shapes[i].digits;
        }
    if (tried->fitting && tried->header_reads)
        tried->digits = digits;
}

static attempt try_splitter(const ws_detector *detector, const ws_splitter *splitter,
                            line_shape *shapes, size_t lines) {
    attempt tried = {splitter, shapes, .header = WS_NO_COLUMN};
    for (size_t i = 0; i < lines; i++) {
        size_t count = ws_split(splitter, detector->head.lines[i].text, detector->cells);
        shapes[i] = shape_of(detector->cells, count);
        tried.data_lines += shapes[i].data;
    }
    find_usual_count(detector, &tried, lines);
    if (tried.data_lines)
        find_header(detector, &tried, lines);
    return tried;
}

static bool is_better(const attempt *a, const attempt *b) {
    const attempt *both[] = {a, b};
    size_t ranks[2][5];
    for (size_t i = 0; i < 2; i++) {
        const attempt *tried = both[i];
        bool headed = tried->header_reads && tried->shapes[tried->header].filled > 1;
        ranks[i][0] = headed && tried->fitting;
        ranks[i][1] = tried->digits;
        ranks[i][2] = tried->header_reads && tried->fitting;
        ranks[i][3] = tried->fitting;
        ranks[i][4] = tried->usual_count > 1;
    }
    for (size_t i = 0; i < WS_COUNT(ranks[0]); i++)
        if (ranks[0][i] != ranks[1][i])
            return ranks[0][i] > ranks[1][i];
    return false;
}

/* `shapes` has room for two attempts, and the best one's stay in it. */
static attempt find_splitter(const ws_detector *detector, line_shape *shapes, size_t lines) {
    attempt best = try_splitter(detector, &splitters[0], shapes, lines);
    for (size_t i = 1; i < WS_COUNT(splitters); i++) {
        attempt tried =
            try_splitter(detector, &splitters[i], shapes + (best.shapes == shapes) * lines, lines);
        if (is_better(&tried, &best))
            best = tried;
    }
    return best;
}

static bool make_names(ws_detector *detector, size_t width) {
    ws_layout *layout = detector->layout;
    layout->width = width;
    layout->names = calloc(width + 1, sizeof *layout->names);
    return layout->names || ws_fail_memory(detector->notes->error);
}

static bool set_name(ws_detector *detector, size_t column, ws_cell name, ws_cell unit) {
    char text[2 * WS_LONGEST_NAME];
    if (ws_cell_size(name) && *name.start == '#')
        name = ws_cell_trim((ws_cell){name.start + 1, name.end});
    ws_cell_copy(name, text, WS_LONGEST_NAME);
    if (ws_cell_size(unit)) {
        bool bracketed = memchr("[(", *unit.start, 2);
        snprintf(text + strlen(text), WS_LONGEST_NAME, " %s%.*s%s", bracketed ? "" : "[",
                 (int)WS_MIN(ws_cell_size(unit), 16), unit.start, bracketed ? "" : "]");
    }
    return (detector->layout->names[column] = strdup(text)) ||
           ws_fail_memory(detector->notes->error);
}

/* Sets `*found` if the lines have a label that is surely a reading's. */
static bool try_labels(ws_detector *detector, bool *found) {
    ws_layout *layout = detector->layout;
    ws_label_use *uses = calloc(WS_MOST_COLUMNS, sizeof *uses);
    bool ok = uses;
    for (size_t i = 0; ok && i < detector->head.count; i++)
        ok = ws_learn_labels(&layout->labels, detector->head.lines[i].text, detector->cells, uses);
    size_t count = layout->labels.count;
    *found = ok && ws_find_format(layout->labels.texts, count) != &ws_plain_table;
    for (size_t i = 0; ok && i < count && !*found; i++) {
        ws_traits traits = ws_describe(ws_cell_of(layout->labels.texts[i]));
        *found = ws_names_reading(detector, ws_cell_of(layout->labels.texts[i])) ||
                 (uses[i].marked && traits.kind);
    }
    ok = (ok || ws_fail_memory(detector->notes->error)) && (!*found || make_names(detector, count));
    for (size_t i = 0; ok && *found && i < count; i++)
        ok = set_name(detector, i,
                      uses[i].spelling.start ? uses[i].spelling
                                             : ws_cell_of(layout->labels.texts[i]),
                      (ws_cell){0});
    layout->labelled = *found;
    free(uses);
    return ok;
}

static bool name_columns(ws_detector *detector, const attempt *best) {
    ws_layout *layout = detector->layout;
    size_t below = best->header + 1;
    bool has_units = layout->titles && below < detector->head.count;
    if (has_units) {
        size_t count = ws_split(best->splitter, detector->head.lines[below].text, detector->cells);
        has_units = count == layout->title_count && !shape_of(detector->cells, count).data;
    }
    for (size_t i = 0; i < layout->width; i++) {
        size_t title = i - layout->untitled;
        ws_cell name = title < layout->title_count ? layout->titles[title] : ws_cell_of("");
        ws_cell unit =
            has_units && title < layout->title_count ? detector->cells[title] : (ws_cell){0};
        ws_traits traits = ws_describe(unit);
        if (traits.rest || (traits.scale == 0 && !traits.time_unit && !ws_is_unit(unit)))
            unit = (ws_cell){0};
        /* A wrapper that stamps every line stamps the header too. */
        if (layout->titles &&
            (i < layout->untitled || (i == 0 && ws_cell_size(name) && ws_is_digit(*name.start))))
            name = ws_cell_of("time");
        if (!set_name(detector, i, name, unit))
            return false;
    }
    return true;
}

static bool is_time(ws_cell cell) {
    ws_stamp stamp;
    ws_number number;
    return ws_parse_stamp(cell, &stamp) ||
           (ws_scan_number(cell, '.', &number) && ws_number_value(&number) > 1e9);
}

/* Rows have more cells than the header. Two causes are harmless: a time put in front of each row,
 * and a decimal comma in the only column of numbers. */
static bool explain_extra_cells(ws_detector *detector, const attempt *best, size_t lines) {
    ws_layout *layout = detector->layout;
    size_t titles = ws_filled_cells(layout->titles, layout->title_count);
    size_t timed_titles = 0;
    for (size_t i = 0; i < titles; i++)
        timed_titles += ws_describe(layout->titles[i]).time;
    size_t wide = 0;
    size_t timed = 0;
    size_t decimal = 0;
    size_t milliseconds = 0;
    const ws_line *example = NULL;
    for (size_t i = best->header + 1; i < lines; i++) {
        if (!best->shapes[i].data || best->shapes[i].filled <= layout->title_count)
            continue;
        example = wide++ ? example : &detector->head.lines[i];
        const ws_cell *cells = detector->cells;
        if (ws_split(best->splitter, detector->head.lines[i].text, detector->cells) != titles + 1)
            continue;
        ws_number number;
        timed += is_time(cells[0]);
        decimal +=
            ws_scan_number((ws_cell){cells[titles - 1].start, cells[titles].end}, ',', &number);
        milliseconds +=
            timed_titles && ws_cell_size(cells[titles - 1]) == 3 && *cells[titles - 1].start == '0';
    }
    if (!example || wide * 5 < best->data_lines)
        return true;
    if (!timed_titles && timed * 2 > wide) {
        layout->untitled = 1;
    } else if (best->splitter->separator == ',' && timed_titles + 1 == titles &&
               decimal * 2 > wide && !milliseconds) {
        layout->split_decimals = true;
        ws_log_warn(detector->notes, "rows have one cell more than the header: the last comma was "
                                     "read as a decimal comma");
    } else {
        return ws_log_refuse(detector->notes, example->number,
                             "the row has more cells than the header's %zu, so its columns are "
                             "unknown; decimal commas need quotes, or another separator",
                             titles);
    }
    return true;
}

static bool take_header(ws_detector *detector, const attempt *best, size_t lines) {
    ws_layout *layout = detector->layout;
    const ws_line *line = &detector->head.lines[best->header];
    size_t count = layout->title_count = ws_split(best->splitter, line->text, detector->cells);
    if (!(layout->titles = calloc(count + 1, sizeof *layout->titles)))
        return ws_fail_memory(detector->notes->error);
    memcpy(layout->titles, detector->cells, count * sizeof *layout->titles);
    if (!explain_extra_cells(detector, best, lines))
        return false;
    layout->least_cells = ws_filled_cells(layout->titles, count) + layout->untitled;
    if (best->splitter->separator && best->usual_count < layout->least_cells &&
        best->fitting * 2 < best->data_lines)
        layout->least_cells = best->usual_count;
    return make_names(detector, WS_MIN(count + layout->untitled, WS_MOST_COLUMNS));
}

static bool take_table(ws_detector *detector, const attempt *best, size_t lines) {
    ws_layout *layout = detector->layout;
    layout->splitter = *best->splitter;
    if (!best->data_lines)
        return ws_log_refuse(
            detector->notes, 0,
            "no rows of numbers: a power log is a table with a time and a power or "
            "energy column");
    /* At blanks, a header of another width says nothing about which cell is which. */
    bool headed =
        best->header != WS_NO_COLUMN &&
        (best->fitting || (best->header_reads && best->splitter->separator) ||
         (best->header_reads && best->shapes[best->header].count + 1 == best->usual_count));
    layout->least_cells = best->usual_count;
    return (headed ? take_header(detector, best, lines)
                   : make_names(detector, best->usual_count)) &&
           name_columns(detector, best);
}

static bool check_width(const ws_detector *detector, const attempt *best, size_t lines) {
    for (size_t i = 0; i < lines; i++)
        if (best->shapes[i].count > WS_MOST_COLUMNS)
            return ws_log_refuse(detector->notes, detector->head.lines[i].number,
                                 "more columns than the limit of %d", WS_MOST_COLUMNS);
    return true;
}

static bool is_surely_table(const attempt *best) {
    if (!best->fitting)
        return false;
    const line_shape *header = &best->shapes[best->header];
    return (best->header_reads && !header->data) ||
           ((best->header_reads || header->filled > 1) && best->fitting * 2 > best->data_lines);
}

bool ws_detect_shape(ws_detector *detector) {
    line_shape *shapes = calloc(2 * detector->head.count, sizeof *shapes);
    if (!shapes)
        return ws_fail_memory(detector->notes->error);
    size_t lines = WS_MIN(detector->head.count, MOST_LINES_SCORED);
    attempt best = find_splitter(detector, shapes, lines);
    bool headed = best.header_reads && best.fitting * 2 > 3;
    if (!headed && lines < detector->head.count) /* past a long preamble, perhaps */
        best = find_splitter(detector, shapes, lines = detector->head.count);
    bool labelled = false;
    bool ok = check_width(detector, &best, lines) &&
              (is_surely_table(&best) || try_labels(detector, &labelled)) &&
              (labelled || take_table(detector, &best, lines));
    free(shapes);
    return ok;
}
