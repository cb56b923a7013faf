#include "analysis/open_run.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "output/report_text.h"
#include "output/table.h"
#include "reader/find_run.h"
#include "support/units.h"

#include <stdlib.h>
#include <unistd.h>

/* A run is closed once its line is made, so that only the lines are held and sorted. */
typedef struct line {
    int64_t start;
    size_t number;
    ws_buffer text; /* a JSON object, or a table's cells */
} line;

static int by_start(const void *left, const void *right) {
    const line *a = left;
    const line *b = right;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

static const ws_column columns[] = {{"id"},         {"project", false, 1}, {"name"},
                                    {"status"},     {"started", false, 2}, {"ranks", true, 3},
                                    {"time", true}, {"energy", true},      {""}};

static ws_buffer cells_of(const ws_run *run) {
    ws_table row = {0};
    ws_buffer text = {0};
    ws_table_cell(&row, WS_PLAIN, run->header.run_id);
    ws_table_cell(&row, WS_PLAIN, run->header.project);
    ws_table_cell(&row, WS_BOLD, run->header.run_name);
    ws_table_cell(&row, ws_status_style(run->status), ws_status_name(run->status));
    ws_put_start_time(&text, run);
    ws_table_cell(&row, WS_PLAIN, ws_buffer_string(&text));
    ws_table_cell(&row, WS_PLAIN, ws_show_count(run->rank_count).text);
    ws_table_cell(&row, WS_PLAIN, ws_show_seconds(run->seconds).text);
    ws_table_cell(&row, WS_PLAIN, ws_show_joules(run->joules).text);
    ws_buffer_truncate(&text, 0);
    ws_buffer_text(&text, run->sources & WS_ESTIMATED ? "estimated" : "");
    if (run->sources && run->coverage < 0.995)
        ws_buffer_text(&text, text.size ? ", partial" : "partial");
    ws_table_cell(&row, WS_DIM, ws_buffer_string(&text));
    ws_buffer_free(&text);
    return row.cells;
}

static size_t make_lines(const ws_paths *folders, bool as_json, line *lines, ws_json *errors) {
    size_t count = 0;
    for (size_t i = 0; i < folders->count; i++) {
        wattspan_error error;
        ws_run *run = ws_run_open(folders->items[i], WS_OUTLINE, &error);
        if (!run) {
            ws_cli_warn("%s", error.message);
            ws_json_string(errors, NULL, error.message);
            continue;
        }
        line *made = &lines[count++];
        *made = (line){.start = run->start_wall, .number = i};
        if (as_json)
            ws_json_run_summary(&(ws_json){.out = &made->text}, NULL, run);
        else
            made->text = cells_of(run);
        ws_run_close(run);
    }
    qsort(lines, count, sizeof *lines, by_start);
    return count;
}

static void join(line *lines, size_t count, const char *separator, ws_buffer *out) {
    for (size_t i = 0; i < count; i++) {
        ws_buffer_text(out, i ? separator : "");
        ws_buffer_append(out, lines[i].text.data, lines[i].text.size);
        out->failed |= lines[i].text.failed;
        ws_buffer_free(&lines[i].text);
    }
}

static int list(const char *dir, const ws_paths *folders, bool as_json) {
    line *lines = calloc(folders->count + 1, sizeof *lines);
    if (!lines)
        return ws_cli_fail("out of memory");
    ws_buffer out = {0};
    ws_buffer errors = {0};
    size_t count = make_lines(folders, as_json, lines, &(ws_json){.out = &errors});
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    if (as_json) {
        ws_buffer_text(&out, "{\"runs\": [");
        join(lines, count, ", ", &out);
        ws_buffer_printf(&out, "], \"errors\": [%s]}\n", ws_buffer_string(&errors));
    } else if (folders->count == 0) {
        ws_terminal_printf(&terminal, WS_PLAIN, "There are no runs in %s.", dir);
        ws_terminal_line(&terminal);
    } else {
        ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
        join(lines, count, "", &table.cells);
        ws_table_finish(&table, &terminal);
    }
    ws_buffer_free(&errors);
    free(lines);
    return ws_cli_print(&out);
}

static int run_ls(int argc, char **argv) {
    ws_words words = {0};
    bool as_json = false;
    const ws_option options[] = {{"--json", .flag = &as_json}, {0}};
    if (!ws_parse_arguments(argc, argv, options, &words, 1))
        return WS_EXIT_BAD_INPUT;
    const char *dir = ws_runs_dir(words.items[0]);
    ws_paths folders;
    wattspan_error error;
    if (!ws_list_runs(dir, &folders, &error) && (words.count || error.code != WATTSPAN_NOT_FOUND))
        return ws_cli_error(&error);
    int status = list(dir, &folders, as_json);
    ws_paths_free(&folders);
    return status;
}

const ws_command ws_command_ls = {
    "ls", "list the runs, with status, time and energy",
    "usage: wattspan ls [DIR] [--json]\n\n"
    "Lists the runs in DIR, the latest last. DIR is by default $WATTSPAN_DIR, else\n"
    "./wattspan-runs. A run that cannot be read gives a warning.\n\n"
    "  --json          print one object, in seconds and joules\n\n"
    "examples:\n"
    "  wattspan ls\n"
    "  wattspan ls /scratch/runs --json\n",
    run_ls};
