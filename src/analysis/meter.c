#include "analysis/meter.h"

#include "analysis/sharing.h"
#include "format/limits.h"

#include <stdlib.h>

typedef struct tap {
    const ws_feed *feed;
    ws_sample around[2];
} tap;

struct ws_meter {
    ws_sample_reader samples;
    ws_slope slope;
    double zero;
    /* From `from` until `to`, the first `flowing` taps flow, and those before gave `done`. */
    int64_t from;
    int64_t to;
    size_t flowing;
    double done;
    size_t tap_count;
    tap taps[];
};

static bool is_gpu(const ws_feed *feed, const char *device) {
    const ws_channel_record *record = ws_file_channel(feed->file, feed->channel);
    return device ? *device && strcmp(record->device, device) == 0 : record->kind == WS_CHANNEL_GPU;
}

bool ws_meter_has_gpu(const ws_process *process, const char *device) {
    for (size_t i = 0; i < process->feeds->count; i++)
        if (is_gpu(&process->feeds->items[i], device))
            return true;
    return false;
}

static ws_meter *open_meter(const ws_process *process, bool all, const char *device) {
    const ws_feeds *feeds = process->feeds;
    ws_meter *meter = calloc(1, sizeof *meter + feeds->count * sizeof(tap));
    if (!meter)
        return NULL;
    meter->samples.most_pages = 2 * feeds->part_count + 2;
    for (size_t i = 0; i < feeds->count; i++)
        if (all || is_gpu(&feeds->items[i], device))
            meter->taps[meter->tap_count++].feed = &feeds->items[i];
    return meter;
}

ws_meter *ws_meter_open(const ws_process *process) { return open_meter(process, true, NULL); }

ws_meter *ws_meter_open_gpu(const ws_process *process, const char *device) {
    return open_meter(process, !device && !ws_meter_has_gpu(process, NULL), device);
}

static void find_flowing(ws_meter *meter, int64_t time) {
    meter->from = -WS_MAX_TIME;
    meter->to = WS_MAX_TIME;
    meter->flowing = 0;
    meter->done = 0;
    for (size_t i = 0; i < meter->tap_count; i++) {
        const ws_feed *feed = meter->taps[i].feed;
        if (time >= feed->to) {
            meter->done += feed->joules;
            meter->from = WS_MAX(meter->from, feed->to);
        } else if (time < feed->from) {
            meter->to = WS_MIN(meter->to, feed->from);
        } else {
            meter->from = WS_MAX(meter->from, feed->from);
            meter->to = WS_MIN(meter->to, feed->to);
            meter->taps[i] = meter->taps[meter->flowing];
            meter->taps[meter->flowing++] = (tap){.feed = feed};
        }
    }
}

ws_slope ws_meter_slope(ws_meter *meter, int64_t time) {
    if (time >= meter->slope.from && time < meter->slope.to)
        return meter->slope;
    if (time < meter->from || time >= meter->to)
        find_flowing(meter, time);
    ws_slope slope = {meter->from, meter->to, meter->done + meter->zero, 0};
    for (tap *each = meter->taps; each < meter->taps + meter->flowing; each++) {
        int64_t shift = each->feed->shift;
        if (time + shift < each->around[0].time || time + shift >= each->around[1].time)
            ws_samples_around(&meter->samples, each->feed->file, each->feed->channel, time + shift,
                              each->around);
        if (each->around[0].time > -WS_MAX_TIME)
            slope.from = WS_MAX(slope.from, each->around[0].time - shift);
        if (each->around[1].time < WS_MAX_TIME)
            slope.to = WS_MIN(slope.to, each->around[1].time - shift);
    }
    for (const tap *each = meter->taps; each < meter->taps + meter->flowing; each++) {
        const ws_sample *around = each->around;
        double rate =
            (around[1].joules - around[0].joules) / ((double)(around[1].time - around[0].time));
        double since = (double)(slope.from + each->feed->shift - WS_MAX(around[0].time, 0));
        slope.joules += each->feed->weight * (around[0].joules + rate * since - each->feed->base);
        slope.per_nanosecond += each->feed->weight * rate;
    }
    return meter->slope = slope;
}

double ws_meter_joules(ws_meter *meter, int64_t time) {
    time = WS_MIN(WS_MAX(time, 0), WS_LONGEST_RUN);
    ws_slope slope = ws_meter_slope(meter, time);
    return ws_slope_joules(&slope, time);
}

void ws_meter_set(ws_meter *meter, int64_t time, double joules) {
    meter->zero += joules - ws_meter_joules(meter, time);
    meter->slope = (ws_slope){0};
}

bool ws_meter_close(ws_meter *meter, wattspan_error *error) {
    bool sound = !meter || ws_sample_reader_close(&meter->samples, error);
    free(meter);
    return sound;
}
