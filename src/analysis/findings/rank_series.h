/* Each rank's self times over the run, kept after its summary is trimmed, and lined up by call
 * number with those of the other ranks. Figures are seconds, and times are from the run's start. */
#pragma once

#include "replay/summary.h"

typedef struct ws_rank_bin {
    float mean; /* of a call */
    float peak;
    double end;
} ws_rank_bin;

/* One timer of one process. */
typedef struct ws_rank_series {
    const ws_process_summary *summary;
    uint32_t node;
    ws_track_class track_class;
    unsigned shift; /* a bin is 2^shift calls, but the last may have fewer */
    uint64_t calls;
    double start;
    ws_rank_bin *bins;
    size_t count;
} ws_rank_series;

/* One timer on the ranks of one attempt, whose bins then have the same size. */
typedef struct ws_series_group {
    const ws_rank_series *ranks;
    size_t count;
    /* On the median rank, which is the lower of two. By bin: */
    double mean[WS_SERIES_BINS];
    double level[WS_SERIES_BINS];
    double end[WS_SERIES_BINS];
    double calls;
} ws_series_group;

/* Zeroed is empty. */
typedef struct ws_rank_series_list {
    ws_rank_series *items;
    size_t count;
    size_t capacity;
} ws_rank_series_list;

/* Keeps the process's largest timers, if it is one rank of several. False if out of memory. */
bool ws_rank_series_keep(ws_rank_series_list *list, const ws_run *run,
                         const ws_process_summary *summary);

/* Call it once, after the last process. */
void ws_rank_series_line_up(ws_rank_series_list *list);

/* Moves on to the next timer that two ranks or more have. Start with `group` zeroed. */
bool ws_rank_series_next_group(const ws_rank_series_list *list, ws_series_group *group);

void ws_rank_series_free(ws_rank_series_list *list);

double ws_rank_series_calls(const ws_rank_series *series, size_t bin);
double ws_rank_series_level(const ws_rank_series *series, size_t bin);

static inline double ws_rank_series_start(const ws_rank_series *series, size_t bin) {
    return bin ? series->bins[bin - 1].end : series->start;
}
