#include "store/process.h"

#include "support/clock.h"
#include "support/system.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void ws_host_identify(ws_host *host) {
    *host = (ws_host){0};
    gethostname(host->name, sizeof host->name - 1);
    char boot_id[64];
    struct stat namespace_file;
    if (ws_read_small_file("/proc/sys/kernel/random/boot_id", boot_id, sizeof boot_id) &&
        stat("/proc/self/ns/pid", &namespace_file) == 0)
        snprintf(host->pid_space, sizeof host->pid_space, "%s/%" PRIu64, boot_id,
                 (uint64_t)namespace_file.st_ino);
}

bool ws_process_status_of(pid_t pid, ws_process_status *status) {
    char path[48];
    char line[1024];
    /* Not /proc/PID/stat: an emulator fakes a process's own, with another start time. */
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", (int)pid, (int)pid);
    if (!ws_read_small_file(path, line, sizeof line))
        return false;
    /* Field 2 is the command's name, which may hold anything. */
    const char *space = strrchr(line, ')');
    *status = (ws_process_status){0};
    for (int field = 3; space && (space = strchr(space + 1, ' ')); field++) {
        if (field == 3)
            status->ended = space[1] == 'Z' || space[1] == 'X';
        if (field == 4)
            status->parent = (pid_t)strtol(space, NULL, 10);
        if (field == 22) {
            status->started = strtoull(space, NULL, 10);
            return true;
        }
    }
    return false;
}

int64_t ws_process_age(void) {
    ws_process_status status;
    if (!ws_process_status_of(getpid(), &status) || !status.started)
        return 0;
    int64_t began = (int64_t)(status.started + 1) * (WS_SECOND / sysconf(_SC_CLK_TCK));
    int64_t age = ws_system_time(CLOCK_BOOTTIME) - began;
    return WS_MAX(age, 0);
}

ws_liveness ws_process_liveness(const ws_host *here, const ws_process_record *process) {
    if (!here->pid_space[0] || strcmp(here->pid_space, process->pid_space) != 0 ||
        process->pid == 0 || process->pid > INT32_MAX)
        return WS_ELSEWHERE;
    ws_process_status status;
    if (ws_process_status_of((pid_t)process->pid, &status))
        return !status.ended && status.started == process->pid_started ? WS_ALIVE : WS_DEAD;
    /* A /proc mounted with hidepid hides other users' processes, living or not. */
    return kill((pid_t)process->pid, 0) != 0 && errno == ESRCH ? WS_DEAD : WS_ELSEWHERE;
}
