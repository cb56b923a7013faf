#include "analysis/later_steps.h"

#include <assert.h>
#include <stdlib.h>

static bool append(ws_later_steps *steps, ws_step_range more) {
    ws_step_range *last = steps->count ? &steps->ranges[steps->count - 1] : NULL;
    if (last && last->attempt == more.attempt && more.first >= last->first &&
        (more.first <= last->last || more.first - 1 == last->last)) {
        last->last = WS_MAX(last->last, more.last);
        return true;
    }
    if (!WS_RESERVE(steps->ranges, steps->capacity, steps->count + 1))
        return false;
    assert(steps->ranges);
    steps->ranges[steps->count++] = more;
    return true;
}

bool ws_later_steps_add(ws_later_steps *steps, int64_t step, uint32_t attempt) {
    return append(steps, (ws_step_range){step, step, attempt});
}

/* Appends the later attempt at each step of two settled lists, which it uses up. */
static bool overlay(ws_later_steps *a, ws_later_steps *b, ws_later_steps *out) {
    size_t next[2] = {0, 0};
    while (next[0] < a->count || next[1] < b->count) {
        ws_step_range *heads[2] = {next[0] < a->count ? &a->ranges[next[0]] : NULL,
                                   next[1] < b->count ? &b->ranges[next[1]] : NULL};
        size_t lead = !heads[0] || (heads[1] && heads[1]->first < heads[0]->first);
        assert(heads[lead]);
        ws_step_range piece = *heads[lead];
        const ws_step_range *other = heads[!lead];
        if (other && other->first == piece.first)
            piece = (ws_step_range){piece.first, WS_MIN(piece.last, other->last),
                                    WS_MAX(piece.attempt, other->attempt)};
        else if (other)
            piece.last = WS_MIN(piece.last, other->first - 1);
        if (!append(out, piece))
            return false;
        for (size_t side = 0; side < 2; side++) {
            if (heads[side] && heads[side]->last <= piece.last)
                next[side]++;
            else if (heads[side])
                heads[side]->first = WS_MAX(heads[side]->first, piece.last + 1);
        }
    }
    return true;
}

/* A merge sort, whose merge is the overlay. */
static bool settle(const ws_step_range *ranges, size_t count, ws_later_steps *out) {
    if (count <= 1)
        return count == 0 || append(out, ranges[0]);
    ws_later_steps halves[2] = {{0}};
    bool ok = settle(ranges, count / 2, &halves[0]) &&
              settle(ranges + count / 2, count - count / 2, &halves[1]) &&
              overlay(&halves[0], &halves[1], out);
    free(halves[0].ranges);
    free(halves[1].ranges);
    return ok;
}

bool ws_later_steps_settle(ws_later_steps *steps) {
    ws_later_steps settled = {0};
    bool ok = settle(steps->ranges, steps->count, &settled);
    free(steps->ranges);
    *steps = settled;
    return ok;
}

uint32_t ws_later_steps_attempt(const ws_later_steps *steps, int64_t step) {
    size_t low = 0;
    for (size_t high = steps->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (steps->ranges[middle].last < step)
            low = middle + 1;
        else
            high = middle;
    }
    return low < steps->count && steps->ranges[low].first <= step ? steps->ranges[low].attempt : 0;
}
