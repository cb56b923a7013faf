#include "output/tradeoff.h"

#include "analysis/tradeoff/trials.h"
#include "output/json.h"
#include "output/values.h"
#include "support/units.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_KEY_COLUMNS = 20 };

static void put_batch_size(ws_json *json, const char *key, const ws_setting *setting) {
    if (setting->batch_size)
        ws_json_integer(json, key, setting->batch_size);
    else
        ws_json_null(json, key);
}

static bool has_runs(const ws_tradeoff *tradeoff) {
    const ws_tradeoff_point *last = &tradeoff->points[tradeoff->count - 1];
    for (const ws_trial *trial = tradeoff->points->first; trial < last->first + last->trials;
         trial++)
        if (trial->run_id)
            return true;
    return false;
}

static void put_origin(ws_json *json, const ws_names *keys, const ws_tradeoff_point *point) {
    ws_json_object(json, "config");
    for (size_t i = 0; keys && i < keys->count; i++)
        ws_json_value(json, keys->texts[i], point->setting.values[i]);
    if (!keys) {
        put_batch_size(json, WS_BATCH_SIZE_KEY, &point->setting);
        ws_json_number(json, WS_POWER_LIMIT_KEY, point->setting.limit_watts);
    }
    ws_json_object_end(json);
    ws_json_list(json, "run_ids");
    for (size_t i = 0; i < point->trials; i++)
        if (point->first[i].run_id)
            ws_json_string(json, NULL, point->first[i].run_id);
    ws_json_list_end(json);
}

typedef struct writer {
    ws_json json;
    const ws_tradeoff *tradeoff;
    bool with_origin;
} writer;

static void put_point(writer *to, const char *key, const ws_tradeoff_point *point) {
    ws_json *json = &to->json;
    if (!point) {
        ws_json_null(json, key);
        return;
    }
    ws_json_object(json, key);
    put_batch_size(json, "bs", &point->setting);
    ws_json_number(json, "pl", point->setting.limit_watts);
    ws_json_number(json, "energy", point->joules);
    ws_json_number(json, "time", point->seconds);
    ws_json_number(json, "reached", (double)point->reached / (double)point->trials);
    ws_json_integer(json, "runs", (int64_t)point->trials);
    ws_json_number(json, "cost", point->cost);
    if (to->with_origin)
        put_origin(json, to->tradeoff->keys, point);
    ws_json_object_end(json);
}

static void put_points(writer *to, const char *key, bool all) {
    ws_json_list(&to->json, key);
    for (size_t i = 0; i < to->tradeoff->count; i++)
        if (all || to->tradeoff->points[i].on_front)
            put_point(to, NULL, &to->tradeoff->points[i]);
    ws_json_list_end(&to->json);
}

void ws_tradeoff_json(ws_buffer *out, const ws_tradeoff *tradeoff) {
    writer to = {{.out = out}, tradeoff, tradeoff->keys || has_runs(tradeoff)};
    ws_json_object(&to.json, NULL);
    put_point(&to, "least_energy", tradeoff->least_energy);
    put_point(&to, "fastest", tradeoff->fastest);
    put_point(&to, "best", tradeoff->best);
    put_points(&to, "front", false);
    ws_json_number(&to.json, "saving", tradeoff->saving);
    put_point(&to, "baseline", tradeoff->baseline);
    ws_json_number(&to.json, "eta", tradeoff->eta);
    ws_json_number(&to.json, "max_power", tradeoff->max_watts);
    put_points(&to, "points", true);
    ws_json_object_end(&to.json);
}

/* "32 at 250 W", or "lr=0.1 model=small". */
static void put_setting(ws_buffer *out, const ws_names *keys, const ws_setting *setting) {
    for (size_t i = 0; keys && i < keys->count; i++) {
        ws_buffer_printf(out, "%s%s=", i ? " " : "", keys->texts[i]);
        ws_put_value(out, setting->values[i], false);
    }
    bool limited = !isnan(setting->limit_watts);
    if (!keys)
        ws_buffer_printf(out, "%" PRId64 "%s%s", setting->batch_size, limited ? " at " : "",
                         limited ? ws_show_watts(setting->limit_watts).text : "");
}

static void print_setting(ws_terminal *terminal, ws_style style, const char *before,
                          const ws_names *keys, const ws_tradeoff_point *point) {
    ws_buffer text = {0};
    put_setting(&text, keys, &point->setting);
    ws_terminal_printf(terminal, style, "%s%s", before, ws_string_for(terminal->out, &text));
    ws_buffer_free(&text);
}

static void print_verdict(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    const ws_names *keys = tradeoff->keys;
    if (tradeoff->best) {
        print_setting(terminal, WS_BOLD, keys ? "Best: " : "Best: batch size ", keys,
                      tradeoff->best);
        ws_terminal_printf(terminal, WS_DIM, "  (eta %.3g, max power %s)", tradeoff->eta,
                           ws_show_watts(tradeoff->max_watts).text);
        ws_terminal_line(terminal);
    } else {
        print_setting(terminal, WS_BOLD, keys ? "Fastest: " : "Fastest: batch size ", keys,
                      tradeoff->fastest);
        ws_terminal_line(terminal);
        print_setting(terminal, WS_BOLD, keys ? "Least energy: " : "Least energy: batch size ",
                      keys, tradeoff->least_energy);
        ws_terminal_line(terminal);
        ws_terminal_paragraph(terminal, WS_DIM, "",
                              "No power limit is known. For the best balance of the two, give "
                              "--max-power W: a GPU's highest limit times the number of GPUs.");
    }
    if (tradeoff->baseline) {
        double longer = tradeoff->least_energy->seconds / tradeoff->baseline->seconds - 1;
        print_setting(terminal, WS_PLAIN, keys ? "" : "Batch size ", keys, tradeoff->least_energy);
        ws_terminal_printf(terminal, WS_PLAIN,
                           " saves %s of the baseline's energy, and takes %s %s time.",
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
    ws_table_cell(table, point->on_front ? WS_GREEN : WS_YELLOW,
                  ws_string_for(&table->cells, &text));
    ws_buffer_free(&text);
}

static size_t key_columns(const ws_tradeoff *tradeoff) {
    return tradeoff->keys ? WS_MIN(tradeoff->keys->count, MOST_KEY_COLUMNS) : 0;
}

static void add_row(ws_table *table, const ws_tradeoff *tradeoff, const ws_tradeoff_point *point,
                    char mark) {
    assert(point);
    ws_style style = point == tradeoff->best ? WS_BOLD : WS_PLAIN;
    ws_shown cell;
    ws_table_cell(table, WS_CYAN, (char[]){mark, 0});
    for (size_t i = 0; i < key_columns(tradeoff); i++)
        ws_table_value(table, style, point->setting.values[i], true);
    if (!tradeoff->keys) {
        snprintf(cell.text, sizeof cell.text, "%" PRId64, point->setting.batch_size);
        ws_table_cell(table, style, cell.text);
        ws_table_cell(table, style, ws_show_watts(point->setting.limit_watts).text);
    }
    ws_table_cell(table, style, ws_show_seconds(point->seconds).text);
    ws_table_cell(table, style, ws_show_joules(point->joules).text);
    ws_table_cell(table, style, tradeoff->best ? ws_show_joules(point->cost).text : "");
    snprintf(cell.text, sizeof cell.text, "%zu of %zu", point->reached, point->trials);
    ws_table_cell(table, point->reached < point->trials ? WS_YELLOW : style, cell.text);
    add_roles(table, tradeoff, point);
}

typedef struct ranked {
    const ws_tradeoff_point *point;
    char mark;
    double order;
    size_t number;
} ranked;

static int by_order(const void *left, const void *right) {
    const ranked *a = left;
    const ranked *b = right;
    if (a->order != b->order)
        return a->order < b->order ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

/* With keys, all the points by cost, or else by energy. Without, the front by time. Returns the
 * size of the front. */
static size_t add_rows(ws_table *table, const ws_tradeoff *tradeoff) {
    ranked *rows = calloc(tradeoff->reached_count + 1, sizeof *rows);
    size_t count = 0;
    size_t on_front = 0;
    table->cells.failed |= !rows;
    for (size_t i = 0; rows && i < tradeoff->reached_count; i++) {
        const ws_tradeoff_point *point = tradeoff->by_time[i];
        ranked row = {point, point == tradeoff->baseline ? '#' : 0, !point->on_front, i};
        if (point->on_front)
            row.mark = ws_front_letter(on_front++);
        if (tradeoff->keys)
            row.order = tradeoff->best ? point->cost : point->joules;
        if (tradeoff->keys || row.mark)
            rows[count++] = row;
    }
    if (count)
        qsort(rows, count, sizeof *rows, by_order);
    for (size_t i = 0; i < count; i++)
        add_row(table, tradeoff, rows[i].point, rows[i].mark);
    free(rows);
    return on_front;
}

static void print_points(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    static const ws_column figures[] = {
        {"time", true}, {"energy", true}, {"cost", true, 1}, {"reached", true}, {""}};
    ws_column columns[1 + MOST_KEY_COLUMNS + WS_COUNT(figures)] = {
        {""}, {"batch size", true}, {"power limit", true}};
    for (size_t i = 0; i < key_columns(tradeoff); i++)
        columns[1 + i] = (ws_column){tradeoff->keys->texts[i], true};
    ws_table table = {columns, 1 + (tradeoff->keys ? key_columns(tradeoff) : 2)};
    for (size_t i = 0; i < WS_COUNT(figures); i++)
        columns[table.column_count++] = figures[i];
    size_t on_front = add_rows(&table, tradeoff);
    ws_table_finish(&table, terminal);
    ws_terminal_printf(terminal, WS_DIM,
                       "On the front%s: %zu of %zu. No other configuration is both faster and "
                       "thriftier.",
                       tradeoff->keys ? ", with letters" : "", on_front, tradeoff->count);
    ws_terminal_line(terminal);
}

static void print_unreached(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    ws_buffer text = {0};
    for (size_t i = 0; i < tradeoff->count; i++) {
        if (tradeoff->points[i].reached)
            continue;
        ws_buffer_text(&text, text.size ? ", " : (tradeoff->keys ? "" : "batch size "));
        put_setting(&text, tradeoff->keys, &tradeoff->points[i].setting);
    }
    if (text.size)
        ws_terminal_paragraph(terminal, WS_YELLOW,
                              "Never reached the target: ", ws_string_for(terminal->out, &text));
    ws_buffer_free(&text);
}

void ws_tradeoff_print(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    print_verdict(terminal, tradeoff);
    ws_terminal_line(terminal);
    if (tradeoff->reached_count > 1) {
        ws_tradeoff_plot(terminal, tradeoff);
        ws_terminal_line(terminal);
    }
    print_points(terminal, tradeoff);
    print_unreached(terminal, tradeoff);
}
