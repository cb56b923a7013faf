#include "output/tradeoff.h"

#include "output/json.h"
#include "output/table.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void put_point(ws_json *json, const char *key, const ws_tradeoff_point *point) {
    if (!point) {
        ws_json_null(json, key);
        return;
    }
    ws_json_object(json, key);
    ws_json_integer(json, "bs", point->setting.batch_size);
    ws_json_number(json, "pl", point->setting.limit_watts);
    ws_json_number(json, "energy", point->joules);
    ws_json_number(json, "time", point->seconds);
    ws_json_number(json, "reached", (double)point->reached / (double)point->trials);
    ws_json_integer(json, "runs", (int64_t)point->trials);
    ws_json_number(json, "cost", point->cost);
    ws_json_object_end(json);
}

static void put_points(ws_json *json, const char *key, const ws_tradeoff *tradeoff, bool all) {
    ws_json_list(json, key);
    for (size_t i = 0; i < tradeoff->count; i++)
        if (all || tradeoff->points[i].on_front)
            put_point(json, NULL, &tradeoff->points[i]);
    ws_json_list_end(json);
}

void ws_tradeoff_json(ws_buffer *out, const ws_tradeoff *tradeoff) {
    ws_json json = {.out = out};
    ws_json_object(&json, NULL);
    put_point(&json, "least_energy", tradeoff->least_energy);
    put_point(&json, "fastest", tradeoff->fastest);
    put_point(&json, "best", tradeoff->best);
    put_points(&json, "front", tradeoff, false);
    ws_json_number(&json, "saving", tradeoff->saving);
    put_point(&json, "baseline", tradeoff->baseline);
    ws_json_number(&json, "eta", tradeoff->eta);
    ws_json_number(&json, "max_power", tradeoff->max_watts);
    put_points(&json, "points", tradeoff, true);
    ws_json_object_end(&json);
}

static ws_shown show_setting(const ws_setting *setting) {
    ws_shown shown;
    bool limited = !isnan(setting->limit_watts);
    snprintf(shown.text, sizeof shown.text, "%" PRId64 "%s%s", setting->batch_size,
             limited ? " at " : "", limited ? ws_show_watts(setting->limit_watts).text : "");
    return shown;
}

static void print_verdict(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    if (tradeoff->best) {
        ws_terminal_printf(terminal, WS_BOLD, "Best: batch size %s",
                           show_setting(&tradeoff->best->setting).text);
        ws_terminal_printf(terminal, WS_DIM, "  (eta %.3g, max power %s)", tradeoff->eta,
                           ws_show_watts(tradeoff->max_watts).text);
        ws_terminal_line(terminal);
    }
    if (tradeoff->baseline) {
        double longer = tradeoff->least_energy->seconds / tradeoff->baseline->seconds - 1;
        ws_terminal_printf(terminal, WS_PLAIN,
                           "Batch size %s saves %s of the baseline's energy, and takes %s %s time.",
                           show_setting(&tradeoff->least_energy->setting).text,
                           ws_show_percent(tradeoff->saving).text,
                           ws_show_percent(fabs(longer)).text, longer > 0 ? "more" : "less");
        ws_terminal_line(terminal);
    }
}

static void add_roles(ws_table *table, const ws_tradeoff *tradeoff,
                      const ws_tradeoff_point *point) {
    const struct {
        const ws_tradeoff_point *point;
        const char *name;
    } roles[] = {{tradeoff->best, "best"},
                 {tradeoff->fastest, "fastest"},
                 {tradeoff->least_energy, "least energy"},
                 {tradeoff->baseline, "baseline"}};
    ws_buffer text = {0};
    for (size_t i = 0; i < WS_COUNT(roles); i++)
        if (roles[i].point == point)
            ws_buffer_printf(&text, "%s%s", text.size ? ", " : "", roles[i].name);
    ws_table_cell(table, point->on_front ? WS_GREEN : WS_YELLOW, ws_buffer_string(&text));
    ws_buffer_free(&text);
}

static void add_row(ws_table *table, const ws_tradeoff *tradeoff, const ws_tradeoff_point *point,
                    char mark) {
    ws_style style = point == tradeoff->best ? WS_BOLD : WS_PLAIN;
    ws_shown cell;
    ws_table_cell(table, WS_CYAN, (char[]){mark, 0});
    snprintf(cell.text, sizeof cell.text, "%" PRId64, point->setting.batch_size);
    ws_table_cell(table, style, cell.text);
    ws_table_cell(table, style, ws_show_watts(point->setting.limit_watts).text);
    ws_table_cell(table, style, ws_show_seconds(point->seconds).text);
    ws_table_cell(table, style, ws_show_joules(point->joules).text);
    ws_table_cell(table, style, ws_show_joules(point->cost).text);
    snprintf(cell.text, sizeof cell.text, "%zu of %zu", point->reached, point->trials);
    ws_table_cell(table, point->reached < point->trials ? WS_YELLOW : style, cell.text);
    add_roles(table, tradeoff, point);
}

static void print_front(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    static const ws_column columns[] = {{""},
                                        {"batch size", true},
                                        {"power limit", true},
                                        {"time", true},
                                        {"energy", true},
                                        {"cost", true, 1},
                                        {"reached", true},
                                        {""}};
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    size_t on_front = 0;
    for (size_t i = 0; i < tradeoff->reached_count; i++)
        if (tradeoff->by_time[i]->on_front)
            add_row(&table, tradeoff, tradeoff->by_time[i], ws_front_letter(on_front++));
    if (tradeoff->baseline && !tradeoff->baseline->on_front)
        add_row(&table, tradeoff, tradeoff->baseline, '#');
    ws_table_finish(&table, terminal);
    ws_terminal_printf(terminal, WS_DIM,
                       "On the front: %zu of %zu. No other configuration is both faster and "
                       "thriftier.",
                       on_front, tradeoff->count);
    ws_terminal_line(terminal);
}

static void print_unreached(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    ws_buffer text = {0};
    for (size_t i = 0; i < tradeoff->count; i++)
        if (!tradeoff->points[i].reached)
            ws_buffer_printf(&text, "%s%s", text.size ? ", " : "batch size ",
                             show_setting(&tradeoff->points[i].setting).text);
    if (text.size)
        ws_terminal_paragraph(terminal, WS_YELLOW,
                              "Never reached the target: ", ws_buffer_string(&text));
    ws_buffer_free(&text);
}

void ws_tradeoff_print(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    print_verdict(terminal, tradeoff);
    ws_terminal_line(terminal);
    if (tradeoff->reached_count > 1) {
        ws_tradeoff_plot(terminal, tradeoff);
        ws_terminal_line(terminal);
    }
    print_front(terminal, tradeoff);
    print_unreached(terminal, tradeoff);
}
