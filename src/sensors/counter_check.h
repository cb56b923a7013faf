/* Stands between a sensor and its integrator, and finds out whether reading the energy counter
 * lowers it. Knows no clock and no thread.
 *
 * The counter is read fast at first, and compared with the power readings. If the two agree, it is
 * sound. If they do not, it is left alone for a while, and the power stands in. If it then runs
 * faster than before, reading disturbs it: from then on it is read rarely, and gives only the total
 * that the power readings are scaled to. A counter that is far below the power even so is not used.
 * Either way, the stretch that had been taken from the bad counter is mended: the integrator is
 * wound back, and given the power readings of that stretch instead. */
#pragma once

#include "sensors/counter_fit.h"
#include "sensors/history.h"
#include "sensors/integrator.h"

typedef enum ws_check_stage {
    WS_CHECK_UNDECIDED, /* read fast */
    WS_CHECK_SOUND,     /* read fast, and watched in case another program begins to disturb it */
    WS_CHECK_RESTING,   /* left alone, to see whether it speeds up */
    WS_CHECK_DISTURBED,
    WS_CHECK_LOW
} ws_check_stage;

/* What is known of the counter. A process that takes over the sensor starts from this. */
typedef struct ws_counter_verdict {
    ws_check_stage stage;
    double gain;       /* by which power readings are multiplied while they stand in */
    double fast_ratio; /* counter over power when it was read fast */
    double rare_ratio; /* and when it was read rarely; 0 if unknown */
} ws_counter_verdict;

/* Set the fields down to `verdict`, and zero the rest. */
typedef struct ws_counter_check {
    ws_integrator *integrator;
    /* The points after `time` are void. The next ones count from 0 J at `time`. It is given the
     * integrator's context. */
    void (*rewind)(void *context, int64_t time);
    bool may_mend;
    ws_counter_verdict verdict;

    double watts;
    ws_counter_fit fit;
    ws_counter_fit recent; /* its last few seconds, while undecided */
    int64_t doubtful_from; /* where a mend would begin */
    double fast_margin;
    uint64_t counter;
    int64_t counter_read_at;
    int64_t step;     /* between the counter's updates */
    double unpaid;    /* microjoules by which the total is behind a disturbed counter */
    ws_history power; /* the integral of the unbroken readings, in microjoules */
} ws_counter_check;

/* What the next reading is to fetch. */
unsigned ws_counter_check_wants(const ws_counter_check *check, int64_t time);

/* Takes the place of ws_integrator_take. */
void ws_counter_check_take(ws_counter_check *check, int64_t time, const ws_reading *reading);

/* The same, for first readings whose power is not to be compared with the counter. */
void ws_counter_check_pass(ws_counter_check *check, int64_t time, const ws_reading *reading);

/* Gives the verdict on a run that ends before the check does. Call before ws_integrator_finish. */
void ws_counter_check_conclude(ws_counter_check *check);

/* Takes the place of ws_integrator_describe. */
void ws_counter_check_describe(const ws_counter_check *check, ws_channel_record *channel);
