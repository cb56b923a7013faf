/* Slopes are made in batches, which grow while they are asked for in order. Once they are full
 * size, a spare thread makes the next one meanwhile. */
#include "energy/energy_curve.h"

#include "support/background.h"

#include <stdlib.h>

enum { MOST_IN_BATCH = 1 << 8, MOST_IN_BACKGROUND_BATCH = 1 << 14 };

typedef struct slope_batch {
    ws_slope *slopes;
    size_t count;
    size_t capacity;
} slope_batch;

typedef struct curve_state {
    ws_energy_curve at; /* first, so that each is the other's address */
    double zero;
    slope_batch batch;
    ws_slope single;       /* stands in for a batch, and holds a slope from before the batch */
    ws_slope_maker behind; /* makes those, so that the other keeps its place */
    bool has_spare_thread;
    ws_background *background;
    char apart[64]; /* the rest is the spare thread's, and shares no cache line with the above */
    ws_slope_maker ahead;
    slope_batch next;
    int64_t next_time;
    const ws_channel_share *shares[];
} curve_state;

static const ws_slope no_slope;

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
    curve_state *curve = calloc(1, sizeof *curve + energy->share_count * sizeof *curve->shares);
    if (!curve)
        return NULL;
    ws_slope_maker maker = {.shares = curve->shares, .samples.most_pages = 2};
    for (size_t i = 0; i < energy->share_count; i++) {
        const ws_channel_share *share = &energy->shares[i];
        if (!all && !is_gpu(share, device))
            continue;
        bool new_file =
            !maker.share_count || share->file != curve->shares[maker.share_count - 1]->file;
        maker.samples.most_pages += new_file ? 2 : 0;
        curve->shares[maker.share_count++] = share;
    }
    maker.samples.most_pages = WS_MIN(maker.samples.most_pages, 2 * energy->use_count + 2);
    curve->at.slope = curve->at.last = &no_slope;
    curve->ahead = curve->behind = maker;
    curve->has_spare_thread = process->file->has_spare_thread;
    return &curve->at;
}

ws_energy_curve *ws_energy_curve_open(const ws_process *process) {
    return open_curve(process, true, NULL);
}

ws_energy_curve *ws_energy_curve_open_gpu(const ws_process *process, const char *device) {
    return open_curve(process, !device && !ws_has_gpu_readings(process, NULL), device);
}

static size_t make(ws_slope_maker *maker, double zero, int64_t time, ws_slope *slopes,
                   size_t most) {
    size_t count = ws_make_slopes(maker, time, slopes, most);
    for (size_t i = 0; zero != 0 && i < count; i++)
        slopes[i].joules += zero;
    return count;
}

static void make_next_batch(void *context) {
    curve_state *curve = context;
    curve->next.count = make(&curve->ahead, curve->zero, curve->next_time, curve->next.slopes,
                             curve->next.capacity);
}

static void start_next_batch(curve_state *curve) {
    curve->next_time = curve->batch.slopes[curve->batch.count - 1].to;
    if (curve->batch.count < MOST_IN_BACKGROUND_BATCH || curve->next_time > WS_LONGEST_RUN ||
        !WS_RESERVE(curve->next.slopes, curve->next.capacity, MOST_IN_BACKGROUND_BATCH))
        return;
    if (!curve->background)
        curve->background = ws_background_open(make_next_batch, curve);
    if (curve->background)
        ws_background_start(curve->background);
}

/* Replaces the batch with one that holds `time`, which is after it. False if out of memory. */
static bool move_batch(curve_state *curve, int64_t time) {
    slope_batch *batch = &curve->batch;
    if (curve->background && ws_background_wait(curve->background) &&
        time < curve->next.slopes[curve->next.count - 1].to) {
        slope_batch used = *batch;
        *batch = curve->next;
        curve->next = used;
    } else {
        const ws_slope *last = batch->count ? &batch->slopes[batch->count - 1] : &no_slope;
        bool in_order = batch->count && time - last->to <= last->to - batch->slopes[0].from;
        size_t most = curve->has_spare_thread ? MOST_IN_BACKGROUND_BATCH : MOST_IN_BATCH;
        size_t wanted = in_order ? WS_MIN(2 * batch->count, most) : 2;
        if (!WS_RESERVE(batch->slopes, batch->capacity, wanted))
            return false;
        batch->count = make(&curve->ahead, curve->zero, time, batch->slopes, wanted);
    }
    start_next_batch(curve);
    return true;
}

const ws_slope *ws_energy_curve_seek(ws_energy_curve *at, int64_t time) {
    curve_state *curve = (curve_state *)at;
    const slope_batch *batch = &curve->batch;
    bool is_before = batch->count && time < batch->slopes[0].from;
    bool is_after = !batch->count || time >= batch->slopes[batch->count - 1].to;
    if (is_before || (is_after && !move_batch(curve, time))) {
        if (time < curve->single.from || time >= curve->single.to)
            make(&curve->behind, curve->zero, time, &curve->single, 1);
        return &curve->single;
    }
    size_t low = 0;
    for (size_t high = batch->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(batch->slopes[middle].from <= time ? &low : &high) = middle;
    }
    at->last = &batch->slopes[batch->count - 1];
    return at->slope = &batch->slopes[low];
}

void ws_energy_curve_set(ws_energy_curve *at, int64_t time, double joules) {
    curve_state *curve = (curve_state *)at;
    double change = joules - ws_energy_curve_joules(at, time);
    if (curve->background)
        ws_background_wait(curve->background);
    curve->zero += change;
    curve->batch.count = 0;
    curve->single = no_slope;
    at->slope = at->last = &no_slope;
}

bool ws_energy_curve_is_sound(ws_energy_curve *at) {
    curve_state *curve = (curve_state *)at;
    if (curve->background)
        ws_background_wait(curve->background);
    return !curve->ahead.samples.error.code && !curve->behind.samples.error.code;
}

bool ws_energy_curve_close(ws_energy_curve *at, wattspan_error *error) {
    curve_state *curve = (curve_state *)at;
    if (!curve)
        return true;
    ws_background_close(curve->background);
    bool ok = ws_slope_maker_close(&curve->ahead, error);
    ok &= ws_slope_maker_close(&curve->behind, error);
    free(curve->batch.slopes);
    free(curve->next.slopes);
    free(curve);
    return ok;
}
