/* Batches of spans on their way to the visitors. */
#pragma once

#include "replay/span_stream.h"

enum { WS_BATCH = 128 }; /* fits the fastest cache */

/* Start zeroed. Call ws_delivery_begin for each round, and set the window for each process. */
typedef struct ws_delivery {
    const ws_span_visitor *visitors;
    size_t visitor_count;
    wattspan_error *error;
    int64_t from; /* the window, on the process's clock; `to` is INT64_MAX for none */
    int64_t to;
    bool takes_bundles;

    bool failed; /* and `error` is set */
    ws_span *next;
    ws_span batch[WS_BATCH];
    char *owned[WS_BATCH]; /* the batch's metadata */
    size_t owned_count;
} ws_delivery;

void ws_delivery_begin(ws_delivery *delivery, const ws_span_visitor *visitors, size_t count,
                       wattspan_error *error);

/* Gives the visitors every span so far, so that what those point to may go. */
void ws_deliver(ws_delivery *delivery);

static inline ws_span *ws_next_span(ws_delivery *delivery) {
    if (delivery->next == delivery->batch + WS_BATCH)
        ws_deliver(delivery);
    return delivery->next++;
}

/* Frees the metadata of the span just added, once that is delivered. */
static inline void ws_delivery_own(ws_delivery *delivery, char *metadata) {
    delivery->owned[delivery->owned_count++] = metadata;
}

/* What suits all visitors. They must have had the node's calls so far. */
ws_terms ws_delivery_terms(const ws_delivery *delivery, uint32_t node);
