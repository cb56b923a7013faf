/* Finds whether the lines are a table or labelled, and names the columns. */
#include "powerlog/detect/splitter.h"
#include "powerlog/text/labels.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LINES_SCORED = 300 };

static bool make_names(ws_sniffer *sniffer, size_t width) {
    ws_layout *layout = sniffer->layout;
    layout->width = width;
    layout->names = calloc(width + 1, sizeof *layout->names);
    return layout->names || ws_fail_memory(sniffer->diagnostics->error);
}

/* A name that is too long loses its middle, as its end often has the metric and the unit. */
static void copy_name(ws_cell name, char *text) {
    enum { END_BYTES = 56 };
    if (ws_cell_size(name) + 4 < WS_LONGEST_NAME) {
        ws_cell_copy(name, text, WS_LONGEST_NAME);
        return;
    }
    ws_cell end = {name.end - END_BYTES, name.end};
    while (end.start < end.end && (*end.start & 0xc0) == 0x80)
        end.start++;
    ws_cell_copy(name, text, WS_LONGEST_NAME - END_BYTES - 8);
    ws_cell_copy(end, stpcpy(text + strlen(text), "..."), END_BYTES + 5);
}

static bool set_name(ws_sniffer *sniffer, size_t column, ws_cell name, ws_cell unit) {
    char text[2 * WS_LONGEST_NAME];
    if (ws_cell_size(name) && *name.start == '#')
        name = ws_cell_trim((ws_cell){name.start + 1, name.end});
    copy_name(name, text);
    if (ws_cell_size(unit)) {
        bool bracketed = ws_is_one_of(*unit.start, "[(");
        snprintf(text + strlen(text), WS_LONGEST_NAME, " %s%.*s%s", bracketed ? "" : "[",
                 (int)WS_MIN(ws_cell_size(unit), 16), unit.start, bracketed ? "" : "]");
    }
    return (sniffer->layout->names[column] = strdup(text)) ||
           ws_fail_memory(sniffer->diagnostics->error);
}

/* Sets `*found` if the lines have a label that is surely a reading's. */
static bool try_labels(ws_sniffer *sniffer, bool *found) {
    ws_layout *layout = sniffer->layout;
    ws_label_use *uses = calloc(WS_MOST_COLUMNS, sizeof *uses);
    bool ok = uses;
    for (size_t i = 0; ok && i < sniffer->head.count; i++)
        ok = ws_learn_labels(&layout->labels, layout->next_pair, sniffer->head.lines[i].text,
                             sniffer->cells, uses);
    size_t count = layout->labels.count;
    *found =
        ok && (layout->format->marker || ws_find_format(layout->labels.texts, count)->signature[0]);
    for (size_t i = 0; ok && i < count && !*found; i++) {
        ws_traits traits = ws_describe(ws_cell_of(layout->labels.texts[i]));
        *found = ws_names_reading(sniffer, ws_cell_of(layout->labels.texts[i])) ||
                 (uses[i].marked && traits.kind);
    }
    ok = (ok || ws_fail_memory(sniffer->diagnostics->error)) &&
         (!*found || make_names(sniffer, count));
    for (size_t i = 0; ok && *found && i < count; i++)
        ok = set_name(sniffer, i,
                      uses[i].spelling.start ? uses[i].spelling
                                             : ws_cell_of(layout->labels.texts[i]),
                      (ws_cell){0});
    layout->labelled = *found;
    free(uses);
    return ok;
}

static bool starts_with_time(const ws_sniffer *sniffer) {
    ws_split(&sniffer->layout->splitter, sniffer->head.lines[0].text, sniffer->cells);
    return ws_is_time(sniffer->cells[0]);
}

static bool name_columns(ws_sniffer *sniffer, const ws_attempt *best) {
    ws_layout *layout = sniffer->layout;
    bool hosts = best->splitter->prefixed && !starts_with_time(sniffer);
    size_t below = best->header + 1;
    bool has_units = layout->titles && below < sniffer->head.count;
    if (has_units) {
        size_t count = ws_split(best->splitter, sniffer->head.lines[below].text, sniffer->cells);
        has_units = count == layout->title_count && !ws_shape_of(sniffer->cells, count).data;
    }
    for (size_t i = 0; i < layout->width; i++) {
        size_t title = i - layout->untitled;
        ws_cell name =
            layout->titles && title < layout->title_count ? layout->titles[title] : ws_cell_of("");
        ws_cell unit =
            has_units && title < layout->title_count ? sniffer->cells[title] : (ws_cell){0};
        ws_traits traits = ws_describe(unit);
        if (traits.rest || (traits.scale == 0 && !traits.time_unit && !ws_is_unit(unit)))
            unit = (ws_cell){0};
        /* A wrapper that stamps every line stamps the header too. */
        if (layout->titles &&
            (i < layout->untitled || (i == 0 && ws_cell_size(name) && ws_is_digit(*name.start))))
            name = ws_cell_of("time");
        if (i == 0 && hosts)
            name = ws_cell_of("host");
        if (!set_name(sniffer, i, name, unit))
            return false;
    }
    return true;
}

bool ws_is_time(ws_cell cell) {
    ws_timestamp stamp;
    ws_number number;
    return ws_parse_timestamp(cell, &stamp) ||
           (ws_scan_number(cell, '.', &number) && ws_number_value(&number) > 1e9);
}

/* Rows have more cells than the header. Two causes are harmless: a time put in front of each row,
 * and a decimal comma in the only column of numbers. */
static bool explain_extra_cells(ws_sniffer *sniffer, const ws_attempt *best, size_t lines) {
    ws_layout *layout = sniffer->layout;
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
        example = wide++ ? example : &sniffer->head.lines[i];
        const ws_cell *cells = sniffer->cells;
        if (ws_split(best->splitter, sniffer->head.lines[i].text, sniffer->cells) != titles + 1)
            continue;
        ws_number number;
        timed += ws_is_time(cells[0]);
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
        ws_log_warn(sniffer->diagnostics,
                    "rows have one cell more than the header: the last comma was "
                    "read as a decimal comma");
    } else {
        return ws_log_refuse(sniffer->diagnostics, example->number,
                             "the row has more cells than the header's %zu, so its columns are "
                             "unknown; decimal commas need quotes, or another separator",
                             titles);
    }
    return true;
}

static bool take_header(ws_sniffer *sniffer, const ws_attempt *best, size_t lines) {
    ws_layout *layout = sniffer->layout;
    const ws_line *line = &sniffer->head.lines[best->header];
    size_t count = layout->title_count = ws_split(best->splitter, line->text, sniffer->cells);
    if (!(layout->titles = calloc(count + 1, sizeof *layout->titles)))
        return ws_fail_memory(sniffer->diagnostics->error);
    memcpy(layout->titles, sniffer->cells, count * sizeof *layout->titles);
    if (!explain_extra_cells(sniffer, best, lines))
        return false;
    layout->least_cells = ws_filled_cells(layout->titles, count) + layout->untitled;
    if (best->splitter->separator && best->usual_count < layout->least_cells &&
        best->fitting * 2 < best->data_lines)
        layout->least_cells = best->usual_count;
    return make_names(sniffer, WS_MIN(count + layout->untitled, WS_MOST_COLUMNS));
}

/* `echo "$(date +%s),$(nvidia-smi ...)"` puts a time before the first GPU's row alone. */
static void find_time_once(const ws_sniffer *sniffer, ws_attempt *best, size_t lines) {
    size_t timed = 0;
    size_t followed = 0;
    size_t width = 0;
    for (size_t i = 0, previous = 0; i < lines; i++) {
        size_t count = best->shapes[i].data
                           ? ws_split(best->splitter, sniffer->head.lines[i].text, sniffer->cells)
                           : 0;
        bool has_time = count > 1 && ws_is_time(sniffer->cells[0]);
        if (count && !has_time && count + 1 == previous) {
            followed++;
            width = previous;
        }
        timed += has_time;
        previous = has_time ? count : 0;
    }
    if (followed >= 2 && followed * 5 >= timed * 4) {
        sniffer->layout->time_once = true;
        best->usual_count = width;
    }
}

static bool take_table(ws_sniffer *sniffer, ws_attempt *best, size_t lines) {
    ws_layout *layout = sniffer->layout;
    layout->splitter = *best->splitter;
    find_time_once(sniffer, best, lines);
    if (!best->data_lines)
        return ws_log_refuse(
            sniffer->diagnostics, 0,
            "no rows of numbers: a power log is a table with a time and a power or "
            "energy column");
    /* In a table split at blanks, a header of another width cannot be matched to the cells. */
    bool headed =
        best->header != WS_NO_COLUMN &&
        (best->fitting || (best->header_reads && best->splitter->separator) ||
         (best->header_reads && best->shapes[best->header].count + 1 == best->usual_count));
    layout->least_cells = best->usual_count;
    return (headed ? take_header(sniffer, best, lines) : make_names(sniffer, best->usual_count)) &&
           name_columns(sniffer, best);
}

static bool check_width(const ws_sniffer *sniffer, const ws_attempt *best, size_t lines) {
    for (size_t i = 0; i < lines; i++)
        if (best->shapes[i].count > WS_MOST_COLUMNS)
            return ws_log_refuse(sniffer->diagnostics, sniffer->head.lines[i].number,
                                 "more columns than the limit of %d", WS_MOST_COLUMNS);
    return true;
}

static bool is_surely_table(const ws_attempt *best) {
    if (!best->fitting)
        return false;
    const ws_line_shape *header = &best->shapes[best->header];
    return (best->header_reads && !header->data) ||
           ((best->header_reads || header->filled > 1) && best->fitting * 2 > best->data_lines);
}

bool ws_detect_shape(ws_sniffer *sniffer) {
    assert(sniffer->head.count);
    ws_layout *layout = sniffer->layout;
    bool labelled = false;
    for (size_t i = 0; i < sniffer->head.count; i++) {
        const ws_format *marked = ws_find_marked_format(sniffer->head.lines[i].text);
        if (marked) {
            layout->format = marked;
            layout->next_pair = marked->next_pair;
            return try_labels(sniffer, &labelled);
        }
    }
    layout->next_pair = ws_next_pair;
    ws_line_shape *shapes = calloc(2 * sniffer->head.count, sizeof *shapes);
    if (!shapes)
        return ws_fail_memory(sniffer->diagnostics->error);
    size_t lines = WS_MIN(sniffer->head.count, MOST_LINES_SCORED);
    ws_attempt best = ws_find_splitter(sniffer, shapes, lines);
    bool headed = best.header_reads && best.fitting * 2 > 3;
    if (!headed && lines < sniffer->head.count) /* past a long preamble, perhaps */
        best = ws_find_splitter(sniffer, shapes, lines = sniffer->head.count);
    bool ok = check_width(sniffer, &best, lines) &&
              (is_surely_table(&best) || try_labels(sniffer, &labelled)) &&
              (labelled || take_table(sniffer, &best, lines));
    free(shapes);
    return ok;
}
