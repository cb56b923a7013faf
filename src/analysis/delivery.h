/* Batches of spans on their way to the subscribers. */
#pragma once

#include "analysis/walk.h"

enum { WS_MOST_OWNED = 128 };

/* Set up with ws_delivery_open, then set the first five fields for each process. */
typedef struct ws_delivery {
    const ws_subscriber *subscribers;
    size_t subscriber_count;
    wattspan_error *error;
    int64_t from; /* the window, on the process's clock; `to` is INT64_MAX for none */
    int64_t to;

    bool failed; /* and `error` is set */
    ws_span *next;
    ws_span *end; /* of the batch */
    ws_span *batch;
    char *owned[WS_MOST_OWNED]; /* the batch's metadata */
    size_t owned_count;
    size_t batches_until_relay; /* 0 for never */
    struct ws_relay *relay;
} ws_delivery;

/* With `parallel`, a long walk goes on while another thread gives full batches to subscribers. */
bool ws_delivery_open(ws_delivery *delivery, bool parallel);
void ws_delivery_close(ws_delivery *delivery);

/* Returns once the subscribers have had every span so far, so that what those point to may go. */
void ws_deliver(ws_delivery *delivery);

/* Makes room when the batch is full. */
void ws_deliver_full(ws_delivery *delivery);

static inline ws_span *ws_next_span(ws_delivery *delivery) {
    if (delivery->next == delivery->end)
        ws_deliver_full(delivery);
    return delivery->next++;
}

/* Frees the metadata of the span just added, once that is delivered. */
void ws_delivery_own(ws_delivery *delivery, char *metadata);
