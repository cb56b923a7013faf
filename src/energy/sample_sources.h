/* Where the samples of a process's channels are. One process of a host reads a device for all, and
 * another takes over when it ends, so they may be in several files. A mended stretch is under a
 * later channel id of the same file. */
#pragma once

#include "reader/stored_run.h"

/* A time t on one process's clock is t + shift + drift * t on another's. */
typedef struct ws_clock_link {
    int64_t shift;
    double drift;
} ws_clock_link;

/* The whole shift at `time`, to within a millisecond. It holds until `*until`, if that is given. */
int64_t ws_clock_link_shift(ws_clock_link link, int64_t time, int64_t *until);

/* The time on the first clock that is `time` on the other. */
int64_t ws_clock_link_back(ws_clock_link link, int64_t time);

/* One stored channel that holds samples or gauges of one of a process's own channels. */
typedef struct ws_sample_source {
    uint32_t own_channel;
    const ws_process *reader;
    uint32_t channel; /* in the reader's file */
    ws_clock_link link;
    int64_t
        from; /* on the process's clock, where these samples are the ones to use. May be empty */
    int64_t to;
} ws_sample_source;

/* By own channel, then by time. */
typedef struct ws_sample_sources {
    ws_sample_source *items;
    size_t count;
    size_t capacity;
} ws_sample_sources;

/* The stored channels of one host that their reader group may use. Zeroed is empty. */
typedef struct ws_group_channels {
    struct ws_group_channel *items;
    size_t count;
    size_t capacity;
} ws_group_channels;

/* These two are false if out of memory. */
bool ws_group_channels_list(ws_group_channels *channels, ws_process *const *host, size_t count);
bool ws_find_sample_sources(const ws_group_channels *channels, const ws_process *process,
                            ws_sample_sources *sources);

/* Whether both records are of one device, and neither is from before reader groups. */
bool ws_are_one_device(const ws_channel_record *first, const ws_channel_record *second);
