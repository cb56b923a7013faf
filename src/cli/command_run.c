#include "analysis/open_run.h"
#include "cli/arguments.h"
#include "cli/auto.h"
#include "cli/child.h"
#include "cli/command.h"
#include "launch/claim.h"
#include "launch/launcher.h"
#include "output/json.h"
#include "output/report_text.h"
#include "output/terminal.h"
#include "record/run.h"
#include "store/folder.h"
#include "support/system.h"
#include "support/units.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct request {
    const char *project; /* NULL unless it was given */
    wattspan_options options;
    bool quiet;
    bool automatic;
    char **command;
} request;

static bool parse_energy(const char *word, int *energy) {
    static const char *const names[] = {[WATTSPAN_ENERGY_AUTO] = "auto",
                                        [WATTSPAN_ENERGY_OFF] = "off",
                                        [WATTSPAN_ENERGY_ESTIMATE] = "estimate"};
    for (*energy = 0; *energy < (int)WS_COUNT(names); ++*energy)
        if (strcmp(word, names[*energy]) == 0)
            return true;
    ws_cli_fail("--energy takes auto, off or estimate, not '%s'", word);
    return false;
}

static bool parse(int argc, char **argv, request *asked) {
    const char *energy = "auto";
    bool resume = false;
    const ws_option options[] = {
        {"--project", .text = &asked->project}, {"--name", .text = &asked->options.run_name},
        {"--dir", .text = &asked->options.dir}, {"--energy", .text = &energy},
        {"--resume", .flag = &resume},          {"--auto", .flag = &asked->automatic},
        {"--quiet", .flag = &asked->quiet},     {0}};
    int ours = 1;
    while (ours < argc && argv[1][0] == '-' && strcmp(argv[ours], "--") != 0)
        ours++;
    int first = ours + (ours < argc && strcmp(argv[ours], "--") == 0);
    if (first >= argc || !argv[first][0]) {
        ws_cli_fail("name the command after '--', as in: wattspan run -- python train.py");
        return false;
    }
    asked->command = argv + first;
    if (!ws_parse_arguments(ours, argv, options, NULL, 0))
        return false;
    asked->options.resume = resume ? WATTSPAN_RESUME_AUTO : WATTSPAN_RESUME_NEVER;
    return parse_energy(energy, &asked->options.energy);
}

static void warn(const char *message, void *context) {
    (void)context;
    ws_cli_warn("%s", message);
}

static wattspan_run *open_run(request *asked, wattspan_error *error) {
    ws_buffer config = {0};
    ws_json json = {.out = &config};
    ws_json_object(&json, NULL);
    ws_json_list(&json, "command");
    for (char **word = asked->command; *word; word++)
        ws_json_string(&json, NULL, *word);
    ws_json_list_end(&json);
    ws_json_object_end(&json);
    asked->options.config_json = ws_buffer_string(&config);
    asked->options.warn = warn;
    char *program = ws_program_name(asked->command, asked->automatic);
    wattspan_run *run = ws_record_open(asked->project ? asked->project : program, &asked->options,
                                       WS_ROLE_WRAPPER, error);
    free(program);
    ws_buffer_free(&config);
    return run;
}

static void put_energy(ws_terminal *terminal, const ws_run *run) {
    if (isnan(run->joules)) {
        ws_terminal_put(terminal, WS_PLAIN, ", energy not measured (see 'wattspan sensors')");
        return;
    }
    ws_terminal_printf(terminal, WS_PLAIN, ", %s %s", ws_show_joules(run->joules).text,
                       run->sources == (WS_MEASURED | WS_ESTIMATED) ? "partly estimated"
                                                                    : ws_source_name(run->sources));
    if (run->coverage < 0.99)
        ws_terminal_printf(terminal, WS_PLAIN, " over %s of the time",
                           ws_show_percent(run->coverage).text);
    else if (run->seconds > 0)
        ws_terminal_printf(terminal, WS_PLAIN, ", %s",
                           ws_show_watts(run->joules / run->seconds).text);
}

static void print_report(const char *folder) {
    wattspan_error error;
    ws_run *run = ws_run_open(folder, WS_INDEXED, &error);
    ws_report report;
    if (run && ws_report_make(run, WS_ALL_RANKS, &report, &error)) {
        ws_buffer out = {0};
        ws_terminal terminal = ws_terminal_for(STDERR_FILENO, &out);
        ws_print_report(&terminal, &report, NULL);
        fprintf(stderr, "\n%s\n", ws_buffer_string(&out));
        ws_buffer_free(&out);
        ws_report_free(&report);
    } else {
        ws_cli_warn("%s", error.message);
    }
    ws_run_close(run);
}

/* Of a long sweep, only the first few runs. */
static void print_reports(const char *folder) {
    enum { MOST_SHOWN = 3 };
    ws_paths siblings = {0};
    char sibling[PATH_MAX];
    print_report(folder);
    ws_list_folder(folder, WS_SIBLING_SUFFIX, &siblings, NULL);
    for (size_t i = 0; i < WS_MIN(siblings.count, (size_t)MOST_SHOWN); i++)
        if (ws_read_small_file(siblings.items[i], sibling, sizeof sibling))
            print_report(sibling);
    ws_paths_free(&siblings);
}

/* With `named`, the line says which run it is. False if the run cannot be read. */
static bool put_run(ws_terminal *terminal, const char *folder, bool named) {
    ws_run *run = ws_run_open(folder, WS_OUTLINE, NULL);
    if (!run)
        return false;
    ws_terminal_put(terminal, WS_BOLD, "wattspan: ");
    if (named)
        ws_terminal_printf(terminal, WS_PLAIN, "%s: ", run->header.run_id);
    ws_terminal_put(terminal, WS_PLAIN, ws_show_seconds(run->seconds).text);
    put_energy(terminal, run);
    ws_run_close(run);
    return true;
}

static void put_ending(ws_terminal *terminal, ws_child_ending ending) {
    if (ending.signal)
        ws_terminal_printf(terminal, WS_RED, "; ended by signal %d (%s)", ending.signal,
                           strsignal(ending.signal));
    else if (ending.status)
        ws_terminal_printf(terminal, WS_RED, "; exit status %d", ending.status);
    ws_terminal_line(terminal);
}

static void put_siblings(ws_terminal *terminal, const ws_paths *siblings) {
    enum { MOST_SHOWN = 20 };
    char folder[PATH_MAX];
    for (size_t i = 0; i < WS_MIN(siblings->count, (size_t)MOST_SHOWN); i++)
        if (ws_read_small_file(siblings->items[i], folder, sizeof folder) &&
            put_run(terminal, folder, true))
            ws_terminal_line(terminal);
}

static void summarise(const char *folder, ws_child_ending ending) {
    ws_paths siblings = {0};
    ws_list_folder(folder, WS_SIBLING_SUFFIX, &siblings, NULL);
    ws_buffer out = {0};
    ws_terminal terminal = ws_terminal_for(STDERR_FILENO, &out);
    if (put_run(&terminal, folder, siblings.count > 0)) {
        if (siblings.count) {
            ws_terminal_line(&terminal);
            put_siblings(&terminal, &siblings);
            ws_terminal_put(&terminal, WS_BOLD, "wattspan: ");
            ws_terminal_printf(&terminal, WS_PLAIN, "%zu runs", siblings.count + 1);
        }
        put_ending(&terminal, ending);
        ws_terminal_printf(&terminal, WS_DIM, "wattspan: for more: wattspan report %s", folder);
        ws_terminal_line(&terminal);
        fputs(ws_buffer_string(&out), stderr);
    }
    ws_buffer_free(&out);
    ws_paths_free(&siblings);
}

/* Where each task of a job has a wrapper, all would read every file and say the same. */
static bool speaks_for_the_job(void) {
    wattspan_options none = {0};
    ws_launch launch;
    ws_launch_detect(&none, &launch);
    return launch.rank == 0;
}

static int run_main(int argc, char **argv) {
    request asked = {.options = {.size = sizeof asked.options}};
    if (!parse(argc, argv, &asked))
        return WS_EXIT_BAD_INPUT;
    int status = ws_child_check(asked.command[0]);
    if (status)
        return status;
    ws_child child;
    ws_child_prepare(&child);
    bool records = !ws_env_flag("WATTSPAN_DISABLE");
    bool leads = records && speaks_for_the_job();
    if (asked.automatic && records && !ws_auto_prepare(asked.project, asked.options.run_name))
        return WS_EXIT_BAD_INPUT;
    wattspan_error error;
    wattspan_run *run = open_run(&asked, &error);
    if (!run)
        return ws_cli_error(&error);
    if (asked.automatic)
        ws_run_put(run, &(ws_record){.kind = WS_RECORD_FACT, .fact = {WS_FACT_AUTO, "1"}});
    ws_child_ending ending =
        ws_child_run(&child, asked.command, WS_WRAPPER_VARIABLE, wattspan_run_path(run));
    if (asked.automatic && leads)
        ws_auto_gather_sites(run);
    (void)(ending.status ? wattspan_fail(run, NULL) : wattspan_finish(run, NULL));
    if (asked.automatic && leads && !asked.quiet)
        print_reports(wattspan_run_path(run));
    if (leads && !asked.quiet)
        summarise(wattspan_run_path(run), ending);
    return ws_child_pass_on(ending);
}

const ws_command ws_command_run = {
    .name = "run",
    .summary = "record any command's time and energy as a run",
    .help =
        "usage: wattspan run [OPTIONS] -- COMMAND [ARGUMENTS]\n\n"
        "Runs the command and records it as a run. Its input, output, signals and exit status\n"
        "pass through; a summary goes to standard error. A wattspan.init inside joins the run,\n"
        "and gives it its project, name and config. If the command opens several runs, each has\n"
        "only its own time and energy.\n\n"
        "  --auto           add timers to a Python script, for PyTorch's data loading, forward,\n"
        "                   backward, optimizer and checkpoints, and note which lines take the\n"
        "                   rest of the time. It ends by printing the report\n"
        "  --project NAME   by default the command's name; with --auto, the script's\n"
        "  --name NAME      the run's name\n"
        "  --dir DIR        where runs live; by default $WATTSPAN_DIR, else ./wattspan-runs\n"
        "  --energy MODE    auto (the default), off or estimate; also for the runs inside\n"
        "  --resume         continue the run $WATTSPAN_RUN_ID, if it exists\n"
        "  --quiet          print no summary or report\n\n"
        "examples:\n"
        "  wattspan run --auto -- python train.py --epochs 3\n"
        "  wattspan run --name build --energy estimate -- make -j8\n"
        "  wattspan run -- torchrun --nproc-per-node 8 train.py\n"
        "  srun wattspan run -- ./solver      one run, with every node's energy\n",
    .main = run_main};
