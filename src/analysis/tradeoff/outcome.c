#include "analysis/tradeoff/outcome.h"

#include "analysis/scalars.h"

#include <math.h>
#include <string.h>

/* A requeued job leaves channels on hosts that it used one after the other. */
static bool is_on_final_host(const ws_run *run, const ws_channel *channel) {
    for (size_t i = 0; i < run->process_count; i++)
        if (run->processes[i]->attempt + 1 == run->attempt_count &&
            strcmp(run->processes[i]->header->host, channel->host) == 0)
            return true;
    return false;
}

bool ws_outcome_read(const ws_run *run, ws_outcome *outcome, wattspan_error *error) {
    *outcome = (ws_outcome){.limit_watts = NAN, .reached = NAN};
    for (size_t i = 0; i < run->channel_count; i++) {
        const ws_channel *channel = &run->channels[i];
        bool limited = channel->record->limit_watts > 0 && isfinite(channel->record->limit_watts);
        if (channel->record->kind != WS_CHANNEL_GPU || !(limited || channel->counted) ||
            (*channel->host && !is_on_final_host(run, channel)))
            continue;
        outcome->gpus++;
        if (limited)
            outcome->limit_watts = fmax(outcome->limit_watts, channel->record->limit_watts);
    }
    outcome->gpus = WS_MAX(outcome->gpus, 1);
    ws_last_scalar reached = {.value = NAN};
    bool ok = !ws_run_check_rank(run, 0, NULL) ||
              ws_find_last_scalar(run, 0, WS_REACHED_KEY, WS_POINT_LOGGED, &reached, error);
    outcome->reached = reached.value;
    return ok;
}
