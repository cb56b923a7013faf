#include "analysis/groups.h"
#include "analysis/open_run.h"
#include "cli/command.h"
#include "cli/html_report.h"
#include "cli/read_progress.h"
#include "cli/run_logs.h"
#include "cli/tariff_options.h"
#include "output/report_text.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { NO_RANK_GIVEN = INT32_MIN, WATCH_SECONDS = 1 };

typedef struct request {
    ws_words run;
    int64_t rank;
    ws_words logs;
    ws_log_arguments log_arguments;
    bool add;
    bool json;
    bool watch;
    const char *html;
    const char *by;
    ws_tariff tariff;
} request;

static bool has_log_options(const ws_log_options *log) {
    ws_log_arguments unset;
    ws_log_arguments_init(&unset);
    return log->column || log->channel || log->unit || log->energy || log->dates || log->tz ||
           log->offset != 0 || !isnan(log->period) || log->devices != unset.options.devices;
}

static const char *mistake_in(const request *asked) {
    bool log_options = asked->add || has_log_options(&asked->log_arguments.options);
    if (asked->rank < 0 && asked->rank != NO_RANK_GIVEN)
        return "--rank cannot be negative";
    if (ws_tariff_mistake(&asked->tariff))
        return ws_tariff_mistake(&asked->tariff);
    if (log_options && !asked->logs.count)
        return "--add and the options for reading a log need --power-log";
    if (asked->html && asked->watch)
        return "--html cannot be combined with --watch";
    if (asked->html && asked->by)
        return "--html cannot be combined with --by";
    return NULL;
}

static bool parse(int argc, char **argv, request *asked) {
    const ws_option options[] = {{"--rank", .integer = &asked->rank},
                                 {"--power-log", .list = &asked->logs},
                                 {"--add", .flag = &asked->add},
                                 {"--json", .flag = &asked->json},
                                 {"--watch", .flag = &asked->watch},
                                 {"--html", .text = &asked->html},
                                 {"--by", .text = &asked->by},
                                 WS_TARIFF_OPTIONS(&asked->tariff),
                                 {.group = ws_log_arguments_init(&asked->log_arguments)},
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &asked->run, 1))
        return false;
    const char *mistake = mistake_in(asked);
    if (mistake)
        ws_cli_fail("%s", mistake);
    asked->rank = asked->rank == NO_RANK_GIVEN ? WS_ALL_RANKS : asked->rank;
    return !mistake;
}

/* Findings and open spans come first, so a screen that is too short keeps those. */
static void fit_screen(ws_buffer *text) {
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 2)
        return;
    for (size_t at = 0, lines = 0; at < text->size; at++)
        if (text->data[at] == '\n' && ++lines + 1 == size.ws_row)
            text->size = at + 1;
}

static int print(const request *asked, const ws_report *report) {
    ws_buffer out = {0};
    bool redraws = asked->watch && !asked->json && isatty(STDOUT_FILENO);
    bool more_follows = asked->watch && report->run->status == WS_STATUS_RUNNING;
    if (redraws)
        ws_buffer_text(&out, "\x1b[H\x1b[J");
    if (asked->json) {
        ws_json_report(&(ws_json){.out = &out}, NULL, report, &asked->tariff);
    } else {
        ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
        ws_print_report(&terminal, report, &asked->tariff);
    }
    if (asked->json || (more_follows && !redraws))
        ws_buffer_byte(&out, '\n');
    if (redraws && more_follows)
        fit_screen(&out);
    return ws_cli_print(&out);
}

static int show(const request *asked, const ws_report *report) {
    if (!asked->by)
        return print(asked, report);
    wattspan_error error;
    ws_groups groups;
    ws_report grouped = *report;
    grouped.groups = &groups;
    bool made = ws_groups_make(report, asked->by, &groups, &error);
    /* A run that is being watched may still get the key. */
    bool too_early = !made && error.code == WATTSPAN_BAD_ARGUMENT && asked->watch &&
                     report->run->status == WS_STATUS_RUNNING;
    int status = made || too_early ? print(asked, &grouped) : ws_cli_error(&error);
    ws_groups_free(&groups);
    return status;
}

static int watch(const request *asked, ws_run *run) {
    wattspan_error error;
    ws_reporter *reporter = ws_reporter_open(run, asked->rank, &error);
    int status = reporter ? WS_EXIT_DONE : ws_cli_error(&error);
    while (status == WS_EXIT_DONE && run->status == WS_STATUS_RUNNING) {
        ws_report report;
        bool made = asked->by ? ws_report_make(run, asked->rank, &report, &error)
                              : ws_reporter_update(reporter, &report, &error);
        status = made ? show(asked, &report) : ws_cli_error(&error);
        ws_report_free(&report);
        if (status != WS_EXIT_DONE)
            break;
        sleep(WATCH_SECONDS);
        status = ws_run_refresh(run, &error) ? WS_EXIT_DONE : ws_cli_error(&error);
    }
    ws_reporter_close(reporter);
    return status;
}

static int report_on(request *asked, ws_run *run) {
    wattspan_error error;
    if (!ws_cli_add_logs(run, asked->logs.items, asked->logs.count, &asked->log_arguments,
                         (ws_log_use){.add = asked->add}, &error))
        return ws_cli_error(&error);
    int status = asked->watch ? watch(asked, run) : WS_EXIT_DONE;
    if (status != WS_EXIT_DONE)
        return status;
    ws_report report;
    ws_read_progress progress;
    ws_read_progress_start(&progress, run);
    bool made = ws_report_make(run, asked->rank, &report, &error);
    ws_read_progress_stop(&progress, run);
    if (!made)
        return ws_cli_error(&error);
    status = asked->html && !asked->json ? WS_EXIT_DONE : show(asked, &report);
    if (asked->html && status == WS_EXIT_DONE)
        status = ws_cli_write_html(asked->html, &report, &asked->tariff);
    ws_report_free(&report);
    return status;
}

static int run_report(int argc, char **argv) {
    request asked = {.rank = NO_RANK_GIVEN, .tariff = {NAN, NAN, NAN}};
    if (!parse(argc, argv, &asked))
        return WS_EXIT_BAD_INPUT;
    wattspan_error error;
    ws_run *run = ws_cli_open_run(asked.run.items[0], WS_INDEXED, &error);
    int status = run ? report_on(&asked, run) : ws_cli_error(&error);
    ws_run_close(run);
    return status;
}

const ws_command ws_command_report = {
    "report", "where a run's time and energy went",
    "usage: wattspan report [RUN] [OPTIONS]\n\n"
    "Shows where a run's time and energy went, and what is wrong with it. RUN is a\n"
    "folder, an id or a name; by default the latest run in $WATTSPAN_DIR, else in\n"
    "./wattspan-runs. For the sum of many runs, see 'wattspan total'.\n\n"
    "  --rank N        times and joules of one rank; by default rank 0's times, and\n"
    "                  all ranks' joules\n"
    "  --by KEY        add each timer's latency, work and energy for each value of\n"
    "                  this key of the spans' metadata; at most 1,000 groups\n"
    "  --watch         keep it fresh until the run ends\n"
    "  --json          print one object, in seconds, joules and watts\n"
    "  --html FILE     write a page that works offline\n" WS_TARIFF_OPTIONS_HELP "\n"
    "  --power-log [HOST=]FILE\n"
    "                  take the energy from a power log; may be repeated\n"
    "  --add           add the logs to the recorded channels, rather than replace "
    "them\n" WS_LOG_OPTIONS_HELP "\nexamples:\n"
    "  wattspan report\n"
    "  wattspan report baseline --rank 3\n"
    "  wattspan report --by batch\n"
    "  wattspan report --carbon 380 --price 0.25 --pue 1.2\n"
    "  wattspan report --power-log node1=a.csv --power-log node2=b.csv --tz UTC\n",
    run_report};
