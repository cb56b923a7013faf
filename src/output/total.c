#include "output/total.h"

#include "output/table.h"
#include "support/units.h"

#include <math.h>

static double coverage_of(const ws_total *total) {
    return total->seconds > 0 ? total->covered_seconds / total->seconds : 0;
}

static void put_model(ws_buffer *out, const ws_hardware *hardware) {
    ws_buffer_truncate(out, 0);
    ws_buffer_printf(out, "%s%s", hardware->model, hardware->estimated ? " (estimated)" : "");
}

void ws_total_json(ws_buffer *out, const ws_total *total, const ws_tariff *tariff) {
    ws_json json = {.out = out};
    ws_buffer text = {0};
    ws_bill bill = ws_bill_for(total->joules, tariff);
    ws_json_object(&json, NULL);
    ws_json_integer(&json, "runs", (int64_t)total->runs);
    ws_json_number(&json, "seconds", total->seconds);
    ws_json_number(&json, "joules", total->joules);
    ws_json_number(&json, "kwh", total->joules / 3.6e6);
    ws_json_bool(&json, "estimated", total->sources & WS_ESTIMATED);
    ws_json_number(&json, "energy_coverage", coverage_of(total));
    ws_json_list(&json, "devices");
    for (size_t i = 0; i < total->hardware_count; i++) {
        put_model(&text, &total->hardware[i]);
        ws_json_object(&json, NULL);
        ws_json_string(&json, "model", ws_buffer_string(&text));
        ws_json_number(&json, "hours", total->hardware[i].seconds / 3600);
        ws_json_object_end(&json);
    }
    ws_json_list_end(&json);
    ws_json_number(&json, "carbon_grams", bill.grams);
    ws_json_number(&json, "cost", bill.cost);
    ws_buffer_truncate(&text, 0);
    ws_put_total_statement(&text, total, tariff);
    ws_json_string(&json, "statement", ws_buffer_string(&text));
    ws_json_list(&json, "warnings");
    for (size_t i = 0; i < total->warnings.count; i++)
        ws_json_string(&json, NULL, total->warnings.texts[i]);
    ws_json_list_end(&json);
    ws_json_object_end(&json);
    out->failed |= text.failed;
    ws_buffer_free(&text);
}

static void print_figures(ws_terminal *terminal, const ws_total *total, const ws_tariff *tariff) {
    const char *about = total->sources & WS_ESTIMATED ? "~" : "";
    ws_bill bill = ws_bill_for(total->joules, tariff);
    ws_terminal_printf(terminal, WS_BOLD, "%s run%s · %s · ", ws_show_count(total->runs).text,
                       total->runs == 1 ? "" : "s", ws_show_seconds(total->seconds).text);
    if (total->sources)
        ws_terminal_printf(terminal, WS_BOLD, "%s%s (%s%s) %s%s", about,
                           ws_show_watt_hours(total->joules).text, about,
                           ws_show_joules(total->joules).text,
                           total->sources == WS_ESTIMATED  ? "estimated"
                           : total->sources & WS_ESTIMATED ? "partly estimated"
                                                           : "measured",
                           coverage_of(total) < 0.995 ? ", partial" : "");
    else
        ws_terminal_put(terminal, WS_BOLD, "no energy");
    if (!isnan(bill.grams))
        ws_terminal_printf(terminal, WS_BOLD, " · %s%s CO2e", about,
                           ws_show_grams(bill.grams).text);
    if (!isnan(bill.cost))
        ws_terminal_printf(terminal, WS_BOLD, " · cost %s", ws_show_cost(bill.cost).text);
    ws_terminal_line(terminal);
}

void ws_total_print(ws_terminal *terminal, const ws_total *total, const ws_tariff *tariff) {
    static const ws_column columns[] = {{"hardware"}, {"devices", true}, {"in use", true}};
    print_figures(terminal, total, tariff);
    ws_terminal_line(terminal);
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    ws_buffer text = {0};
    for (size_t i = 0; i < total->hardware_count; i++) {
        const ws_hardware *hardware = &total->hardware[i];
        put_model(&text, hardware);
        ws_table_cell(&table, WS_PLAIN, ws_string_for(&table.cells, &text));
        ws_table_cell(&table, WS_PLAIN, ws_show_count(hardware->count).text);
        ws_table_cell(&table, WS_PLAIN, ws_show_device_time(hardware->seconds).text);
    }
    ws_table_finish(&table, terminal);
    if (total->hardware_count)
        ws_terminal_line(terminal);
    ws_buffer_truncate(&text, 0);
    ws_put_total_statement(&text, total, tariff);
    ws_terminal_paragraph(terminal, WS_PLAIN, "", ws_string_for(terminal->out, &text));
    ws_buffer_free(&text);
}
