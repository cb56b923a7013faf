/* Finds each device once among all files, and which processes use it. */
#pragma once

#include "energy/sample_sources.h"

/* A stretch in which a process gets a constant part of a counted channel. */
typedef struct ws_channel_share {
    const ws_file *file; /* that has the readings */
    uint32_t channel;
    int64_t from; /* on the process's clock */
    int64_t to;
    int64_t shift; /* to the file's clock */
    double weight;
    double base;   /* the channel's joules at `from` */
    double joules; /* the process's, by `to` */
} ws_channel_share;

/* A process's use of one of the run's channels. */
typedef struct ws_channel_use {
    size_t row;          /* in the run's channels */
    const ws_file *file; /* its own, a log, or that of a process which reads the device */
    uint32_t channel;
    uint32_t stands_for; /* its own channel that this one includes, or else `channel` */
    bool is_log;
    bool counted;
    bool continued;     /* the next use is of the same device, from another file or channel id */
    bool being_stored;  /* its file is still being written */
    ws_clock_link link; /* to its file's clock */
    int64_t from;       /* on the process's clock; an empty range if there are no readings */
    int64_t to;
    double joules;
    double seconds;        /* with readings */
    double shared_seconds; /* the same, each divided among the users */
    double missing;
} ws_channel_use;

/* What to add to a time of the process to get that of the use's file. It holds until `*until`, if
 * that is given. */
int64_t ws_use_shift(const ws_process *process, const ws_channel_use *use, int64_t time,
                     int64_t *until);

typedef struct ws_process_energy {
    ws_sample_sources sources; /* of its own channels, even where a log replaces them */
    ws_channel_share *shares;
    size_t share_count;
    size_t share_capacity;
    ws_channel_use *uses;
    size_t use_count;
    size_t use_capacity;
    int64_t read_until; /* a running process's joules are complete up to here */
} ws_process_energy;

/* Sets the run's channels, and each process's uses with their ranges. False if out of memory. */
bool ws_assign_channels(ws_run *run);
