/* How many steps a run took, going by the steps of its scalars. docs/counting.md has the rule. */
#pragma once

#include "reader/stored_run.h"

typedef enum ws_step_source {
    WS_STEPS_NONE,
    WS_STEPS_COUNTED,  /* the unit `steps` */
    WS_STEPS_POINTS,   /* scalars that gave no step: the most points under one key */
    WS_STEPS_DISTANCE, /* the steps that the key with most points covers */
} ws_step_source;

typedef struct ws_steps {
    double count;
    ws_step_source source;
} ws_steps;

/* False if out of memory. */
bool ws_logged_steps(const ws_run *run, ws_steps *steps);
