/* A run as a table with a row per span or fold: RunReader.spans(), and the CSV and Parquet files.
 */
#pragma once

#include "replay/span_stream.h"

#include <math.h>

typedef struct ws_span_row {
    int64_t id;
    int64_t parent_id; /* 0 for none */
    uint32_t name_id;  /* in the run's tree */
    bool on_gpu;
    int64_t rank;
    int64_t attempt;
    int64_t track;
    int64_t step;
    int64_t start; /* Unix nanoseconds */
    int64_t duration;
    int64_t calls;
    double joules;        /* NAN if unknown */
    const char *metadata; /* JSON or NULL; it lasts for the visit */
} ws_span_row;

/* False stops the visit, and has set `error`. */
typedef bool ws_row_visitor(void *context, const ws_span_row *row, wattspan_error *error);

typedef struct ws_row_selection {
    int64_t rank;     /* or WS_ALL_RANKS */
    const char *name; /* of the timer; NULL for all */
    /* Rows that start at or after `from`, and before `to`, in Unix seconds. Either may be infinite.
     * Little of the run is read besides. */
    double from;
    double to;
} ws_row_selection;

static inline ws_row_selection ws_all_rows(int64_t rank) {
    return (ws_row_selection){rank, NULL, -INFINITY, INFINITY};
}

/* A span that never ended has no duration, and no row. */
bool ws_visit_rows(const ws_run *run, ws_row_selection selection, ws_row_visitor *visit,
                   void *context, wattspan_error *error);
