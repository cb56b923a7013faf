#include "sensors/nvml_cards.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

/* Leaves out the cards that this process may not open, as CUDA does when it numbers them. */
static ws_nvml_result list_cards(const ws_nvml *nvml, ws_nvml_cards *cards) {
    unsigned count = 0;
    ws_nvml_result failure = nvml->count(&count);
    for (unsigned i = 0; i < count && cards->count < WS_MOST_GPUS; i++) {
        ws_nvml_card card = {.index = i};
        card.reached = nvml->by_index(i, &card.device);
        if (card.reached == WS_NVML_ERROR_NO_PERMISSION ||
            card.reached == WS_NVML_ERROR_OPERATING_SYSTEM) {
            failure = card.reached;
            continue;
        }
        if (card.reached || WS_NVML(nvml, uuid, card.device, card.uuid, sizeof card.uuid))
            snprintf(card.uuid, sizeof card.uuid, "nvml-%u", i);
        cards->items[cards->count++] = card;
    }
    return failure;
}

static ws_nvml_card *card_by_prefix(ws_nvml_cards *cards, const char *prefix, size_t length) {
    ws_nvml_card *found = NULL;
    for (size_t i = 0; i < cards->count; i++) {
        if (strncasecmp(cards->items[i].uuid, prefix, length) != 0)
            continue;
        if (found)
            return NULL;
        found = &cards->items[i];
    }
    return found;
}

/* Either MIG-GPU-<the card's UUID>/1/0, or MIG-<the instance's UUID>. */
static ws_nvml_card *card_of_instance(const ws_nvml *nvml, ws_nvml_cards *cards, const char *id) {
    if (strncmp(id, "MIG-GPU-", 8) == 0)
        return card_by_prefix(cards, id + 4, strcspn(id + 4, "/"));
    ws_nvml_device device = NULL;
    ws_nvml_device parent = NULL;
    char uuid[WS_NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    if (WS_NVML(nvml, by_uuid, id, &device) == WS_NVML_SUCCESS) {
        if (WS_NVML(nvml, mig_parent, device, &parent) == WS_NVML_SUCCESS)
            device = parent;
        if (WS_NVML(nvml, uuid, device, uuid, sizeof uuid) == WS_NVML_SUCCESS)
            return card_by_prefix(cards, uuid, sizeof uuid);
    }
    return cards->count == 1 ? cards->items : NULL;
}

/* Like CUDA, it stops at the first entry that names no card. Returns whether any was an index. */
static bool apply_visible_list(const ws_nvml *nvml, ws_search *search, ws_nvml_cards *cards) {
    char list[sizeof search->settings->visible_gpus];
    memcpy(list, search->settings->visible_gpus, sizeof list);
    bool by_index = false;
    for (char *rest = list, *entry; (entry = strsep(&rest, ","));) {
        entry += strspn(entry, " ");
        entry[strcspn(entry, " ")] = 0;
        ws_nvml_card *card = NULL;
        if (strncmp(entry, "GPU-", 4) == 0) {
            card = card_by_prefix(cards, entry, strlen(entry));
        } else if (strncmp(entry, "MIG-", 4) == 0) {
            card = card_of_instance(nvml, cards, entry);
            if (card)
                card->split = true;
        } else if (entry[0] >= '0' && entry[0] <= '9' && strtoul(entry, NULL, 10) < cards->count) {
            card = &cards->items[strtoul(entry, NULL, 10)];
            by_index = true;
        }
        if (!card)
            break;
        card->visible = true;
    }
    return by_index;
}

static size_t count_visible(const ws_nvml_cards *cards) {
    size_t count = 0;
    for (size_t i = 0; i < cards->count; i++)
        count += cards->items[i].visible;
    return count;
}

static bool are_all_alike(const ws_nvml *nvml, const ws_nvml_cards *cards) {
    char first[96] = "";
    for (size_t i = 0; i < cards->count; i++) {
        char name[sizeof first];
        if (cards->items[i].reached ||
            WS_NVML(nvml, name, cards->items[i].device, name, sizeof name))
            continue;
        if (first[0] && strcmp(first, name) != 0)
            return false;
        memcpy(first, name, sizeof first);
    }
    return true;
}

static bool apply_cuda_order(ws_nvml_cards *cards, const ws_cuda_order *order) {
    ws_nvml_cards chosen = *cards;
    for (size_t i = 0; i < chosen.count; i++)
        chosen.items[i].visible = false;
    for (int i = 0; i < order->count; i++) {
        ws_nvml_card *card = card_by_prefix(&chosen, order->uuids[i], WS_GPU_UUID_BYTES);
        if (!card)
            return false;
        card->visible = true;
    }
    if (order->count > 0)
        *cards = chosen;
    return order->count > 0;
}

/* NVML numbers cards by bus. CUDA puts the fastest first, which differs only if the cards do. */
static void check_indices(const ws_nvml *nvml, ws_search *search, ws_nvml_cards *cards) {
    ws_cuda_order order;
    ws_cuda_order_if_initialised(&order);
    if (apply_cuda_order(cards, &order) || are_all_alike(nvml, cards))
        return;
    ws_cuda_order_from_child(&order);
    if (!apply_cuda_order(cards, &order))
        ws_search_problem(search, "export CUDA_DEVICE_ORDER=PCI_BUS_ID",
                          "The GPUs are of different models and CUDA did not tell its order, so "
                          "the indices in CUDA_VISIBLE_DEVICES were taken as nvidia-smi's");
}

void ws_nvml_cards_find(const ws_nvml *nvml, ws_search *search, ws_nvml_cards *cards) {
    const ws_sensor_settings *settings = search->settings;
    cards->count = 0;
    ws_nvml_result failure = list_cards(nvml, cards);
    for (size_t i = 0; i < cards->count; i++)
        cards->items[i].visible = settings->all_gpus;
    if (!settings->all_gpus && apply_visible_list(nvml, search, cards) && !settings->bus_order &&
        count_visible(cards) < cards->count)
        check_indices(nvml, search, cards);

    if (cards->count == 0 && failure)
        ws_search_problem(search, "", "No NVIDIA GPU can be read: %s", ws_nvml_explain(failure));
    else if (cards->count == 0)
        ws_search_absent(search, "The NVIDIA driver finds no GPU");
    else if (count_visible(cards) == 0 && settings->visible_gpus[0] == '-')
        ws_search_absent(search, "CUDA_VISIBLE_DEVICES hides every NVIDIA GPU");
    else if (count_visible(cards) == 0)
        ws_search_problem(search, "", "CUDA_VISIBLE_DEVICES=%.200s names none of the %zu GPUs here",
                          settings->visible_gpus, cards->count);
}
