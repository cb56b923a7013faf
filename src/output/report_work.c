#include "output/report_work.h"

#include "support/units.h"

#include <math.h>
#include <string.h>

static bool is_whole(double amount) { return amount == floor(amount) && amount < 0x1p63; }

void ws_json_amount(ws_json *json, const char *key, double amount) {
    if (is_whole(amount))
        ws_json_integer(json, key, (int64_t)amount);
    else
        ws_json_number(json, key, amount);
}

void ws_json_unit_totals(ws_json *json, const char *key, const ws_work *work,
                         const ws_unit_totals *totals) {
    ws_json_object(json, key);
    for (size_t i = 0; i < work->count; i++)
        if (ws_unit_total(totals, i) > 0)
            ws_json_amount(json, work->units[i].name, ws_unit_total(totals, i));
    ws_json_object_end(json);
}

void ws_json_work(ws_json *json, const ws_report *report) {
    const ws_work *work = &report->work;
    ws_json_amount(json, "steps", work->steps.count);
    ws_json_number(json, "joules_per_step", report->joules / work->steps.count);
    ws_json_object(json, "work");
    for (size_t i = 0; i < work->count; i++) {
        const ws_work_unit *unit = &work->units[i];
        ws_json_object(json, unit->name);
        ws_json_amount(json, "total", unit->total);
        ws_json_number(json, "per_second", unit->total / report->run->seconds);
        ws_json_number(json, "joules_per_unit", report->joules / unit->total);
        ws_json_object_end(json);
    }
    ws_json_object_end(json);
}

void ws_put_singular(ws_buffer *out, const char *unit) {
    static const char *const endings[][2] = {{"ies", "y"},     {"tches", "tch"}, {"rches", "rch"},
                                             {"nches", "nch"}, {"shes", "sh"},   {"sses", "ss"},
                                             {"xes", "x"},     {"ss", "ss"},     {"us", "us"},
                                             {"is", "is"},     {"s", ""}};
    size_t length = strlen(unit);
    for (size_t i = 0; i < WS_COUNT(endings); i++) {
        size_t ending = strlen(endings[i][0]);
        if (length > ending + 1 && strcmp(unit + length - ending, endings[i][0]) == 0) {
            ws_buffer_append(out, unit, length - ending);
            ws_buffer_text(out, endings[i][1]);
            return;
        }
    }
    ws_buffer_text(out, unit);
}

void ws_print_work(ws_terminal *prose, const ws_report *report) {
    ws_buffer line = {0};
    for (size_t i = 0; i < report->work.count; i++) {
        const ws_work_unit *unit = &report->work.units[i];
        double total = unit->total;
        ws_buffer_truncate(&line, 0);
        ws_buffer_printf(&line, "%s ", ws_show_total(total).text);
        (total == 1 ? ws_put_singular : ws_buffer_text)(&line, unit->name);
        ws_buffer_printf(&line, " · %s %s/s", ws_show_amount(total / report->run->seconds).text,
                         unit->name);
        if (isfinite(report->joules / total)) {
            ws_buffer_printf(&line, " · %s%s per ", report->sources & WS_ESTIMATED ? "~" : "",
                             ws_show_joules(report->joules / total).text);
            ws_put_singular(&line, unit->name);
        }
        ws_terminal_paragraph(prose, WS_PLAIN, "", ws_string_for(prose->out, &line));
    }
    ws_buffer_free(&line);
}
