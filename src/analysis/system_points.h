/* A process's power and gauges as points in time, from whichever files hold them. */
#pragma once

#include "reader/stored_run.h"

typedef struct ws_system_point {
    size_t id;          /* small, and the same for the same series throughout the process */
    const char *source; /* a channel's name, or "cpu" */
    const char *gauge;  /* its name; NULL for power */
    int64_t time;       /* on the process's clock */
    int64_t step;
    double value;
} ws_system_point;

/* False stops the visit, and has set the error. */
typedef bool ws_system_point_visitor(void *context, const ws_system_point *point);

/* How far one process has been read. Zeroed is at its start. */
typedef struct ws_system_progress {
    struct ws_file_progress *files;
    size_t count;
    size_t capacity;
} ws_system_progress;

/* Gives the points that are new since the call before, each series in order. */
bool ws_visit_system_points(ws_system_progress *progress, const ws_process *process,
                            ws_system_point_visitor *visit, void *context, wattspan_error *error);
void ws_system_progress_free(ws_system_progress *progress);

/* Reads nothing, and gives a point with only `source` and `gauge` for each series that may have
 * any. */
bool ws_visit_system_series(const ws_process *process, ws_system_point_visitor *visit,
                            void *context);
