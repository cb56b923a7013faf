#include "analysis/open_run.h"
#include "cli/command.h"
#include "cli/find_run.h"
#include "cli/run_logs.h"
#include "output/terminal.h"
#include "support/units.h"

#include <stdlib.h>
#include <unistd.h>

static int detach(const char *name) {
    wattspan_error error;
    size_t count;
    char *folder = ws_cli_find_run(name, NULL, &error);
    bool removed = folder && ws_detach_logs(folder, &count, &error);
    free(folder);
    if (!removed)
        return ws_cli_error(&error);
    ws_buffer out = {0};
    ws_buffer_printf(&out, "Removed %zu log%s.\n", count, count == 1 ? "" : "s");
    return ws_cli_print(&out);
}

static int tell(const ws_run *run) {
    const ws_names *told = NULL;
    for (const ws_channel *each = run->channels; each != WS_END(run->channels, run->channel_count);
         each++) {
        for (size_t i = 0; each->log && each->notes != told && i < each->notes->count; i++)
            ws_cli_warn("%s: %s", each->log, each->notes->texts[i]);
        told = each->notes;
    }
    ws_buffer out = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    ws_terminal_printf(&terminal, WS_PLAIN,
                       "Run %s now has %s%s, with readings for %s of its time.", run->header.run_id,
                       ws_show_joules(run->joules).text,
                       run->sources & WS_ESTIMATED ? " (partly estimated)" : "",
                       ws_show_percent(run->coverage).text);
    ws_terminal_line(&terminal);
    return ws_cli_print(&out);
}

static int run_attach(int argc, char **argv) {
    ws_words words = {0};
    ws_log_arguments log_arguments;
    ws_log_use use = {.keep = true};
    bool removes = false;
    const ws_option options[] = {{"--add", .flag = &use.add},
                                 {"--remove", .flag = &removes},
                                 {.group = ws_log_arguments_init(&log_arguments)},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &words, WS_MAX_WORDS))
        return WS_EXIT_BAD_INPUT;
    if (removes ? words.count != 1 : words.count < 2)
        return ws_cli_fail("give a run and its logs, or a run and --remove; see 'wattspan attach "
                           "--help'");
    if (removes)
        return detach(words.items[0]);
    wattspan_error error;
    ws_run *run = ws_cli_open_run(words.items[0], WS_OUTLINE, &error);
    bool kept =
        run && ws_cli_add_logs(run, words.items + 1, words.count - 1, &log_arguments, use, &error);
    int status = kept ? tell(run) : ws_cli_error(&error);
    ws_run_close(run);
    return status;
}

const ws_command ws_command_attach = {
    "attach", "keep power logs with a run, for every later report and the viewer",
    "usage: wattspan attach RUN [HOST=]LOG... [OPTIONS]\n"
    "       wattspan attach RUN --remove\n\n"
    "Copies the logs' readings into the run's folder. Reports, exports and the viewer\n"
    "then use them in place of the recorded channels. Attaching a log again replaces\n"
    "its earlier copy. What was recorded is never changed.\n\n"
    "  --add           add the logs to the recorded channels, rather than replace them\n"
    "  --remove        delete the run's copies of logs\n" WS_LOG_OPTIONS_HELP "\nexamples:\n"
    "  wattspan attach baseline power.csv\n"
    "  wattspan attach baseline node1=a.csv node2=b.csv --tz Europe/Berlin\n"
    "  wattspan attach baseline --remove\n",
    run_attach};
