/* A run as a table with a row per span or fold: RunReader.spans(), and the CSV and Parquet files.
 */
#pragma once

#include "analysis/work.h"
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
    double joules;              /* NAN if unknown */
    const char *metadata;       /* JSON or NULL; it lasts for the visit */
    const ws_unit_totals *work; /* by the index in the visit's ws_work */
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

/* Makes `amounts` the span's work, by the index in `work`. False if out of memory. */
bool ws_span_work(const ws_span *span, const ws_work *work, ws_unit_totals *amounts);

/* A span that never ended has no duration, and no row. `work` is that of the selected ranks. */
bool ws_visit_rows(const ws_run *run, ws_row_selection selection, const ws_work *work,
                   ws_row_visitor *visit, void *context, wattspan_error *error);
