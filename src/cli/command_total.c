#include "cli/command.h"
#include "cli/tariff_options.h"
#include "output/total.h"
#include "reader/find_run.h"

#include <math.h>
#include <unistd.h>

typedef struct request {
    ws_words inputs;
    ws_words where;
    ws_tariff tariff;
    bool json;
} request;

static bool find_runs(const ws_words *inputs, ws_paths *folders, ws_names *notices,
                      wattspan_error *error) {
    if (!inputs->count) {
        const char *dir = ws_runs_dir(NULL);
        if (!ws_list_runs(dir, folders, error) && error->code != WATTSPAN_NOT_FOUND)
            return false;
        return folders->count ||
               ws_fail(error, WATTSPAN_NOT_FOUND,
                       "there are no runs in %s; give a folder of runs, or set WATTSPAN_DIR", dir);
    }
    bool ok = true;
    for (size_t i = 0; ok && i < inputs->count; i++)
        ok = ws_gather_runs(inputs->items[i], folders, notices, error);
    return ok;
}

static int show(const request *asked, const ws_total *total) {
    for (size_t i = 0; i < total->warnings.count; i++)
        ws_cli_warn("%s", total->warnings.texts[i]);
    ws_buffer out = {0};
    if (asked->json) {
        ws_total_json(&out, total, &asked->tariff);
        ws_buffer_byte(&out, '\n');
    } else {
        ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
        ws_total_print(&terminal, total, &asked->tariff);
    }
    return ws_cli_print(&out);
}

static int run_total(int argc, char **argv) {
    request asked = {.tariff = {NAN, NAN, NAN}};
    const ws_option options[] = {{"--where", .list = &asked.where},
                                 {"--json", .flag = &asked.json},
                                 WS_TARIFF_OPTIONS(&asked.tariff),
                                 {0}};
    if (!ws_parse_arguments(argc, argv, options, &asked.inputs, WS_MAX_WORDS))
        return WS_EXIT_BAD_INPUT;
    const char *mistake = ws_tariff_mistake(&asked.tariff);
    if (mistake)
        return ws_cli_fail("%s", mistake);
    wattspan_error error;
    ws_paths folders = {0};
    ws_names notices = {0};
    ws_total total = {0};
    bool ok = find_runs(&asked.inputs, &folders, &notices, &error) &&
              ws_total_make(&total, &folders, asked.where.items, asked.where.count, &error);
    for (size_t i = 0; ok && i < notices.count; i++)
        ok =
            ws_names_add(&total.warnings, notices.texts[i]) != WS_NO_NAME || ws_fail_memory(&error);
    int status = ok ? show(&asked, &total) : ws_cli_error(&error);
    ws_total_free(&total);
    ws_names_free(&notices);
    ws_paths_free(&folders);
    return status;
}

const ws_command ws_command_total = {
    "total", "the energy, device-hours, emissions and cost of many runs",
    "usage: wattspan total [DIR or RUN]... [OPTIONS]\n\n"
    "Adds up runs, crashed ones too, and writes a paragraph for a paper. A device\n"
    "that several runs used at the same time counts once. By default it takes all\n"
    "the runs in $WATTSPAN_DIR, else in ./wattspan-runs.\n\n"
    "  --where FILTER  only the runs that match, as for 'wattspan ls'; may be repeated\n"
    "  --json          print one object, in seconds, joules, kWh, hours and "
    "grams\n" WS_TARIFF_OPTIONS_HELP "\nexamples:\n"
    "  wattspan total\n"
    "  wattspan total sweep-1 sweep-2 --carbon 380 --price 0.25 --pue 1.2\n"
    "  wattspan total --where project=mnist --where 'start>2026-01-01'\n",
    run_total};
