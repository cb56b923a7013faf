/* From the series of a log that has been read to its channels: their names, which of them count,
 * and what the user should know about those. */
#pragma once

#include "powerlog/integrate/devices.h"

typedef struct ws_candidate {
    ws_log_channel channel; /* owns its texts */
    const ws_log_reading *reading;
    const char *column; /* its name */
    const ws_log_group *group;
    size_t device; /* the same for all columns of one device, which are adjacent in the list */
    ws_traits key; /* of the device's name */
    const ws_log_series *series;
    ws_log_series_sum sum;
} ws_candidate;

/* Fills the log's channels. */
bool ws_finish_channels(ws_devices *devices, ws_log_diagnostics *diagnostics);

/* Marks channels that repeat or are inside others as not counted. False, with an error, if the user
 * must choose. */
bool ws_count_once(ws_candidate *candidates, size_t count, const ws_layout *layout,
                   ws_log_diagnostics *diagnostics);

/* `other` may be NULL; if not, its name ends the reason. */
void ws_leave_out(ws_candidate *candidate, const char *reason, const ws_candidate *other,
                  ws_log_diagnostics *diagnostics);

void ws_log_channel_free(const ws_log_channel *channel);
