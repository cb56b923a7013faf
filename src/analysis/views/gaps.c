#include "analysis/views/gaps.h"

#include "analysis/answer_cache.h"

#include <math.h>

static bool add_gaps_of(const ws_run *run, const ws_process *process, ws_gaps *gaps,
                        wattspan_error *error) {
    ws_frame_file frames;
    if (!ws_file_open_frames(process->file, &frames, error))
        return false;
    bool ok = true;
    bool lost = false;
    uint64_t next_sequence = 0;
    int64_t last_pulse = ws_wall_time(process, 0);
    ws_frame frame;
    ws_record record;
    while (ok && ws_frame_file_next(&frames, WS_ALL_FRAMES, &frame)) {
        lost |= frame.sequence > next_sequence;
        next_sequence = frame.sequence + 1;
        if (frame.kind != WS_FRAME_PULSE || ws_record_next(&frame.payload, &record) != WS_DECODED ||
            record.kind != WS_RECORD_PULSE)
            continue;
        int64_t pulse = ws_wall_time(process, (int64_t)WS_MIN(record.pulse.time, WS_LONGEST_RUN));
        ok = !lost || WS_RESERVE(gaps->items, gaps->capacity, gaps->count + 1) ||
             ws_fail_memory(error);
        if (ok && lost)
            gaps->items[gaps->count++] =
                (ws_gap){ws_seconds_into(run, last_pulse), ws_seconds_into(run, pulse)};
        lost = false;
        last_pulse = pulse;
    }
    return ws_file_close_frames(process->file, &frames, ok ? error : NULL) && ok;
}

static bool is_damaged(const ws_process *process) {
    return process->file->damaged || process->file->lost_frames;
}

static void transfer_gaps(ws_transfer *transfer, void *gaps) {
    ws_gaps *own = gaps;
    WS_TRANSFER_ARRAY(transfer, own->items, own->count, own->capacity, NULL);
}

bool ws_gaps_find(const ws_run *run, int64_t rank, ws_gaps *gaps, wattspan_error *error) {
    ws_question question = WS_QUESTION(ws_gaps, transfer_gaps, NULL, rank);
    if (!ws_run_is_damaged(run) || ws_answer_load(run, question, gaps))
        return true;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->rank == rank && is_damaged(process) && !add_gaps_of(run, process, gaps, error))
            return false;
    }
    ws_answer_save(run, question, gaps);
    return true;
}

void ws_gaps_free(ws_gaps *gaps) { transfer_gaps(WS_FREEING, gaps); }

/* The seconds of the gap that lie between a dot and the one before it. */
static double overlap(ws_gap gap, const ws_dot *dot) {
    return fmin(gap.end, dot->time) - fmax(gap.start, dot[-1].time);
}

/* Pulses bound a gap only to within a second, so sound dots may lie just inside its ends. The line
 * breaks where it crosses a good part of the gap. */
void ws_gaps_mark(const ws_gaps *gaps, const ws_dot *dots, size_t count, bool *broken) {
    for (size_t g = 0; g < gaps->count; g++) {
        ws_gap gap = gaps->items[g];
        for (size_t i = 1; i < count; i++)
            broken[i] |= overlap(gap, &dots[i]) > (gap.end - gap.start) / 4;
    }
}

bool ws_run_is_damaged(const ws_run *run) {
    for (size_t i = 0; i < run->process_count; i++)
        if (is_damaged(run->processes[i]))
            return true;
    return run->damaged > 0;
}
