#include "cli/child.h"

#include "cli/command.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN = 126, NOT_FOUND = 127, BY_SIGNAL = 128 };

static int refuse(const char *program, int cause) {
    ws_cli_fail("cannot run %s: %s", program,
                cause == ENOENT && !strchr(program, '/') ? "command not found" : strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_RUN;
}

static int why_not_runnable(const char *path) {
    struct stat status;
    if (access(path, X_OK) != 0 || stat(path, &status) != 0)
        return errno;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

int ws_child_check(const char *program) {
    const char *folders = getenv("PATH");
    int cause = strchr(program, '/') ? why_not_runnable(program) : folders ? ENOENT : 0;
    for (const char *at = strchr(program, '/') ? NULL : folders; at && cause;) {
        int length = (int)strcspn(at, ":");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s%s", length, at, length ? "/" : "", program);
        if (access(path, F_OK) == 0)
            cause = why_not_runnable(path);
        at = at[length] ? at + length + 1 : NULL;
    }
    return cause ? refuse(program, cause) : 0;
}

/* All but job control, which stops the whole group, and this process's own faults. */
static sigset_t awaited_signals(void) {
    static const int left_alone[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGSEGV, SIGBUS,
                                     SIGFPE,  SIGILL,  SIGTRAP, SIGSYS};
    sigset_t signals;
    sigfillset(&signals);
    for (size_t i = 0; i < WS_COUNT(left_alone); i++)
        sigdelset(&signals, left_alone[i]);
    return signals;
}

void ws_child_prepare(ws_child *child) {
    sigset_t awaited = awaited_signals();
    pthread_sigmask(SIG_BLOCK, &awaited, &child->mask);
    /* While it is ignored, the kernel keeps no exit status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &child->on_child);
}

/* The terminal signals the command itself, but tells only a session's leader that it hung up. */
static bool is_meant_for_the_command(const siginfo_t *signal, pid_t command) {
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGHUP && getsid(0) == getpid();
    return signal->si_code <= 0 && signal->si_pid != getpid() && signal->si_pid != command;
}

static ws_child_ending wait_for(pid_t command) {
    sigset_t awaited = awaited_signals();
    bool from_terminal = false;
    int status = 0;
    while (waitpid(command, &status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(&awaited, &signal) < 0 || signal.si_signo == SIGCHLD)
            continue;
        from_terminal |= signal.si_signo == SIGINT && signal.si_code == SI_KERNEL;
        if (is_meant_for_the_command(&signal, command))
            kill(command, signal.si_signo);
    }
    if (!WIFSIGNALED(status))
        return (ws_child_ending){.status = WEXITSTATUS(status)};
    int ended_by = WTERMSIG(status);
    sigset_t pending;
    sigpending(&pending);
    return (ws_child_ending){BY_SIGNAL + ended_by, ended_by,
                             ended_by == SIGINT &&
                                 (from_terminal || sigismember(&pending, SIGINT))};
}

/* Built anew, as setenv is not safe while the recorder's threads run. */
static char **environment_with(char *setting, size_t name_length) {
    size_t count = 0;
    while (environ[count])
        count++;
    char **variables = calloc(count + 2, sizeof *variables);
    if (!variables)
        return NULL;
    size_t kept = 0;
    variables[kept++] = setting;
    for (size_t i = 0; i < count; i++)
        if (strncmp(environ[i], setting, name_length + 1) != 0)
            variables[kept++] = environ[i];
    return variables;
}

ws_child_ending ws_child_run(const ws_child *child, char **command, const char *name,
                             const char *value) {
    ws_buffer text = {0};
    ws_buffer_printf(&text, "%s=%s", name, value);
    char *setting = ws_buffer_take(&text);
    char **variables = setting ? environment_with(setting, strlen(name)) : NULL;
    pid_t pid = variables ? fork() : -1;
    if (pid == 0) {
        sigaction(SIGCHLD, &child->on_child, NULL);
        pthread_sigmask(SIG_SETMASK, &child->mask, NULL);
        execvpe(command[0], command, variables);
        _exit(refuse(command[0], errno));
    }
    int cause = errno;
    free(variables);
    free(setting);
    return pid < 0 ? (ws_child_ending){.status = refuse(command[0], cause)} : wait_for(pid);
}

int ws_child_pass_on(ws_child_ending ending) {
    if (ending.interrupted) {
        sigset_t interrupt;
        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigaction(SIGINT, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
        raise(SIGINT);
        pthread_sigmask(SIG_UNBLOCK, &interrupt, NULL);
    }
    return ending.status;
}
