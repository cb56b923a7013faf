#include "energy/channel_order.h"

#include "energy/device_users.h"

#include <stdlib.h>
#include <string.h>

typedef struct numbered_channel {
    ws_channel channel;
    size_t row;
} numbered_channel;

/* Within a kind, the parts of a device come after the devices. */
static uint64_t kind_order(const ws_channel_record *record) {
    bool is_known = record->kind >= WS_CHANNEL_GPU && record->kind <= WS_CHANNEL_PLATFORM;
    uint64_t kind = is_known ? record->kind : WS_CHANNEL_PLATFORM + 1;
    return 2 * kind + (*record->inside != 0);
}

static int compare_sensors(const ws_channel *a, const ws_channel *b) {
    int order = strverscmp(a->host, b->host);
    if (order == 0)
        order = (int)kind_order(a->record) - (int)kind_order(b->record);
    return order ? order : strverscmp(a->record->name, b->record->name);
}

static int by_place(const void *left, const void *right) {
    const numbered_channel *a = left;
    const numbered_channel *b = right;
    bool a_is_log = a->channel.source == WS_FROM_LOG;
    bool b_is_log = b->channel.source == WS_FROM_LOG;
    int order =
        a_is_log || b_is_log ? a_is_log - b_is_log : compare_sensors(&a->channel, &b->channel);
    return order ? order : (a->row > b->row) - (a->row < b->row);
}

bool ws_order_channels(ws_run *run) {
    size_t count = run->channel_count;
    numbered_channel *sorted = calloc(count + 1, sizeof *sorted);
    size_t *new_rows = calloc(count + 1, sizeof *new_rows);
    bool ok = sorted && new_rows;
    if (ok) {
        for (size_t row = 0; row < count; row++)
            sorted[row] = (numbered_channel){run->channels[row], row};
        qsort(sorted, count, sizeof *sorted, by_place);
        for (size_t row = 0; row < count; row++) {
            run->channels[row] = sorted[row].channel;
            new_rows[sorted[row].row] = row;
        }
        for (size_t i = 0; i < run->process_count; i++) {
            ws_process_energy *energy = run->processes[i]->energy;
            for (size_t at = 0; at < energy->use_count; at++)
                energy->uses[at].row = new_rows[energy->uses[at].row];
        }
    }
    free(sorted);
    free(new_rows);
    return ok;
}
