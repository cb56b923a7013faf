/* Finds the format, and gathers the head's rows and the facts about each column. */
#include "powerlog/detect/sniffer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_SAMPLE_CELLS = 128 * 1024, LONGEST_CYCLE = 64 };

static int compare_doubles(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double ws_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[(count - 1) / 2] : 0;
}

size_t ws_column_cycle(const ws_sniffer *sniffer, size_t column) {
    size_t cycle = 1;
    for (bool repeated = false; !repeated; cycle += !repeated) {
        if (cycle >= sniffer->rows || cycle > LONGEST_CYCLE)
            return 0;
        for (size_t row = 0; row < cycle; row++)
            repeated |= ws_cell_equal(ws_sampled_cell(sniffer, row, column),
                                      ws_sampled_cell(sniffer, cycle, column));
    }
    size_t breaks = 0;
    for (size_t row = cycle; row < sniffer->rows; row++) {
        ws_cell cell = ws_sampled_cell(sniffer, row, column);
        breaks += !ws_cell_equal(cell, ws_sampled_cell(sniffer, row - cycle, column)) ||
                  ws_cell_equal(cell, ws_sampled_cell(sniffer, row - 1, column));
    }
    return cycle > 1 && sniffer->rows >= 2 * cycle && breaks * 10 <= sniffer->rows - cycle ? cycle
                                                                                           : 0;
}

static bool has_number(const ws_cell *cells, size_t count) {
    ws_number number;
    for (size_t i = 0; i < count; i++)
        if (ws_scan_number(cells[i], '.', &number))
            return true;
    return false;
}

static bool is_header(const ws_layout *layout, const ws_cell *cells, size_t count) {
    size_t titles = layout->titles ? ws_filled_cells(layout->titles, layout->title_count) : 0;
    return titles && titles <= count && !ws_cell_is_figure(cells[titles - 1]) &&
           ws_cell_equal(cells[titles - 1], layout->titles[titles - 1]);
}

/* Details above a table and totals below it can be as wide as its rows, but start with a word. */
static void keep_usual_rows(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t figures = 0;
    for (size_t row = 0; row < sniffer->rows; row++)
        figures += ws_cell_is_figure(ws_sampled_cell(sniffer, row, 0));
    layout->figure_first = figures * 2 > sniffer->rows;
    size_t kept = 0;
    for (size_t row = 0; row < sniffer->rows; row++)
        if (!layout->figure_first || ws_cell_is_figure(ws_sampled_cell(sniffer, row, 0)))
            memmove(&sniffer->sample[kept++ * layout->width], &sniffer->sample[row * layout->width],
                    layout->width * sizeof(ws_cell));
    sniffer->rows = kept;
}

static bool gather_rows(ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    size_t most = WS_MIN(sniffer->head.count, MOST_SAMPLE_CELLS / layout->width);
    if (!(sniffer->sample = calloc(most * layout->width, sizeof *sniffer->sample)))
        return ws_fail_memory(sniffer->diagnostics->error);
    for (size_t i = 0; i < sniffer->head.count && sniffer->rows < most; i++) {
        const ws_line *line = &sniffer->head.lines[i];
        size_t count = ws_layout_cells(layout, line->text, sniffer->cells);
        if (ws_layout_fits(layout, sniffer->cells, count) && *line->text.start != '#' &&
            (layout->labelled || has_number(sniffer->cells, count)) &&
            !is_header(layout, sniffer->cells, count) && (line->ended || sniffer->rows < 2))
            memcpy(&sniffer->sample[sniffer->rows++ * layout->width], sniffer->cells,
                   layout->width * sizeof(ws_cell));
    }
    if (!layout->labelled)
        keep_usual_rows(sniffer);
    return sniffer->rows ||
           ws_log_refuse(sniffer->diagnostics, 0, "no rows of numbers under the header");
}

/* A mark is surely decimal where it could not group thousands; 1,234 alone could be either. */
typedef struct marks {
    size_t points;
    size_t commas;
    size_t doubtful_points;
    size_t doubtful_commas;
    size_t
        hundreds; /* whole values from 100 to 999, which suggest that the mark groups thousands */
} marks;

static void count_marks(const ws_sniffer *sniffer, size_t column, marks *seen) {
    for (size_t row = 0; row < sniffer->rows; row++) {
        ws_cell cell = ws_sampled_cell(sniffer, row, column);
        ws_number point;
        ws_number comma;
        if (!ws_scan_number(cell, '.', &point) || !ws_scan_number(cell, ',', &comma))
            continue;
        bool sure = point.decimal_mark == comma.decimal_mark;
        seen->points += sure && point.decimal_mark == '.';
        seen->commas += sure && point.decimal_mark == ',';
        seen->doubtful_points += !sure && point.decimal_mark == '.';
        seen->doubtful_commas += !sure && comma.decimal_mark == ',';
        seen->hundreds += sure && !point.decimal_mark && point.digits >= 100 && point.digits < 1000;
    }
}

/* Chooses point or comma by the column's own values, else by the other columns', else guesses. */
static void find_decimal_mark(const ws_sniffer *sniffer, size_t column, const marks *table,
                              ws_facts *facts) {
    marks own = {0};
    count_marks(sniffer, column, &own);
    bool comma = own.commas > own.points;
    if (!own.commas && !own.points && own.doubtful_commas) {
        comma = table->commas || table->points ? table->commas > table->points
                                               : sniffer->layout->splitter.separator != ',' &&
                                                     own.hundreds * 20 <= own.doubtful_commas;
        facts->mark_assumed = !comma || !table->commas;
    } else if (!own.commas && !own.points && own.doubtful_points) {
        facts->mark_assumed = comma = table->commas > table->points;
    }
    facts->decimal_mark = comma ? ',' : '.';
}

static ws_facts facts_of(const ws_sniffer *sniffer, size_t column, const marks *table) {
    ws_facts facts = {0};
    find_decimal_mark(sniffer, column, table, &facts);
    ws_cell previous = {0};
    for (size_t row = 0; row < sniffer->rows; row++) {
        ws_cell cell = ws_sampled_cell(sniffer, row, column);
        if (ws_cell_is_missing(cell))
            continue;
        facts.changes += facts.present++ && !ws_cell_equal(cell, previous);
        previous = cell;
        ws_number number;
        if (!ws_scan_number(cell, facts.decimal_mark, &number))
            continue;
        double value = ws_number_value(&number);
        ws_quantity quantity;
        double scale;
        bool suffix = ws_cell_size(number.suffix);
        bool unit = suffix && ws_parse_unit(number.suffix, &quantity, &scale);
        if (!facts.numbers || (unit && !facts.with_unit)) {
            facts.example = cell;
            facts.decimals = number.decimals;
        }
        if (facts.decimals != number.decimals && (unit || !facts.with_unit))
            facts.decimals = -1;
        facts.with_unit += unit;
        facts.with_other_suffix += suffix && !unit;
        facts.fractional += value != floor(value);

        facts.falls += facts.numbers && value < sniffer->scratch[facts.numbers - 1];
        facts.highest = fmax(facts.highest, value);
        sniffer->scratch[facts.numbers++] = value;
    }
    facts.median = ws_median(sniffer->scratch, facts.numbers);
    return facts;
}

/* One more than the readings need, to show that the last of them was not cut short. */
static size_t cells_up_to_readings(const ws_layout *layout) {
    size_t count = layout->width;
    while (count && !ws_is_reading(&layout->traits[count - 1]))
        count--;
    return WS_MIN(count + 1, layout->least_cells);
}

bool ws_detect_sample(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    if (!layout->width)
        return ws_log_refuse(sniffer->diagnostics, 0, "no columns");
    if (!layout->format->marker)
        layout->format = ws_find_format(layout->names, layout->width);
    layout->traits = calloc(layout->width, sizeof *layout->traits);
    sniffer->facts = calloc(layout->width, sizeof *sniffer->facts);
    if (!layout->traits || !sniffer->facts)
        return ws_fail_memory(sniffer->diagnostics->error);
    for (size_t i = 0; i < layout->width; i++)
        layout->traits[i] = ws_column_traits(layout->format, layout->names[i]);
    size_t titles = layout->titles ? ws_filled_cells(layout->titles, layout->title_count) : 0;
    if (layout->format->short_rows)
        layout->least_cells = cells_up_to_readings(layout);
    else if (layout->format->ragged)
        layout->least_cells = layout->format->summary_rows ? 1 : titles;
    else if (layout->least_cells < titles)
        ws_log_warn(sniffer->diagnostics,
                    "rows have %zu cells and the header has %zu: they were matched "
                    "from the left",
                    layout->least_cells, titles);
    if (!gather_rows(sniffer))
        return false;
    marks table = {0};
    for (size_t i = 0; i < layout->width; i++)
        if (!layout->traits[i].time)
            count_marks(sniffer, i, &table);
    for (size_t i = 0; i < layout->width; i++)
        sniffer->facts[i] = facts_of(sniffer, i, &table);
    return true;
}
