/* A run as a table with a row per span or fold: RunReader.spans(), and the CSV and Parquet files.
 */
#pragma once

#include "replay/span_stream.h"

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

/* False stops the walk, and has set `error`. */
typedef bool ws_row_visitor(void *context, const ws_span_row *row, wattspan_error *error);

/* A span that never ended has no duration, and no row. */
bool ws_visit_rows(const ws_run *run, int64_t rank, ws_row_visitor *visit, void *context,
                   wattspan_error *error);
