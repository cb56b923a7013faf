/* Tells which batches were trained on, from the order of fetches, forward and backward passes.
 *
 * A batch waits in its loader's queue, as Accelerate and others fetch ahead. The first forward pass
 * after a fetch or a backward pass takes one batch from each loader in use. The next backward pass
 * counts those batches. If a fetch comes first they were evaluated, and are forgotten. A script
 * that trains from no DataLoader is counted by the inputs of its forward passes, and so is one that
 * goes on training after its loader has ended, as with itertools.cycle. */
#pragma once

#include "support/buffer.h"

enum { WS_MOST_LOADER_PASSES = 32 };

/* Each is 0 where the batch does not show it. */
typedef struct ws_batch {
    double samples;
    double tokens;
    int64_t wait; /* nanoseconds */
} ws_batch;

/* One pass over a DataLoader. */
typedef struct ws_loader_pass {
    const void *iterator; /* only compared */
    uint64_t last_used;
    int64_t start_up; /* nanoseconds that it took to begin, until its first wait includes them */
    size_t first;     /* of the batches that wait */
    size_t count;
    size_t capacity;
    ws_batch *waiting;
} ws_loader_pass;

/* Zeroed is empty. */
typedef struct ws_batches {
    bool has_taken; /* since the latest fetch or backward pass */
    bool fetching;  /* the latest event was a fetch */
    bool training;  /* since the latest backward pass, a model took a batch in training mode */
    bool ended;     /* the latest fetch met a loader's end */
    bool trains_from_loader;
    uint64_t backwards;      /* since one last counted a batch */
    uint64_t most_backwards; /* that a loader's batch has had */
    const void *model;       /* the first to be called since the latest backward pass, or NULL */
    bool model_repeats;
    uint32_t in_use;            /* a bit for each pass */
    ws_loader_pass *taken_from; /* the first, or NULL */
    ws_batch taken;
    ws_batch inputs;   /* of that model's latest call */
    ws_batch doubtful; /* the inputs before the latest backward pass, if their model repeated */
    int64_t evaluation_wait; /* for all the batches that were forgotten */
    uint64_t uses;
    size_t pass_count;
    ws_loader_pass passes[WS_MOST_LOADER_PASSES];
} ws_batches;

/* The iterator's pass. A new one takes the place of the one that has rested longest. */
ws_loader_pass *ws_batches_pass(ws_batches *batches, const void *iterator);

/* The same, begun anew. What any pass has just fetched was only looked at. */
ws_loader_pass *ws_batches_begin_pass(ws_batches *batches, const void *iterator);

/* `batch` is NULL at the loader's end. */
void ws_batches_fetched(ws_batches *batches, ws_loader_pass *pass, const ws_batch *batch);

void ws_batches_forward(ws_batches *batches, bool training);

/* After a forward pass with gradients: whether only its inputs can tell what the batch is. */
bool ws_batches_need_inputs(const ws_batches *batches, const void *model);

void ws_batches_inputs(ws_batches *batches, const void *model, ws_batch size);

/* The sum of the batches that it trains on. `from` is the first one's pass, or NULL. */
ws_batch ws_batches_backward(ws_batches *batches, ws_loader_pass **from);

void ws_batches_free(ws_batches *batches);
