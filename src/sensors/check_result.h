/* What the readings of `wattspan sensors --check` say of a sensor. Knows no clock and no thread. */
#pragma once

#include "sensors/check_readings.h"

typedef enum ws_check_outcome {
    WS_CHECK_GOOD,
    WS_CHECK_UNSURE, /* the counter may be disturbed, but the load varied too much to tell */
    WS_CHECK_DISTURBED,
    WS_CHECK_BELOW_POWER,
    WS_CHECK_FROZEN,
    WS_CHECK_UNREADABLE,
    WS_CHECK_HUNG
} ws_check_outcome;

/* A figure that is not known is NAN. */
typedef struct ws_check_result {
    double counter_call_seconds; /* medians */
    double power_call_seconds;
    double update_seconds;
    double counter_kept;
    double counter_over_power;
    ws_check_outcome outcome;
    const char *failure; /* of the last call that failed, or NULL */
} ws_check_result;

ws_check_result ws_check_result_of(const ws_checked_sensor *checked);
