/* Runs a command as if this process were not in between. */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* What the command inherits, as it was before this process changed it. */
typedef struct ws_child {
    sigset_t mask;
    struct sigaction on_child;
} ws_child;

typedef struct ws_child_ending {
    int status;       /* as a shell gives it: 128 and the signal, if one ended it */
    int signal;       /* or 0 */
    bool interrupted; /* by the terminal's Ctrl-C */
} ws_child_ending;

/* 0 if the program can be run. Else says why, and gives a shell's status for that: 126 or 127. */
int ws_child_check(const char *program);

/* From here on, signals wait to be passed to the command. */
void ws_child_prepare(ws_child *child);

/* Runs it with one more variable, passes signals on, and waits for its end. */
ws_child_ending ws_child_run(const ws_child *child, char **command, const char *name,
                             const char *value);

/* The status to exit with. After Ctrl-C it dies of that instead, so that a script stops too. */
int ws_child_pass_on(ws_child_ending ending);
