#include "powerlog/detect/splitter.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TITLES_TRIED = 2 * WS_MOST_COLUMNS };

/* In order of preference, where all else is equal. */
static const ws_splitter splitters[] = {{'\t'},
                                        {';'},
                                        {'|'},
                                        {','},
                                        {0},
                                        {0, .join_times = true},
                                        {0, .wide = true},
                                        {',', .lists = true},
                                        {',', .prefixed = true}};

bool ws_name_matches(ws_cell name, ws_cell wanted) {
    ws_cell bare = name;
    if (ws_cell_size(name) && ws_is_one_of(name.end[-1], "])"))
        while (bare.end > bare.start && !ws_is_one_of(*--bare.end, "[(")) {
        }
    return ws_cell_size(wanted) &&
           (ws_cell_equal(name, wanted) || ws_cell_equal(ws_cell_trim(bare), wanted));
}

bool ws_names_reading(const ws_sniffer *sniffer, ws_cell name) {
    const char *wanted = sniffer->diagnostics->options->column;
    if (wanted && ws_name_matches(name, ws_cell_of(wanted)))
        return true;
    ws_traits traits = ws_describe(name);
    return ws_is_reading(&traits) || ws_cell_among(name, "totec powinst");
}

ws_line_shape ws_shape_of(const ws_cell *cells, size_t count) {
    ws_line_shape shape = {.count = count, .filled = ws_filled_cells(cells, count)};
    bool words = false;
    bool has_values = false;
    for (size_t i = 0; i < count; i++) {
        ws_number number;
        ws_timestamp stamp;
        bool numeric = ws_scan_number(cells[i], '.', &number);
        shape.data |= numeric;
        has_values |= (numeric && i) || ws_cell_among(cells[i], ": =") ||
                      memmem(cells[i].start, ws_cell_size(cells[i]), "W / ", 4); /* 61W / 70W */
        shape.labelled |= i + 1 < count && !ws_cell_is_figure(cells[i]) && cells[i].end[-1] == ':';
        if (numeric || ws_parse_timestamp(cells[i], &stamp))
            for (const char *p = cells[i].start; p < cells[i].end; p++)
                shape.digits += ws_is_digit(*p);
        else
            words |= !ws_cell_is_figure(cells[i]);
    }
    shape.titles = words && !has_values;
    return shape;
}

static bool is_as_wide(const ws_line_shape *row, const ws_line_shape *header) {
    return row->data && !row->labelled && !(row->titles && header->data) &&
           row->count >= header->filled && row->filled <= header->count;
}

static void find_usual_count(const ws_sniffer *sniffer, ws_attempt *best, size_t lines) {
    size_t most = 0;
    size_t *digits = calloc(WS_MOST_COLUMNS + 2, sizeof *digits);
    for (size_t i = 0; digits && i < lines; i++) {
        const ws_line_shape *shape = &best->shapes[i];
        if (shape->data && (digits[shape->count] += shape->digits) > most) {
            most = best->digits = digits[shape->count];
            best->usual_count = shape->count;
        }
    }
    sniffer->diagnostics->out_of_memory |= !digits;
    free(digits);
}

/* A line that names neither readings nor times is a header only right above rows of its width. */
static int header_score(const ws_sniffer *sniffer, const ws_attempt *tried, size_t line,
                        size_t lines, bool *reads) {
    const ws_line_shape *shape = &tried->shapes[line];
    size_t count = ws_split(tried->splitter, sniffer->head.lines[line].text, sniffer->cells);
    bool times = false;
    *reads = false;
    for (size_t i = 0; i < count; i++) {
        ws_cell cell = sniffer->cells[i];
        bool word = !ws_cell_is_figure(cell);
        ws_quantity quantity;
        double scale;
        /* "W" alone may be in a row of units, which must not win over the names above it. */
        if (word && !*reads &&
            !(line && tried->header == line - 1 && ws_parse_unit(cell, &quantity, &scale)))
            *reads = ws_names_reading(sniffer, cell);
        times = times || (word && ws_describe(cell).time);
    }
    bool fits = false;
    for (size_t i = 0; i < lines && !fits; i++)
        fits = is_as_wide(&tried->shapes[i], shape) && (i > line || tried->shapes[i].count > 1);
    bool above_row = line + 1 < lines && is_as_wide(&tried->shapes[line + 1], shape);
    bool figure_first = ws_cell_size(sniffer->cells[0]) && ws_cell_is_figure(sniffer->cells[0]);
    if (!*reads && (figure_first || shape->data || !(times || above_row)))
        return 0;
    if (shape->filled == 1 && tried->usual_count > 1 && !(*reads && tried->usual_count == 2))
        return 0;
    return 1 + 8 * (*reads && fits) + 2 * *reads + 2 * times + 2 * fits +
           (shape->count == tried->usual_count);
}

static void find_header(const ws_sniffer *sniffer, ws_attempt *tried, size_t lines) {
    int best = 0;
    for (size_t i = 0, looked_at = 0; i < lines && looked_at < MOST_TITLES_TRIED; i++) {
        const ws_line_shape *shape = &tried->shapes[i];
        /* Rows follow a header soon, past its units and a rule. */
        bool near_rows = false;
        for (size_t below = i + 1; below < lines && below <= i + 4; below++)
            near_rows |= tried->shapes[below].data;
        if (!shape->titles || !near_rows || shape->count > WS_MOST_COLUMNS ||
            (shape->filled == 1 && tried->usual_count > 2))
            continue;
        looked_at += shape->count;
        bool reads;
        int score = header_score(sniffer, tried, i, lines, &reads);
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

/* What `date` prints before each round would otherwise pass as a row of several numbers. */
static bool is_date_line(ws_cell line) {
    ws_timestamp stamp;
    return ws_parse_timestamp(ws_cell_trim(line), &stamp) && stamp.has_clock && !stamp.decimals &&
           ws_timestamp_has_date(&stamp);
}

static bool has_list(ws_cell line) { return memmem(line.start, ws_cell_size(line), ",[", 2); }

/* "node1: ", but not "Time: " or "Power: ". */
static bool has_prefix(ws_cell line) {
    const char *p = line.start;
    while (p < line.end && !ws_is_one_of(*p, " ,;\t"))
        p++;
    if (p == line.start || p == line.end || p[-1] != ':' || *p != ' ')
        return false;
    ws_traits prefix = ws_describe((ws_cell){line.start, p});
    return !prefix.time && !prefix.quantity;
}

static size_t count_lines(const ws_sniffer *sniffer, size_t lines, bool has(ws_cell line)) {
    size_t count = 0;
    for (size_t i = 0; i < lines; i++)
        count += has(ws_cell_trim(sniffer->head.lines[i].text));
    return count;
}

/* The rarer splitters are for logs in which most lines have what they look for. */
static bool is_worth_trying(const ws_sniffer *sniffer, const ws_splitter *splitter, size_t lines) {
    if (splitter->lists)
        return count_lines(sniffer, lines, has_list) * 2 > lines;
    return !splitter->prefixed || count_lines(sniffer, lines, has_prefix) * 10 > lines * 9;
}

static ws_attempt try_splitter(const ws_sniffer *sniffer, const ws_splitter *splitter,
                               ws_line_shape *shapes, size_t lines) {
    ws_attempt tried = {splitter, shapes, .header = WS_NO_COLUMN};
    for (size_t i = 0; i < lines; i++) {
        ws_cell line = sniffer->head.lines[i].text;
        size_t count = is_date_line(line) ? 0 : ws_split(splitter, line, sniffer->cells);
        shapes[i] = ws_shape_of(sniffer->cells, count);
        tried.data_lines += shapes[i].data;
    }
    find_usual_count(sniffer, &tried, lines);
    if (tried.data_lines)
        find_header(sniffer, &tried, lines);
    return tried;
}

static bool is_better(const ws_attempt *a, const ws_attempt *b) {
    const ws_attempt *both[] = {a, b};
    size_t ranks[2][5];
    for (size_t i = 0; i < 2; i++) {
        const ws_attempt *tried = both[i];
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

ws_attempt ws_find_splitter(const ws_sniffer *sniffer, ws_line_shape *shapes, size_t lines) {
    ws_attempt best = try_splitter(sniffer, &splitters[0], shapes, lines);
    for (size_t i = 1; i < WS_COUNT(splitters); i++) {
        if (!is_worth_trying(sniffer, &splitters[i], lines))
            continue;
        ws_attempt tried =
            try_splitter(sniffer, &splitters[i], shapes + (best.shapes == shapes) * lines, lines);
        if (is_better(&tried, &best))
            best = tried;
    }
    return best;
}
