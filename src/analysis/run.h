/* A run as read from its folder: who recorded, for how long, the call tree, the energy, and an
 * index of each file. Spans and samples stay on disk; walk.h and power.h stream them.
 *
 * Times are nanoseconds: on a process's own steady clock, or Unix time where called `wall`.
 * Any number of threads may read a run at once, while none refreshes it. */
#pragma once

#include "analysis/tree.h"
#include "format/spans.h"

/* In the order in which they decide an attempt's status. */
typedef enum ws_status {
    WS_STATUS_FINISHED,
    WS_STATUS_CRASHED,
    WS_STATUS_FAILED,
    WS_STATUS_RUNNING
} ws_status;

const char *ws_status_name(ws_status status);

/* Bits, so that a sum can name all its sources. */
typedef enum ws_source { WS_MEASURED = 1, WS_FROM_LOG = 2, WS_ESTIMATED = 4 } ws_source;

/* "measured", "log", "estimated" or "mixed"; NULL for none. */
const char *ws_source_name(unsigned sources);

enum { WS_ALL_RANKS = -1 };

typedef struct ws_process {
    size_t index; /* in the order of discovery, which a refresh never changes */
    const ws_process_record *header;
    int64_t rank;     /* -1 for a `wattspan run` that has ranks inside it */
    bool is_rank;     /* not a helper job, nor such a wrapper */
    uint32_t attempt; /* from 0 */
    ws_status status;
    int64_t end;        /* its last sign of life; it began at 0 */
    int64_t skew;       /* by how much its host's clock is plainly ahead of the lowest rank's */
    uint64_t steps;     /* times that it moved the step counter */
    double joules;      /* its part of the counted devices; NAN if it has none */
    double coverage;    /* the fraction of its time that has readings */
    int64_t resolution; /* of the slowest sensor in its joules */
    unsigned sources;   /* ws_source bits */

    struct ws_file *file;
    struct ws_feeds *feeds;
} ws_process;

/* Follow steps of the wall clock, and take `skew` out. */
int64_t ws_wall_time(const ws_process *process, int64_t time);
int64_t ws_process_time(const ws_process *process, int64_t wall);

/* A source of readings, once, however many processes read it. */
typedef struct ws_channel {
    const char *host;                /* empty for a log of all hosts */
    const ws_channel_record *record; /* of its first reader: name, device, model, kind, limits */
    const char *log;                 /* the path that it was read from, or NULL */
    const ws_names *notes;           /* of that log or process */
    ws_source source;
    bool counted;
    double samples; /* the mean over its readers */
    uint64_t late;
    uint64_t failed;
    double seconds; /* that have readings */
    double missing; /* seconds without, while a process that uses it was alive */
    double joules;  /* NAN with no readings. Those of the counted channels add up to the run's */
} ws_channel;

typedef struct ws_run {
    char *folder;
    /* Of the lowest rank of the latest attempt, with the name, config, tags and notes that earlier
     * attempts gave where it gives none. */
    ws_process_record header;
    ws_status status;
    int64_t start_wall;
    int64_t end_wall;
    double seconds; /* in which any process was alive */
    size_t rank_count;
    uint32_t attempt_count;
    uint64_t steps;   /* the lowest rank's, over all attempts */
    uint64_t damaged; /* bytes; an outline sees only some */

    double joules;    /* NAN with no source */
    unsigned sources; /* ws_source bits */
    double coverage;
    ws_channel *channels; /* by host */
    size_t channel_count;
    bool recorded_replaced; /* by a log */

    ws_process **processes; /* by rank, then start. A process keeps its address */
    size_t process_count;
    ws_tree tree;

    uint64_t version; /* grows whenever a refresh finds a change */
    struct ws_run_files *files;
} ws_run;

typedef enum ws_depth {
    WS_OUTLINE, /* passes over the spans, so it is quick, and cannot be walked; same figures */
    WS_INDEXED
} ws_depth;

ws_run *ws_run_open(const char *folder, ws_depth depth, wattspan_error *error);

/* Reads only the files and bytes that are new. Pointers to channels and nodes go stale; node
 * numbers do not. After a failure the run may only be closed. */
bool ws_run_refresh(ws_run *run, wattspan_error *error);

void ws_run_close(ws_run *run);

/* Fails, naming the ranks that there are, unless `rank` is one of them or WS_ALL_RANKS. */
bool ws_run_check_rank(const ws_run *run, int64_t rank, wattspan_error *error);

static inline bool ws_process_in(const ws_process *process, int64_t rank) {
    return rank == WS_ALL_RANKS || process->rank == rank;
}
