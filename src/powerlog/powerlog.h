/* Reads a power log, once, into channels of segments. docs/power-logs.md has the rules.
 * Memory is bounded: segments beyond a few MiB go to an unnamed temporary file. */
#pragma once

#include "format/records.h"
#include "support/error.h"

typedef enum ws_rule { WS_RULE_EXACT, WS_RULE_ZEUS } ws_rule;

/* The seconds east of UTC of an IANA zone at a Unix time. False if there is no such zone. */
typedef bool ws_zone_lookup(void *context, const char *zone, int64_t unix_seconds, int32_t *east);

/* Zero is the default of every field. Callbacks run on the caller's thread. */
typedef struct ws_log_options {
    const char *column;
    const char *channel;
    const char *unit;
    const char *dates;  /* "dmy" or "mdy", where the log cannot tell */
    const char *energy; /* "counter", "cumulative" or "per-row": what a column of energy holds */
    double period;      /* seconds between rows, for a log with no times */
    int64_t devices;    /* how many take turns */
    double offset;      /* seconds added to every time */
    /* For times that name no zone: `tz`, else UTC for Zeus's log, else `default_tz`, else this
     * machine's. Each is an IANA name or an offset such as "+02:00". Names need `lookup_zone`. */
    const char *tz;
    const char *default_tz;
    ws_zone_lookup *lookup_zone;
    /* A run's start, in Unix nanoseconds. It places a log that has no dates. */
    int64_t run_start;
    ws_rule rule;
    /* Merge short segments: totals stay exact, but no window can be cut from them. */
    bool totals_only;
    bool python_names; /* messages say period= for --period */
    bool general_only; /* never take the fast path */
    /* `size` is 0 if unknown. Returning false stops the reading, with an error. */
    bool (*progress)(void *context, uint64_t bytes, uint64_t size);
    void *context;
} ws_log_options;

typedef struct ws_log_channel {
    const char *name; /* unique in its log: "gpu0", "PkgWatt" */
    ws_channel_kind kind;
    int index;        /* the device's number, or -1 */
    const char *uuid; /* or NULL */
    bool counted;
    const char *reason; /* why it is not counted, or NULL */
    bool counter;       /* from a column of energy rather than of power */
    int64_t resolution; /* the longer of its usual step and its averaging window */
    int64_t first;      /* its earliest and latest sample, in Unix nanoseconds */
    int64_t last;
    uint64_t samples;
    double seconds; /* of its segments */
    double joules;
} ws_log_channel;

/* From one sample to the next, or a row's interval; start < end. Power is linear in between. */
typedef struct ws_power_segment {
    int64_t start;
    int64_t end;
    double start_watts;
    double end_watts;
} ws_power_segment;

typedef struct ws_log {
    const char *path;
    const char *format; /* "nvidia-smi", "table" */
    ws_rule rule;
    ws_log_channel *channels; /* each has a sample; a counted one has a segment */
    size_t channel_count;
    char **warnings; /* sentences, without the path */
    size_t warning_count;
    int64_t first; /* over the counted channels */
    int64_t last;
    struct ws_spill *spill;
} ws_log;

/* "-" is standard input. `options` may be NULL. */
ws_log *ws_log_read(const char *path, const ws_log_options *options, wattspan_error *error);
void ws_log_free(ws_log *log);

enum { WS_PAGE_SEGMENTS = 127 };

typedef struct ws_segment_page {
    uint64_t next;
    uint64_t count;
    ws_power_segment items[WS_PAGE_SEGMENTS];
} ws_segment_page;

/* Gives a channel's segments in the log's order, less its gaps. That is time order, except after
 * a step back of the log's clock. Any number may be open at once; they need no freeing. */
typedef struct ws_log_cursor {
    bool failed; /* the temporary file could not be read; the other fields are private */
    const ws_log *log;
    int64_t longest;
    size_t position;
    ws_segment_page page;
} ws_log_cursor;

void ws_log_cursor_open(ws_log_cursor *cursor, const ws_log *log, size_t channel);
bool ws_log_cursor_next(ws_log_cursor *cursor, ws_power_segment *segment);

/* The joules of the part of a segment between two times inside it. */
static inline double ws_power_segment_joules(const ws_power_segment *segment, int64_t from,
                                             int64_t to) {
    double middle = ((double)(from - segment->start) + (double)(to - segment->start)) / 2 /
                    (double)(segment->end - segment->start);
    double watts = segment->start_watts + (segment->end_watts - segment->start_watts) * middle;
    return watts * (double)(to - from) / 1e9;
}
