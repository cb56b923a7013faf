/* Levels that are sampled about once a second beside the energy. They are not added up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum ws_gauge {
    WS_GAUGE_UTILIZATION, /* thousandths of the time in which a kernel ran */
    WS_GAUGE_MEMORY,      /* bytes in use */
    WS_GAUGE_CLOCK,       /* MHz */
    WS_GAUGE_TEMPERATURE, /* degrees Celsius */
    WS_GAUGE_THROTTLE,    /* why the clock is held down: NVML's bits of clock event reasons */
    WS_GAUGE_CORES,       /* thousandths of a busy core, since the record before */
    WS_GAUGE_COUNT
} ws_gauge;

enum {
    WS_THROTTLE_POWER_LIMIT = 0x4, /* normal under load */
    WS_THROTTLE_HEAT = 0x20 | 0x40,
    WS_THROTTLE_HARDWARE = 0x8 | 0x80 /* a slowdown by the hardware, or the power supply's brake */
};

typedef struct ws_gauge_record {
    uint64_t source; /* a channel's id plus 1; 0 for the process and its workers */
    uint64_t time;
    int64_t step;   /* the run's latest */
    uint64_t known; /* a bit for each ws_gauge */
    uint64_t values[WS_GAUGE_COUNT];
} ws_gauge_record;

static inline void ws_gauge_set(ws_gauge_record *record, ws_gauge gauge, uint64_t value) {
    record->known |= 1U << gauge;
    record->values[gauge] = value;
}

static inline bool ws_gauge_is_known(const ws_gauge_record *record, ws_gauge gauge) {
    return record->known >> gauge & 1;
}
