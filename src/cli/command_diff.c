#include "cli/arguments.h"
#include "cli/command.h"
#include "output/diff.h"
#include "reader/find_run.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct request {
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

static int compare(const char *base_name, const char *new_name, const request *asked) {
    wattspan_error error;
    ws_diff diff = {0};
    char *base = ws_find_run(base_name, asked->dir, &error);
    char *new = base ? ws_find_run(new_name, asked->dir, &error) : NULL;
    int status =
        new &&ws_diff_make(&diff, base, new, &error) ? show(&diff, asked) : ws_cli_error(&error);
    ws_diff_free(&diff);
    free(base);
    free(new);
    return status;
}

static int diff_main(int argc, char **argv) {
    request asked = {.percent = NAN};
    ws_words runs = {0};
    const ws_option options[] = {{"--fail-above", .number = &asked.percent},
                                 {"--json", .flag = &asked.json},
                                 {"--markdown", .flag = &asked.markdown},
                                 {"--dir", .text = &asked.dir},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &runs, 2))
        return WS_EXIT_BAD_INPUT;
    if (runs.count < 2)
        return ws_cli_fail("diff takes two runs, BASE and NEW; see 'wattspan diff --help'");
    if (asked.percent < 0)
        return ws_cli_fail("--fail-above takes a percentage of at least 0");
    if (asked.json && asked.markdown)
        return ws_cli_fail("give --json or --markdown, not both");
    return compare(runs.items[0], runs.items[1], &asked);
}

const ws_command ws_command_diff = {
    .name = "diff",
    .summary = "what got slower or hungrier between two runs",
    .help = "usage: wattspan diff BASE NEW [--fail-above PERCENT] [--json | --markdown]\n"
            "\n"
            "Compares each timer per call, largest effect first, and traces a parent's change to\n"
            "the child behind it. BASE and NEW are each a run's folder, id or name.\n"
            "\n"
            "  --fail-above PERCENT  exit 1 if a timer's time, or the measured energy, is worse\n"
            "                        by more than this and by more than noise; timers under 1%\n"
            "                        of the run do not count\n"
            "  --markdown            a table for a pull request\n"
            "  --json                one object, in seconds and joules\n"
            "  --dir DIR             where runs live (default $WATTSPAN_DIR, or ./wattspan-runs)\n"
            "\n"
            "examples:\n"
            "  wattspan diff baseline fused-optimizer\n"
            "  wattspan diff main-run/ pr-run/ --fail-above 5 --markdown > comment.md\n",
    .main = diff_main,
};
