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
    const row_walk *stream = context;
    for (size_t i = 0; i < count; i++) {
        if (spans[i].calls == 0)
            continue;
        ws_span_row row = row_of(stream->run, &spans[i]);
        if (!stream->visit(stream->context, &row, error))
            return false;
    }
    return true;
}

bool ws_visit_rows(const ws_run *run, int64_t rank, ws_row_visitor *visit, void *context,
                   wattspan_error *error) {
    row_walk stream = {run, visit, context};
    ws_span_visitor visitor = {.context = &stream, .spans = visit_spans};
    return ws_stream_spans(run, (ws_stream_options){.rank = rank}, &visitor, 1, error);
}
