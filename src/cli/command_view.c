#include "cli/arguments.h"
#include "cli/command.h"
#include "store/folder.h"

#include <inttypes.h>
#include <stdio.h>

static const char help[] =
    "usage: wattspan view [DIR] [--port N] [--no-browser]\n"
    "\n"
    "Serves the viewer for the runs in DIR on this machine only, and prints its URL.\n"
    "DIR is by default $WATTSPAN_DIR, else ./wattspan-runs. Ctrl-C stops it.\n"
    "It needs the 'view' extra.\n"
    "\n"
    "  --port N       0 picks a free one. By default 8642, or a free one if that is taken\n"
    "  --no-browser   do not open a browser\n"
    "\n"
    "examples:\n"
    "  wattspan view\n"
    "  wattspan view /scratch/runs --port 8642 --no-browser\n"
    "  ssh -L 8642:127.0.0.1:8642 login-node    # on your laptop, to reach the one above\n";

enum { ANY_PORT = -1, LAST_PORT = 65535 };

static int run(int argc, char **argv) {
    const char *port_word = NULL;
    bool no_browser = false;
    const ws_option options[] = {
        {.name = "--port", .text = &port_word}, {.name = "--no-browser", .flag = &no_browser}, {0}};
    ws_words words = {0};
    int64_t port = ANY_PORT;
    if (!ws_parse_arguments(argc, argv, options, &words, 1) ||
        (port_word && !ws_parse_integer("--port", port_word, &port)))
        return WS_EXIT_BAD_INPUT;
    if (port_word && (port < 0 || port > LAST_PORT))
        return ws_cli_fail("--port must be from 0 to %d, not %s", LAST_PORT, port_word);

    char number[24] = "";
    if (port_word)
        snprintf(number, sizeof number, "%" PRId64, port);
    const char *given = words.count ? words.items[0] : NULL;
    const char *settled[] = {argv[0], ws_runs_dir(given), given ? "given" : "", number,
                             no_browser ? "" : "browser"};
    return ws_cli_run_python((int)WS_COUNT(settled), (char **)settled);
}

const ws_command ws_command_view = {
    .name = "view", .summary = "look at runs in a browser", .help = help, .main = run};
