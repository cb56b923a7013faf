#include "cli/command.h"

#include <stdio.h>
#include <string.h>

#define COMMAND(name) extern const ws_command ws_command_##name;
#include "commands.inc"
#undef COMMAND

static const ws_command *const commands[] = {
#define COMMAND(name) &ws_command_##name,
#include "commands.inc"
    NULL};

static void print_help(FILE *out) {
    fputs("wattspan: where did my run's time and energy go?\n\n"
          "usage: wattspan COMMAND [ARGUMENTS]\n\n",
          out);
    for (const ws_command *const *command = commands; *command; command++)
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    fputs("\nexamples:\n"
          "  wattspan run --auto -- python train.py   time a PyTorch script, with no edits\n"
          "  wattspan report                          the latest run in ./wattspan-runs\n"
          "  wattspan energy power.csv                the joules in a power log\n"
          "  wattspan report --help                   a command's options and examples\n",
          out);
}

static bool is_help(const char *word) {
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool asks_for_help(int argc, char **argv) {
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (is_help(argv[i]))
            return true;
    return false;
}

static int dispatch(int argc, char **argv, bool help) {
    for (const ws_command *const *command = commands; *command; command++) {
        if (strcmp(argv[0], (*command)->name) != 0)
            continue;
        if (!help)
            return (*command)->main(argc, argv);
        fputs((*command)->help, stdout);
        return WS_EXIT_DONE;
    }
    return ws_cli_fail("unknown command '%s'; see 'wattspan --help'", argv[0]);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return WS_EXIT_BAD_INPUT;
    }
    if (strcmp(argv[1], "--version") == 0) {
        puts("wattspan " WATTSPAN_VERSION);
        return WS_EXIT_DONE;
    }
    if (!is_help(argv[1]) && strcmp(argv[1], "help") != 0)
        return dispatch(argc - 1, argv + 1, asks_for_help(argc - 1, argv + 1));
    if (argc > 2)
        return dispatch(argc - 2, argv + 2, true);
    print_help(stdout);
    return WS_EXIT_DONE;
}
