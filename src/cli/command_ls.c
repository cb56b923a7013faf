#include "analysis/sweep/run_table.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "output/report_text.h"
#include "output/table.h"
#include "output/values.h"
#include "reader/find_run.h"
#include "support/units.h"

#include <stdlib.h>
#include <unistd.h>

enum { MOST_SHOWN = 20, MOST_SHOWN_UNASKED = 6 };

/* A run is closed once its line is made, so that only the lines are held and sorted. */
typedef struct line {
    int64_t start;
    const ws_run_row *row;
    ws_value order;
    ws_buffer head; /* a JSON object, or the cells before those of the shown keys */
    ws_buffer tail; /* the cells after them */
} line;

typedef struct listing {
    ws_words where;
    const char *sort; /* without its minus sign */
    bool descending;
    bool shown_given;
    bool json;
    ws_names shown;
    ws_run_table table;
    line *lines; /* one for each of the table's rows */
} listing;

static const ws_column head_columns[] = {{"id"},     {"project", false, 1}, {"name"},
                                         {"status"}, {"started", false, 2}, {"ranks", true, 3}};
static const ws_column tail_columns[] = {{"time", true}, {"energy", true}, {""}};

static void make_cells(line *made, const ws_run *run) {
    ws_table row = {0};
    ws_buffer text = {0};
    ws_table_cell(&row, WS_PLAIN, run->header.run_id);
    ws_table_cell(&row, WS_PLAIN, run->header.project);
    ws_table_cell(&row, WS_BOLD, run->header.run_name);
    ws_table_cell(&row, ws_status_style(run->status), ws_status_name(run->status));
    ws_put_start_time(&text, run);
    ws_table_cell(&row, WS_PLAIN, ws_string_for(&row.cells, &text));
    ws_table_cell(&row, WS_PLAIN, ws_show_count(run->rank_count).text);
    made->head = row.cells;
    row = (ws_table){0};
    ws_table_cell(&row, WS_PLAIN, ws_show_seconds(run->seconds).text);
    ws_table_cell(&row, WS_PLAIN, ws_show_joules(run->joules).text);
    ws_buffer_truncate(&text, 0);
    ws_buffer_text(&text, run->sources & WS_ESTIMATED ? "estimated" : "");
    if (run->sources && run->coverage < 0.995)
        ws_buffer_text(&text, text.size ? ", partial" : "partial");
    ws_table_cell(&row, WS_DIM, ws_string_for(&row.cells, &text));
    ws_buffer_free(&text);
    made->tail = row.cells;
}

static bool make_line(void *context, const ws_run_row *row, const ws_run *run,
                      wattspan_error *error) {
    (void)row;
    listing *list = context;
    line *made = &list->lines[list->table.count];
    made->start = run->start_wall;
    if (list->json)
        ws_json_run_summary(&(ws_json){.out = &made->head}, NULL, run);
    else
        make_cells(made, run);
    if (!made->head.failed && !made->tail.failed)
        return true;
    ws_buffer_free(&made->head);
    ws_buffer_free(&made->tail);
    return ws_fail_memory(error);
}

/* Runs that lack the value come last, whichever the direction. */
static int by_order(const void *left, const void *right, void *descending) {
    const line *a = left;
    const line *b = right;
    int order = ws_value_compare(a->order, b->order);
    if (!a->order.kind || !b->order.kind || (*(bool *)descending && a->order.kind == b->order.kind))
        order = -order;
    order = order ? order : (a->start > b->start) - (a->start < b->start);
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

static void sort_lines(listing *list) {
    for (size_t i = 0; i < list->table.count; i++) {
        line *next = &list->lines[i];
        next->row = &list->table.rows[i];
        next->order = list->sort ? ws_run_row_get(next->row, list->sort) : (ws_value){0};
        /* YAML readers leave a number such as 1e-3 as a string. */
        if (next->order.kind == WS_VALUE_TEXT)
            next->order = ws_value_parse(next->order.text);
    }
    qsort_r(list->lines, list->table.count, sizeof *list->lines, by_order, &list->descending);
}

/* Without --show: the key of --sort, and the settings that differ. */
static bool choose_shown(listing *list) {
    const ws_run_row **rows = calloc(list->table.count + 1, sizeof *rows);
    for (size_t i = 0; rows && i < list->table.count; i++)
        rows[i] = &list->table.rows[i];
    bool ok = rows &&
              (!list->sort || ws_is_run_column(list->sort) ||
               ws_names_add(&list->shown, list->sort) != WS_NO_NAME) &&
              ws_run_rows_differences(rows, list->table.count, &list->shown);
    free(rows);
    return ok;
}

static void put_json(ws_buffer *out, const listing *list) {
    ws_json json = {.out = out};
    ws_json_object(&json, NULL);
    ws_json_list(&json, "runs");
    for (const line *next = list->lines; next != WS_END(list->lines, list->table.count); next++) {
        /* The summary without its closing brace, so that more members can follow. */
        ws_json_raw(&json, NULL, "");
        ws_buffer_append(out, next->head.data, next->head.size - 1);
        ws_json_raw(&json, "config", next->row->config.json ? next->row->config.json : "{}");
        ws_json_object(&json, "shown");
        for (size_t i = 0; i < list->shown.count; i++)
            ws_json_value(&json, list->shown.texts[i],
                          ws_run_row_get(next->row, list->shown.texts[i]));
        ws_json_object_end(&json);
        ws_json_object_end(&json);
    }
    ws_json_list_end(&json);
    ws_json_list(&json, "errors");
    for (size_t i = 0; i < list->table.unreadable_count; i++)
        ws_json_string(&json, NULL, list->table.unreadable[i].error.message);
    ws_json_list_end(&json);
    ws_json_object_end(&json);
    ws_buffer_byte(out, '\n');
}

static void print_table(ws_terminal *terminal, const listing *list) {
    ws_column columns[WS_COUNT(head_columns) + MOST_SHOWN + WS_COUNT(tail_columns)];
    memcpy(columns, head_columns, sizeof head_columns);
    ws_column *shown = columns + WS_COUNT(head_columns);
    size_t most = WS_MIN(list->shown.count, list->shown_given ? MOST_SHOWN : MOST_SHOWN_UNASKED);
    size_t count = 0;
    for (size_t i = 0; i < most; i++)
        if (!ws_is_run_column(list->shown.texts[i]))
            shown[count++] = (ws_column){list->shown.texts[i], true};
    memcpy(shown + count, tail_columns, sizeof tail_columns);
    ws_table table = {columns, WS_COUNT(head_columns) + count + WS_COUNT(tail_columns)};
    for (const line *next = list->lines; next != WS_END(list->lines, list->table.count); next++) {
        ws_buffer_append(&table.cells, next->head.data, next->head.size);
        for (size_t i = 0; i < count; i++)
            ws_table_value(&table, WS_CYAN, ws_run_row_get(next->row, shown[i].title),
                           !list->shown_given);
        ws_buffer_append(&table.cells, next->tail.data, next->tail.size);
    }
    ws_table_finish(&table, terminal);
    ws_buffer rest = {0};
    ws_put_names(&rest, &list->shown, most, ", ");
    if (rest.size)
        ws_terminal_paragraph(terminal, WS_DIM, "These differ too (see --show): ",
                              ws_string_for(terminal->out, &rest));
    ws_buffer_free(&rest);
}

static int print_listing(const listing *list, const ws_run_query *query, const char *dir) {
    const ws_run_table *table = &list->table;
    ws_buffer out = {0};
    ws_buffer remark = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    if (table->readable_count && !table->count)
        ws_put_no_match(&remark, table, query);
    if (list->json) {
        put_json(&out, list);
        if (remark.size)
            ws_cli_note("%s", ws_buffer_string(&remark));
    } else if (table->count) {
        print_table(&terminal, list);
    } else if (remark.size || !table->unreadable_count) {
        if (!remark.size)
            ws_buffer_printf(&remark, "There are no runs in %s.", dir);
        ws_terminal_put(&terminal, WS_PLAIN, ws_string_for(terminal.out, &remark));
        ws_terminal_line(&terminal);
    }
    ws_buffer_free(&remark);
    return ws_cli_print(&out);
}

static int list_runs(listing *list, const char *dir, const ws_paths *folders) {
    wattspan_error error;
    ws_names keys = {0};
    ws_run_query query = {list->where.items, list->where.count, &keys, WS_OUTLINE, make_line, list};
    bool ok = (list->lines = calloc(folders->count + 1, sizeof *list->lines)) &&
              ws_names_add_all(&keys, &list->shown) &&
              (!list->sort || ws_names_add(&keys, list->sort) != WS_NO_NAME);
    ok = (ok || ws_fail_memory(&error)) &&
         ws_run_table_read(&list->table, folders, &query, &error) &&
         ws_run_table_check_keys(&list->table, &keys, &error) &&
         (list->shown_given || choose_shown(list) || ws_fail_memory(&error));
    for (size_t i = 0; i < list->table.unreadable_count; i++)
        ws_cli_warn("%s", list->table.unreadable[i].error.message);
    if (ok)
        sort_lines(list);
    int status = ok ? print_listing(list, &query, dir) : ws_cli_error(&error);
    for (size_t i = 0; list->lines && i < list->table.count; i++) {
        ws_buffer_free(&list->lines[i].head);
        ws_buffer_free(&list->lines[i].tail);
    }
    free(list->lines);
    ws_run_table_free(&list->table);
    ws_names_free(&keys);
    return status;
}

static int run_ls(int argc, char **argv) {
    ws_words words = {0};
    ws_words show = {0};
    listing list = {0};
    const ws_option options[] = {{"--where", .list = &list.where},
                                 {"--sort", .text = &list.sort},
                                 {"--show", .list = &show},
                                 {"--json", .flag = &list.json},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &words, 1))
        return WS_EXIT_BAD_INPUT;
    list.descending = list.sort && *list.sort == '-';
    list.sort = list.descending ? list.sort + 1 : list.sort;
    list.shown_given = show.count;
    const char *dir = ws_runs_dir(words.items[0]);
    ws_paths folders;
    wattspan_error error;
    bool ok =
        ws_list_runs(dir, &folders, &error) || (!words.count && error.code == WATTSPAN_NOT_FOUND);
    for (size_t i = 0; ok && i < show.count; i++)
        ok = ws_split_keys(show.items[i], &list.shown) || ws_fail_memory(&error);
    if (ok && !list.json && list.shown.count > MOST_SHOWN)
        ok = ws_fail(&error, WATTSPAN_BAD_ARGUMENT, "--show takes at most %d keys without --json",
                     MOST_SHOWN);
    int status = ok ? list_runs(&list, dir, &folders) : ws_cli_error(&error);
    ws_names_free(&list.shown);
    ws_paths_free(&folders);
    return status;
}

const ws_command ws_command_ls = {
    "ls", "list, filter and sort the runs, with settings, time and energy",
    "usage: wattspan ls [DIR] [--where FILTER]... [--sort [-]KEY] [--show KEY,KEY] [--json]\n\n"
    "Lists the runs in DIR, the latest last. DIR is by default $WATTSPAN_DIR, else\n"
    "./wattspan-runs. A run that cannot be read gives a warning.\n\n"
    "A KEY is seconds, joules, status, name, project or start; a key of the config,\n"
    "with dots if it is nested; or a scalar's name, for its last value.\n\n"
    "  --where FILTER  KEY=VALUE, KEY!=VALUE, KEY<NUMBER or KEY>NUMBER; may be repeated\n"
    "  --sort KEY      the lowest first; with -KEY, the highest first\n"
    "  --show KEY,KEY  the columns to add; by default the settings that differ\n"
    "  --json          print one object, in seconds and joules\n\n"
    "examples:\n"
    "  wattspan ls\n"
    "  wattspan ls --where optimizer.name=adam --where 'loss<0.5' --sort joules\n"
    "  wattspan ls /scratch/runs --sort -accuracy --show lr,accuracy --json\n",
    run_ls};
