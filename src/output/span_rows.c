#include "output/span_rows.h"

typedef struct row_walk {
    const ws_run *run;
    ws_row_visitor *visit;
    void *context;
} row_walk;

static ws_span_row row_of(const ws_run *run, const ws_span *span) {
    const ws_process *process = span->track->process;
    return (ws_span_row){.id = (int64_t)span->id,
                         .parent_id = (int64_t)span->parent_id,
                         .name_id = run->tree.nodes[span->node].name_id,
                         .on_gpu = span->track->kind == WS_TRACK_GPU,
                         .rank = process->rank,
                         .attempt = process->attempt,
                         .track = (int64_t)span->track->id,
                         .step = span->step,
                         .start = ws_wall_time(process, span->start),
                         .duration = span->duration,
                         .calls = (int64_t)span->calls,
                         .joules = span->joules,
                         .metadata = ws_span_metadata(span)};
}

static bool visit_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    const row_walk *walk = context;
    for (size_t i = 0; i < count; i++) {
        if (spans[i].calls == 0)
            continue;
        ws_span_row row = row_of(walk->run, &spans[i]);
        if (!walk->visit(walk->context, &row, error))
            return false;
    }
    return true;
}

bool ws_walk_rows(const ws_run *run, int64_t rank, ws_row_visitor *visit, void *context,
                  wattspan_error *error) {
    row_walk walk = {run, visit, context};
    ws_subscriber subscriber = {.context = &walk, .spans = visit_spans};
    return ws_walk_run(run, (ws_walk_options){.rank = rank}, &subscriber, 1, error);
}
