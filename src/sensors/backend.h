/* What a back end implements. The sampler calls it on threads of its own, holding no lock, so any
 * call may hang. One sensor is never read by two threads at once. */
#pragma once

#include "format/records.h"
#include "sensors/settings.h"

enum { WS_DEVICE_BYTES = 96, WS_MODEL_BYTES = 96, WS_SENTENCE_BYTES = 1024 };

typedef struct ws_backend ws_backend;

typedef struct ws_sensor {
    char name[48];
    char device[WS_DEVICE_BYTES];
    char inside[WS_DEVICE_BYTES];
    char model[WS_MODEL_BYTES];
    ws_channel_kind kind;
    unsigned flags;              /* of a channel; UNCOUNTED only where it never counts */
    const ws_backend *yields_to; /* it overlaps that back end's sensors, which count instead */
    const ws_backend *includes;  /* it contains that back end's sensors, and counts instead */
    double limit_watts;
    double max_limit_watts;
    uint64_t range; /* microjoules at which the counter wraps; 0 if unknown */
    int64_t window; /* over which the power is a mean; 0 if none is known */
    bool is_module; /* it measures a GPU together with the Grace CPU beside it */
    bool is_split;  /* by MIG */
    unsigned mode;  /* the back end's own note of how it reads this sensor */
} ws_sensor;

/* The fields of a sensor that `describe` may change. Plain data, for other processes. */
typedef struct ws_sensor_details {
    char model[WS_MODEL_BYTES];
    double limit_watts;
    double max_limit_watts;
    int64_t window;
    bool is_module;
    bool is_split;
    unsigned mode;
} ws_sensor_details;

ws_sensor_details ws_sensor_details_of(const ws_sensor *sensor);
void ws_sensor_set_details(ws_sensor *sensor, const ws_sensor_details *details);

typedef struct ws_reading {
    bool has_counter;
    bool has_power;
    uint64_t microjoules;
    double watts;
    const char *failure; /* with neither: why, in words that outlast the call */
} ws_reading;

/* What a reading is to fetch. A back end may give more where that costs and disturbs nothing. */
enum { WS_READ_COUNTER = 1, WS_READ_POWER = 2 };

/* Why a back end gives nothing, or less than it might. */
typedef struct ws_sensor_problem {
    const char *backend;
    const char *cause;
    const char *fix; /* a shell command, or empty */
    bool absent;     /* there is no such hardware, so a run's report need not mention it */
} ws_sensor_problem;

/* One back end's look for sensors. The caller sets all but `shared`. */
typedef struct ws_search ws_search;
struct ws_search {
    const ws_backend *backend;
    const ws_sensor_settings *settings;
    void (*found)(ws_search *search, const ws_sensor *sensor, const void *state, size_t size);
    void (*problem)(ws_search *search, const ws_sensor_problem *problem);
    void *shared; /* the back end's own; if set, `close` gets it */
};

/* `state` is copied, and the copy is what `read` and `describe` get. */
void ws_search_found(ws_search *search, const ws_sensor *sensor, const void *state, size_t size);

/* There is hardware that cannot be read. `fix` is a shell command, or "". */
void ws_search_problem(ws_search *search, const char *fix, const char *format, ...) WS_PRINTF(3, 4);

/* There is no such hardware. */
void ws_search_absent(ws_search *search, const char *format, ...) WS_PRINTF(2, 3);

struct ws_backend {
    const char *name;
    bool may_cover_cpu;
    bool estimates; /* runs only on request, and only where no sensor covers the CPU */
    void (*search)(ws_search *search);
    ws_reading (*read)(void *state, unsigned wanted);
    /* Optional: fills in what may change or may hang. Called early, last, and now and then. */
    void (*describe)(void *state, ws_sensor *sensor);
    /* Optional: takes what another process has found out, in place of a first `describe`. It must
     * not call the driver. */
    void (*adopt)(void *state, const ws_sensor_details *details);
    /* Optional: sets the gauges that it can read. */
    void (*read_gauges)(void *state, ws_gauge_record *gauges);
    void (*close)(void *shared);
};

extern const ws_backend ws_backend_nvml, ws_backend_rapl, ws_backend_hwmon, ws_backend_estimate;

enum { WS_BACKEND_COUNT = 4 };
extern const ws_backend *const ws_backends[WS_BACKEND_COUNT];
