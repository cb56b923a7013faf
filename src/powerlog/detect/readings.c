/* Finds the columns of power and energy, and their units. */
#include "powerlog/detect/sniffer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No GPU draws this much, but drivers report 65535 and the like for a failed reading. */
#define GPU_CEILING_WATTS 50000.0
#define CEILING 1e24

static void add_reading(ws_layout *layout, size_t column) {
    for (size_t i = 0; i < layout->reading_count; i++)
        if (layout->readings[i].column == column)
            return;
    layout->readings[layout->reading_count++] = (ws_log_reading){.column = column};
}

static bool is_free(const ws_sniffer *sniffer, size_t column) {
    const ws_facts *facts = &sniffer->facts[column];
    return !ws_column_is_taken(sniffer->layout, column) && (facts->numbers || !facts->present) &&
           facts->with_other_suffix * 2 <= facts->numbers;
}

static bool refuse_with_columns(const ws_sniffer *sniffer, const char *problem) {
    const ws_layout *layout = sniffer->layout;
    ws_buffer list = {0};
    for (size_t i = 0; i < layout->width; i++)
        if (*layout->names[i])
            ws_list_name(&list, layout->names[i]);
    if (list.size)
        ws_log_set_error(sniffer->diagnostics, 0, "%s; choose one with --column from %s", problem,
                         ws_buffer_string(&list));
    else
        ws_log_set_error(sniffer->diagnostics, 0,
                         "%s; choose one with --column and a number from 1 to %zu", problem,
                         layout->width);
    ws_buffer_free(&list);
    return false;
}

static bool add_by_name(ws_sniffer *sniffer, ws_cell wanted) {
    ws_layout *layout = sniffer->layout;
    for (int exact = 1; exact >= 0; exact--)
        for (size_t i = 0; i < layout->width; i++) {
            ws_cell name = ws_cell_of(layout->names[i]);
            if (exact ? ws_cell_size(name) && ws_cell_equal(name, wanted)
                      : ws_name_matches(name, wanted) &&
                            (layout->traits[i].quantity || !layout->format->many_sensors)) {
                add_reading(layout, i);
                return true;
            }
        }
    ws_number number;
    if (!ws_scan_number(wanted, '.', &number) || number.exponent || number.negative ||
        ws_cell_size(number.suffix) || number.digits - 1 >= layout->width)
        return false;
    add_reading(layout, number.digits - 1);
    return true;
}

static bool add_chosen(ws_sniffer *sniffer, const char *wanted) {
    if (add_by_name(sniffer, ws_cell_trim(ws_cell_of(wanted))))
        return true;
    for (const char *end = ""; wanted; wanted = *end ? end + 1 : NULL) {
        end = strchrnul(wanted, ',');
        if (!add_by_name(sniffer, ws_cell_trim((ws_cell){wanted, end}))) {
            char problem[WS_LONGEST_NAME + 32];
            snprintf(problem, sizeof problem, "no column is named '%.*s'",
                     (int)WS_MIN(end - wanted, WS_LONGEST_NAME), wanted);
            return refuse_with_columns(sniffer, problem);
        }
    }
    return true;
}

/* Where no column names power, takes those that only name a device ("GPU0") or say "value". */
static void add_unlabelled(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    bool any_text = false;
    for (size_t i = 0; i < layout->width; i++)
        any_text |= i != layout->time.column && i != layout->time.clock_column &&
                    sniffer->facts[i].present && !ws_is_numeric(&sniffer->facts[i]);
    for (size_t i = 0; i < layout->width; i++) {
        const ws_traits *traits = &layout->traits[i];
        bool device =
            traits->kind &&
            (traits->index >= 0 || ws_cell_among(ws_cell_of(layout->names[i]), "package pkg dram"));
        bool memory_use = traits->kind == WS_CHANNEL_MEMORY && traits->index >= 0;
        if (is_free(sniffer, i) && sniffer->facts[i].numbers && !traits->vetoed && !traits->rest &&
            !traits->part && ((device && !memory_use) || (traits->placeholder && !any_text)))
            add_reading(layout, i);
    }
    for (size_t i = 0; layout->reading_count && i < layout->width; i++)
        if (is_free(sniffer, i) && ws_cell_is(ws_cell_of(layout->names[i]), "total"))
            add_reading(layout, i);
}

static void add_titled(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    for (size_t i = 0; i < layout->width; i++) {
        const ws_facts *facts = &sniffer->facts[i];
        if (is_free(sniffer, i) && !layout->traits[i].vetoed &&
            (layout->traits[i].quantity || facts->with_unit * 2 > facts->numbers))
            add_reading(layout, i);
    }
    if (!layout->reading_count)
        add_unlabelled(sniffer);
}

typedef bool column_test(const ws_facts *facts);

static bool has_unit(const ws_facts *facts) { return facts->with_unit * 2 > facts->numbers; }
static bool has_two_decimals(const ws_facts *facts) { return facts->decimals == 2; }
static bool varies(const ws_facts *facts) { return facts->changes; }
static bool has_fractions(const ws_facts *facts) { return facts->fractional; }

/* Keeps the readings that pass, if any do. */
static void narrow(ws_sniffer *sniffer, column_test *test) {
    ws_layout *layout = sniffer->layout;
    size_t count = layout->reading_count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (test(&sniffer->facts[layout->readings[i].column]))
            layout->readings[kept++] = layout->readings[i];
    layout->reading_count = kept ? kept : count;
}

static bool has_nvidia_times(const ws_layout *layout) {
    const ws_timestamp *stamp = &layout->time.example;
    return stamp->date_mark == '/' && !stamp->swappable && stamp->decimals == 3;
}

/* Whether the readings are within 10%, as one GPU's draw, average and instant power are. */
static bool are_alike(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    double first = sniffer->facts[layout->readings[0].column].median;
    for (size_t i = 1; i < layout->reading_count; i++)
        if (fabs(sniffer->facts[layout->readings[i].column].median - first) > 0.1 * first)
            return false;
    return true;
}

static bool add_untitled(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t fractional = 0;
    size_t width = layout->width;
    while (width > 1 && !sniffer->facts[width - 1].present)
        width--;
    for (size_t i = 0; i < width; i++)
        if (is_free(sniffer, i) && ws_is_numeric(&sniffer->facts[i])) {
            add_reading(layout, i);
            fractional += sniffer->facts[i].decimals != 0;
        }
    if (!layout->reading_count)
        return true;
    if (layout->time.kind == WS_EPOCH && layout->time.unit == WS_SECOND &&
        layout->time.column == 0 && fractional + 1 == width && !has_unit(&sniffer->facts[1])) {
        layout->format = &ws_zeus_columns;
        for (size_t i = 1; i < layout->width; i++) {
            layout->traits[i].index = (int)i - 1;
            layout->traits[i].scale = 1;
        }
        ws_log_warn(sniffer->diagnostics,
                    "with no header, the columns after the time were read as Zeus "
                    "writes them: watts for each GPU");
        return true;
    }
    narrow(sniffer, has_unit);
    bool marked = has_unit(&sniffer->facts[layout->readings[0].column]);
    size_t candidates = layout->reading_count;
    if (has_nvidia_times(layout)) {
        layout->format = &ws_nvidia_smi_format;
        narrow(sniffer, has_two_decimals);
    }
    /* Beside the draw there may be limits, which are whole or stay the same. */
    if (marked || has_nvidia_times(layout))
        narrow(sniffer, has_fractions);
    narrow(sniffer, varies);
    if (marked && has_nvidia_times(layout) && layout->reading_count <= 3 && are_alike(sniffer))
        layout->reading_count = 1;
    if (layout->reading_count > 1)
        return refuse_with_columns(sniffer,
                                   "there is no header, and several columns could be power");
    if (has_nvidia_times(layout) && has_two_decimals(&sniffer->facts[layout->readings[0].column]))
        layout->traits[layout->readings[0].column].scale = 1;
    if (candidates > 1 || !marked)
        ws_log_warn(sniffer->diagnostics,
                    "with no header, column %zu was taken as the power; --column "
                    "chooses another",
                    layout->readings[0].column + 1);
    return true;
}

/* Keeps Zeus's format only if the values are like Zeus's: dates, and whole milliwatts. */
static void confirm_zeus(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t column = 0;
    while (!ws_cell_is(ws_cell_of(layout->names[column]), "power"))
        column++;
    const ws_facts *facts = &sniffer->facts[column];
    bool to_the_nanosecond = layout->time.example.decimals == 9;
    bool its_header = strcmp(layout->names[column], "Power") == 0 &&
                      layout->time.column != WS_NO_COLUMN &&
                      strcmp(layout->names[layout->time.column], "Time") == 0;
    bool milliwatts = to_the_nanosecond
                          ? facts->median >= 1000 || (its_header && !facts->fractional)
                          : its_header && facts->median >= 1000;
    if (layout->time.kind != WS_DATED || !milliwatts || facts->with_unit) {
        layout->format = &ws_plain_table;
        for (size_t i = 0; i < layout->width; i++)
            layout->traits[i] = ws_column_traits(layout->format, layout->names[i]);
    } else if (!to_the_nanosecond && facts->median < 5000 && !sniffer->diagnostics->options->unit) {
        ws_log_warn(sniffer->diagnostics,
                    "the header is Zeus's, so 'Power' was read as milliwatts; --unit "
                    "sets another unit");
    }
}

/* A column that holds one unit throughout gives it to the numbers on its left. */
static void take_unit_column(ws_sniffer *sniffer, size_t column) {
    ws_traits *traits = &sniffer->layout->traits[column - 1];
    ws_facts *facts = &sniffer->facts[column - 1];
    if (!sniffer->facts[column].changes && traits->scale == 0 && is_free(sniffer, column - 1) &&
        ws_is_numeric(facts) &&
        ws_parse_unit(ws_sampled_cell(sniffer, 0, column), &traits->quantity, &traits->scale))
        facts->with_unit = facts->numbers;
}

/* NVML gives whole milliwatts and hwmon whole microwatts, and scripts often log them as they come.
 */
static void assume_unit(const ws_facts *facts, bool raw_counter, ws_log_reading *reading) {
    bool raw = raw_counter || (reading->traits.quantity == WS_POWER && !facts->fractional);
    reading->unit_assumed = true;
    reading->scale = raw && facts->median >= 2e6 ? 1e-6 : raw && facts->median >= 5000 ? 1e-3 : 1;
}

static void find_unit(const ws_sniffer *sniffer, ws_log_reading *reading) {
    const ws_facts *facts = &sniffer->facts[reading->column];
    ws_traits *traits = &reading->traits;
    ws_number number;
    if (ws_scan_number(facts->example, facts->decimal_mark, &number) &&
        ws_parse_unit(number.suffix, &traits->quantity, &traits->scale)) {
        const char *start = number.suffix.start - (number.suffix.start[-1] == ' ');
        memcpy(reading->suffix, start, (size_t)(number.suffix.end - start));
    }
    /* RAPL's files hold microjoules. */
    bool raw_counter = !traits->quantity && !facts->fractional && facts->median >= 2e6 &&
                       facts->falls * 10 < facts->changes;
    if (!traits->quantity)
        traits->quantity = raw_counter ? WS_COUNTER : WS_POWER;
    reading->scale = traits->scale;
    if (reading->scale == 0)
        assume_unit(facts, raw_counter, reading);
}

/* The unit is for the columns of its own quantity; with none such, for those that name no unit. */
static bool apply_given_unit(ws_sniffer *sniffer, const char *unit) {
    ws_layout *layout = sniffer->layout;
    ws_quantity quantity = WS_POWER;
    double scale = 1;
    ws_parse_unit(ws_cell_of(unit), &quantity, &scale);
    bool applied = false;
    for (int pass = 0; pass < 2 && !applied; pass++)
        for (size_t i = 0; i < layout->reading_count; i++) {
            ws_log_reading *reading = &layout->readings[i];
            bool alike = (reading->traits.quantity == WS_POWER) == (quantity == WS_POWER);
            if (!(pass ? reading->unit_assumed : alike))
                continue;
            reading->traits.quantity = alike ? reading->traits.quantity : quantity;
            reading->scale = scale;
            reading->unit_assumed = false;
            reading->unit_given = applied = true;
        }
    return applied ||
           ws_log_refuse(sniffer->diagnostics, 0, "its readings are of %s, which --unit %s is not",
                         quantity == WS_POWER ? "energy" : "power", unit);
}

/* Whether the label comes twice in a line. Its repeat is named "power 1", so it is device 0. */
static bool is_repeated_label(const ws_layout *layout, size_t column) {
    char repeat[WS_LONGEST_NAME + 32];
    snprintf(repeat, sizeof repeat, "%s 1", layout->labels.texts[column]);
    return ws_names_find(&layout->labels, repeat) != WS_NO_NAME;
}

static void describe_reading(ws_sniffer *sniffer, size_t index) {
    ws_layout *layout = sniffer->layout;
    ws_log_reading *reading = &layout->readings[index];
    const char *name = layout->names[reading->column];
    reading->traits = layout->traits[reading->column];
    const ws_facts *facts = &sniffer->facts[reading->column];
    reading->decimals = facts->decimals;
    reading->decimal_mark = facts->decimal_mark;
    reading->mark_assumed = facts->mark_assumed;
    if (layout->labelled && reading->traits.index < 0 && !reading->traits.total &&
        is_repeated_label(layout, reading->column))
        reading->traits.index = 0;
    if (!reading->traits.kind)
        reading->traits.kind = layout->format->kind;
    for (size_t i = 0; i < index && *name && !layout->format->one_per_row; i++)
        reading->copy += strcmp(layout->names[layout->readings[i].column], name) == 0;
    while (!ws_same_run_and_host(layout->format,
                                 layout->names[layout->readings[reading->run].column], name))
        reading->run++;
    if (reading->run)
        ws_log_warn(sniffer->diagnostics, "the columns are of several runs or hosts, which were "
                                          "added; --column chooses among them");
    find_unit(sniffer, reading);
    bool gpu_power = layout->format->kind == WS_CHANNEL_GPU &&
                     reading->traits.quantity == WS_POWER && !sniffer->diagnostics->options->unit &&
                     !sniffer->diagnostics->options->column;
    reading->ceiling = gpu_power && !layout->format->column_per_gpu ? GPU_CEILING_WATTS : CEILING;
}

/* Rejects values far above the usual ones: they are codes for a failure, such as 4294967295. */
static void lower_ceiling(ws_log_reading *reading, const ws_facts *facts) {
    if (reading->traits.quantity == WS_POWER && facts->median > 0)
        reading->ceiling = fmin(reading->ceiling, fmax(2e6, 1e4 * facts->median * reading->scale));
}

/* Refuses a column of power whose cells are lists or words, and quotes one of them. */
static bool check_numbers(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    for (size_t i = 0; i < layout->reading_count; i++)
        if (sniffer->facts[layout->readings[i].column].numbers)
            return true;
    for (size_t column = 0; column < layout->width; column++) {
        ws_cell cell = ws_sampled_cell(sniffer, 0, column);
        bool digits = false;
        for (const char *p = cell.start; p != cell.end; p++)
            digits |= ws_is_digit(*p);
        if (digits && ws_is_reading(&layout->traits[column]) && !sniffer->facts[column].numbers) {
            char text[64];
            ws_cell_copy(cell, text, sizeof text);
            return ws_log_refuse(sniffer->diagnostics, 0,
                                 "'%s' holds cells such as '%s', where one number is needed",
                                 layout->names[column], text);
        }
    }
    return true;
}

bool ws_detect_readings(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    const ws_log_options *options = sniffer->diagnostics->options;
    if (!(layout->readings = calloc(layout->width, sizeof *layout->readings)))
        return ws_fail_memory(sniffer->diagnostics->error);
    if (layout->format->unconfirmed)
        confirm_zeus(sniffer);
    for (size_t i = 1; i < layout->width; i++)
        take_unit_column(sniffer, i);
    if (options->column) {
        if (!add_chosen(sniffer, options->column))
            return false;
    } else if (layout->titles || layout->labelled) {
        add_titled(sniffer);
    } else if (!add_untitled(sniffer)) {
        return false;
    }
    if (!check_numbers(sniffer))
        return false;
    if (!layout->reading_count)
        return refuse_with_columns(sniffer, "no column is known to hold power or energy");
    for (size_t i = 0; i < layout->reading_count; i++) {
        describe_reading(sniffer, i);
        /* What the user calls a reading is no key. */
        for (size_t role = 0; role < WS_COUNT(layout->keys); role++)
            if (layout->keys[role] == layout->readings[i].column)
                layout->keys[role] = WS_NO_COLUMN;
    }
    layout->gpu_rows |= layout->format->kind == WS_CHANNEL_GPU;
    if (!layout->time.kind && layout->intervals.column == WS_NO_COLUMN && options->period == 0)
        return ws_log_refuse(sniffer->diagnostics, 0,
                             "no time column: give the seconds between samples "
                             "with --period");
    if (options->unit && !apply_given_unit(sniffer, options->unit))
        return false;
    for (size_t i = 0; i < layout->reading_count; i++)
        lower_ceiling(&layout->readings[i], &sniffer->facts[layout->readings[i].column]);
    return true;
}
