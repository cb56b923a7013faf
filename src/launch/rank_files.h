/* The files in a run's folder, found by name so that a rank reads only a few however many there
 * are. A rank's files are rank-3.wsp, rank-3.1.wsp and so on; only one process can create each. */
#pragma once

#include "launch/launcher.h"

#include <limits.h>

/* One rank's files in one folder. `kind` is "rank", "wrapper" or "job-NAME". */
typedef struct ws_rank_slot {
    const char *folder;
    const char *kind;
    int rank;
} ws_rank_slot;

typedef struct ws_rank_file {
    char path[PATH_MAX + 512];
    ws_record *header; /* to free; NULL if it is not yet written, or damaged */
} ws_rank_file;

void ws_slot_file_path(ws_rank_slot slot, unsigned index, ws_rank_file *file);
unsigned ws_slot_file_count(ws_rank_slot slot);
void ws_slot_file_read(ws_rank_slot slot, unsigned index, ws_rank_file *file);

/* The latest file of rank 0, else of some other rank of that kind. False if no header is there. */
bool ws_any_rank_file(const char *folder, const char *kind, ws_rank_file *file);

bool ws_rank_file_finished(const ws_rank_file *file);

/* Whether its process had ended by `wall` (Unix nanoseconds), allowing for clock skew. */
bool ws_rank_file_ended_before(const ws_rank_file *file, const ws_host *here, int64_t wall);
