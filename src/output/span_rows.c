#include "output/span_rows.h"

#include "support/clock.h"

typedef struct row_stream {
    const ws_run *run;
    ws_row_selection selection;
    uint32_t name_id;
    ws_row_visitor *visit;
    void *context;
    const ws_work *work;
    ws_unit_totals amounts;
} row_stream;

bool ws_span_work(const ws_span *span, const ws_work *work, ws_unit_totals *amounts) {
    const ws_process *process = span->track->process;
    const ws_work_index *counted = &process->file->work;
    for (size_t i = 0; i < amounts->capacity; i++)
        amounts->amounts[i] = 0;
    bool ok = ws_work_add(work, amounts, process, span->work);
    for (size_t i = 0; span->kind == WS_SPAN_TALLY && i < counted->tally_count; i++) {
        const ws_work_tally_record *tally = &counted->tallies[i];
        size_t unit = ws_work_unit_of(work, process, tally->unit);
        if (unit != WS_NO_UNIT && ws_file_node(process->file, (uint32_t)tally->place) == span->node)
            ok &= ws_unit_totals_add(amounts, unit, tally->amount);
    }
    return ok;
}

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
    row_stream *stream = context;
    for (size_t i = 0; i < count; i++) {
        if (spans[i].calls == 0 ||
            (stream->selection.name &&
             stream->run->tree.nodes[spans[i].node].name_id != stream->name_id))
            continue;
        ws_span_row row = row_of(stream->run, &spans[i]);
        row.work = &stream->amounts;
        if (stream->work->count && !ws_span_work(&spans[i], stream->work, &stream->amounts))
            return ws_fail_memory(error);
        double start = ws_unix_seconds(row.start);
        if (start >= stream->selection.from && start < stream->selection.to &&
            !stream->visit(stream->context, &row, error))
            return false;
    }
    return true;
}

/* Seconds as a double are coarser than nanoseconds, hence the margin. */
static int64_t wall_of(double seconds, int64_t margin) {
    return (int64_t)(fmin(fmax(seconds, 1), 6e9) * 1e9) + margin;
}

bool ws_visit_rows(const ws_run *run, ws_row_selection selection, const ws_work *work,
                   ws_row_visitor *visit, void *context, wattspan_error *error) {
    uint32_t name_id = selection.name ? ws_names_find(&run->tree.names, selection.name) : 0;
    row_stream stream = {run, selection, name_id, visit, context, work};
    ws_stream_options options = {.rank = selection.rank};
    if (selection.from > -INFINITY || selection.to < INFINITY) {
        options.from_wall = wall_of(selection.from, -WS_MILLISECOND);
        options.to_wall = wall_of(selection.to, WS_MILLISECOND);
    }
    ws_span_visitor visitor = {.context = &stream, .spans = visit_spans};
    bool ok = name_id == WS_NO_NAME || ws_stream_spans(run, options, &visitor, 1, error);
    ws_unit_totals_transfer(WS_FREEING, &stream.amounts);
    return ok;
}
