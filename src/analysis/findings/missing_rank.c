/* A rank of the latest attempt that recorded nothing, or died well before the others. */
#include "analysis/findings/detector.h"
#include "format/limits.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define GRACE_SECONDS 5.0 /* to start, and to follow a rank that died */

typedef struct roll {
    const ws_process **present; /* by rank */
    size_t count;
    int64_t world_size;
    int64_t last_wall;
    double seconds;
} roll;

static void take_roll(const ws_run *run, roll *ranks) {
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (!process->is_rank || process->attempt + 1 != run->attempt_count)
            continue;
        ranks->count -= ranks->count && ranks->present[ranks->count - 1]->rank == process->rank;
        ranks->present[ranks->count++] = process;
        int64_t world_size = (int64_t)WS_MIN(process->header->world_size, WS_MAX_RANKS);
        ranks->world_size = WS_MAX(ranks->world_size, world_size);
        ranks->last_wall = WS_MAX(ranks->last_wall, ws_wall_time(process, process->end));
        ranks->seconds = fmax(ranks->seconds, ws_process_seconds(process));
    }
}

/* A job may call init on rank 0 alone, or on each host's first rank. */
static bool only_leaders_record(const roll *ranks) {
    int64_t per_host = ranks->world_size / (int64_t)ranks->count;
    for (size_t i = 0; i < ranks->count; i++) {
        const ws_process *process = ranks->present[i];
        if (process->rank != (int64_t)i * per_host ||
            (i > 0 && strcmp(process->header->host, ranks->present[i - 1]->header->host) == 0))
            return false;
    }
    return ranks->world_size % (int64_t)ranks->count == 0;
}

static void tell_absent(ws_finding_context *context, const roll *ranks, const int64_t *absent,
                        size_t count) {
    ws_say_ranks(context, absent, count);
    ws_say(context,
           " of %" PRId64 " recorded nothing while the others ran for %s, so %s time and energy "
           "are not in this report. A rank that fails before init, or cannot reach the run's "
           "folder, leaves no file.",
           ranks->world_size, ws_show_seconds(ranks->seconds).text, count > 1 ? "their" : "its");
    ws_advise(context,
              "Read that rank's output for an error before init, and check that every host "
              "writes to the same WATTSPAN_DIR.");
    ws_raise(context, absent[0], WS_ROOT_NODE, ranks->seconds, NAN, WS_WHOLE_RUN);
}

static void find_absent(ws_finding_context *context, const roll *ranks) {
    bool starting = context->run->status == WS_STATUS_RUNNING && ranks->seconds < GRACE_SECONDS;
    if (starting || only_leaders_record(ranks))
        return;
    int64_t *absent = NULL;
    size_t capacity = 0;
    size_t count = 0;
    size_t next = 0;
    for (int64_t rank = 0; rank < ranks->world_size && !context->failed; rank++) {
        if (next < ranks->count && ranks->present[next]->rank == rank)
            next++;
        else if (WS_RESERVE(absent, capacity, count + 1))
            absent[count++] = rank;
        else
            context->failed = true;
    }
    size_t together = count > WS_FEW_RANKS ? count : 1;
    for (size_t i = 0; i < count; i += together)
        tell_absent(context, ranks, absent + i, together);
    free(absent);
}

static void find_dead(ws_finding_context *context, const roll *ranks) {
    size_t told = 0;
    for (size_t i = 0; i < ranks->count && told < WS_FEW_RANKS; i++) {
        const ws_process *process = ranks->present[i];
        double gone =
            ((double)ranks->last_wall - (double)ws_wall_time(process, process->end)) / 1e9;
        bool died = process->status == WS_STATUS_CRASHED || process->status == WS_STATUS_FAILED;
        if (!died || gone < GRACE_SECONDS)
            continue;
        ws_say(context, "Rank %" PRId64 " %s after %s, and other ranks went on for %s without it.",
               process->rank, ws_status_name(process->status),
               ws_show_seconds(ws_process_seconds(process)).text, ws_show_seconds(gone).text);
        ws_advise(context, "Read the end of that rank's output, and set a shorter timeout for "
                           "collectives so that the others stop with it.");
        double death = ws_run_time(context->run, process, process->end);
        ws_raise(context, process->rank, WS_ROOT_NODE, gone, NAN, (ws_period){death, death + gone});
        told++;
    }
}

static void conclude(ws_finding_context *context) {
    roll ranks = {.present = calloc(context->run->process_count + 1, sizeof *ranks.present)};
    if (!ranks.present) {
        context->failed = true;
        return;
    }
    take_roll(context->run, &ranks);
    if (ranks.count > 0) {
        find_absent(context, &ranks);
        find_dead(context, &ranks);
    }
    free(ranks.present);
}

const ws_detector ws_detector_missing_rank = {.name = "missing_rank", .conclude = conclude};
