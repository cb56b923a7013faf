/* Why a timer's watts could not be resolved, and what the user can do about it. */
#pragma once

typedef enum ws_refusal {
    WS_NOT_REFUSED,

    /* Of a whole process. */
    WS_REFUSED_NO_READINGS,
    WS_REFUSED_PARTIAL,
    WS_REFUSED_ESTIMATE,
    WS_REFUSED_SHORT_RUN,
    WS_REFUSED_SLOW_SENSOR,
    WS_REFUSED_IRREGULAR,
    WS_REFUSED_STEADY,
    WS_REFUSED_LOCKED,
    WS_REFUSED_POOR_FIT,
    WS_REFUSED_UNEVEN,
    WS_REFUSED_GRADUAL,
    WS_REFUSED_DELAYED,
    WS_REFUSED_FOLDED,

    /* Of one timer. */
    WS_REFUSED_UNSYNCHRONISED,
    WS_REFUSED_SHORT_CALLS,
    WS_REFUSED_FEW_CALLS,
    WS_REFUSED_MINOR,
    WS_REFUSED_OTHER_RANK,
    WS_REFUSED_OVERLAP,
    WS_REFUSED_UNCERTAIN,
    WS_REFUSED_LONG_CALLS, /* no fault: the sensor resolves such calls by itself */

    WS_REFUSAL_COUNT
} ws_refusal;

/* A few words. NULL for WS_NOT_REFUSED. */
const char *ws_refusal_reason(ws_refusal refusal);

/* One sentence, or NULL where there is nothing to try. */
const char *ws_refusal_advice(ws_refusal refusal);
