#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/find_run.h"
#include "output/diff.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct request {
    ws_words runs[WS_SIDES];
    const char *per;
    const char *dir;
    double percent;
    bool json;
    bool markdown;
} request;

static int show(const ws_diff *diff, const request *asked) {
    double limit = asked->percent / 100;
    ws_buffer out = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    if (asked->json) {
        ws_diff_json(&out, diff, limit);
        ws_buffer_byte(&out, '\n');
    } else if (asked->markdown) {
        ws_diff_markdown(&out, diff, limit);
    } else {
        ws_diff_print(&terminal, diff, limit);
    }
    int status = ws_cli_print(&out);
    for (size_t i = 0; asked->json && i < diff->warnings.count; i++)
        ws_cli_warn("%s", diff->warnings.texts[i]);
    return status == WS_EXIT_DONE && ws_diff_fails(diff, limit) ? WS_EXIT_GATE : status;
}

static bool find_runs(const ws_words *names, const char *dir, ws_paths *folders,
                      wattspan_error *error) {
    if (!WS_RESERVE(folders->items, folders->capacity, names->count))
        return ws_fail_memory(error);
    for (; folders->count < names->count; folders->count++)
        if (!(folders->items[folders->count] =
                  ws_cli_find_run(names->items[folders->count], dir, error)))
            return false;
    return true;
}

static int compare(const request *asked) {
    wattspan_error error;
    ws_diff diff = {0};
    ws_paths folders[WS_SIDES] = {0};
    bool ok = find_runs(&asked->runs[WS_BASE], asked->dir, &folders[WS_BASE], &error) &&
              find_runs(&asked->runs[WS_NEW], asked->dir, &folders[WS_NEW], &error) &&
              ws_diff_make_sides(&diff, folders, asked->per, &error);
    int status = ok ? show(&diff, asked) : ws_cli_error(&error);
    ws_diff_free(&diff);
    ws_paths_free(&folders[WS_BASE]);
    ws_paths_free(&folders[WS_NEW]);
    return status;
}

static int diff_main(int argc, char **argv) {
    request asked = {.percent = NAN};
    ws_words pair = {0};
    const ws_option options[] = {{"--base", .list = &asked.runs[WS_BASE]},
                                 {"--new", .list = &asked.runs[WS_NEW]},
                                 {"--per", .text = &asked.per},
                                 {"--fail-above", .number = &asked.percent},
                                 {"--json", .flag = &asked.json},
                                 {"--markdown", .flag = &asked.markdown},
                                 {"--dir", .text = &asked.dir},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &pair, WS_SIDES))
        return WS_EXIT_BAD_INPUT;
    if (pair.count && (asked.runs[WS_BASE].count || asked.runs[WS_NEW].count))
        return ws_cli_fail("give BASE and NEW, or --base or --new before each run, not both");
    for (size_t side = 0; side < pair.count; side++)
        asked.runs[side].items[asked.runs[side].count++] = pair.items[side];
    if (!asked.runs[WS_BASE].count || !asked.runs[WS_NEW].count)
        return ws_cli_fail("diff takes two runs, BASE and NEW, or at least one --base and one "
                           "--new; see 'wattspan diff --help'");
    if (asked.percent < 0)
        return ws_cli_fail("--fail-above takes a percentage of at least 0");
    if (asked.json && asked.markdown)
        return ws_cli_fail("give --json or --markdown, not both");
    return compare(&asked);
}

const ws_command ws_command_diff = {
    .name = "diff",
    .summary = "what got slower or hungrier between two runs",
    .help = "usage: wattspan diff BASE NEW [OPTION]...\n"
            "       wattspan diff --base RUN [--base RUN]... --new RUN [--new RUN]... [OPTION]...\n"
            "\n"
            "Compares time and energy for the same work: overall, and for each timer, largest\n"
            "effect first. It lists the settings that differ, and traces a parent's change to the\n"
            "child behind it. A run is given by its folder, id or name.\n"
            "\n"
            "  --base RUN, --new RUN one launch of a side; with several, the noise is the spread\n"
            "                        between them. For CI, launch five a side, in turns\n"
            "  --per UNIT            compare per counted unit (such as tokens), steps or calls\n"
            "                        (default: the first of these that fits all the runs)\n"
            "  --fail-above PERCENT  exit 1 if the overall time, a timer's time or the measured\n"
            "                        energy is worse by more than this and by more than noise;\n"
            "                        timers under 1% of the run do not count\n"
            "  --markdown            a table for a pull request\n"
            "  --json                one object, in seconds and joules\n"
            "  --dir DIR             where runs live (default $WATTSPAN_DIR, or ./wattspan-runs)\n"
            "\n"
            "examples:\n"
            "  wattspan diff baseline fused-optimizer\n"
            "  wattspan diff batch-8 batch-32 --per samples\n"
            "  wattspan diff --base a1 --new b1 --base a2 --new b2 --base a3 --new b3\n"
            "  wattspan diff main-run/ pr-run/ --fail-above 5 --markdown > comment.md\n",
    .main = diff_main,
};
