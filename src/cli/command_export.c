#include "analysis/open_run.h"
#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/file_progress.h"
#include "cli/find_run.h"
#include "output/export.h"
#include "support/clock.h"
#include "support/text.h"
#include "support/units.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static const char help[] =
    "usage: wattspan export [RUN] --format FORMAT -o PATH [--rank N]\n"
    "\n"
    "Write a run for another tool. RUN is a folder, id or name; by default the latest.\n"
    "The output appears whole or not at all.\n"
    "\n"
    "formats:\n"
    "  trace         a timeline with power, for ui.perfetto.dev\n"
    "  csv           a row per span, for spreadsheets\n"
    "  parquet       the same rows, for DuckDB or Spark (needs the 'export' extra)\n"
    "  tensorboard   scalars, timers and power; PATH is a folder (needs the 'export' extra)\n"
    "\n"
    "options:\n"
    "  -o, --output PATH   where to write; - is standard output\n"
    "  --rank N            only this rank\n"
    "\n"
    "examples:\n"
    "  wattspan export --format trace -o trace.json\n"
    "  wattspan export baseline --format parquet -o baseline.parquet\n"
    "  wattspan export baseline --format tensorboard -o logs/baseline\n"
    "  wattspan export --format csv --rank 0 -o - | gzip > spans.csv.gz\n";

typedef struct format {
    const char *name;
    ws_exporter *write; /* NULL for those of wattspan/_commands/export.py */
    bool is_event_folder;
} format;

static const format formats[] = {
    {"trace", ws_export_trace},
    {"csv", ws_export_csv},
    {"parquet"},
    {"tensorboard", NULL, true},
};
#define FORMAT_NAMES "trace, csv, parquet or tensorboard"

typedef struct request {
    const format *format;
    const char *output;
    int64_t rank;
} request;

static ws_staged_file file;

static void remove_and_die(int number) {
    unlink(file.hidden);
    raise(number);
}

static void remove_on_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU};
    struct sigaction action = {.sa_handler = remove_and_die, .sa_flags = (int)SA_RESETHAND};
    struct sigaction old;
    for (size_t i = 0; i < WS_COUNT(numbers); i++)
        if (sigaction(numbers[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(numbers[i], &action, NULL);
    signal(SIGXFSZ, SIG_IGN); /* the write fails instead */
}

static int become_helper(const request *asked, const char *folder, pid_t parent) {
    signal(SIGINT, SIG_IGN); /* Ctrl-C ends the parent, and that ends this */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent || fcntl(file.descriptor, F_SETFD, 0) != 0)
        return WS_EXIT_BAD_INPUT;
    char rank[24];
    char descriptor[24];
    snprintf(rank, sizeof rank, "%" PRId64, asked->rank);
    snprintf(descriptor, sizeof descriptor, "%d", file.descriptor);
    const char *words[] = {"export", asked->format->name, folder, rank, descriptor, asked->output};
    return ws_cli_run_python((int)WS_COUNT(words), (char **)words);
}

/* The helper only fills the open file, so that however it ends, no half of one stays. */
static int write_by_python(const request *asked, const char *folder) {
    signal(SIGCHLD, SIG_DFL);
    pid_t parent = getpid();
    pid_t helper = fork();
    if (helper == 0)
        _exit(become_helper(asked, folder, parent));
    int status = 0;
    if (helper < 0 || waitpid(helper, &status, 0) < 0)
        return ws_cli_fail("cannot run the Python helper: %s", strerror(errno));
    if (WIFSIGNALED(status))
        return ws_cli_fail("cannot write %s: the Python helper ended by signal %d", asked->output,
                           WTERMSIG(status));
    return WEXITSTATUS(status) ? WS_EXIT_BAD_INPUT : WS_EXIT_DONE;
}

static int write_file(const request *asked, const ws_run *run, const char *path) {
    wattspan_error error;
    remove_on_signals();
    if (!ws_staged_open(&file, path, asked->format->is_event_folder, &error))
        return ws_cli_error(&error);
    file.name = asked->output;
    ws_file_progress progress;
    ws_file_progress_start(&progress, file.descriptor);
    ws_exporter *write = asked->format->write;
    bool filled = write ? write(run, asked->rank, &file, &error)
                        : write_by_python(asked, run->folder) == WS_EXIT_DONE;
    ws_file_progress_stop(&progress);
    if (filled)
        return ws_staged_commit(&file, &error) ? WS_EXIT_DONE : ws_cli_error(&error);
    ws_staged_discard(&file);
    return write ? ws_cli_error(&error) : WS_EXIT_BAD_INPUT; /* the helper has said why */
}

/* One file, named after the run: exporting again replaces it, and nothing else in the folder. */
static int write_event_folder(const request *asked, const ws_run *run) {
    const char *id = run->header.run_id;
    ws_buffer path = {0};
    ws_buffer_printf(&path, "%s/events.out.tfevents.%" PRId64 ".wattspan-%016" PRIx64,
                     asked->output, run->start_wall / WS_SECOND, ws_hash(id, strlen(id)));
    int status = write_file(asked, run, ws_buffer_string(&path));
    ws_buffer_free(&path);
    return status;
}

static void warn_of_limits(const ws_run *run) {
    if (run->status == WS_STATUS_RUNNING)
        ws_cli_warn("the run is still going, and the export holds it up to now");
    if (run->damaged)
        ws_cli_warn("%s bytes of the run are damaged, and what they held is missing",
                    ws_show_count(run->damaged).text);
    if (run->sources & WS_ESTIMATED)
        ws_cli_warn("the run's energy is estimated%s, not measured",
                    run->sources == WS_ESTIMATED ? "" : " in part");
}

static int export_run(const request *asked, const char *name) {
    wattspan_error error;
    char *folder = ws_cli_find_run(name, NULL, &error);
    ws_run *run = folder ? ws_run_open(folder, WS_INDEXED, &error) : NULL;
    free(folder);
    int status;
    if (!run || !ws_run_check_rank(run, asked->rank, &error))
        status = ws_cli_error(&error);
    else if (asked->format->is_event_folder)
        status = write_event_folder(asked, run);
    else
        status = write_file(asked, run, asked->output);
    if (run && status == WS_EXIT_DONE)
        warn_of_limits(run);
    if (run)
        ws_run_close(run);
    return status;
}

static bool names_a_run_file(const char *path) {
    const char *ending = strrchr(path, '.');
    return ending && strcmp(ending, WS_RUN_FILE_SUFFIX) == 0;
}

static int export_main(int argc, char **argv) {
    const char *format_name = NULL;
    request asked = {.rank = WS_ALL_RANKS};
    const ws_option options[] = {{"--format", .text = &format_name},
                                 {"-o", .text = &asked.output},
                                 {"--output", .text = &asked.output},
                                 {"--rank", .integer = &asked.rank},
                                 {0}};
    ws_words words = {0};
    if (!ws_parse_arguments(argc, argv, options, &words, 1))
        return WS_EXIT_BAD_INPUT;
    if (!format_name)
        return ws_cli_fail("export needs --format: " FORMAT_NAMES);
    for (size_t i = 0; i < WS_COUNT(formats); i++)
        if (strcmp(format_name, formats[i].name) == 0)
            asked.format = &formats[i];
    if (!asked.format)
        return ws_cli_fail("unknown --format '%s': use " FORMAT_NAMES, format_name);
    if (!asked.output || !*asked.output)
        return ws_cli_fail("export needs -o PATH: where to write");
    if (asked.format->is_event_folder && strcmp(asked.output, "-") == 0)
        return ws_cli_fail("--format %s writes a folder, so -o cannot be -", format_name);
    if (names_a_run_file(asked.output))
        return ws_cli_fail("cannot write %s: " WS_RUN_FILE_SUFFIX " is for a run's own files",
                           asked.output);
    return export_run(&asked, words.count ? words.items[0] : NULL);
}

const ws_command ws_command_export = {
    "export", "write a run for Perfetto, spreadsheets, DuckDB or TensorBoard", help, export_main};
