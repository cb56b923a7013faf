/* What one process may record. Writers keep within these; readers take more for damage. */
#pragma once

#include <float.h>
#include <stdbool.h>

enum {
    WS_MAX_NAME_BYTES = 1024,
    WS_MAX_TIMERS = 1 << 16,
    WS_MAX_KEYS = 1 << 16,
    WS_MAX_UNITS = 256,
    WS_MAX_PLACES = 1 << 18,
    WS_MAX_DEPTH = 256,
    WS_MAX_OPEN_SPANS = 1 << 14, /* on one track */
    WS_MAX_CHANNELS = 1024,
    WS_MAX_SITES = 1 << 14,
    WS_MAX_FACTS = 256,
    WS_MAX_METADATA_BYTES = 1 << 16,
    WS_MAX_CONFIG_BYTES = 1 << 20, /* also of tags, and of notes */
    WS_MAX_RANKS = 1 << 24
};

/* Times and durations stay below this (73 years), so that sums of a few cannot overflow. */
#define WS_MAX_TIME (INT64_C(1) << 61)

/* An amount of work is a finite number from 0 up. */
static inline bool ws_is_amount(double amount) { return amount >= 0 && amount <= DBL_MAX; }
