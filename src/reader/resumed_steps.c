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

ws_rewind ws_rewind_of(const ws_process *process) {
    const ws_step_index *steps = &process->file->steps;
    int64_t first = steps->first.step;
    int64_t inherited = process->inherited_step;
    if (process->attempt == 0 || !process->is_rank || !ws_logs_scalars(process) || !steps->takes ||
        first > inherited)
        return (ws_rewind){0};
    /* A job that does only its last step again may give that step to its timers itself. */
    return (ws_rewind){.went_back = true,
                       .until = (int64_t)steps->first.time,
                       .wrong = inherited,
                       .correct = first == inherited ? inherited : WS_MAX(first, 1) - 1};
}
