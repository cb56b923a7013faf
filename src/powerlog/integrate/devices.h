/* Sends each row's readings to the series of the device that the row is about. */
#pragma once

#include "powerlog/integrate/fast.h"
#include "powerlog/integrate/intervals.h"

enum { WS_MOST_CHANNELS = 4096 };

/* The rows of one key: one device, or several that take turns. */
typedef struct ws_log_group {
    char parts[WS_TILE_KEY + 1][WS_LONGEST_NAME]; /* the key's cells, by role */
    char uuid[WS_LONGEST_NAME];
    size_t key_size;                /* of the device's part */
    ws_log_series *series;          /* by turn, then by reading */
    struct ws_log_group *successor; /* the group of the row that followed this group's last time */
    size_t turn;                    /* of the latest row */
    size_t number;
    uint64_t run; /* of the latest row */
    int64_t time;
    uint64_t rounds;
    size_t odd_turn; /* the turn before which the latest pause came; 0 between two rounds */
    ws_incidents odd_rounds;
} ws_log_group;

typedef struct ws_devices {
    const ws_layout *layout;
    ws_log_diagnostics *diagnostics;
    double period; /* nanoseconds */
    int64_t origin;
    ws_intervals intervals;
    ws_names keys;
    ws_log_group **groups;
    size_t group_count;
    size_t group_capacity;
    ws_log_group *latest;
    /* By Zeus's rule a row counts only once another follows it. */
    ws_log_group *held;
    int64_t held_time;
    uint64_t held_line;
    double *held_values;
} ws_devices;

bool ws_devices_init(ws_devices *devices, const ws_layout *layout, ws_log_diagnostics *diagnostics);
bool ws_devices_take(ws_devices *devices, const ws_rows *rows, uint64_t line);

/* Takes rows until one that was declined or whose key is new, and returns their count. */
size_t ws_devices_take_fast(ws_devices *devices, const ws_fast_plan *plan, const char *text,
                            const ws_fast_row *rows, ws_zone *zone, uint64_t line);

/* Counts the row that Zeus's rule holds back: a row that could not be read has followed it. */
void ws_devices_skip_row(ws_devices *devices);

/* Called at a repeated header: the next row is the first device's. */
void ws_devices_restart(ws_devices *devices);
void ws_devices_free(ws_devices *devices);
