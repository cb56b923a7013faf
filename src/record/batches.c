#include "record/batches.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_WAITING = 1 << 16 };

static uint32_t bit_of(const ws_batches *batches, const ws_loader_pass *pass) {
    return UINT32_C(1) << (pass - batches->passes);
}

static void empty(ws_batches *batches, ws_loader_pass *pass) {
    pass->first = pass->count = 0;
    pass->start_up = 0;
    batches->in_use &= ~bit_of(batches, pass);
}

ws_loader_pass *ws_batches_pass(ws_batches *batches, const void *iterator) {
    ws_loader_pass *oldest = batches->passes;
    ws_loader_pass *end = batches->passes + batches->pass_count;
    ws_loader_pass *pass = batches->passes;
    for (; pass < end && pass->iterator != iterator; pass++)
        oldest = pass->last_used < oldest->last_used ? pass : oldest;
    if (pass == end) {
        pass = batches->pass_count < WS_MOST_LOADER_PASSES ? &batches->passes[batches->pass_count++]
                                                           : oldest;
        pass->iterator = iterator;
        empty(batches, pass);
    }
    pass->last_used = ++batches->uses;
    return pass;
}

ws_loader_pass *ws_batches_begin_pass(ws_batches *batches, const void *iterator) {
    ws_loader_pass *pass = ws_batches_pass(batches, iterator);
    empty(batches, pass);
    batches->fetching = false;
    return pass;
}

static void forget_taken(ws_batches *batches) {
    batches->taken = (ws_batch){0};
    batches->taken_from = NULL;
    batches->model = NULL;
    batches->model_repeats = batches->training = false;
}

void ws_batches_fetched(ws_batches *batches, ws_loader_pass *pass, const ws_batch *batch) {
    if (!batches->fetching) {
        batches->fetching = true;
        batches->has_taken = false;
        batches->in_use = 0;
        if (!batches->training) {
            batches->evaluation_wait += batches->taken.wait;
            forget_taken(batches);
        }
    }
    batches->ended = !batch;
    batches->in_use |= bit_of(batches, pass);
    if (!batch || pass->count == MOST_WAITING)
        return;
    if (pass->first && pass->first + pass->count == pass->capacity) {
        memmove(pass->waiting, pass->waiting + pass->first, pass->count * sizeof *pass->waiting);
        pass->first = 0;
    }
    if (WS_RESERVE(pass->waiting, pass->capacity, pass->first + pass->count + 1))
        pass->waiting[pass->first + pass->count++] = *batch;
}

static void take(ws_batches *batches) {
    batches->has_taken = true;
    batches->fetching = false;
    for (uint32_t left = batches->in_use; left; left &= left - 1) {
        ws_loader_pass *pass = &batches->passes[__builtin_ctz(left)];
        if (!pass->count)
            continue;
        pass->count--;
        ws_batch batch = pass->waiting[pass->first++];
        batches->taken.samples += batch.samples;
        batches->taken.tokens += batch.tokens;
        batches->taken.wait += batch.wait;
        batches->taken_from = batches->taken_from ? batches->taken_from : pass;
    }
}

void ws_batches_forward(ws_batches *batches, bool training) {
    if (batches->has_taken)
        return;
    take(batches);
    batches->training |= training;
}

bool ws_batches_need_inputs(const ws_batches *batches, const void *model) {
    bool outlasts_loader =
        batches->ended && batches->most_backwards && batches->backwards >= batches->most_backwards;
    return !batches->taken_from && (!batches->trains_from_loader || outlasts_loader) &&
           (!batches->model || batches->model == model);
}

void ws_batches_inputs(ws_batches *batches, const void *model, ws_batch size) {
    batches->model_repeats = batches->model != NULL;
    batches->model = model;
    batches->inputs = size;
}

/* Several calls of one model may be several batches, the views of one, or the moments of an
 * episode. But if the next backward pass follows one call, the extra calls were only a trial. */
static ws_batch take_inputs(ws_batches *batches) {
    ws_batch earlier = batches->doubtful;
    batches->doubtful = batches->model_repeats ? batches->inputs : (ws_batch){0};
    if (batches->model_repeats)
        return (ws_batch){0};
    return (ws_batch){.samples = earlier.samples + batches->inputs.samples,
                      .tokens = earlier.tokens + batches->inputs.tokens};
}

ws_batch ws_batches_backward(ws_batches *batches, ws_loader_pass **from) {
    if (!batches->has_taken) /* no module was called, or only in compiled code */
        take(batches);
    ws_batch trained =
        batches->model && !batches->taken_from ? take_inputs(batches) : batches->taken;
    if (batches->taken_from)
        batches->most_backwards = WS_MAX(batches->most_backwards, batches->backwards);
    batches->backwards = batches->taken_from || batches->model ? 1 : batches->backwards + 1;
    *from = batches->taken_from;
    batches->trains_from_loader |= *from != NULL;
    forget_taken(batches);
    batches->has_taken = false;
    return trained;
}

void ws_batches_free(ws_batches *batches) {
    for (size_t i = 0; i < batches->pass_count; i++)
        free(batches->passes[i].waiting);
    *batches = (ws_batches){0};
}
