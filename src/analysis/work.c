#include "analysis/work.h"

#include <stdlib.h>
#include <string.h>

size_t ws_work_find(const ws_work *work, const char *name) {
    for (size_t i = 0; i < work->count; i++)
        if (strcmp(work->units[i].name, name) == 0)
            return i;
    return WS_NO_UNIT;
}

size_t ws_work_unit_of(const ws_work *work, const ws_process *process, size_t id) {
    const ws_stored_unit *stored = ws_work_index_unit(&process->file->work, id);
    size_t index = stored ? ws_work_find(work, stored->name) : WS_NO_UNIT;
    bool belongs = index != WS_NO_UNIT && work->units[index].automatic == stored->automatic &&
                   ws_process_in(process, work->units[index].rank);
    return belongs ? index : WS_NO_UNIT;
}

bool ws_work_add(const ws_work *work, ws_unit_totals *sums, const ws_process *process,
                 const ws_unit_totals *amounts) {
    for (size_t id = 0; amounts && id < amounts->capacity; id++) {
        size_t index = amounts->amounts[id] > 0 ? ws_work_unit_of(work, process, id) : WS_NO_UNIT;
        if (index != WS_NO_UNIT && !ws_unit_totals_add(sums, index, amounts->amounts[id]))
            return false;
    }
    return true;
}

static bool list_units(ws_work *work, const ws_work_index *counted) {
    for (size_t id = 0; id < counted->unit_capacity; id++) {
        const ws_stored_unit *stored = ws_work_index_unit(counted, id);
        if (!stored)
            continue;
        size_t index = ws_work_find(work, stored->name);
        if (index != WS_NO_UNIT)
            work->units[index].automatic &= stored->automatic;
        else if (WS_RESERVE(work->units, work->capacity, work->count + 1))
            work->units[work->count++] =
                (ws_work_unit){stored->name, stored->automatic, .rank = WS_ALL_RANKS};
        else
            return false;
    }
    return true;
}

/* Every rank takes the same steps, so only the first that counts them adds to their total.
 * False if no process of `rank` counted the unit. */
static bool add_up(const ws_run *run, int64_t rank, ws_work_unit *unit) {
    bool found = false;
    unit->total = 0;
    unit->rank = rank;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        const ws_work_index *counted = &process->file->work;
        for (size_t id = 0; ws_process_in(process, unit->rank) && id < counted->unit_capacity;
             id++) {
            const ws_stored_unit *stored = ws_work_index_unit(counted, id);
            if (!stored || stored->automatic != unit->automatic ||
                strcmp(stored->name, unit->name) != 0)
                continue;
            found = true;
            unit->total += stored->total;
            if (strcmp(unit->name, WS_STEPS_UNIT) == 0)
                unit->rank = process->rank;
        }
    }
    return found;
}

static int standing(const ws_work_unit *unit) {
    return strcmp(unit->name, "tokens") == 0        ? -2
           : strcmp(unit->name, "samples") == 0     ? -1
           : strcmp(unit->name, WS_STEPS_UNIT) == 0 ? 1
                                                    : 0;
}

static int in_order(const void *left, const void *right) {
    const ws_work_unit *a = left;
    const ws_work_unit *b = right;
    return standing(a) != standing(b) ? standing(a) - standing(b) : strcmp(a->name, b->name);
}

bool ws_work_make(const ws_run *run, int64_t rank, ws_work *work) {
    *work = (ws_work){0};
    for (size_t i = 0; i < run->process_count; i++)
        if (!list_units(work, &run->processes[i]->file->work))
            return false;
    size_t kept = 0;
    for (size_t i = 0; i < work->count; i++) {
        ws_work_unit unit = work->units[i];
        bool found = add_up(run, rank, &unit);
        if (found)
            work->units[kept++] = unit;
        if (strcmp(unit.name, WS_STEPS_UNIT) == 0 && (found || add_up(run, WS_ALL_RANKS, &unit)))
            work->steps = (ws_steps){unit.total, WS_STEPS_COUNTED};
    }
    work->count = kept;
    if (kept > 1)
        qsort(work->units, kept, sizeof *work->units, in_order);
    return work->steps.source == WS_STEPS_COUNTED || ws_logged_steps(run, &work->steps);
}

void ws_work_free(ws_work *work) {
    free(work->units);
    *work = (ws_work){0};
}
