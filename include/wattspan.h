/* wattspan: named, nested timers that say where a run's time and energy went.
 *
 * Every function accepts NULL for any pointer, and may be called from any thread.
 * Text is UTF-8. The manual is docs/c.md. */
#ifndef WATTSPAN_H
#define WATTSPAN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WATTSPAN_VERSION "0.1.0"
#define WATTSPAN_API __attribute__((visibility("default")))

/* For the calls in a program's inner loops, which then skip the shared library's jump table. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 6
#define WATTSPAN_HOT_API_ WATTSPAN_API __attribute__((noplt))
#else
#define WATTSPAN_HOT_API_ WATTSPAN_API
#endif

WATTSPAN_API const char *wattspan_version(void);

/* Errors */

enum wattspan_code {
    WATTSPAN_OK = 0,
    WATTSPAN_BAD_ARGUMENT = 1,
    WATTSPAN_BAD_INPUT = 2, /* a file's content cannot be used */
    WATTSPAN_NOT_FOUND = 3,
    WATTSPAN_EXISTS = 4,
    WATTSPAN_NEWER_FORMAT = 5,
    WATTSPAN_SYSTEM = 6, /* see system_errno */
    WATTSPAN_NO_MEMORY = 7
};

typedef struct wattspan_error {
    int code;
    int system_errno;
    char message[1016];
} wattspan_error;

/* Recording */

typedef struct wattspan_run wattspan_run;
typedef struct wattspan_timer wattspan_timer;

enum wattspan_resume { WATTSPAN_RESUME_NEVER = 0, WATTSPAN_RESUME_AUTO, WATTSPAN_RESUME_MUST };
enum wattspan_energy { WATTSPAN_ENERGY_AUTO = 0, WATTSPAN_ENERGY_OFF, WATTSPAN_ENERGY_ESTIMATE };

/* Zero is the default of every field. Later releases only append fields, and tell by `size` which
 * ones a caller knows: `wattspan_options options = {.size = sizeof options};` */
typedef struct wattspan_options {
    size_t size;
    const char *run_name;
    const char *dir;
    const char *run_id;
    const char *job;
    const char *config_json; /* a JSON object */
    const char *tags_json;   /* a JSON list of strings */
    const char *notes;
    const char *timing_prefix;
    const char *system_prefix;
    int resume;   /* enum wattspan_resume */
    int energy;   /* enum wattspan_energy */
    int has_rank; /* nonzero: `rank` overrides the launcher's */
    int rank;
    int world_size;
    int nvtx;              /* nonzero: every span is also an NVTX range */
    double watts_per_core; /* for WATTSPAN_ENERGY_ESTIMATE */
    /* Takes the warnings that would go to standard error. Called on the caller's threads only,
     * with no lock held, so several threads may be in it at once. */
    void (*warn)(const char *message, void *context);
    void *warn_context;
} wattspan_options;

enum wattspan_timer_flag {
    WATTSPAN_ACCUMULATE = 1, /* sum the spans; wattspan_flush_timer logs the sum as one point */
    WATTSPAN_ALL_RANKS = 2   /* the timer is a scalar on every rank, not only on rank 0 */
};

WATTSPAN_API wattspan_run *wattspan_open(const char *project, const wattspan_options *options,
                                         wattspan_error *error);
WATTSPAN_API const char *wattspan_run_id(const wattspan_run *run);
WATTSPAN_API const char *wattspan_run_path(const wattspan_run *run);

/* Returns once all that was recorded is written. 0 on success. */
WATTSPAN_API int wattspan_flush(wattspan_run *run, wattspan_error *error);

/* End the run as finished, or as failed. 0 on success. Handles stay valid, and do nothing. */
WATTSPAN_API int wattspan_finish(wattspan_run *run, wattspan_error *error);
WATTSPAN_API int wattspan_fail(wattspan_run *run, wattspan_error *error);

/* The same name gives the same handle; the first call fixes its flags. */
WATTSPAN_API wattspan_timer *wattspan_get_timer(wattspan_run *run, const char *name,
                                                unsigned flags);
WATTSPAN_HOT_API_ void wattspan_start(wattspan_timer *timer);
WATTSPAN_API void wattspan_start_with(wattspan_timer *timer, const char *metadata_json);

/* Stop this thread's span, else the one that another thread started. Return its seconds. */
WATTSPAN_HOT_API_ double wattspan_stop(wattspan_timer *timer);
WATTSPAN_HOT_API_ double wattspan_stop_at(wattspan_timer *timer, int64_t step);

/* As a step: the run's latest for a timer, the next for a scalar. */
#define WATTSPAN_AUTO_STEP INT64_MIN

/* Logs an accumulating timer's sum as one point, resets it and returns its seconds. */
WATTSPAN_API double wattspan_flush_timer(wattspan_timer *timer, int64_t step);
WATTSPAN_API void wattspan_add_scalar(wattspan_run *run, const char *key, double value,
                                      int64_t step);

/* Adds work done, such as 512 "tokens", to the run and to every span that is open on this thread.
 * An amount that is not a finite number from 0 up is skipped, with one warning. */
WATTSPAN_HOT_API_ void wattspan_count(wattspan_run *run, const char *unit, double amount);

/* A span of its own, so that recursion can share a name. The fields are private. */
typedef struct wattspan_scope {
    wattspan_timer *timer;
    int64_t opaque[4];
} wattspan_scope;

WATTSPAN_HOT_API_ wattspan_scope wattspan_enter(wattspan_timer *timer);
WATTSPAN_HOT_API_ double wattspan_leave(wattspan_scope *scope);

/* Times the rest of the enclosing block, however it is left. */
#define WATTSPAN_SCOPE(timer) WATTSPAN_SCOPE_AT_(timer, __COUNTER__)
#define WATTSPAN_SCOPE_AT_(timer, n) WATTSPAN_SCOPE_NAMED_(timer, n)
#define WATTSPAN_SCOPE_NAMED_(timer, n) \
    __attribute__((cleanup(wattspan_leave), unused)) wattspan_scope wattspan_scope_##n = \
        wattspan_enter(timer)

/* Reading */

/* What `wattspan report --json` prints for the run in this folder. Free it with wattspan_free. */
WATTSPAN_API char *wattspan_report_json(const char *run_path, wattspan_error *error);

/* What `wattspan energy --json` prints for this power log. `start` and `end` are seconds from its
 * first sample; NAN leaves that side open. Free it with wattspan_free. */
WATTSPAN_API char *wattspan_energy_json(const char *log_path, double start, double end,
                                        wattspan_error *error);

WATTSPAN_API void wattspan_free(char *text);

#ifdef __cplusplus
}
#endif

#endif
