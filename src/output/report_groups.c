#include "output/report_groups.h"

#include "output/report_json.h"
#include "output/report_work.h"
#include "output/table.h"
#include "support/text.h"
#include "support/units.h"

#include <math.h>

enum { MOST_SHOWN_VALUES = 40, MOST_SHOWN_UNITS = 4, LONGEST_VALUE = 32, FIXED_COLUMNS = 9 };

static void put_for_each_unit(ws_json *json, const char *key, const ws_report *report,
                              const ws_group *group, bool energy) {
    ws_json_object(json, key);
    for (size_t i = 0; i < report->work.count; i++) {
        double amount = ws_unit_total(&group->work, i);
        if (amount > 0)
            ws_json_number(json, report->work.units[i].name,
                           energy ? group->joules / amount : amount / group->total);
    }
    ws_json_object_end(json);
}

static void put_group(ws_json *json, const ws_report *report, const ws_group *group) {
    const ws_tree *tree = &report->run->tree;
    ws_json_object(json, NULL);
    ws_json_string(json, "name", tree->nodes[group->node].name);
    ws_json_path(json, "path", tree, group->node);
    ws_json_value(json, "value", group->value);
    ws_json_amount(json, "calls", (double)group->calls);
    ws_json_number(json, "mean", group->mean);
    ws_json_number(json, "p50", group->p50);
    ws_json_number(json, "p95", group->p95);
    ws_json_number(json, "p99", group->p99);
    ws_json_number(json, "total", group->total);
    ws_json_number(json, "joules", group->joules);
    ws_json_unit_totals(json, "work", &report->work, &group->work);
    put_for_each_unit(json, "per_second", report, group, false);
    put_for_each_unit(json, "joules_per_unit", report, group, true);
    ws_json_object_end(json);
}

void ws_json_groups(ws_json *json, const char *key, const ws_report *report,
                    const ws_groups *groups) {
    if (!groups)
        return;
    ws_json_list(json, key);
    for (size_t i = 0; i < groups->count; i++)
        put_group(json, report, &groups->rows[i]);
    ws_json_list_end(json);
}

typedef struct sheet {
    const ws_report *report;
    const ws_groups *groups;
    ws_table table;
    size_t units[MOST_SHOWN_UNITS];
    size_t unit_count;
    ws_buffer text;
} sheet;

static void put_path(ws_buffer *out, const ws_tree *tree, uint32_t node) {
    if (tree->nodes[node].parent != WS_ROOT_NODE) {
        put_path(out, tree, tree->nodes[node].parent);
        ws_buffer_text(out, " > ");
    }
    ws_buffer_text(out, tree->nodes[node].name);
}

static void add_text(sheet *s, ws_style style) {
    ws_table_cell(&s->table, style, ws_string_for(&s->table.cells, &s->text));
    ws_buffer_truncate(&s->text, 0);
}

static void add_joules(sheet *s, double joules, bool coarse) {
    if (s->report->sources)
        ws_buffer_printf(&s->text, "%s%s%s",
                         s->report->sources & WS_ESTIMATED && isfinite(joules) ? "~" : "",
                         ws_show_joules(joules).text, coarse && isfinite(joules) ? "*" : "");
    add_text(s, WS_PLAIN);
}

static void add_value(sheet *s, const ws_group *group) {
    if (group->value.text)
        ws_buffer_text(&s->text, *group->value.text ? group->value.text : "\"\"");
    else
        ws_buffer_text(&s->text, s->groups->over_limit ? "(none or other)" : "(none)");
    const char *label = ws_string_for(&s->table.cells, &s->text);
    size_t length = ws_utf8_fit(label, LONGEST_VALUE);
    if (label[length]) {
        ws_buffer_truncate(&s->text, length);
        ws_buffer_text(&s->text, "…");
    }
    add_text(s, group->value.text ? WS_PLAIN : WS_DIM);
}

static void add_group(sheet *s, const ws_group *group, bool first) {
    bool coarse = ws_report_row(s->report, group->node)->coarse;
    if (first)
        put_path(&s->text, &s->report->run->tree, group->node);
    add_text(s, WS_BOLD);
    add_value(s, group);
    ws_table_cell(&s->table, WS_PLAIN, ws_show_count(group->calls).text);
    const double times[] = {group->mean, group->p50, group->p95, group->p99,
                            group->calls ? group->total : NAN};
    for (size_t i = 0; i < WS_COUNT(times); i++)
        ws_table_cell(&s->table, WS_PLAIN, ws_show_seconds(times[i]).text);
    add_joules(s, group->joules, coarse);
    for (size_t i = 0; i < s->unit_count; i++) {
        double amount = ws_unit_total(&group->work, s->units[i]);
        ws_table_cell(&s->table, WS_PLAIN,
                      ws_show_amount(amount > 0 ? amount / group->total : NAN).text);
        add_joules(s, group->joules / amount, coarse);
    }
}

/* Returns how many units were left out. */
static size_t choose_units(sheet *s) {
    size_t left_out = 0;
    for (size_t unit = 0; unit < s->report->work.count; unit++) {
        bool counted = false;
        for (size_t i = 0; i < s->groups->count; i++)
            counted |= ws_unit_total(&s->groups->rows[i].work, unit) > 0;
        if (counted && s->unit_count < MOST_SHOWN_UNITS)
            s->units[s->unit_count++] = unit;
        else
            left_out += counted;
    }
    return left_out;
}

/* Returns how many groups were left out. */
static size_t add_groups(sheet *s) {
    size_t left_out = 0;
    for (size_t i = 0, position = 0; i < s->groups->count; i++) {
        const ws_group *group = &s->groups->rows[i];
        position = i && group[-1].node == group->node ? position + 1 : 0;
        if (position < MOST_SHOWN_VALUES || !group->value.text)
            add_group(s, group, position == 0);
        else
            left_out++;
    }
    return left_out;
}

void ws_print_groups(ws_terminal *terminal, ws_terminal *prose, const ws_report *report,
                     const ws_groups *groups) {
    if (!groups)
        return;
    sheet s = {report, groups};
    size_t left_out = choose_units(&s);
    ws_column columns[FIXED_COLUMNS + 2 * MOST_SHOWN_UNITS] = {
        {"timer"},        {groups->key}, {"calls", true},    {"mean", true, 9},  {"p50", true},
        {"p95", true, 1}, {"p99", true}, {"total", true, 8}, {"energy", true, 7}};
    ws_buffer titles[2 * MOST_SHOWN_UNITS] = {0};
    for (size_t i = 0; i < 2 * s.unit_count; i++) {
        const char *unit = report->work.units[s.units[i / 2]].name;
        if (i % 2) {
            ws_buffer_text(&titles[i], "per ");
            ws_put_singular(&titles[i], unit);
        } else {
            ws_buffer_printf(&titles[i], "%s/s", unit);
        }
        unsigned optional = i < 2 ? 0 : (unsigned)(2 + i / 2);
        columns[FIXED_COLUMNS + i] =
            (ws_column){ws_string_for(terminal->out, &titles[i]), true, optional};
    }
    s.table = (ws_table){.columns = columns, .column_count = FIXED_COLUMNS + 2 * s.unit_count};
    left_out += add_groups(&s);
    ws_terminal_line(terminal);
    ws_table_finish(&s.table, terminal);
    if (left_out)
        ws_terminal_paragraph(prose, WS_DIM, "...", " --json has all the values and units");
    if (report->sources)
        ws_terminal_paragraph(prose, WS_DIM, "",
                              "Where a timer's calls overlap, each gets an equal part of the "
                              "energy of that time.");
    for (size_t i = 0; i < WS_COUNT(titles); i++)
        ws_buffer_free(&titles[i]);
    ws_buffer_free(&s.text);
}
