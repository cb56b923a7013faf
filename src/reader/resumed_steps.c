#include "reader/resumed_steps.h"

void ws_find_inherited_steps(ws_run *run) {
    const ws_process *before = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        ws_process *process = run->processes[i];
        int64_t next_step =
            before && before->rank == process->rank ? before->file->pulse.next_step : 0;
        if (!ws_logs_scalars(process))
            next_step = process->file->pulse.next_step;
        process->inherited_step = WS_MAX(next_step, 1) - 1;
        before = process->is_rank ? process : before;
    }
}

static bool find_first_scalar(ws_frame_file *frames, ws_record *record) {
    ws_frame frame;
    while (ws_frame_file_next(frames, WS_FRAME_BIT(WS_FRAME_POINTS), &frame))
        while (ws_record_next(&frame.payload, record) == WS_DECODED)
            if (record->kind == WS_RECORD_SCALAR)
                return true;
    return false;
}

bool ws_find_rewind(const ws_process *process, ws_rewind *rewind, wattspan_error *error) {
    *rewind = (ws_rewind){0};
    if (process->attempt == 0 || !process->is_rank || !ws_logs_scalars(process))
        return true;
    ws_frame_file frames;
    if (!ws_file_open_frames(process->file, &frames, error))
        return false;
    frames.read_ahead = WS_SKIMMING_READ;
    ws_record first;
    int64_t inherited = process->inherited_step;
    if (find_first_scalar(&frames, &first) && first.scalar.step <= inherited)
        *rewind = (ws_rewind){
            .went_back = true,
            .until = (int64_t)first.scalar.time,
            .wrong = inherited,
            /* A job that does only its last step again may give that step to its timers itself. */
            .correct =
                first.scalar.step == inherited ? inherited : WS_MAX(first.scalar.step, 1) - 1};
    return ws_file_close_frames(process->file, &frames, error);
}
