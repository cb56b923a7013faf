#include "launch/members.h"

#include "store/folder.h"
#include "support/clock.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLOCK_SKEW (2 * WS_SECOND)

void ws_seat_path(ws_seat seat, unsigned index, ws_member *member) {
    char number[16] = "";
    if (index)
        snprintf(number, sizeof number, ".%u", index);
    snprintf(member->path, sizeof member->path, "%s/%s-%d%s" WS_RUN_FILE_SUFFIX, seat.folder,
             seat.kind, seat.rank, number);
    member->header = NULL;
}

unsigned ws_seat_count(ws_seat seat) {
    ws_member member;
    struct stat status;
    for (unsigned count = 0;; count++) {
        ws_seat_path(seat, count, &member);
        if (lstat(member.path, &status) != 0)
            return count;
    }
}

void ws_seat_read(ws_seat seat, unsigned index, ws_member *member) {
    ws_seat_path(seat, index, member);
    member->header = ws_read_process(member->path, NULL);
}

static bool read_latest(ws_seat seat, ws_member *member) {
    member->header = NULL;
    for (unsigned count = ws_seat_count(seat); count > 0 && !member->header; count--)
        ws_seat_read(seat, count - 1, member);
    return member->header != NULL;
}

bool ws_any_member(const char *folder, const char *kind, ws_member *member) {
    if (read_latest((ws_seat){folder, kind, 0}, member))
        return true;
    DIR *directory = opendir(folder);
    if (!directory)
        return false;
    size_t length = strlen(kind);
    int tries = 8;
    for (struct dirent *entry; !member->header && tries > 0 && (entry = readdir(directory));) {
        if (strncmp(entry->d_name, kind, length) != 0 || entry->d_name[length] != '-')
            continue;
        tries--;
        read_latest((ws_seat){folder, kind, (int)strtol(entry->d_name + length + 1, NULL, 10)},
                    member);
    }
    closedir(directory);
    return member->header != NULL;
}

bool ws_member_finished(const ws_member *member) {
    ws_pulse_record pulse;
    return ws_read_last_pulse(member->path, &pulse) && pulse.state == WS_FINISHED;
}

bool ws_member_ended_before(const ws_member *member, const ws_host *here, int64_t wall) {
    const ws_process_record *process = &member->header->process;
    ws_liveness liveness = ws_process_liveness(here, process);
    if (liveness == WS_ALIVE)
        return false;
    if (liveness == WS_ELSEWHERE)
        wall -= CLOCK_SKEW;
    struct stat status;
    if (stat(member->path, &status) == 0 && liveness == WS_ELSEWHERE &&
        status.st_mtim.tv_sec >= wall / WS_SECOND)
        return false;
    ws_pulse_record pulse = {0};
    ws_read_last_pulse(member->path, &pulse);
    return process->start_wall < wall - (int64_t)pulse.time - pulse.wall_drift;
}
