/* Tells one process from every other, so that a reader on its host knows if it still lives. */
#pragma once

#include "format/records.h"

#include <sys/types.h>

typedef struct ws_host {
    char name[256];
    char pid_space[96]; /* empty without /proc */
} ws_host;

void ws_host_identify(ws_host *host);

typedef struct ws_process_status {
    pid_t parent;
    uint64_t started; /* clock ticks since boot */
    bool ended;       /* a zombie */
} ws_process_status;

/* False if there is no such process, or no /proc. */
bool ws_process_status_of(pid_t pid, ws_process_status *status);

/* Nanoseconds since this process began, at most a clock tick too few. 0 if that is unknown. */
int64_t ws_process_age(void);

typedef enum ws_liveness { WS_ALIVE, WS_DEAD, WS_ELSEWHERE } ws_liveness;

ws_liveness ws_process_liveness(const ws_host *here, const ws_process_record *process);
