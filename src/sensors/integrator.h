/* Turns one sensor's readings into a running total of energy. Knows no clock and no thread. */
#pragma once

#include "sensors/backend.h"
#include "sensors/cadence.h"

typedef struct ws_integrator_point {
    int64_t time;
    double microjoules;
    int64_t missed; /* time for which the energy is unknown */
} ws_integrator_point;

typedef struct ws_integrator_power {
    int64_t since; /* the start of the unbroken readings; 0 before any */
    int64_t time;
    double watts;
    double earlier_watts; /* the level before this one */
    double least_watts;
    double most_watts;
    double microjoules;   /* the integral up to `time` */
    double at_last_point; /* and up to the last point */
    ws_cadence cadence;
} ws_integrator_power;

typedef struct ws_integrator_counter {
    uint64_t value;
    int64_t read_at;  /* 0 before any reading */
    int64_t moved_at; /* when it was first seen at `value` */
    bool overtaken; /* the total has gone on by power, so the counter's next growth is not added */
    uint64_t suspect; /* a value that cannot follow: a glitch, or a reset if the next agrees */
    int64_t suspect_at;
    double watts;  /* of its last step */
    double ahead;  /* microjoules that the total has already, and `value` has not */
    bool gave_gap; /* the finish has counted the time since `value` as missing */
    uint64_t steps;
    ws_cadence cadence;
} ws_integrator_counter;

/* Set the fields down to `context`, and zero the rest. Times are positive. */
typedef struct ws_integrator {
    int64_t period; /* between readings */
    int64_t window;
    uint64_t range;
    void (*emit)(void *context, ws_integrator_point point);
    void *context;

    ws_integrator_point last; /* held back, so that the finish can stretch it; time 0 before any */
    int64_t emitted_at;
    int64_t read_at;
    ws_integrator_power power;
    ws_integrator_counter counter;
    struct {
        int64_t time;
        double counter_microjoules;
        double power_microjoules;
    } compared;
    bool has_reset;
    bool has_frozen;
} ws_integrator;

/* `reading` has a counter, a power or both. */
void ws_integrator_take(ws_integrator *integrator, int64_t time, const ws_reading *reading);

/* What another integrator needs in order to go on from the last point with no gap. */
typedef struct ws_integrator_handover {
    bool has_counter;
    uint64_t counter;
    double ahead; /* microjoules that the last point has, and `counter` has not */
    double watts; /* 0 if there is no power reading */
} ws_integrator_handover;

ws_integrator_handover ws_integrator_hand_over(const ws_integrator *integrator);

/* Forgets all readings, and goes on from `point`, which it will emit. */
void ws_integrator_resume(ws_integrator *integrator, ws_integrator_point point,
                          const ws_integrator_handover *handover);

/* Goes on from the last point by power readings, until it is given a counter again. */
void ws_integrator_drop_counter(ws_integrator *integrator);

/* Emits the point that is held back. */
void ws_integrator_flush(ws_integrator *integrator);

/* Energy is unknown between power readings that are further apart than this. */
int64_t ws_integrator_longest_gap(const ws_integrator *integrator);

/* Brings the total up to `time`. A last reading, if there was one, is no earlier than that. */
void ws_integrator_finish(ws_integrator *integrator, int64_t time);

/* Fills in the resolution, the COUNTER flag, and the joules by counter and by power. */
void ws_integrator_describe(const ws_integrator *integrator, ws_channel_record *channel);
