/* The cards that NVML sees, and which of them CUDA_VISIBLE_DEVICES lets this process use. */
#pragma once

#include "sensors/backend.h"
#include "sensors/cuda_order.h"
#include "sensors/nvml_api.h"

typedef struct ws_nvml_card {
    unsigned index;
    ws_nvml_result reached;
    ws_nvml_device device; /* if it was reached */
    char uuid[WS_NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    bool visible;
    bool split; /* it was named by a MIG instance on it */
} ws_nvml_card;

typedef struct ws_nvml_cards {
    ws_nvml_card items[WS_MOST_GPUS];
    size_t count;
} ws_nvml_cards;

/* Tells `search` whatever makes the choice doubtful or empty. */
void ws_nvml_cards_find(const ws_nvml *nvml, ws_search *search, ws_nvml_cards *cards);
