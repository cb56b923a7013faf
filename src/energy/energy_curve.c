#include "energy/energy_curve.h"

#include "energy/device_shares.h"
#include "format/limits.h"

#include <stdlib.h>

typedef struct share_cursor {
    const ws_channel_share *share;
    ws_sample around[2];
} share_cursor;

struct ws_energy_curve {
    ws_sample_reader samples;
    ws_slope slope;
    double zero;
    /* From `from` until `to`, the first `active` cursors flow, and those before gave `done`. */
    int64_t from;
    int64_t to;
    size_t active;
    double done;
    size_t cursor_count;
    share_cursor cursors[];
};

static bool is_gpu(const ws_channel_share *share, const char *device) {
    const ws_channel_record *record = ws_file_channel(share->file, share->channel);
    return device ? *device && strcmp(record->device, device) == 0 : record->kind == WS_CHANNEL_GPU;
}

bool ws_has_gpu_readings(const ws_process *process, const char *device) {
    for (size_t i = 0; i < process->energy->share_count; i++)
        if (is_gpu(&process->energy->shares[i], device))
            return true;
    return false;
}

static ws_energy_curve *open_curve(const ws_process *process, bool all, const char *device) {
    const ws_process_energy *energy = process->energy;
    ws_energy_curve *curve = calloc(1, sizeof *curve + energy->share_count * sizeof(share_cursor));
    if (!curve)
        return NULL;
    curve->samples.most_pages = 2 * energy->use_count + 2;
    for (size_t i = 0; i < energy->share_count; i++)
        if (all || is_gpu(&energy->shares[i], device))
            curve->cursors[curve->cursor_count++].share = &energy->shares[i];
    return curve;
}

ws_energy_curve *ws_energy_curve_open(const ws_process *process) {
    return open_curve(process, true, NULL);
}

ws_energy_curve *ws_energy_curve_open_gpu(const ws_process *process, const char *device) {
    return open_curve(process, !device && !ws_has_gpu_readings(process, NULL), device);
}

static void find_active(ws_energy_curve *curve, int64_t time) {
    curve->from = -WS_MAX_TIME;
    curve->to = WS_MAX_TIME;
    curve->active = 0;
    curve->done = 0;
    for (size_t i = 0; i < curve->cursor_count; i++) {
        const ws_channel_share *share = curve->cursors[i].share;
        if (time >= share->to) {
            curve->done += share->joules;
            curve->from = WS_MAX(curve->from, share->to);
        } else if (time < share->from) {
            curve->to = WS_MIN(curve->to, share->from);
        } else {
            curve->from = WS_MAX(curve->from, share->from);
            curve->to = WS_MIN(curve->to, share->to);
            curve->cursors[i] = curve->cursors[curve->active];
            curve->cursors[curve->active++] = (share_cursor){.share = share};
        }
    }
}

const ws_slope *ws_energy_curve_slope(ws_energy_curve *curve, int64_t time) {
    if (time >= curve->slope.from && time < curve->slope.to)
        return &curve->slope;
    if (time < curve->from || time >= curve->to)
        find_active(curve, time);
    ws_slope slope = {curve->from, curve->to, curve->done + curve->zero, 0};
    for (share_cursor *each = curve->cursors; each < curve->cursors + curve->active; each++) {
        int64_t shift = each->share->shift;
        if (time + shift < each->around[0].time || time + shift >= each->around[1].time)
            ws_samples_around(&curve->samples, each->share->file, each->share->channel,
                              time + shift, each->around);
        if (each->around[0].time > -WS_MAX_TIME)
            slope.from = WS_MAX(slope.from, each->around[0].time - shift);
        if (each->around[1].time < WS_MAX_TIME)
            slope.to = WS_MIN(slope.to, each->around[1].time - shift);
    }
    for (const share_cursor *each = curve->cursors; each < curve->cursors + curve->active; each++) {
        const ws_sample *around = each->around;
        double rate =
            (around[1].joules - around[0].joules) / ((double)(around[1].time - around[0].time));
        double since = (double)(slope.from + each->share->shift - WS_MAX(around[0].time, 0));
        slope.joules += each->share->weight * (around[0].joules + rate * since - each->share->base);
        slope.per_nanosecond += each->share->weight * rate;
    }
    curve->slope = slope;
    return &curve->slope;
}

double ws_energy_curve_joules(ws_energy_curve *curve, int64_t time) {
    time = WS_MIN(WS_MAX(time, 0), WS_LONGEST_RUN);
    return ws_slope_joules(ws_energy_curve_slope(curve, time), time);
}

void ws_energy_curve_set(ws_energy_curve *curve, int64_t time, double joules) {
    curve->zero += joules - ws_energy_curve_joules(curve, time);
    curve->slope = (ws_slope){0};
}

bool ws_energy_curve_close(ws_energy_curve *curve, wattspan_error *error) {
    bool ok = !curve || ws_sample_reader_close(&curve->samples, error);
    free(curve);
    return ok;
}
