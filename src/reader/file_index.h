/* What is kept of one file of a run: all but its spans, samples and points. */
#pragma once

#include "format/site_table.h"
#include "reader/call_tree.h"
#include "reader/gauge_summary.h"
#include "reader/sample_index.h"
#include "reader/span_index.h"
#include "reader/step_index.h"
#include "reader/wall_clock.h"
#include "reader/work_index.h"
#include "store/frame_file.h"

#include <sys/stat.h>

/* A read-ahead that passes over most of a large frame. */
enum { WS_SKIMMING_READ = 8 << 10 };

/* Bytes to read, from which on a second thread pays. */
enum { WS_WORTH_A_THREAD = 2 << 20 };

typedef struct ws_named {
    char *name; /* NULL if lost */
    uint64_t flags;
    bool has_sums; /* of a timer */
} ws_named;

typedef struct ws_stored_place {
    bool known;
    uint32_t parent;
    uint32_t timer;
    int64_t tally_time;
    uint64_t tally_calls;
    uint64_t tally_total;
} ws_stored_place;

/* What tells a file from any other, and from itself before a change. Times are nanoseconds. */
typedef struct ws_file_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t size;
    int64_t modified;
    int64_t changed;
} ws_file_identity;

ws_file_identity ws_identity_of(const struct stat *status);

/* The cache keeps this. A field that owns memory needs a line in ws_file_transfer. */
typedef struct ws_file {
    char *path;
    uint32_t number;           /* in the run */
    int descriptor;            /* of a file that has no name; else -1 */
    uint64_t size;             /* when it was last scanned */
    uint64_t offset;           /* after the last whole frame; a torn tail lies between the two */
    uint64_t checked_until;    /* all frames before it were found sound */
    bool has_spare_thread;     /* it is large, and the run leaves a CPU to read ahead in it */
    ws_file_identity identity; /* when it was last scanned */
    uint64_t lineage;          /* stays the same for as long as the file is only appended to */
    struct {
        uint64_t offset;
        uint64_t end;
        uint64_t damaged; /* bytes until its end */
    } last_frame;
    uint64_t frames;
    uint64_t damaged;     /* bytes before `offset` */
    uint64_t lost_frames; /* that the sequence numbers miss where no byte is damaged */
    uint64_t next_sequence;

    ws_record *header; /* or NULL */
    bool header_guessed;
    ws_pulse_record pulse; /* the last */
    uint64_t pulse_offset;
    int64_t end; /* of that pulse and what follows it */
    ws_wall_clock clock;

    /* By id; the unused are zeroed. */
    ws_named *timers;
    size_t timer_capacity;
    ws_named *keys;
    size_t key_capacity;
    ws_stored_place *places;
    size_t place_capacity;
    uint32_t *nodes; /* by place */
    size_t node_capacity;
    uint32_t node_limit; /* above all its nodes */
    bool names_changed;
    size_t linked_tracks; /* that have their number in the run */
    ws_record **channels;
    size_t channel_capacity;
    ws_gauge_summary *gauges; /* by channel */
    size_t gauge_capacity;
    ws_gauge_summary own_gauges; /* of the process */
    ws_names notes;
    ws_site_table sites; /* an outline has none of these four */
    ws_work_index work;
    ws_step_index steps;
    ws_record **facts;
    size_t fact_count;
    size_t fact_capacity;

    ws_span_index spans;
    ws_sample_index samples;
} ws_file;

/* Takes over `descriptor`. NULL if out of memory. */
ws_file *ws_file_new(const char *path, int descriptor);
void ws_file_free(ws_file *file);

/* All that scans have found; not the path or the descriptor. */
void ws_file_transfer(ws_transfer *transfer, ws_file *file);

/* Makes it as if it had never been scanned. */
void ws_file_forget(ws_file *file);

/* Reads what was appended since the last scan. Files may be scanned on several threads at once. */
bool ws_file_scan(ws_file *file, bool index_spans, wattspan_error *error);

/* After a scan: gives new places their nodes in the run's tree, and new tracks their numbers, of
 * which `track_count` are taken. False if out of memory. */
bool ws_file_link(ws_file *file, ws_tree *tree, uint32_t *track_count);

/* For reading again what was scanned. Closing tells if a read failed. */
bool ws_file_open_frames(const ws_file *file, ws_frame_file *frames, wattspan_error *error);
bool ws_file_close_frames(const ws_file *file, ws_frame_file *frames, wattspan_error *error);

/* The value of the latest fact record with this key, or NULL. */
const char *ws_file_fact(const ws_file *file, const char *key);

bool ws_file_refuse_newer(const ws_file *file, wattspan_error *error);

static inline uint32_t ws_file_node(const ws_file *file, uint32_t place) {
    return WS_LIKELY(place < file->node_capacity) ? file->nodes[place] : WS_LOST_NODE;
}

/* NULL if no record names it. */
static inline const ws_channel_record *ws_file_channel(const ws_file *file, size_t id) {
    return id < file->channel_capacity && file->channels[id] ? &file->channels[id]->channel : NULL;
}
