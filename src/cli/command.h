/* What every command shares. src/cli/command_NAME.c defines `ws_command_NAME`; the build lists
 * those files for main.c. */
#pragma once

#include "support/buffer.h"

enum { WS_EXIT_DONE = 0, WS_EXIT_GATE = 1, WS_EXIT_BAD_INPUT = 2 };

typedef struct ws_command {
    const char *name;
    const char *summary;                /* one line, for `wattspan --help` */
    const char *help;                   /* usage, options and examples */
    int (*main)(int argc, char **argv); /* argv[0] is the command's name */
} ws_command;

/* Print the message to standard error, safely. The first two return WS_EXIT_BAD_INPUT. */
int ws_cli_fail(const char *format, ...) WS_PRINTF(1, 2);
int ws_cli_error(const wattspan_error *error);
void ws_cli_warn(const char *format, ...) WS_PRINTF(1, 2);
void ws_cli_note(const char *format, ...) WS_PRINTF(1, 2);

/* Writes `text` to standard output and frees it. Returns the exit status. */
int ws_cli_print(ws_buffer *text);

/* Hands a whole command line (argv[0] is the command's name) to the Python helper beside this
 * program, which runs `wattspan._commands.NAME.main`. Returns only if there is no helper. */
int ws_cli_run_python(int argc, char **argv);
