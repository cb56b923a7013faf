#include "launch/rank_files.h"

#include "store/folder.h"
#include "support/clock.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CLOCK_SKEW (2 * WS_SECOND)

void ws_slot_file_path(ws_rank_slot slot, unsigned index, ws_rank_file *file) {
    char number[16] = "";
    if (index)
        snprintf(number, sizeof number, ".%u", index);
    snprintf(file->path, sizeof file->path, "%s/%s-%d%s" WS_RUN_FILE_SUFFIX, slot.folder, slot.kind,
             slot.rank, number);
    file->header = NULL;
}

unsigned ws_slot_file_count(ws_rank_slot slot) {
    ws_rank_file file;
    struct stat status;
    for (unsigned count = 0;; count++) {
        ws_slot_file_path(slot, count, &file);
        if (lstat(file.path, &status) != 0)
            return count;
    }
}

void ws_slot_file_read(ws_rank_slot slot, unsigned index, ws_rank_file *file) {
    ws_slot_file_path(slot, index, file);
    file->header = ws_read_process(file->path, NULL);
}

static bool read_latest(ws_rank_slot slot, ws_rank_file *file) {
    file->header = NULL;
    for (unsigned count = ws_slot_file_count(slot); count > 0 && !file->header; count--)
        ws_slot_file_read(slot, count - 1, file);
    return file->header != NULL;
}

bool ws_any_rank_file(const char *folder, const char *kind, ws_rank_file *file) {
    if (read_latest((ws_rank_slot){folder, kind, 0}, file))
        return true;
    DIR *directory = opendir(folder);
    if (!directory)
        return false;
    size_t length = strlen(kind);
    int tries = 8;
    for (struct dirent *entry; !file->header && tries > 0 && (entry = readdir(directory));) {
        if (strncmp(entry->d_name, kind, length) != 0 || entry->d_name[length] != '-')
            continue;
        tries--;
        read_latest((ws_rank_slot){folder, kind, (int)strtol(entry->d_name + length + 1, NULL, 10)},
                    file);
    }
    closedir(directory);
    return file->header != NULL;
}

bool ws_rank_file_finished(const ws_rank_file *file) {
    ws_pulse_record pulse;
    return ws_read_last_pulse(file->path, &pulse) && pulse.state == WS_FINISHED;
}

bool ws_rank_file_ended_before(const ws_rank_file *file, const ws_host *here, int64_t wall) {
    const ws_process_record *process = &file->header->process;
    ws_liveness liveness = ws_process_liveness(here, process);
    if (liveness == WS_ALIVE)
        return false;
    if (liveness == WS_ELSEWHERE)
        wall -= CLOCK_SKEW;
    struct stat status;
    if (stat(file->path, &status) == 0 && liveness == WS_ELSEWHERE &&
        status.st_mtim.tv_sec >= wall / WS_SECOND)
        return false;
    ws_pulse_record pulse = {0};
    ws_read_last_pulse(file->path, &pulse);
    return process->start_wall < wall - (int64_t)pulse.time - pulse.wall_drift;
}
