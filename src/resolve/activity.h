/* What a process was doing at each instant, as one row of segments. A segment is a stretch in which
 * one call was the innermost, or none. Segments that are alike share a phase, and the fit gives
 * each phase its watts: a leaf timer's calls, or what a parent does after one of its children. */
#pragma once

#include "resolve/resolution.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    WS_MOST_PHASES = 32,
    /* Owners of segments, beside the timers. */
    WS_OWNER_UNTIMED = WS_MOST_RESOLVED,
    WS_OWNER_UNKNOWN, /* folded, or outside the excerpts */
    WS_OWNER_COUNT,
    /* The phase of a segment that is too rare, or too long for its kind, to be fitted. */
    WS_ODD = WS_MOST_PHASES,
};
#define WS_FOLD_NODE UINT32_MAX

/* Where calls overlap, the instant goes to the one of the later class. */
typedef enum ws_call_class { WS_CALL_ON_THREAD, WS_CALL_ON_MAIN, WS_CALL_ON_GPU } ws_call_class;

typedef struct ws_excerpt_call {
    double start;
    double end;
    float joules;  /* as shared by time */
    uint32_t node; /* or WS_FOLD_NODE, for a stretch whose calls are not known */
    ws_call_class class;
    bool synchronised; /* timed on the GPU, or waiting for it at both ends */
} ws_excerpt_call;

/* The calls that lie wholly within some stretches of a process. */
typedef struct ws_excerpts {
    ws_excerpt_call *calls;
    size_t count;
    size_t capacity;
    const double *ends; /* of the stretches, in order */
    size_t end_count;
    const uint32_t *parents; /* by node; node 0 is the root */
    size_t node_count;
} ws_excerpts;

typedef struct ws_segment {
    double start;    /* it ends where the next starts */
    float slowness;  /* its phase's mean length over its own, less the mean of that over time */
    uint32_t timers; /* a bit for each timer that has a call open */
    uint8_t owner;
    uint8_t phase;
    uint8_t after; /* the owner that it resumes after; its own where it starts a call */
} ws_segment;

typedef struct ws_phase {
    size_t count;
    double milliseconds;
} ws_phase;

typedef struct ws_active_timer {
    uint32_t node;
    uint32_t family; /* bits of itself and its descendants */
    size_t calls;
    size_t synchronised_calls;
    double milliseconds;
    double joules;
    double own;      /* milliseconds in which its family had the innermost call */
    double anchored; /* those of them in which that call was synchronised, or within such a one */
} ws_active_timer;

typedef struct ws_activity {
    ws_segment *segments; /* the first and the last are unknown, and endless */
    size_t count;
    ws_phase phases[WS_MOST_PHASES];
    size_t phase_count;
    ws_active_timer timers[WS_MOST_RESOLVED];
    size_t timer_count;
    double known;  /* milliseconds */
    double folded; /* the same */
} ws_activity;

/* Reorders the calls. False if out of memory. */
bool ws_activity_build(ws_excerpts *excerpts, ws_activity *activity);
void ws_activity_free(ws_activity *activity);

/* The index of the segment that holds `time`, searching from `guess`. */
size_t ws_segment_at(const ws_activity *activity, double time, size_t guess);

static inline double ws_segment_length(const ws_segment *segment) {
    return segment[1].start - segment->start;
}

static inline bool ws_is_synchronised(const ws_active_timer *timer) {
    return timer->synchronised_calls * 100 >= timer->calls * 99;
}
