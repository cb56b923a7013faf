#include "resolve/resolve.h"

#include "resolve/channel_fit.h"
#include "support/buffer.h"

#include <math.h>
#include <stdlib.h>

enum { KINDS = WS_CHANNEL_PLATFORM + 1 };

static size_t kind_of(const ws_ticked_channel *channel) {
    return (size_t)channel->kind < KINDS ? channel->kind : WS_CHANNEL_OTHER;
}

static size_t strongest(const ws_ticked_channel *channels, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        best = channels[i].ticks.mean_watts > channels[best].ticks.mean_watts ? i : best;
    return best;
}

ws_refusal ws_refuse_channels(const ws_ticked_channel *channels, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!channels[i].ticks.refusal)
            return WS_NOT_REFUSED;
    return count ? channels[strongest(channels, count)].ticks.refusal : WS_REFUSED_NO_READINGS;
}

static ws_refusal refuse_timer(const ws_active_timer *timer, bool has_gpu) {
    if (has_gpu && !ws_is_synchronised(timer) && timer->anchored <= timer->milliseconds / 2)
        return WS_REFUSED_UNSYNCHRONISED;
    if (timer->calls < WS_FEWEST_FITTED)
        return WS_REFUSED_FEW_CALLS;
    return timer->own < 0.85 * timer->milliseconds ? WS_REFUSED_OVERLAP : WS_NOT_REFUSED;
}

/* What a channel adds to a timer when its own fit is refused. An idle GPU or a quiet CPU must not
 * hide the others, but a 1 s mean looks just as flat. So a flat channel is believed only if it is
 * a CPU's counter, or if a channel of its kind has proved to be fast. */
static ws_watts without_fit(const ws_ticked_channel *channel, const ws_channel_fit *fit,
                            size_t timer, bool kind_is_fast) {
    double mean = channel->ticks.mean_watts;
    bool fast =
        kind_is_fast || channel->kind == WS_CHANNEL_CPU || channel->kind == WS_CHANNEL_MEMORY;
    if (fast && fit->refusal == WS_REFUSED_STEADY)
        return (ws_watts){mean, 0};
    ws_watts watts = fit->watts[timer];
    if (fast && watts.margin > 0)
        return (ws_watts){watts.value, fmin(watts.margin + fabs(watts.value - mean), mean)};
    return (ws_watts){mean, mean};
}

static void sum_channels(const ws_ticked_channel *channels, const ws_channel_fit *fits,
                         size_t count, ws_resolution *resolution) {
    bool fast[KINDS] = {false};
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        fast[kind_of(&channels[i])] |= !fits[i].refusal;
        any |= !fits[i].refusal;
        resolution->mean_watts += channels[i].ticks.mean_watts;
    }
    if (!any)
        resolution->refusal = fits[strongest(channels, count)].refusal;
    for (size_t k = 0; any && k < resolution->count; k++) {
        ws_resolved_timer *timer = &resolution->timers[k];
        ws_watts widest = {0};
        ws_refusal cause = WS_REFUSED_UNCERTAIN;
        for (size_t i = 0; i < count; i++) {
            ws_watts watts = fits[i].refusal ? without_fit(&channels[i], &fits[i], k,
                                                           fast[kind_of(&channels[i])])
                                             : fits[i].watts[k];
            timer->watts += watts.value;
            timer->margin += watts.margin;
            if (watts.margin > widest.margin) {
                widest = watts;
                cause = fits[i].refusal ? fits[i].refusal : fits[i].doubts[k];
            }
        }
        if (!timer->refusal && !ws_is_narrow(timer->watts, timer->margin, resolution->mean_watts))
            timer->refusal = cause;
    }
}

static bool fit_channels(const ws_activity *activity, const ws_ticked_channel *channels,
                         size_t count, ws_resolution *resolution) {
    ws_channel_fit *fits = calloc(count, sizeof *fits);
    ws_responses *known = calloc(KINDS, sizeof *known);
    bool ok = fits && known;
    for (size_t i = 0; ok && i < count; i++)
        ok = ws_fit_channel(activity, &channels[i].ticks, &known[kind_of(&channels[i])], &fits[i]);
    if (ok)
        sum_channels(channels, fits, count, resolution);
    free(fits);
    free(known);
    return ok;
}

bool ws_resolve(ws_excerpts *excerpts, const ws_ticked_channel *channels, size_t count,
                bool has_gpu, ws_resolution *resolution) {
    *resolution = (ws_resolution){.refusal = ws_refuse_channels(channels, count)};
    if (resolution->refusal)
        return true;
    ws_activity activity;
    bool ok = ws_activity_build(excerpts, &activity);
    bool answerable = false;
    for (size_t i = 0; ok && i < activity.timer_count; i++) {
        const ws_active_timer *timer = &activity.timers[i];
        resolution->timers[resolution->count++] =
            (ws_resolved_timer){.node = timer->node,
                                .refusal = refuse_timer(timer, has_gpu),
                                .calls = (double)timer->calls,
                                .seconds = timer->milliseconds / 1e3,
                                .shared_joules = timer->joules};
        answerable |= !resolution->timers[i].refusal;
    }
    if (answerable)
        ok = fit_channels(&activity, channels, count, resolution);
    if (ok && activity.folded > activity.known &&
        (!answerable || resolution->refusal == WS_REFUSED_SHORT_RUN))
        resolution->refusal = WS_REFUSED_FOLDED;
    resolution->has_folds = activity.folded > 0.005 * activity.known;
    resolution->period = resolution->refusal == WS_REFUSED_SLOW_SENSOR
                             ? 1
                             : channels[strongest(channels, count)].ticks.period / 1e3;
    ws_activity_free(&activity);
    return ok;
}
