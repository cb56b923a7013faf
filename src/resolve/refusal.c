#include "resolve/refusal.h"

#include <stddef.h>

static const struct {
    const char *reason;
    const char *advice;
} texts[WS_REFUSAL_COUNT] = {
    [WS_REFUSED_NO_READINGS] = {"no energy readings", NULL},
    [WS_REFUSED_PARTIAL] = {"too many readings are missing", NULL},
    [WS_REFUSED_ESTIMATE] = {"energy is only estimated", NULL},
    [WS_REFUSED_SHORT_RUN] = {"the run is too short", "A longer run would help."},
    [WS_REFUSED_SLOW_SENSOR] = {"the sensor averages over too long",
                                "Use coarser timers, or readings of instant power or of an energy "
                                "counter, 20 ms apart."},
    [WS_REFUSED_IRREGULAR] = {"the sensor's updates are irregular",
                              "Readings that are 20 ms apart or less would help."},
    [WS_REFUSED_STEADY] = {"power hardly varies", NULL},
    [WS_REFUSED_LOCKED] = {"the loop is locked to the sensor",
                           "A step that is a few percent longer or shorter would help."},
    [WS_REFUSED_POOR_FIT] = {"power does not follow the timers",
                             "Timers around all the work, or coarser ones, would help."},
    [WS_REFUSED_UNEVEN] = {"power is too uneven within calls",
                           "A timer for each kind of work would help."},
    [WS_REFUSED_GRADUAL] = {"power changes too gradually", "Coarser timers would help."},
    [WS_REFUSED_DELAYED] = {"the readings are out of step with the timers",
                            "If they are a log's, check its clock, and log every 20 ms or faster."},
    [WS_REFUSED_FOLDED] = {"calls were folded", "Fewer or coarser timers would help."},
    [WS_REFUSED_UNSYNCHRONISED] = {"not synchronised with the GPU",
                                   "Give timers of GPU work sync=\"event\"."},
    [WS_REFUSED_SHORT_CALLS] = {"calls are too short", "Coarser timers would help."},
    [WS_REFUSED_FEW_CALLS] = {"too few calls", "A longer run would help."},
    [WS_REFUSED_MINOR] = {"too small a part of the run", "Fewer or coarser timers would help."},
    [WS_REFUSED_OTHER_RANK] = {"its rank was not examined", "Ask for it with --rank."},
    [WS_REFUSED_OVERLAP] = {"other timers run at the same time", NULL},
    [WS_REFUSED_UNCERTAIN] = {"too uncertain", "A longer run or coarser timers would help."},
    [WS_REFUSED_LONG_CALLS] = {"calls are long enough for the sensor", NULL},
};

const char *ws_refusal_reason(ws_refusal refusal) { return texts[refusal].reason; }

const char *ws_refusal_advice(ws_refusal refusal) { return texts[refusal].advice; }
