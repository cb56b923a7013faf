#include "cli/command.h"
#include "cli/log_options.h"
#include "output/energy.h"
#include "powerlog/diagnostics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "usage: wattspan energy LOG... [options]\n"
    "\n"
    "Integrates power logs: nvidia-smi's, Zeus's, CodeCarbon's, W&B's, a wall meter's, or any\n"
    "table with a time or a duration and a power or energy column. A log may be gzipped, and - is\n"
    "standard input. Several are summed.\n"
    "\n"
    "options:\n"
    "  --start S       from S seconds after the first sample; if negative, before the last\n"
    "  --end S         up to that time, counted in the same way\n"
    "  --rule RULE     exact (default): interpolates at the window's edges, and leaves out gaps\n"
    "                  zeus: whole samples only, less the last row, as zeus.analyze does\n"
    "  --json          one object, in seconds, joules and watts\n" WS_LOG_OPTIONS_HELP "\n"
    "examples:\n"
    "  nvidia-smi --query-gpu=timestamp,index,power.draw --format=csv -lms 100 > power.csv\n"
    "  wattspan energy power.csv\n"
    "  wattspan energy power.csv --channel gpu1 --start 60 --end -10\n"
    "  wattspan energy dmon.txt --period 1\n"
    "  wattspan energy node1.csv.gz node2.csv.gz --json\n";

static int print_energy(ws_log *const *logs, size_t count, double start, double end, bool json) {
    wattspan_error error;
    ws_energy energy;
    if (!ws_integrate(&energy, logs, count, start, end, &error))
        return ws_cli_error(&error);
    ws_buffer out = {0};
    if (json) {
        ws_put_energy_json(&out, &energy);
        ws_buffer_byte(&out, '\n');
    } else {
        ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
        ws_put_energy_text(&terminal, &energy);
    }
    ws_energy_free(&energy);
    return ws_cli_print(&out);
}

static void warn_of_repeats(ws_log *const *logs, size_t count, const ws_log_options *options) {
    for (size_t i = 0; i < count; i++)
        for (size_t before = 0; before < i; before++)
            if (logs[before]->last == logs[i]->last &&
                ws_is_same_file(logs[before]->path, logs[i]->path))
                ws_log_warn(&(ws_log_diagnostics){.log = logs[i],
                                                  .options = options,
                                                  .capacity = logs[i]->warning_count},
                            "it is given twice, and counts twice");
}

static int energy_main(int argc, char **argv) {
    static ws_words paths;
    static ws_log *logs[WS_MAX_WORDS];
    double start = NAN;
    double end = NAN;
    const char *rule = "exact";
    bool json = false;
    ws_log_arguments arguments;
    const ws_option options[] = {{"--start", .number = &start},
                                 {"--end", .number = &end},
                                 {"--rule", .text = &rule},
                                 {"--json", .flag = &json},
                                 {.group = ws_log_arguments_init(&arguments)},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &paths, WS_MAX_WORDS))
        return WS_EXIT_BAD_INPUT;
    if (!paths.count)
        return ws_cli_fail(
            "energy needs a log, or - for standard input; see 'wattspan energy --help'");
    if (strcmp(rule, "exact") != 0 && strcmp(rule, "zeus") != 0)
        return ws_cli_fail("--rule takes exact or zeus, not '%s'", rule);
    arguments.options.rule = strcmp(rule, "zeus") == 0 ? WS_RULE_ZEUS : WS_RULE_EXACT;
    arguments.options.totals_only = isnan(start) && isnan(end);

    wattspan_error error;
    size_t count = 0;
    while (count < paths.count &&
           (logs[count] = ws_cli_read_log(&arguments, paths.items[count], &error)))
        count++;
    warn_of_repeats(logs, count, &arguments.options);
    int status =
        count < paths.count ? ws_cli_error(&error) : print_energy(logs, count, start, end, json);
    while (count)
        ws_log_free(logs[--count]);
    return status;
}

const ws_command ws_command_energy = {"energy", "integrate power logs", help, energy_main};
