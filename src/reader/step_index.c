#include "reader/step_index.h"

#include <string.h>

static bool add_stride(ws_key_steps *key, uint64_t length) {
    size_t at = 0;
    while (at < key->stride_count && key->strides[at].length < length)
        at++;
    if (key->stride_count == WS_MOST_STRIDES) {
        at -= at == WS_MOST_STRIDES ||
              (at && length - key->strides[at - 1].length < key->strides[at].length - length);
    } else if (at == key->stride_count || key->strides[at].length != length) {
        if (!WS_RESERVE(key->strides, key->stride_capacity, key->stride_count + 1))
            return false;
        memmove(&key->strides[at + 1], &key->strides[at],
                (key->stride_count++ - at) * sizeof *key->strides);
        key->strides[at] = (ws_stride){length, 0};
    }
    key->strides[at].count++;
    return true;
}

bool ws_step_index_add(ws_step_index *index, const ws_scalar_record *scalar) {
    if (!WS_RESERVE(index->keys, index->key_capacity, scalar->key + 1))
        return false;
    ws_key_steps *key = &index->keys[scalar->key];
    int64_t step = scalar->step;
    if (!index->takes || step != index->latest || (key->points && key->latest == step)) {
        if (!index->takes)
            index->first = *scalar;
        index->lowest = index->takes ? WS_MIN(index->lowest, step) : step;
        index->highest = index->takes ? WS_MAX(index->highest, step) : step;
        index->latest = step;
        index->takes++;
        index->taken_sum += (uint64_t)step;
    }
    if (key->points++ == 0)
        key->latest = key->lowest = key->highest = step;
    int64_t before = key->latest;
    key->latest = step;
    key->lowest = WS_MIN(key->lowest, step);
    key->highest = WS_MAX(key->highest, step);
    return step <= before || add_stride(key, (uint64_t)step - (uint64_t)before);
}

/* Threads may store their points out of order, so this goes by the steps' number and sum. */
bool ws_step_index_is_consecutive(const ws_step_index *index, uint64_t lost) {
    uint64_t takes = index->takes;
    uint64_t range = (uint64_t)index->highest - (uint64_t)index->lowest + 1;
    if (range != takes)
        return range > takes && range - takes <= lost;
    uint64_t rise = takes % 2 ? (takes - 1) / 2 * takes : takes / 2 * (takes - 1);
    return index->taken_sum == (uint64_t)index->lowest * takes + rise;
}

static double stride_at(const ws_key_steps *key, uint64_t position) {
    const ws_stride *stride = key->strides;
    for (; position >= stride->count; stride++)
        position -= stride->count;
    return (double)stride->length;
}

double ws_median_stride(const ws_key_steps *key) {
    uint64_t count = 0;
    for (size_t i = 0; i < key->stride_count; i++)
        count += key->strides[i].count;
    return count ? (stride_at(key, (count - 1) / 2) + stride_at(key, count / 2)) / 2 : 0;
}

static void transfer_key(ws_transfer *transfer, void *item) {
    ws_key_steps *key = item;
    WS_TRANSFER_ARRAY(transfer, key->strides, key->stride_count, key->stride_capacity, NULL);
}

void ws_step_index_transfer(ws_transfer *transfer, ws_step_index *index) {
    WS_TRANSFER_ARRAY(transfer, index->keys, index->key_capacity, index->key_capacity,
                      transfer_key);
}
