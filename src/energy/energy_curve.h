/* A process's part of the counted energy, as a running total at any time on its clock. */
#pragma once

#include "energy/slopes.h"

#include <math.h>

/* Only what the inline functions need: the slope in hand, and the last of its batch. */
typedef struct ws_energy_curve {
    const ws_slope *slope;
    const ws_slope *last;
} ws_energy_curve;

/* It lasts until the run is refreshed. NULL if out of memory. */
ws_energy_curve *ws_energy_curve_open(const ws_process *process);

/* These two are false if a file could not be read meanwhile. */
bool ws_energy_curve_is_sound(ws_energy_curve *curve);
bool ws_energy_curve_close(ws_energy_curve *curve, wattspan_error *error);

/* If not, no joules in a stretch of time may mean no readings. */
static inline bool ws_is_metered_throughout(const ws_process *process) {
    bool closed = process->status == WS_STATUS_FINISHED || process->status == WS_STATUS_FAILED;
    return closed && process->coverage >= 1;
}

/* Joules to show for some time of a process: NAN where none may mean that there are no readings. */
static inline double ws_known_joules(const ws_process *process, double joules) {
    if (ws_is_metered_throughout(process))
        return joules > 0 ? joules : 0;
    return joules > (process->sources ? process->joules * 1e-14 : 0) ? joules : NAN;
}

/* Whether the process has counted readings of this GPU. */
bool ws_has_gpu_readings(const ws_process *process, const char *device);

/* A curve of that GPU alone. With NULL, of all its GPUs, or of everything if it has none. */
ws_energy_curve *ws_energy_curve_open_gpu(const ws_process *process, const char *device);

const ws_slope *ws_energy_curve_seek(ws_energy_curve *curve, int64_t time);

/* The piece at a time from 0 to WS_LONGEST_RUN. It lasts until the next call on the curve. Cheapest
 * for times in order. */
static inline const ws_slope *ws_energy_curve_slope(ws_energy_curve *curve, int64_t time) {
    const ws_slope *slope = curve->slope;
    if (WS_UNLIKELY(time < slope->from || time >= curve->last->to))
        return ws_energy_curve_seek(curve, time);
    while (time >= slope->to)
        slope++;
    return curve->slope = slope;
}

static inline double ws_slope_joules(const ws_slope *slope, int64_t time) {
    return slope->joules + slope->per_nanosecond * (double)(time - slope->from);
}

/* Joules from time 0. */
static inline double ws_energy_curve_joules(ws_energy_curve *curve, int64_t time) {
    time = WS_MIN(WS_MAX(time, 0), WS_LONGEST_RUN);
    return ws_slope_joules(ws_energy_curve_slope(curve, time), time);
}

/* The joules from `since`, when the total was `since_joules`, to a time within the slope. Within
 * one slope it multiplies rather than subtracts, which keeps a short span's digits. */
static inline double ws_slope_joules_since(const ws_slope *slope, int64_t since,
                                           double since_joules, int64_t time) {
    if (since >= slope->from)
        return slope->per_nanosecond * (double)(time - since);
    double joules = ws_slope_joules(slope, time) - since_joules;
    return joules > 0 ? joules : 0;
}

/* Moves the zero, so that the curve reads `joules` at `time`. */
void ws_energy_curve_set(ws_energy_curve *curve, int64_t time, double joules);
