/* Decides which run this process belongs to, and creates its file there, without waiting for or
 * talking to any other process. */
#pragma once

#include "format/records.h"
#include "support/clock.h"

/* `wattspan run` gives its command the folder of its run in this variable. */
#define WS_WRAPPER_VARIABLE "WATTSPAN_WRAPPED_RUN"

typedef struct ws_claim {
    char *folder; /* absolute */
    char *path;   /* of this process's file */
    /* The file, open to append, holding the header as frame 0. It is -1 if the disk refused, with
     * the cause in `disk_errno`: that is no error, and the writer tries again. */
    int descriptor;
    int disk_errno;
    ws_record *header;   /* a process record */
    ws_clock_pair start; /* time 0 of the file */
    int64_t next_step;   /* where earlier attempts left the step counter */
    char warning[512];   /* for the user, or empty */
} ws_claim;

/* `options` has this version's full size and is not NULL; it is checked here. With WATTSPAN_DISABLE
 * set, this touches no file and gives the names that would have been used. */
bool ws_claim_run(const char *project, const wattspan_options *options, ws_role role,
                  ws_claim *claim, wattspan_error *error);

/* The same, for a file whose time 0 was `age` nanoseconds ago. */
bool ws_claim_run_since(int64_t age, const char *project, const wattspan_options *options,
                        ws_role role, ws_claim *claim, wattspan_error *error);

/* Does not close the descriptor. */
void ws_claim_free(ws_claim *claim);
