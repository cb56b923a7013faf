/* A run as read from its folder: who recorded, for how long, the call tree, the energy, and an
 * index of each file. Spans and samples stay on disk; span_stream.h and power_series.h stream them.
 *
 * Times are nanoseconds: on a process's own steady clock, or Unix time where called `wall`.
 * Any number of threads may read a run at once, while none refreshes it. */
#pragma once

#include "format/limits.h"
#include "reader/file_index.h"
#include "store/cache.h"
#include "store/process.h"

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

enum { WS_ALL_RANKS = -1, WS_NO_RANK = -2 };

typedef struct ws_process {
    size_t index; /* in the order of discovery, which a refresh never changes */
    const ws_process_record *header;
    int64_t rank;     /* -1 for a `wattspan run` that has ranks inside it */
    bool is_rank;     /* not a helper job, nor such a wrapper */
    uint32_t attempt; /* from 0 */
    ws_status status;
    int64_t end;            /* its last sign of life; it began at 0 */
    int64_t skew;           /* by how much its host's clock is plainly ahead of the lowest rank's */
    int64_t inherited_step; /* where the attempt before left the step counter; else 0 */
    double joules;          /* its part of the counted devices; NAN if it has none */
    double coverage;        /* the fraction of its time that has readings */
    int64_t resolution;     /* of the slowest sensor in its joules */
    unsigned sources;       /* ws_source bits */

    struct ws_file *file;
    struct ws_process_energy *energy;
} ws_process;

/* The start of a process on a clock that all hosts share and that never jumps. */
static inline int64_t ws_process_origin(const ws_process *process) {
    return process->header->start_wall - process->skew;
}

/* These two follow steps of the wall clock, and take `skew` out. */
static inline int64_t ws_wall_time(const ws_process *process, int64_t time) {
    return ws_process_origin(process) + time +
           ws_wall_clock_drift(&process->file->clock, time, NULL);
}

static inline int64_t ws_process_time(const ws_process *process, int64_t wall) {
    wall = WS_MIN(WS_MAX(wall, 0), 3 * WS_MAX_TIME);
    return ws_wall_clock_time(&process->file->clock, wall - ws_process_origin(process));
}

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
    ws_gauge_summary gauges;
} ws_channel;

typedef enum ws_depth {
    WS_OUTLINE, /* passes over the spans, so it is quick, and cannot be replayed; same figures */
    WS_INDEXED
} ws_depth;

/* Told of each further part of the run's files that was replayed, on any thread. May be zeroed. */
typedef struct ws_progress {
    void (*note)(void *context, uint64_t bytes);
    void *context;
} ws_progress;

static inline void ws_note_progress(const ws_progress *progress, uint64_t bytes) {
    if (progress->note)
        progress->note(progress->context, bytes);
}

/* How a run is read. None but the depth changes an answer. */
typedef struct ws_read_options {
    ws_depth depth;
    unsigned threads;
    bool general_only; /* turns the replay's fast path off, for tests to compare the two */
    ws_progress progress;
    ws_cache_options cache; /* its folder need last only until the run is open */
} ws_read_options;

typedef struct ws_run {
    char *folder;
    ws_read_options options;
    ws_cache *cache; /* or NULL */
    /* Of the lowest rank of the latest attempt, with the name, config, tags and notes that earlier
     * attempts gave where it gives none. */
    ws_process_record header;
    ws_status status;
    int64_t start_wall;
    int64_t end_wall;
    double seconds;      /* in which any process was alive */
    double rank_seconds; /* in which any rank was */
    size_t rank_count;
    uint32_t attempt_count;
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

static inline double ws_seconds_into(const ws_run *run, int64_t wall) {
    return (double)(wall - run->start_wall) / 1e9;
}

/* These three leave out the run's energy figures: see analysis/open_run.h. A new run is empty. */
ws_run *ws_stored_run_new(const char *folder, ws_read_options options, wattspan_error *error);
bool ws_stored_run_read(ws_run *run, wattspan_error *error); /* what is new; see `version` */
void ws_stored_run_free(ws_run *run);

/* Adds a log that is in a file with no name, and takes over its descriptor. */
bool ws_stored_run_adopt_log(ws_run *run, int descriptor, wattspan_error *error);

/* Fails for an outline. */
bool ws_run_check_indexed(const ws_run *run, wattspan_error *error);

/* Fails, naming the ranks that there are, unless `rank` is one of them or WS_ALL_RANKS. */
bool ws_run_check_rank(const ws_run *run, int64_t rank, wattspan_error *error);

static inline bool ws_process_in(const ws_process *process, int64_t rank) {
    return rank == WS_ALL_RANKS || process->rank == rank;
}

/* A power log's readings, kept as a run file of energy frames. docs/format.md has its header. */
#define WS_LOG_FILE_SUFFIX ".wsl"
#define WS_LOG_ADDS "add"

typedef struct ws_run_entry {
    ws_file *file;
    bool is_log;
    uint64_t size;       /* as last seen; more than the file's own means that it is to be scanned */
    bool detached;       /* a log whose file is gone */
    ws_process *process; /* NULL for a log, and for a file with nothing sound in it */
} ws_run_entry;

typedef struct ws_run_files {
    uint32_t track_count;
    ws_host here;
    ws_names paths; /* numbered as the entries are */
    ws_run_entry *entries;
    size_t entry_capacity;
    size_t process_capacity;
    size_t channel_capacity;
} ws_run_files;
