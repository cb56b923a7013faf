#include "powerlog/integrate/blocks.h"

#include "support/system.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

static bool allocate(const ws_log_blocks *blocks, ws_log_block *block) {
    if (!block->text)
        block->text = calloc(1, WS_LOG_BLOCK + WS_FAST_PADDING);
    if (!block->rows && blocks->plan)
        block->rows = malloc(WS_FAST_ROW_BYTES);
    return block->text && (block->rows || !blocks->plan);
}

static void parse(const ws_log_blocks *blocks, ws_log_block *block) {
    block->row_count =
        blocks->plan && block->size > 0
            ? ws_fast_parse(blocks->plan, block->text, (size_t)block->size, block->rows)
            : 0;
}

/* With the lock held. False if there is nothing to do just now. */
static bool fill_one(ws_log_blocks *blocks) {
    if (blocks->reading || blocks->ended ||
        blocks->claimed - blocks->released == blocks->slot_count)
        return false;
    uint64_t number = blocks->claimed++;
    ws_log_block *block = &blocks->slots[number % blocks->slot_count];
    blocks->reading = !blocks->plain;
    pthread_mutex_unlock(&blocks->lock);
    if (blocks->plain) {
        block->size = ws_log_source_read_at(blocks->source, block->text,
                                            blocks->source->offset + number * WS_LOG_BLOCK);
        block->failure_errno = errno;
    } else {
        block->size = ws_log_source_read(blocks->source, block->text);
        pthread_mutex_lock(&blocks->lock);
        blocks->reading = false;
        blocks->ended |= block->size <= 0;
        pthread_cond_broadcast(&blocks->changed);
        pthread_mutex_unlock(&blocks->lock);
    }
    parse(blocks, block);
    pthread_mutex_lock(&blocks->lock);
    block->ready = true;
    blocks->ended |= block->size <= 0;
    pthread_cond_broadcast(&blocks->changed);
    return true;
}

static void *help(void *argument) {
    ws_log_blocks *blocks = argument;
    pthread_mutex_lock(&blocks->lock);
    while (!blocks->ended)
        if (!fill_one(blocks))
            pthread_cond_wait(&blocks->changed, &blocks->lock);
    pthread_mutex_unlock(&blocks->lock);
    return NULL;
}

static size_t spare_cores(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) - 1 : 0;
}

bool ws_log_blocks_speed_up(ws_log_blocks *blocks, const ws_fast_plan *plan) {
    blocks->plan = plan;
    /* A thread that waits for a pipe could not be stopped. */
    if (blocks->source->size < 4 * WS_LOG_BLOCK)
        return true;
    size_t cores = spare_cores();
    size_t wanted = WS_MIN(cores, WS_MOST_HELPERS);
    blocks->slot_count = 2 * wanted + 3;
    for (size_t i = 0; i < blocks->slot_count; i++)
        if (!allocate(blocks, &blocks->slots[i]))
            return false;
    blocks->ahead = true;
    blocks->plain = ws_log_source_is_plain(blocks->source);
    pthread_mutex_init(&blocks->lock, NULL);
    pthread_cond_init(&blocks->changed, NULL);

    while (blocks->helper_count < wanted &&
           ws_thread_start(&blocks->helpers[blocks->helper_count], "wattspan-log", help, blocks))
        blocks->helper_count++;
    return true;
}

const ws_log_block *ws_log_blocks_next(ws_log_blocks *blocks) {
    ws_log_block *block = &blocks->slots[0];
    if (!blocks->ahead) {
        if (!allocate(blocks, block))
            return NULL;
        block->size = ws_log_source_read(blocks->source, block->text);
        parse(blocks, block);
        return block;
    }
    pthread_mutex_lock(&blocks->lock);
    /* A file that is being written may have grown since a short block, which ends it here. */
    bool at_end = blocks->given && blocks->plain &&
                  blocks->slots[(blocks->given - 1) % blocks->slot_count].size < WS_LOG_BLOCK;
    if (blocks->given)
        blocks->slots[(blocks->given - 1) % blocks->slot_count].ready = false;
    blocks->released = blocks->given;
    pthread_cond_broadcast(&blocks->changed);
    block = &blocks->slots[blocks->given++ % blocks->slot_count];
    while (!block->ready)
        if (!fill_one(blocks))
            pthread_cond_wait(&blocks->changed, &blocks->lock);
    pthread_mutex_unlock(&blocks->lock);
    if (at_end)
        block->size = 0;
    if (block->size < 0 && blocks->plain)
        blocks->source->failure_errno = block->failure_errno;
    return block;
}

uint64_t ws_log_blocks_position(const ws_log_blocks *blocks) {
    if (blocks->source->size && !blocks->plain)
        return ws_log_source_position(blocks->source);
    return blocks->source->offset + blocks->given * WS_LOG_BLOCK;
}

void ws_log_blocks_free(ws_log_blocks *blocks) {
    if (blocks->ahead) {
        pthread_mutex_lock(&blocks->lock);
        blocks->ended = true;
        pthread_cond_broadcast(&blocks->changed);
        pthread_mutex_unlock(&blocks->lock);
        for (size_t i = 0; i < blocks->helper_count; i++)
            pthread_join(blocks->helpers[i], NULL);
        pthread_cond_destroy(&blocks->changed);
        pthread_mutex_destroy(&blocks->lock);
    }
    for (size_t i = 0; i < WS_BLOCK_SLOTS; i++) {
        free(blocks->slots[i].text);
        free(blocks->slots[i].rows);
    }
}
