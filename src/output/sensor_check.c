#include "output/sensor_check.h"

#include "output/csv.h"
#include "output/decimal.h"
#include "output/table.h"
#include "sensors/check_result.h"
#include "support/clock.h"
#include "support/units.h"

#include <math.h>
#include <string.h>

static const struct verdict {
    const char *word;
    ws_style style;
    const char *meaning;
} verdicts[] = {
    [WS_CHECK_GOOD] = {"good", WS_GREEN, NULL},
    [WS_CHECK_UNSURE] = {"good", WS_YELLOW,
                         "The load varied too much, or the check was too short, to tell whether "
                         "reading disturbs its counter. Check again for longer, or under a steady "
                         "load."},
    [WS_CHECK_DISTURBED] = {"disturbed", WS_YELLOW,
                            "Its counter loses energy when it is read fast. A run that finds this "
                            "reads the counter rarely, and takes the shape from the power. Other "
                            "tools that poll the counter will lower it for everyone."},
    [WS_CHECK_BELOW_POWER] = {"unusable", WS_RED,
                              "Its counter runs over 10% below its power even when left alone, so "
                              "a run uses the power. Another program may be polling the counter."},
    [WS_CHECK_FROZEN] = {"unusable", WS_RED,
                         "Its counter never moved. A run uses its power, if it gives any."},
    [WS_CHECK_UNREADABLE] = {"unusable", WS_RED, "Its readings failed: "},
    [WS_CHECK_HUNG] = {"unusable", WS_RED, "A call to its driver hung."},
};

void ws_sensor_check_json(const ws_sensor_check *check, const ws_channel_record *channel,
                          ws_json *json) {
    const ws_checked_sensor *checked = ws_sensor_check_first(check);
    while (checked && (strcmp(checked->backend->name, channel->backend) != 0 ||
                       strcmp(checked->sensor.name, channel->name) != 0))
        checked = checked->next;
    /* A channel that the check never found is one whose search hung. */
    ws_check_result result = ws_check_result_of(checked ? checked : &(ws_checked_sensor){0});
    ws_json_object(json, "check");
    ws_json_object(json, "call_ms");
    ws_json_number(json, "counter", result.counter_call_seconds * 1e3);
    ws_json_number(json, "power", result.power_call_seconds * 1e3);
    ws_json_object_end(json);
    ws_json_number(json, "update_ms", result.update_seconds * 1e3);
    ws_json_number(json, "counter_kept", result.counter_kept);
    ws_json_number(json, "counter_over_power", result.counter_over_power);
    ws_json_string(json, "verdict", verdicts[result.outcome].word);
    ws_json_object_end(json);
}

static void put_row(ws_table *table, const char *name, const ws_check_result *result) {
    ws_table_cell(table, WS_PLAIN, name);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(result->counter_call_seconds).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(result->power_call_seconds).text);
    ws_table_cell(table, WS_PLAIN, ws_show_seconds(result->update_seconds).text);
    ws_table_cell(table, WS_PLAIN, ws_show_percent(result->counter_kept).text);
    ws_table_cell(table, WS_PLAIN, ws_show_percent(result->counter_over_power).text);
    ws_table_cell(table, verdicts[result->outcome].style, verdicts[result->outcome].word);
}

static void explain(ws_terminal *terminal, const char *name, const ws_check_result *result) {
    const struct verdict *verdict = &verdicts[result->outcome];
    if (!verdict->meaning)
        return;
    ws_buffer label = {0};
    ws_buffer text = {0};
    ws_buffer_printf(&label, "%-9s ", name);
    ws_buffer_text(&text, verdict->meaning);
    if (result->outcome == WS_CHECK_UNREADABLE)
        ws_buffer_printf(&text, "%s.", result->failure);
    ws_terminal_paragraph(terminal, verdict->style, ws_string_for(terminal->out, &label),
                          ws_string_for(terminal->out, &text));
    ws_buffer_free(&label);
    ws_buffer_free(&text);
}

void ws_sensor_check_show(const ws_sensor_check *check, ws_terminal *terminal) {
    static const ws_column columns[] = {
        {"channel"},
        {"counter call", .right = true, .optional = 2},
        {"power call", .right = true, .optional = 3},
        {"updates", .right = true, .optional = 1},
        {"counter kept", .right = true},
        {"counter/power", .right = true},
        {"verdict"},
    };
    const ws_checked_sensor *first = ws_sensor_check_first(check);
    if (!first)
        return;
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    ws_buffer notes = {0};
    ws_terminal below = *terminal;
    below.out = &notes;
    for (const ws_checked_sensor *checked = first; checked; checked = checked->next) {
        ws_check_result result = ws_check_result_of(checked);
        put_row(&table, checked->sensor.name, &result);
        explain(&below, checked->sensor.name, &result);
    }
    ws_table_finish(&table, terminal);
    ws_terminal_line(terminal);
    ws_buffer_text(terminal->out, ws_buffer_string(&notes));
    if (notes.size)
        ws_terminal_line(terminal);
    ws_buffer_free(&notes);
}

static void put_reading(ws_buffer *out, const char *name, const ws_check_reading *reading,
                        ws_clock_pair clock) {
    static const char *const phases[] = {
        [WS_PHASE_FAST] = "fast", [WS_PHASE_ALONE] = "alone", [WS_PHASE_BURST] = "burst"};
    ws_put_decimal(out, (clock.wall + reading->time - clock.time) / WS_MICROSECOND, 6);
    ws_buffer_byte(out, ',');
    ws_csv_text(out, name);
    ws_buffer_printf(out, ",%s,%s,", phases[reading->phase],
                     reading->of_counter ? "counter" : "power");
    if (reading->of_counter && !reading->failure)
        ws_put_decimal(out, (int64_t)reading->microjoules, 6);
    ws_buffer_byte(out, ',');
    if (!reading->of_counter && !reading->failure)
        ws_put_rounded(out, reading->watts);
    ws_buffer_byte(out, ',');
    ws_put_decimal(out, reading->call, 6);
    ws_buffer_byte(out, ',');
    ws_csv_text(out, reading->failure);
    ws_buffer_byte(out, '\n');
}

bool ws_sensor_check_csv(const ws_sensor_check *check, ws_staged_file *file,
                         wattspan_error *error) {
    ws_clock_pair clock = ws_clock_pair_now();
    ws_buffer_text(&file->pending, "time,channel,phase,reading,joules,watts,call_ms,failure\n");
    for (const ws_checked_sensor *checked = ws_sensor_check_first(check); checked;
         checked = checked->next) {
        /* A sensor with only a counter, or only power, has no rows for the other. */
        bool given[2] = {false, false};
        for (size_t i = 0; i < checked->count; i++)
            given[checked->readings[i].of_counter] |= !checked->readings[i].failure;
        for (size_t i = 0; i < checked->count; i++) {
            const ws_check_reading *reading = &checked->readings[i];
            if (given[reading->of_counter] || !given[!reading->of_counter])
                put_reading(&file->pending, checked->sensor.name, reading, clock);
            if (!ws_staged_write(file, error))
                return false;
        }
    }
    return true;
}
