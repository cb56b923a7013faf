/* A sampler's channels as members of a reader group: which of them another process reads, and the
 * totals that all of them see. The sampler's lock guards all of it. */
#pragma once

#include "sensors/channel_records.h"

/* Call first. */
void ws_sharing_start(ws_channel_set *set);

/* For a new channel: becomes its device's reader, or follows the one that there is. */
void ws_sharing_add(ws_sampled_channel *channel, int64_t now);

/* Call after each job on a channel. */
void ws_sharing_publish(ws_sampled_channel *channel);

/* Call every WS_GROUP_TENDING in a group, and every few seconds otherwise. Takes over the devices
 * that have lost their reader. */
void ws_sharing_tend(ws_channel_set *set, int64_t now, bool last);

/* This process's part of the counted devices' energy up to `time`; NAN if none has answered. */
double ws_sharing_joules(ws_channel_set *set, int64_t time);

/* Hands the devices on. `time` is the end of this process's use. */
void ws_sharing_leave(ws_channel_set *set, int64_t time);
