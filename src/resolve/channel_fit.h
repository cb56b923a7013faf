/* Resolves the timers on one channel: finds the sensor's response, fits, and decides whether the
 * fit is to be trusted. */
#pragma once

#include "resolve/timer_watts.h"

enum { WS_MOST_RESPONSES = 9 };

/* The responses that explain a channel about equally well, the best first. */
typedef struct ws_responses {
    ws_fit fits[WS_MOST_RESPONSES];
    size_t count;
    double period;
    double rise; /* milliseconds by which slowly changing power may have misled them */
} ws_responses;

typedef struct ws_channel_fit {
    ws_refusal refusal;
    /* By timer of the activity. After WS_REFUSED_POOR_FIT these still bound how far the timers
     * differ, if the sensor is a fast one. */
    ws_watts watts[WS_MOST_RESOLVED];
    ws_refusal doubts[WS_MOST_RESOLVED]; /* what makes up most of each margin */
} ws_channel_fit;

/* `known` holds the responses of a channel of the same kind, or none. They are tried first, which
 * saves the search, and are replaced after a search that ends well. False if out of memory. */
bool ws_fit_channel(const ws_activity *activity, const ws_ticks *ticks, ws_responses *known,
                    ws_channel_fit *result);
