#include "cli/arguments.h"
#include "cli/command.h"
#include "output/sensors_text.h"

#include <unistd.h>

static int run(int argc, char **argv) {
    bool json = false;
    const ws_option options[] = {{"--json", .flag = &json}, {0}};
    ws_words words = {0};
    if (!ws_parse_arguments(argc, argv, options, &words, 0))
        return WS_EXIT_BAD_INPUT;
    ws_sensor_list list;
    wattspan_error error;
    ws_buffer out = {0};
    ws_terminal terminal = ws_terminal_for(STDOUT_FILENO, &out);
    bool taken = ws_list_sensors(&list, &error);
    if (taken && json)
        ws_sensor_list_json(&list, &out);
    else if (taken)
        ws_sensor_list_show(&list, &terminal);
    ws_sensor_list_free(&list);
    return taken ? ws_cli_print(&out) : ws_cli_error(&error);
}

const ws_command ws_command_sensors = {
    "sensors", "what can be measured here, and how to fix what cannot",
    "usage: wattspan sensors [--json]\n"
    "\n"
    "Reads this machine's energy sensors for a second, as a run would, and lists them.\n"
    "For each kind that gives nothing it says why, with the command that fixes it.\n"
    "\n"
    "options:\n"
    "  --json   one object, in watts and seconds\n"
    "\n"
    "examples:\n"
    "  wattspan sensors\n"
    "  CUDA_VISIBLE_DEVICES=2,3 wattspan sensors     what a job on those GPUs would record\n"
    "  WATTSPAN_SYSFS=/host/sys wattspan sensors     in a container with the host's /sys\n",
    run};
