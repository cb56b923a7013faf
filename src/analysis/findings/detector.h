/* What a kind of finding is given. Each kind is one file, and one row of the table in findings.c.
 */
#pragma once

#include "analysis/findings/finding.h"
#include "analysis/findings/lockstep.h"
#include "analysis/findings/rank_series.h"
#include "analysis/site.h"
#include "analysis/timer_table.h"

/* Something seen in one process, kept after its spans are gone. Figures are seconds and joules. */
typedef struct ws_finding_candidate {
    const ws_process_summary *summary;
    uint32_t node;
    double usual;
    double seen;
    double seconds; /* at stake */
    double joules;
    union {
        struct {
            ws_peak peak;
            size_t alike;
            double alike_seconds; /* at stake in all of those */
            double end_wall;      /* set when concluding, as a refresh may move a host's clock */
            bool stands_out;      /* else it only bears on a spike of another rank */
        } spike;
        struct {
            ws_period when;
            double of_step;  /* a slow rank's delay, as a fraction of a step */
            bool is_gradual; /* of a slowdown */
            bool recovers;
        } stretch;
    };
} ws_finding_candidate;

/* A failed allocation sets `failed`. */
typedef struct ws_finding_candidates {
    ws_finding_candidate *items;
    size_t count;
    size_t capacity;
    bool failed;
} ws_finding_candidates;

void ws_add_candidate(ws_finding_candidates *candidates, const ws_finding_candidate *candidate);
void ws_sort_candidates(ws_finding_candidates *candidates); /* most at stake first */

typedef struct ws_finding_context {
    const ws_run *run;
    const ws_timer_table *table;
    const ws_site *untimed_site;                /* the largest, or NULL */
    const ws_process_summary *const *summaries; /* as `run->processes` */
    const ws_lockstep *classes;                 /* by ws_track_class */
    const ws_rank_series_list *series;
    double start_up; /* the longest of any rank, in seconds over all attempts */
    const char *kind;
    ws_finding_candidates
        candidates; /* this kind's, of all processes, most at stake first; it may change them */
    ws_findings *findings;
    ws_buffer message;
    ws_finding next; /* has the advice so far */
    bool failed;
} ws_finding_context;

typedef struct ws_detector {
    const char *name;
    /* Optional: looks at one process while its series are at hand. */
    void (*review)(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates);
    void (*conclude)(ws_finding_context *context);
    /* Its seconds are a part of the run that can be pointed at, so they are counted first where
     * findings overlap. */
    bool owns_its_time;
} ws_detector;

extern const ws_detector ws_detector_stalled, ws_detector_missing_rank, ws_detector_slow_rank,
    ws_detector_slowdown, ws_detector_spike, ws_detector_input_bound, ws_detector_checkpoint_cost,
    ws_detector_idle_gpu, ws_detector_throttled, ws_detector_untimed;

/* Up to this many ranks with the same trouble get a finding each. */
enum { WS_FEW_RANKS = 4 };

/* In a run shorter than this, a shared machine's speed wanders too much to judge small changes. */
enum { WS_BRIEF_SECONDS = 60 };

/* These add to the message of the next finding. */
void ws_say(ws_finding_context *context, const char *format, ...) WS_PRINTF(2, 3);
void ws_say_ranks(ws_finding_context *context, const int64_t *sorted,
                  size_t count);                                             /* "Ranks 1-3, 7" */
void ws_say_on_rank(ws_finding_context *context, const ws_process *process); /* if there are more */
void ws_say_cost(ws_finding_context *context, double seconds, double joules); /* "2 s and 90 J" */

void ws_say_period(ws_finding_context *context,
                   ws_period when); /* "from 2 s to 9 s into the run" */

/* Sets the advice of the next finding. Every finding has some. */
void ws_advise(ws_finding_context *context, const char *format, ...) WS_PRINTF(2, 3);

/* Adds the finding, with what was said. */
void ws_raise(ws_finding_context *context, int64_t rank, uint32_t node, double seconds,
              double joules, ws_period when);

/* Whether a `slow_rank` finding for a stretch covers most of `when`. A `rank` of -1 is any. */
bool ws_is_blamed(const ws_finding_context *context, int64_t rank, ws_period when);

bool ws_has_finding(const ws_finding_context *context, const ws_detector *detector);

/* The timers that have had their finding. Zeroed is empty. */
typedef struct ws_node_set {
    uint32_t nodes[16];
    size_t count;
} ws_node_set;

/* False if the node is there already, or the set is full. */
bool ws_node_set_add(ws_node_set *set, uint32_t node);

bool ws_is_wait(const ws_finding_context *context, uint32_t node);

static inline const char *ws_timer_name(const ws_finding_context *context, uint32_t node) {
    return context->run->tree.nodes[node].name;
}

/* NAN if the process did not store it. */
double ws_fact_number(const ws_process *process, const char *key);

/* The seconds of the automatic `data/wait` that were for evaluation. The timer cannot know what a
 * batch is for until it has been used. */
static inline double ws_evaluation_wait(const ws_process *process) {
    return fmax(ws_fact_number(process, "loader/evaluation_wait_ns") / 1e9, 0);
}

/* The time before the first timer, and that of the automatic timer which covers it. */
double ws_start_up_seconds(const ws_run *run, const ws_process_summary *summary);

static inline bool ws_is_on_main_thread(const ws_timer_stats *timer) {
    return timer->self.calls > 0 && timer->track_class == WS_CLASS_MAIN;
}

static inline double ws_process_seconds(const ws_process *process) {
    return (double)process->end / 1e9;
}
