/* Everything in a run file but spans. Times are nanoseconds since the process opened the run.
 * Strings are never NULL once decoded, and point into the frame. */
#pragma once

#include "format/gauges.h"
#include "support/varint.h"

typedef enum ws_record_kind {
    WS_RECORD_PROCESS = 1,
    WS_RECORD_TIMER,
    WS_RECORD_KEY,
    WS_RECORD_PLACE,
    WS_RECORD_SCALAR,
    WS_RECORD_SUM,
    WS_RECORD_TALLY,
    WS_RECORD_CHANNEL,
    WS_RECORD_SAMPLE,
    WS_RECORD_NOTE,
    WS_RECORD_PULSE,
    WS_RECORD_GAUGES,
    /* From here on, kinds that earlier releases skip. */
    WS_RECORD_UNIT = 0x80,
    WS_RECORD_WORK,
    WS_RECORD_WORK_TALLY,
    WS_RECORD_SITE = 0x90,
    WS_RECORD_FACT,
} ws_record_kind;

typedef enum ws_role {
    WS_ROLE_RANK,
    WS_ROLE_HELPER, /* init(job=...) */
    WS_ROLE_WRAPPER /* `wattspan run` */
} ws_role;

/* Who wrote the file. */
typedef struct ws_process_record {
    uint64_t version;
    const char *run_id;
    const char *project;
    const char *run_name;
    const char *job;
    uint64_t role;
    uint64_t rank;
    uint64_t world_size;
    const char *shared_key; /* the launcher's id for the job, alike on all hosts; or empty */
    const char *local_key;  /* the launcher's process on this host */
    uint64_t restart;       /* the launcher's count of restarts and requeues */
    const char *host;
    const char *pid_space; /* boot id and pid namespace: where `pid` means this process */
    uint64_t pid;
    uint64_t pid_started; /* field 22 of /proc/PID/stat, which tells a reused pid */
    int64_t start_wall;   /* Unix nanoseconds at time 0 */
    int64_t utc_offset;   /* seconds east, at the start */
    const char *zone;     /* IANA name, or empty */
    uint64_t energy;      /* enum wattspan_energy */
    const char *timing_prefix;
    const char *system_prefix;
    const char *config_json;
    const char *tags_json;
    const char *notes;
} ws_process_record;

enum ws_timer_flag {
    WS_TIMER_ACCUMULATE = 1,
    WS_TIMER_ALL_RANKS = 2,
    WS_TIMER_SYNC = 4,  /* waits for the GPU at both ends */
    WS_TIMER_EVENTS = 8 /* asked for GPU events */
};

enum ws_unit_flag {
    WS_UNIT_AUTOMATIC = 1 /* counted by wattspan; the user's unit of the same name replaces it */
};

/* A timer, a scalar's key or a unit of work. Each kind is numbered from 0. */
typedef struct ws_name_record {
    uint64_t id;
    uint64_t flags;
    const char *name;
} ws_name_record;

/* A place in the call tree, numbered from 1; parent 0 is the root. A parent's id is below its
 * children's. Two ids may name one path. */
typedef struct ws_place_record {
    uint64_t id;
    uint64_t parent;
    uint64_t timer;
} ws_place_record;

typedef struct ws_scalar_record {
    uint64_t key;
    int64_t step;
    uint64_t time;
    double value;
} ws_scalar_record;

/* One flush of an accumulating timer. `time` is its first span's start. */
typedef struct ws_sum_record {
    uint64_t timer;
    int64_t step;
    uint64_t time;
    uint64_t total;
    uint64_t calls;
} ws_sum_record;

/* Calls that are in no spans frame, as only their count and total are known. All are dropped. */
typedef struct ws_tally_record {
    uint64_t place;
    uint64_t time; /* when they were written */
    uint64_t calls;
    uint64_t total;
} ws_tally_record;

/* All that the process has counted in one unit, inside spans or not. The greatest total holds. */
typedef struct ws_work_record {
    uint64_t unit;
    uint64_t time; /* of the latest count in `total` */
    double total;
} ws_work_record;

/* Work that was counted in a place's spans, and is in no spans frame. */
typedef struct ws_work_tally_record {
    uint64_t place;
    uint64_t unit;
    uint64_t time; /* when it was written */
    double amount;
} ws_work_tally_record;

/* The timer from a process's start to its first other span, where time 0 is that start. */
#define WS_STARTUP_TIMER "startup"

/* Adds to the time for which the main thread was sampled at one line of the user's code. */
typedef struct ws_site_record {
    uint64_t place; /* of the innermost open span, or 0 */
    uint64_t early; /* 1 before the first span: the time is start-up's, if that has a span */
    uint64_t total;
    uint64_t line;
    const char *function;
    const char *file;
} ws_site_record;

/* The key of the fact that a process had automatic timers, or was `wattspan run --auto`. */
#define WS_FACT_AUTO "auto"

/* Something that the automatic timers saw, such as a DataLoader's setting. The last one holds. */
typedef struct ws_fact_record {
    const char *key;
    const char *value;
} ws_fact_record;

typedef enum ws_channel_kind {
    WS_CHANNEL_OTHER,
    WS_CHANNEL_GPU,
    WS_CHANNEL_CPU,
    WS_CHANNEL_MEMORY,
    WS_CHANNEL_PLATFORM /* a board, module or node, with its processors */
} ws_channel_kind;

enum ws_channel_flag {
    WS_CHANNEL_ESTIMATED = 1,
    WS_CHANNEL_UNCOUNTED = 2,   /* another channel includes or repeats it */
    WS_CHANNEL_COUNTER = 4,     /* from an energy counter rather than integrated power */
    WS_CHANNEL_PER_PROCESS = 8, /* the energy of this process and its children, not of a device */
    WS_CHANNEL_FOLLOWED = 16,   /* another process of its group reads it, and stores the samples */
    WS_CHANNEL_MODULE = 32,     /* a GPU whose readings include the Grace CPU beside it */
    WS_CHANNEL_IN_MODULE = 64   /* any such GPU includes it */
};

typedef enum ws_counter_fault {
    WS_COUNTER_SOUND,
    WS_COUNTER_DISTURBED, /* fast reading lowered it: it gave the total, and the power the shape */
    WS_COUNTER_LOW        /* over 10% below the power, which was used instead */
} ws_counter_fault;

/* A source of readings, numbered from 0. Written again as its figures change; the last holds. */
typedef struct ws_channel_record {
    uint64_t id;
    const char *name;   /* short, for people and scalar keys: "gpu0", "package-0" */
    const char *device; /* alike for all processes of a host that read it: a UUID, or a zone */
    const char *inside; /* the `device` of the channel that contains it, or empty */
    const char *model;
    const char *backend; /* "nvml", "rapl", "hwmon", "estimate" */
    uint64_t kind;
    uint64_t flags;
    double limit_watts;     /* in force; 0 if unknown */
    double max_limit_watts; /* the highest that can be set; 0 if unknown */
    uint64_t resolution;    /* the longest of sampling period, update period and averaging window */
    uint64_t samples;
    uint64_t late;
    uint64_t failed;
    double counter_joules; /* these two, over the same stretches, where the device offers both */
    double power_joules;
    /* Alike for the processes of a host that read each device once between them. 0 for a log, an
     * estimate, and in format 1. */
    uint64_t group;
    int64_t first_tick;      /* the host's cycle counter, or its monotonic clock, at time 0 */
    double tick_nanoseconds; /* these two relate the times of a group's processes */
    /* The time of its first sample, if it goes on from another reader's or mends a stretch. From
     * then on it replaces the channels of its device that have a lower id in the same file. */
    uint64_t since;
    uint64_t counter_fault; /* ws_counter_fault */
    double fast_ratio;      /* with a fault: counter over power, while it was read fast */
    double rare_ratio;      /* and while it was read rarely; 0 if unknown */
} ws_channel_record;

/* Running totals since the channel's first sample, so a lost sample costs detail and no energy.
 * Between two samples, the growth of `missed` is time for which the energy is unknown. */
typedef struct ws_sample_record {
    uint64_t channel;
    uint64_t time;
    uint64_t microjoules;
    uint64_t missed;
    int64_t step; /* the run's latest */
} ws_sample_record;

/* Why a sensor gives nothing, and the fix: a sentence for the report. */
typedef struct ws_note_record {
    const char *backend;
    const char *text;
} ws_note_record;

typedef enum ws_process_state { WS_RUNNING, WS_FINISHED, WS_FAILED } ws_process_state;

/* A sign of life, and the last frame of a file that was closed. */
typedef struct ws_pulse_record {
    uint64_t time;
    int64_t wall_drift;   /* wall time now, less (start_wall + time) */
    uint64_t lag;         /* later spans frames seldom start before time - lag */
    uint64_t state;       /* ws_process_state */
    int64_t next_step;    /* what an add_scalar with no step would take */
    uint64_t steps;       /* times that this process moved the step counter */
    uint64_t lost_points; /* running count of scalars, sums and metadata given up */
} ws_pulse_record;

typedef struct ws_record {
    ws_record_kind kind;
    union {
        ws_process_record process;
        ws_name_record name;
        ws_place_record place;
        ws_scalar_record scalar;
        ws_sum_record sum;
        ws_tally_record tally;
        ws_work_record work;
        ws_work_tally_record work_tally;
        ws_site_record site;
        ws_fact_record fact;
        ws_channel_record channel;
        ws_sample_record sample;
        ws_note_record note;
        ws_pulse_record pulse;
        ws_gauge_record gauges;
    };
} ws_record;

/* `fields` is the struct of that kind. A NULL string is written as empty. */
void ws_record_put(ws_buffer *out, ws_record_kind kind, const void *fields);

typedef enum ws_decoded {
    WS_DECODED,
    WS_DECODE_END,
    WS_DECODE_DAMAGED,
    WS_DECODE_NEWER /* written by a later release, and not skippable */
} ws_decoded;

/* Ids, times and amounts of a decoded record are within format/limits.h. */
ws_decoded ws_record_next(ws_cursor *payload, ws_record *record);

/* A copy that owns its strings, in one block to free. NULL if out of memory. */
ws_record *ws_record_copy(const ws_record *record);

void ws_string_put(ws_buffer *out, const char *text);
const char *ws_string_get(ws_cursor *cursor);
