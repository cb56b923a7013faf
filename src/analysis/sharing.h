/* Which process gets what part of which channel, and when. A device counts once: at each instant it
 * goes in equal parts to the processes that use it then, and to a wrapper only if there are none.
 */
#pragma once

#include "analysis/file.h"
#include "analysis/run.h"

/* A stretch in which a process gets a constant part of a counted channel. */
typedef struct ws_feed {
    const ws_file *file; /* that has the readings */
    uint32_t channel;
    int64_t from; /* on the process's clock */
    int64_t to;
    int64_t shift; /* to the file's clock */
    double weight;
    double base;   /* the channel's joules at `from` */
    double joules; /* the process's, by `to` */
} ws_feed;

/* A process's use of one of the run's channels. */
typedef struct ws_part {
    size_t row;          /* in the run's channels */
    const ws_file *file; /* its own, a log, or that of a process whose readings include it */
    uint32_t channel;
    uint32_t stands_for; /* its own channel that this one includes, or else `channel` */
    bool is_log;
    bool counted;
    int64_t from; /* on the process's clock; an empty range if there are no readings */
    int64_t to;
    double joules;
    double seconds;        /* with readings */
    double shared_seconds; /* the same, each divided among the users */
    double missing;
} ws_part;

typedef struct ws_feeds {
    ws_feed *items;
    size_t count;
    size_t capacity;
    ws_part *parts;
    size_t part_count;
    size_t part_capacity;
    int64_t read_until; /* a running process's joules are complete up to here */
} ws_feeds;

/* Sets the energy figures of the run and of its processes. */
bool ws_share_energy(ws_run *run, wattspan_error *error);
void ws_feeds_free(ws_feeds *feeds);

/* The first step of that: the run's channels, and each process's parts with their ranges. */
bool ws_assign_channels(ws_run *run);

typedef struct ws_energy_sum {
    double joules;
    unsigned sources;
    double coverage;
    size_t channel_count;
} ws_energy_sum;

/* For one rank or all. Fills `channels`, which has room for the run's, with those that it uses. */
ws_energy_sum ws_sum_energy(const ws_run *run, int64_t rank, ws_channel *channels);
