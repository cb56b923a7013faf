/* The files in a run's folder, found by name so that a rank reads only a few however many there
 * are. A rank's files are rank-3.wsp, rank-3.1.wsp and so on; creating one takes that place. */
#pragma once

#include "launch/launcher.h"

#include <limits.h>

/* One rank's files in one folder. `kind` is "rank", "wrapper" or "job-NAME". */
typedef struct ws_seat {
    const char *folder;
    const char *kind;
    int rank;
} ws_seat;

typedef struct ws_member {
    char path[PATH_MAX + 512];
    ws_record *header; /* to free; NULL if it is not yet written, or damaged */
} ws_member;

void ws_seat_path(ws_seat seat, unsigned index, ws_member *member);
unsigned ws_seat_count(ws_seat seat);
void ws_seat_read(ws_seat seat, unsigned index, ws_member *member);

/* The latest file of rank 0, else of some other rank of that kind. False if no header is there. */
bool ws_any_member(const char *folder, const char *kind, ws_member *member);

bool ws_member_finished(const ws_member *member);

/* Whether it had ended by then, as far as two hosts' clocks can tell. */
bool ws_member_ended_before(const ws_member *member, const ws_host *here, int64_t wall);
