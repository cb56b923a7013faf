#include "cli/arguments.h"
#include "cli/command.h"
#include "output/sensor_check.h"
#include "output/sensors_text.h"

#include <math.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CHECK_SECONDS = 30, MOST_CHECK_SECONDS = 3600 };

/* The list comes after the check, whose driver is then loaded and answers at once. */
static int list_sensors(const ws_sensor_check *check, bool json) {
    ws_sensor_list list;
    wattspan_error error;
    ws_buffer out = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    bool taken = ws_list_sensors(&list, &error);
    if (taken && json)
        ws_sensor_list_json(&list, check, &out);
    else if (taken)
        ws_sensor_list_show(&list, check, &terminal);
    ws_sensor_list_free(&list);
    return taken ? ws_cli_print(&out) : ws_cli_error(&error);
}

/* With no check it only tries the path, so that a mistake shows before the wait. */
static bool save_readings(const ws_sensor_check *check, const char *path, wattspan_error *error) {
    ws_staged_file file;
    struct stat found;
    if (!check && stat(path, &found) == 0 && S_ISFIFO(found.st_mode))
        return true; /* its reader would take the trial's close for the end */
    if (!ws_staged_open(&file, path, false, error))
        return false;
    if (check && ws_sensor_check_csv(check, &file, error))
        return ws_staged_commit(&file, error);
    ws_staged_discard(&file);
    return !check;
}

static int check_sensors(double seconds, const char *path, bool json) {
    wattspan_error error;
    if (path && !save_readings(NULL, path, &error))
        return ws_cli_error(&error);
    if (isatty(STDERR_FILENO))
        fprintf(stderr, "Checking the sensors for %g s ...\n", seconds);
    ws_sensor_check *check = ws_sensor_check_run(seconds, &error);
    if (!check)
        return ws_cli_error(&error);
    bool saved = !path || save_readings(check, path, &error);
    int status = list_sensors(check, json);
    ws_sensor_check_free(check);
    return saved ? status : ws_cli_error(&error);
}

static int run(int argc, char **argv) {
    bool json = false;
    bool check = false;
    double seconds = NAN;
    const char *path = NULL;
    const ws_option options[] = {{"--json", .flag = &json},
                                 {"--check", .flag = &check},
                                 {"--seconds", .number = &seconds},
                                 {"-o", .text = &path},
                                 {0}};
    ws_words words = {0};
    if (!ws_parse_arguments(argc, argv, options, &words, 0))
        return WS_EXIT_BAD_INPUT;
    if (!check && (path || !isnan(seconds)))
        return ws_cli_fail("%s needs --check", path ? "-o" : "--seconds");
    if (seconds <= 0 || seconds > MOST_CHECK_SECONDS)
        return ws_cli_fail("--seconds must be above 0 and at most %d", MOST_CHECK_SECONDS);
    return check ? check_sensors(isnan(seconds) ? CHECK_SECONDS : seconds, path, json)
                 : list_sensors(NULL, json);
}

const ws_command ws_command_sensors = {
    "sensors", "what can be measured here, and how to fix what cannot",
    "usage: wattspan sensors [--check [--seconds S] [-o FILE]] [--json]\n"
    "\n"
    "Reads this machine's energy sensors for a second, as a run would, and lists them.\n"
    "For each kind that gives nothing it says why, with the command that fixes it.\n"
    "\n"
    "options:\n"
    "  --check       also test each sensor: how long a call takes, how often it updates,\n"
    "                whether fast reading lowers its energy counter, and whether that\n"
    "                agrees with its power. The verdict is good, disturbed or unusable\n"
    "  --seconds S   how long the check takes (30)\n"
    "  -o FILE       save every reading of the check, as CSV\n"
    "  --json        one object, in watts and seconds\n"
    "\n"
    "examples:\n"
    "  wattspan sensors\n"
    "  wattspan sensors --check -o readings.csv\n"
    "  CUDA_VISIBLE_DEVICES=2,3 wattspan sensors     what a job on those GPUs would record\n"
    "  WATTSPAN_SYSFS=/host/sys wattspan sensors     in a container with the host's /sys\n",
    run};
