/* Two findings from the gauges of the counted GPUs: one does no work, or is slowed down. Gauges
 * are read at even times, so a share of the readings is that share of the time. */
#include "analysis/findings/detector.h"
#include "support/units.h"

enum { FEWEST_READINGS = 3, MOST_NAMED = 4 };

#define LEAST_IDLE 0.5 /* of the run less its start-up */
#define LEAST_THROTTLED 0.2

/* The GPUs with one trouble. */
typedef struct troubled {
    size_t count;
    const ws_channel *worst;
    double share;  /* of the worst one's time */
    double joules; /* of all of them in that time, at their mean power */
} troubled;

static double seconds_of(const ws_finding_context *context, const ws_channel *channel) {
    return channel->seconds > 0 ? fmin(channel->seconds, context->run->seconds)
                                : context->run->seconds;
}

/* Gives the share of a GPU's time that has the trouble, or 0 if that is too little. */
typedef double share_function(const ws_finding_context *context, const ws_channel *channel);

/* Begins the message with their names. */
static troubled find_gpus(ws_finding_context *context, share_function *share_of) {
    const ws_run *run = context->run;
    troubled found = {0};
    for (size_t i = 0; i < run->channel_count; i++) {
        const ws_channel *gpu = &run->channels[i];
        double share = gpu->counted ? share_of(context, gpu) : 0;
        if (!(share > 0))
            continue;
        if (found.count++ < MOST_NAMED)
            ws_say(context, "%s%s%s%s", found.count > 1 ? ", " : "", gpu->record->name,
                   *gpu->host ? " on " : "", gpu->host);
        found.joules += share * gpu->joules;
        if (share > found.share) {
            found.share = share;
            found.worst = gpu;
        }
    }
    if (found.count > MOST_NAMED)
        ws_say(context, " and %zu more GPUs", found.count - MOST_NAMED);
    return found;
}

/* -1 unless just one rank counts the GPU. */
static int64_t rank_using(const ws_run *run, const ws_channel *gpu) {
    int64_t rank = -1;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        for (size_t id = 0; process->is_rank && id < process->file->channel_capacity; id++) {
            const ws_channel_record *record = ws_file_channel(process->file, id);
            if (!record || record->flags & WS_CHANNEL_UNCOUNTED ||
                strcmp(record->device, gpu->record->device) != 0 ||
                strcmp(process->header->host, gpu->host) != 0)
                continue;
            if (rank >= 0 && rank != process->rank)
                return -1;
            rank = process->rank;
        }
    }
    return rank;
}

static void raise_for(ws_finding_context *context, const troubled *found) {
    double seconds = found->share * seconds_of(context, found->worst);
    ws_say(context, " for %s%s of the run. At most ", found->count > 1 ? "up to " : "",
           ws_show_percent(found->share).text);
    ws_say_cost(context, seconds, found->joules);
    ws_say(context, " could be saved.");
    ws_raise(context, found->count > 1 ? -1 : rank_using(context->run, found->worst), WS_ROOT_NODE,
             seconds, found->joules, WS_WHOLE_RUN);
}

static double idle_share(const ws_finding_context *context, const ws_channel *channel) {
    const ws_gauge_summary *gauges = &channel->gauges;
    if (gauges->idle_readings < FEWEST_READINGS)
        return 0;
    double share = gauges->idle_readings / gauges->utilization_readings;
    /* Every script leaves its GPU idle while it starts. */
    double start_up = fmin(context->start_up / context->run->seconds, 1);
    bool is_seen_after = (1 - start_up) * gauges->utilization_readings >= FEWEST_READINGS - 1;
    return is_seen_after && share - start_up > LEAST_IDLE * (1 - start_up) ? share : 0;
}

static void conclude_idle(ws_finding_context *context) {
    troubled found = find_gpus(context, idle_share);
    if (!found.worst)
        return;
    ws_say(context, " did no work");
    if (found.share > 0.99)
        ws_advise(context, "Move the model and its batches to that GPU, or leave it out of the job "
                           "with CUDA_VISIBLE_DEVICES.");
    else
        ws_advise(context, "Shorten the host's work in the largest timers, or do it before the "
                           "job takes a GPU.");
    raise_for(context, &found);
}

static double throttled_share(const ws_finding_context *context, const ws_channel *channel) {
    (void)context;
    const ws_gauge_summary *gauges = &channel->gauges;
    double slowed = gauges->hot_readings + gauges->hardware_readings;
    return gauges->throttle_readings >= FEWEST_READINGS && slowed > 1 &&
                   slowed >= LEAST_THROTTLED * gauges->throttle_readings
               ? slowed / gauges->throttle_readings
               : 0;
}

static void conclude_throttled(ws_finding_context *context) {
    troubled found = find_gpus(context, throttled_share);
    if (!found.worst)
        return;
    bool hot = found.worst->gauges.hot_readings >= found.worst->gauges.hardware_readings;
    ws_say(context, " %s slowed by %s", found.count > 1 ? "were" : "was",
           hot ? "heat" : "a hardware fault");
    if (hot)
        ws_advise(context, "Check the card's fans and airflow, or lower its power limit.");
    else
        ws_advise(context, "Check the card's power supply and cables, and read `nvidia-smi -q -d "
                           "PERFORMANCE`, or move the job to another host.");
    raise_for(context, &found);
}

const ws_detector ws_detector_idle_gpu = {.name = "idle_gpu", .conclude = conclude_idle};
const ws_detector ws_detector_throttled = {.name = "throttled", .conclude = conclude_throttled};
