#include "output/sensors_text.h"

#include "output/json.h"
#include "output/sensor_check.h"
#include "output/table.h"
#include "support/clock.h"
#include "support/units.h"

#include <math.h>

static const char *const kind_names[] = {"other", "gpu", "cpu", "memory", "platform"};

static bool is_counted(const ws_channel_record *channel) {
    return !(channel->flags & WS_CHANNEL_UNCOUNTED);
}

static const char *method_of(const ws_channel_record *channel) {
    return channel->samples == 0 ? NULL : channel->flags & WS_CHANNEL_COUNTER ? "counter" : "power";
}

static double known_or_nan(double value) { return value > 0 ? value : NAN; }

static const char *text_or_null(const char *text) { return text[0] ? text : NULL; }

static bool covers_cpu(const ws_sensor_list *list) {
    for (size_t i = 0; i < list->channel_count; i++) {
        const ws_channel_record *channel = &list->channels[i].record->channel;
        if (is_counted(channel) && channel->samples > 0 &&
            (channel->kind == WS_CHANNEL_CPU || channel->kind == WS_CHANNEL_PLATFORM))
            return true;
    }
    return false;
}

static void put_channel(ws_json *json, const ws_listed_channel *listed,
                        const ws_sensor_check *check) {
    const ws_channel_record *channel = &listed->record->channel;
    ws_json_object(json, NULL);
    ws_json_string(json, "name", channel->name);
    ws_json_string(json, "backend", channel->backend);
    ws_json_string(json, "kind", kind_names[channel->kind]);
    ws_json_string(json, "device", channel->device);
    ws_json_string(json, "model", text_or_null(channel->model));
    ws_json_bool(json, "counted", is_counted(channel));
    ws_json_string(json, "method", method_of(channel));
    ws_json_number(json, "watts", ws_listed_watts(listed));
    ws_json_number(json, "limit_watts", known_or_nan(channel->limit_watts));
    ws_json_number(json, "resolution", ws_seconds((int64_t)channel->resolution));
    if (check)
        ws_sensor_check_json(check, channel, json);
    ws_json_object_end(json);
}

void ws_sensor_list_json(const ws_sensor_list *list, const ws_sensor_check *check, ws_buffer *out) {
    ws_json json = {.out = out};
    ws_json_object(&json, NULL);
    ws_json_list(&json, "channels");
    for (size_t i = 0; i < list->channel_count; i++)
        put_channel(&json, &list->channels[i], check);
    ws_json_list_end(&json);
    ws_json_list(&json, "problems");
    for (size_t i = 0; i < list->problem_count; i++) {
        const ws_listed_problem *problem = &list->problems[i];
        ws_json_object(&json, NULL);
        ws_json_string(&json, "backend", problem->backend);
        ws_json_bool(&json, "absent", problem->absent);
        ws_json_string(&json, "cause", problem->cause);
        ws_json_string(&json, "fix", text_or_null(problem->fix));
        ws_json_object_end(&json);
    }
    ws_json_list_end(&json);
    ws_json_object(&json, "estimate");
    ws_json_bool(&json, "applies", !covers_cpu(list));
    ws_json_number(&json, "watts_per_core", list->watts_per_core);
    ws_json_object_end(&json);
    ws_json_object_end(&json);
    ws_buffer_byte(out, '\n');
}

static void show_channels(const ws_sensor_list *list, ws_terminal *terminal) {
    static const ws_column columns[] = {
        {"channel"},
        {"back end", .optional = 2},
        {"model", .optional = 3},
        {"power", .right = true},
        {"limit", .right = true, .optional = 4},
        {"from", .optional = 1},
        {"resolution", .right = true},
        {"counted"},
    };
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    for (size_t i = 0; i < list->channel_count; i++) {
        const ws_channel_record *channel = &list->channels[i].record->channel;
        ws_style style = is_counted(channel) ? WS_PLAIN : WS_DIM;
        ws_table_cell(&table, style, channel->name);
        ws_table_cell(&table, style, channel->backend);
        ws_table_cell(&table, style, channel->model);
        ws_table_cell(&table, style, ws_show_watts(ws_listed_watts(&list->channels[i])).text);
        ws_table_cell(&table, style,
                      channel->limit_watts > 0 ? ws_show_watts(channel->limit_watts).text : "");
        ws_table_cell(&table, style, method_of(channel) ? method_of(channel) : "");
        ws_table_cell(&table, style,
                      ws_show_seconds(ws_seconds((int64_t)channel->resolution)).text);
        ws_table_cell(&table, style, is_counted(channel) ? "yes" : "no, overlaps another");
    }
    ws_table_finish(&table, terminal);
}

static void show_problem(const ws_listed_problem *problem, ws_terminal *terminal) {
    ws_buffer label = {0};
    ws_buffer_printf(&label, "%-10s", problem->backend);
    ws_terminal_paragraph(terminal, problem->absent ? WS_DIM : WS_YELLOW,
                          ws_string_for(terminal->out, &label), problem->cause);
    if (problem->fix[0]) { /* never wrapped, so that it can be pasted */
        ws_terminal_pad(terminal, label.size);
        ws_terminal_put(terminal, WS_PLAIN, "To fix it: ");
        ws_terminal_put(terminal, WS_BOLD, problem->fix);
        ws_terminal_line(terminal);
    }
    ws_buffer_free(&label);
}

void ws_sensor_list_show(const ws_sensor_list *list, const ws_sensor_check *check,
                         ws_terminal *terminal) {
    if (list->channel_count > 0)
        show_channels(list, terminal);
    else
        ws_terminal_paragraph(terminal, WS_PLAIN, "", "No energy sensor can be read here.");
    ws_terminal_line(terminal);
    if (check)
        ws_sensor_check_show(check, terminal);
    for (size_t i = 0; i < list->problem_count; i++)
        show_problem(&list->problems[i], terminal);
    if (covers_cpu(list))
        return;
    ws_buffer advice = {0};
    ws_buffer_printf(&advice,
                     "init(..., energy=\"estimate\") models the CPU at %s for each busy core "
                     "(WATTSPAN_WATTS_PER_CORE). A meter's log can be joined to a run with "
                     "'wattspan report --power-log FILE'",
                     ws_show_watts(list->watts_per_core).text);
    ws_terminal_paragraph(terminal, WS_CYAN, "instead   ", ws_string_for(terminal->out, &advice));
    ws_buffer_free(&advice);
}
