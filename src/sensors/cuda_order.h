/* Which GPUs CUDA gives this process, learned without initialising CUDA in it: that would break
 * the program's later forks, and fix CUDA_VISIBLE_DEVICES before it is ready. */
#pragma once

#include "sensors/cuda_api.h"

enum { WS_MOST_GPUS = 64 };

typedef struct ws_cuda_order {
    int count; /* 0 if CUDA gave no answer */
    char uuids[WS_MOST_GPUS][WS_GPU_UUID_BYTES];
} ws_cuda_order;

/* Has an answer only if the program has initialised CUDA. */
void ws_cuda_order_if_initialised(ws_cuda_order *order);

/* Asks in a child process, which may take seconds. */
void ws_cuda_order_from_child(ws_cuda_order *order);
