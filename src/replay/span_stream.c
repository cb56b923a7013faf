#include "replay/span_stream.h"

#include "replay/merge_tracks.h"

#include <stdlib.h>

typedef struct streamed_process {
    ws_replay *replay; /* NULL before the first round and after the last */
    bool done;
} streamed_process;

struct ws_span_stream {
    const ws_run *run;
    ws_stream_options options;
    streamed_process *processes; /* by index; just one with the option `only` */
    size_t process_capacity;
    ws_span_sink sink;
};

static bool stream_process(ws_span_stream *stream, const ws_process *process,
                           streamed_process *state) {
    ws_span_sink *sink = &stream->sink;
    const ws_span_visitor *last = WS_END(sink->visitors, sink->visitor_count);
    bool windowed = stream->options.from_wall || stream->options.to_wall;
    sink->from = windowed ? ws_process_time(process, stream->options.from_wall) : 0;
    sink->to = windowed ? ws_process_time(process, stream->options.to_wall) : INT64_MAX;
    sink->rewind = ws_rewind_of(process);
    if (!state->replay && !(state->replay = ws_replay_new(false)))
        return ws_fail_memory(sink->error);
    for (const ws_span_visitor *each = sink->visitors; each < last; each++)
        if (each->begin && !each->begin(each->context, process, sink->error))
            return false;

    state->done = !stream->options.follow || process->status != WS_STATUS_RUNNING;
    ws_replay_begin(state->replay, stream->run, process, sink);
    if (!ws_replay_finish(state->replay, state->done))
        return false;
    for (const ws_span_visitor *each = sink->visitors; each < last; each++)
        if (each->end && !each->end(each->context, process, sink->error))
            return false;
    if (state->done) {
        ws_replay_free(state->replay);
        state->replay = NULL;
    }
    return true;
}

bool ws_span_stream_advance(ws_span_stream *stream, const ws_span_visitor *visitors, size_t count,
                            wattspan_error *error) {
    const ws_run *run = stream->run;
    const ws_process *only = stream->options.only;
    ws_span_sink *sink = &stream->sink;
    if (sink->failed)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "a stream of spans that failed cannot go on");
    sink->visitors = visitors;
    sink->visitor_count = count;
    sink->error = error;
    if (!WS_RESERVE(stream->processes, stream->process_capacity, only ? 1 : run->process_count))
        return ws_fail_memory(error);
    for (size_t i = 0; i < (only ? 1 : run->process_count) && !sink->failed; i++) {
        const ws_process *process = only ? only : run->processes[i];
        streamed_process *state = &stream->processes[only ? 0 : process->index];
        if (ws_process_in(process, stream->options.rank) && !state->done)
            sink->failed = !stream_process(stream, process, state);
    }
    return !sink->failed;
}

ws_span_stream *ws_span_stream_open(const ws_run *run, ws_stream_options options,
                                    wattspan_error *error) {
    if (!ws_run_check_indexed(run, error))
        return NULL;
    ws_span_stream *stream = calloc(1, sizeof *stream);
    if (!stream) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    stream->run = run;
    stream->options = options;
    return stream;
}

void ws_span_stream_close(ws_span_stream *stream) {
    if (!stream)
        return;
    for (size_t i = 0; i < stream->process_capacity; i++)
        ws_replay_free(stream->processes[i].replay);
    free(stream->processes);
    free(stream);
}

bool ws_stream_spans(const ws_run *run, ws_stream_options options, const ws_span_visitor *visitors,
                     size_t count, wattspan_error *error) {
    ws_span_stream *stream = ws_span_stream_open(run, options, error);
    bool ok = stream && ws_span_stream_advance(stream, visitors, count, error);
    ws_span_stream_close(stream);
    return ok;
}
