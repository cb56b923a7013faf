#include "analysis/logged_steps.h"

#include <math.h>
#include <stdlib.h>

/* One key, over the attempts so far. */
typedef struct key_total {
    uint64_t points;
    double distance;
    double highest; /* of the latest attempt */
    double stride;  /* the latest that is known, or 0 */
} key_total;

/* A lone step has no stride of its own. After a resume it covers only what came since the attempt
 * before, and not all the steps from 0. */
static void add_attempt(key_total *total, const ws_key_steps *key) {
    double lowest = (double)key->lowest;
    double highest = (double)key->highest;
    double stride = round(ws_median_stride(key));
    if (highest > lowest)
        total->distance += highest - lowest + fmax(stride, 1);
    else if (total->points && highest > total->highest)
        total->distance += highest - total->highest;
    else
        total->distance += total->stride != 0 ? total->stride : fmax(highest, 1);
    total->points += key->points;
    total->highest = highest;
    total->stride = stride != 0 ? stride : total->stride;
}

static bool add_keys(ws_names *names, key_total **totals, size_t *capacity, const ws_file *file) {
    for (size_t id = 0; id < file->steps.key_capacity; id++) {
        if (!file->steps.keys[id].points)
            continue;
        const char *name = id < file->key_capacity ? file->keys[id].name : NULL;
        uint32_t number = ws_names_add(names, name ? name : WS_LOST_NAME);
        if (number == WS_NO_NAME || !WS_RESERVE(*totals, *capacity, number + 1))
            return false;
        add_attempt(&(*totals)[number], &file->steps.keys[id]);
    }
    return true;
}

/* Whether its scalars took their steps from the run's counter, which stood at `next` or below. */
static bool follows_counter(const ws_file *file, int64_t next) {
    uint64_t lost = file->pulse.lost_points;
    /* Nobody knows how many points were in the bytes that are gone. */
    if (file->damaged || file->lost_frames)
        lost += file->steps.takes;
    return file->steps.lowest >= 0 && file->steps.lowest <= next &&
           ws_step_index_is_consecutive(&file->steps, lost);
}

bool ws_logged_steps(const ws_run *run, ws_steps *steps) {
    ws_names names = {0};
    key_total *totals = NULL;
    size_t capacity = 0;
    bool ok = true;
    bool from_counter = true;
    int64_t next = 0;
    for (size_t i = 0; ok && i < run->process_count; i++) {
        const ws_file *file = run->processes[i]->file;
        if (!run->processes[i]->is_rank || !file->steps.takes)
            continue;
        from_counter &= follows_counter(file, next);
        next = WS_MAX(file->pulse.next_step, WS_MIN(file->steps.highest, INT64_MAX - 1) + 1);
        ok = add_keys(&names, &totals, &capacity, file);
    }
    key_total most = {0};
    for (const key_total *key = totals; key != WS_END(totals, capacity); key++)
        if (key->points > most.points ||
            (key->points == most.points && key->distance > most.distance))
            most = *key;
    *steps = !most.points   ? (ws_steps){0, WS_STEPS_NONE}
             : from_counter ? (ws_steps){(double)most.points, WS_STEPS_POINTS}
                            : (ws_steps){most.distance, WS_STEPS_DISTANCE};
    ws_names_free(&names);
    free(totals);
    return ok;
}
