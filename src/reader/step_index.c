#include "reader/step_index.h"

#include "format/plain_records.h"
#include "support/cpu.h"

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

WS_INLINE void take_step(ws_step_index *index, const ws_key_steps *key, int64_t step) {
    if (step == index->latest && !(key->points && key->latest == step))
        return;
    index->lowest = WS_MIN(index->lowest, step);
    index->highest = WS_MAX(index->highest, step);
    index->latest = step;
    index->takes++;
    index->taken_sum += (uint64_t)step;
}

bool ws_step_index_add(ws_step_index *index, const ws_scalar_record *scalar) {
    if (!WS_RESERVE(index->keys, index->key_capacity, scalar->key + 1))
        return false;
    ws_key_steps *key = &index->keys[scalar->key];
    int64_t step = scalar->step;
    if (!index->takes) {
        index->first = *scalar;
        index->latest = index->lowest = index->highest = step;
        index->takes = 1;
        index->taken_sum = (uint64_t)step;
    }
    take_step(index, key, step);
    if (key->points++ == 0)
        key->latest = key->lowest = key->highest = step;
    int64_t before = key->latest;
    key->latest = step;
    key->lowest = WS_MIN(key->lowest, step);
    key->highest = WS_MAX(key->highest, step);
    return step <= before || add_stride(key, (uint64_t)step - (uint64_t)before);
}

/* Most points follow their key's last by its shortest stride. */
WS_INLINE bool add_in_stride(ws_step_index *index, const ws_scalar_record *scalar) {
    if (WS_UNLIKELY(scalar->key >= index->key_capacity))
        return false;
    ws_key_steps *key = &index->keys[scalar->key];
    int64_t step = scalar->step;
    if (WS_UNLIKELY(!key->stride_count || step <= key->highest ||
                    (uint64_t)step - (uint64_t)key->latest != key->strides->length))
        return false;
    take_step(index, key, step);
    key->points++;
    key->strides->count++;
    key->latest = key->highest = step;
    return true;
}

WS_INLINE bool add_plain(ws_step_index *index, ws_cursor *payload) {
    ws_cursor bytes = *payload;
    for (ws_scalar_record scalar; ws_take_plain_scalar(&bytes, &scalar);) {
        if (WS_LIKELY(add_in_stride(index, &scalar)))
            continue;
        ws_scalar_record copy = scalar; /* so that `scalar` can stay in registers */
        if (!ws_step_index_add(index, &copy))
            return false;
    }
    payload->at = bytes.at;
    return true;
}

WS_BIT_INSTRUCTIONS static bool add_plain_with_bit_instructions(ws_step_index *index,
                                                                ws_cursor *payload) {
    return add_plain(index, payload);
}

bool ws_step_index_add_plain(ws_step_index *index, ws_cursor *payload) {
    return ws_cpu_has_bit_instructions() ? add_plain_with_bit_instructions(index, payload)
                                         : add_plain(index, payload);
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
