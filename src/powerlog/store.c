#include "powerlog/store.h"

#include "support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *ws_temporary_folder(void) {
    const char *folder = ws_env("TMPDIR");
    return folder ? folder : "/tmp";
}

static off_t file_offset(uint64_t number) {
    return (off_t)((number - WS_PAGES_IN_MEMORY) * sizeof(ws_stretch_page));
}

static bool open_file(ws_log_store *store) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/wattspan-XXXXXX", ws_temporary_folder());
    store->file = mkostemp(path, O_CLOEXEC);
    store->has_file = store->file >= 0;
    return store->has_file && unlink(path) == 0;
}

/* Leaves `end->page` for reuse if it went to the file. */
static void keep_page(ws_log_store *store, ws_chain_end *end) {
    if (end->number < WS_PAGES_IN_MEMORY) {
        store->pages[end->number] = end->page;
        end->page = NULL;
    } else if (!store->failure_errno) {
        errno = ENOSPC; /* a short write sets none */
        if (!(store->has_file || open_file(store)) ||
            pwrite(store->file, end->page, sizeof *end->page, file_offset(end->number)) !=
                (ssize_t)sizeof *end->page)
            store->failure_errno = errno;
    }
}

void ws_store_append(ws_log_store *store, ws_chain_end *end, ws_stretch stretch) {
    if (!end->page || end->page->count == WS_PAGE_STRETCHES) {
        uint64_t number = ++store->page_count;
        if (end->page) {
            end->page->next = number;
            keep_page(store, end);
        }
        if (!end->page && !(end->page = calloc(1, sizeof *end->page))) {
            store->failure_errno = ENOMEM;
            return;
        }
        end->page->next = end->page->count = 0;
        end->number = number;
        end->first = end->first ? end->first : number;
    }
    end->page->items[end->page->count++] = stretch;
}

void ws_store_close_chain(ws_log_store *store, ws_chain_end *end) {
    if (end->page)
        keep_page(store, end);
    free(end->page);
    end->page = NULL;
}

void ws_store_free(ws_log_store *store) {
    if (!store)
        return;
    for (size_t i = 0; i < WS_PAGES_IN_MEMORY; i++)
        free(store->pages[i]);
    if (store->has_file)
        close(store->file);
    free(store->chains);
    free(store);
}

void ws_store_open(ws_log_cursor *cursor, const ws_log *log, ws_chain chain) {
    cursor->failed = false;
    cursor->log = log;
    cursor->longest = chain.longest;
    cursor->position = cursor->page.count = 0;
    cursor->page.next = chain.first;
}

static bool turn_page(ws_log_cursor *cursor) {
    const ws_log_store *store = cursor->log->store;
    uint64_t number = cursor->page.next;
    ws_stretch_page page;
    if (!number || cursor->failed)
        return false;
    if (number < WS_PAGES_IN_MEMORY)
        cursor->page = *store->pages[number];
    else if (pread(store->file, &page, sizeof page, file_offset(number)) == (ssize_t)sizeof page)
        cursor->page = page;
    else
        cursor->failed = true;
    cursor->position = cursor->failed ? cursor->page.count : 0;
    return !cursor->failed;
}

bool ws_store_next(ws_log_cursor *cursor, ws_stretch *stretch) {
    if (cursor->position == cursor->page.count && !turn_page(cursor))
        return false;
    *stretch = cursor->page.items[cursor->position++];
    stretch->start += cursor->log->store->shift;
    stretch->end += cursor->log->store->shift;
    return true;
}

void ws_log_cursor_open(ws_log_cursor *cursor, const ws_log *log, size_t channel) {
    ws_store_open(cursor, log, log->store->chains[channel]);
}

bool ws_log_cursor_next(ws_log_cursor *cursor, ws_stretch *stretch) {
    while (ws_store_next(cursor, stretch)) {
        if (isnan(stretch->end_watts))
            stretch->end_watts = stretch->start_watts;
        else if (stretch->end - stretch->start > cursor->longest)
            continue;
        return true;
    }
    return false;
}
