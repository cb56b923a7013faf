#include "analysis/delivery.h"

#include "support/system.h"

#include <sched.h>
#include <stdlib.h>

/* The first fits the fastest cache. The second is worth the waking of a thread. */
enum { BATCH = 128, RELAYED_BATCH = 4096, RELAYED_BATCHES = 4, BATCHES_BEFORE_RELAY = 512 };

/* A ring of batches: those from `done` up to `handed` are the thread's. */
typedef struct ws_relay {
    ws_delivery *delivery;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    size_t handed;
    size_t done;
    bool closing;
    bool failed;
    wattspan_error error;
    ws_span batches[RELAYED_BATCHES][RELAYED_BATCH];
} ws_relay;

static size_t keep_in_window(const ws_delivery *delivery, ws_span *spans, size_t count) {
    size_t kept = 0;
    for (const ws_span *span = spans; span < spans + count; span++) {
        int64_t end = span->kind == WS_SPAN_FOLD    ? span->fold->end
                      : span->kind == WS_SPAN_TALLY ? span->start
                                                    : span->start + span->duration;
        if (span->start <= delivery->to && end >= delivery->from)
            spans[kept++] = *span;
    }
    return kept;
}

static bool give(const ws_delivery *delivery, ws_span *spans, size_t count, wattspan_error *error) {
    count = delivery->to == INT64_MAX ? count : keep_in_window(delivery, spans, count);
    for (size_t first = 0; first < count; first += BATCH) {
        for (size_t i = 0; i < delivery->subscriber_count; i++) {
            const ws_subscriber *each = &delivery->subscribers[i];
            if (each->spans &&
                !each->spans(each->context, spans + first, WS_MIN(count - first, BATCH), error))
                return false;
        }
    }
    return true;
}

static void *relay_batches(void *argument) {
    ws_relay *relay = argument;
    pthread_mutex_lock(&relay->lock);
    while (!relay->closing) {
        if (relay->done == relay->handed) {
            pthread_cond_wait(&relay->changed, &relay->lock);
            continue;
        }
        ws_span *batch = relay->batches[relay->done % RELAYED_BATCHES];
        bool failed = relay->failed;
        pthread_mutex_unlock(&relay->lock);
        failed = failed || !give(relay->delivery, batch, RELAYED_BATCH, &relay->error);
        pthread_mutex_lock(&relay->lock);
        relay->failed = failed;
        relay->done++;
        pthread_cond_signal(&relay->changed);
    }
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

static void use_batch(ws_delivery *delivery, ws_span *batch, size_t size) {
    delivery->next = delivery->batch = batch;
    delivery->end = batch + size;
}

/* Without a second CPU, or a thread, the walk goes on as it was. */
static void start_relay(ws_delivery *delivery) {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0 && CPU_COUNT(&cpus) < 2)
        return;
    ws_relay *relay = calloc(1, sizeof *relay);
    if (!relay)
        return;
    relay->delivery = delivery;
    relay->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    relay->changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!ws_thread_start(&relay->thread, "wattspan-relay", relay_batches, relay)) {
        free(relay);
        return;
    }
    free(delivery->batch);
    delivery->relay = relay;
    use_batch(delivery, relay->batches[0], RELAYED_BATCH);
}

/* Hands over `count` batches, and waits until the thread has no more than `most_left`. */
static void hand_over(ws_delivery *delivery, size_t count, size_t most_left) {
    ws_relay *relay = delivery->relay;
    pthread_mutex_lock(&relay->lock);
    relay->handed += count;
    if (count)
        pthread_cond_signal(&relay->changed);
    while (relay->handed - relay->done > most_left)
        pthread_cond_wait(&relay->changed, &relay->lock);
    if (relay->failed && !delivery->failed && delivery->error)
        *delivery->error = relay->error;
    delivery->failed |= relay->failed;
    pthread_mutex_unlock(&relay->lock);
}

void ws_deliver(ws_delivery *delivery) {
    if (delivery->relay)
        hand_over(delivery, 0, 0);
    size_t count = (size_t)(delivery->next - delivery->batch);
    delivery->failed = delivery->failed || !give(delivery, delivery->batch, count, delivery->error);
    while (delivery->owned_count)
        free(delivery->owned[--delivery->owned_count]);
    delivery->next = delivery->batch;
}

void ws_deliver_full(ws_delivery *delivery) {
    ws_relay *relay = delivery->relay;
    if (relay && !delivery->failed) {
        hand_over(delivery, 1, RELAYED_BATCHES - 1);
        use_batch(delivery, relay->batches[relay->handed % RELAYED_BATCHES], RELAYED_BATCH);
        return;
    }
    ws_deliver(delivery);
    if (delivery->batches_until_relay && --delivery->batches_until_relay == 0)
        start_relay(delivery);
}

void ws_delivery_own(ws_delivery *delivery, char *metadata) {
    delivery->owned[delivery->owned_count++] = metadata;
    if (delivery->owned_count == WS_MOST_OWNED)
        ws_deliver(delivery);
}

bool ws_delivery_open(ws_delivery *delivery, bool parallel) {
    *delivery = (ws_delivery){.batches_until_relay = parallel ? BATCHES_BEFORE_RELAY : 0};
    ws_span *batch = malloc(BATCH * sizeof *batch);
    if (batch)
        use_batch(delivery, batch, BATCH);
    return batch != NULL;
}

void ws_delivery_close(ws_delivery *delivery) {
    ws_relay *relay = delivery->relay;
    if (!relay) {
        free(delivery->batch);
        return;
    }
    pthread_mutex_lock(&relay->lock);
    relay->closing = true;
    pthread_cond_signal(&relay->changed);
    pthread_mutex_unlock(&relay->lock);
    pthread_join(relay->thread, NULL);
    free(relay);
}
