#include "output/energy.h"
#include "output/json.h"

#include <math.h>

static void put_channel(ws_json *json, const ws_channel_energy *sum) {
    ws_json_object(json, NULL);
    ws_json_string(json, "name", sum->channel->name);
    ws_json_bool(json, "counted", sum->channel->counted);
    ws_json_integer(json, "samples", (int64_t)sum->samples);
    ws_json_number(json, "seconds", sum->seconds);
    ws_json_number(json, "joules", sum->joules);
    ws_json_number(json, "watts", sum->seconds > 0 ? sum->joules / sum->seconds : NAN);
    ws_json_string(json, "reason", sum->channel->reason);
    ws_json_string(json, "log", sum->log->path);
    ws_json_string(json, "format", sum->log->format);
    ws_json_object_end(json);
}

void ws_put_log_warning(ws_buffer *out, const ws_energy *energy, size_t log, size_t warning) {
    if (energy->log_count > 1)
        ws_buffer_printf(out, "%s: ", energy->logs[log]->path);
    ws_buffer_text(out, energy->logs[log]->warnings[warning]);
}

static void put_warnings(ws_json *json, const ws_energy *energy) {
    ws_json_list(json, "warnings");
    for (size_t i = 0; i < energy->log_count; i++)
        for (size_t j = 0; j < energy->logs[i]->warning_count; j++) {
            ws_buffer text = {0};
            ws_put_log_warning(&text, energy, i, j);
            ws_json_string(json, NULL, ws_buffer_string(&text));
            json->out->failed |= text.failed;
            ws_buffer_free(&text);
        }
    ws_json_list_end(json);
}

void ws_put_energy_json(ws_buffer *out, const ws_energy *energy) {
    ws_json json = {.out = out};
    ws_json_object(&json, NULL);
    ws_json_number(&json, "joules", energy->joules);
    ws_json_number(&json, "watts", energy->seconds > 0 ? energy->joules / energy->seconds : NAN);
    ws_json_number(&json, "seconds", energy->seconds);
    ws_json_string(&json, "rule", energy->logs[0]->rule == WS_RULE_ZEUS ? "zeus" : "exact");
    ws_json_list(&json, "channels");
    for (size_t i = 0; i < energy->channel_count; i++)
        put_channel(&json, &energy->channels[i]);
    ws_json_list_end(&json);
    put_warnings(&json, energy);
    ws_json_object_end(&json);
}

char *wattspan_energy_json(const char *log_path, double start, double end, wattspan_error *error) {
    if (!log_path) {
        ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "the log's path is NULL");
        return NULL;
    }
    ws_log *log =
        ws_log_read(log_path, &(ws_log_options){.totals_only = isnan(start) && isnan(end)}, error);
    ws_energy energy;
    char *text = NULL;
    if (log && ws_integrate(&energy, &log, 1, start, end, error)) {
        ws_buffer out = {0};
        ws_put_energy_json(&out, &energy);
        if (!(text = ws_buffer_take(&out)))
            ws_error_set(error, WATTSPAN_NO_MEMORY, "out of memory");
        ws_energy_free(&energy);
    }
    ws_log_free(log);
    return text;
}
