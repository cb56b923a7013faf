#include "powerlog/integrate/spill.h"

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
    return (off_t)((number - WS_PAGES_IN_MEMORY) * sizeof(ws_segment_page));
}

static bool open_file(ws_spill *spill) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/wattspan-XXXXXX", ws_temporary_folder());
    spill->file = mkostemp(path, O_CLOEXEC);
    spill->has_file = spill->file >= 0;
    return spill->has_file && unlink(path) == 0;
}

/* Leaves `end->page` for reuse if it went to the file. */
static void keep_page(ws_spill *spill, ws_chain_end *end) {
    if (end->number < WS_PAGES_IN_MEMORY) {
        spill->pages[end->number] = end->page;
        end->page = NULL;
    } else if (!spill->failure_errno) {
        errno = ENOSPC; /* a short write sets none */
        if (!(spill->has_file || open_file(spill)) ||
            pwrite(spill->file, end->page, sizeof *end->page, file_offset(end->number)) !=
                (ssize_t)sizeof *end->page)
            spill->failure_errno = errno;
    }
}

void ws_spill_append(ws_spill *spill, ws_chain_end *end, ws_power_segment segment) {
    if (!end->page || end->page->count == WS_PAGE_SEGMENTS) {
        uint64_t number = ++spill->page_count;
        if (end->page) {
            end->page->next = number;
            keep_page(spill, end);
        }
        if (!end->page && !(end->page = calloc(1, sizeof *end->page))) {
            spill->failure_errno = ENOMEM;
            return;
        }
        end->page->next = end->page->count = 0;
        end->number = number;
        end->first = end->first ? end->first : number;
    }
    end->page->items[end->page->count++] = segment;
}

void ws_spill_close_chain(ws_spill *spill, ws_chain_end *end) {
    if (end->page)
        keep_page(spill, end);
    free(end->page);
    end->page = NULL;
}

void ws_spill_free(ws_spill *spill) {
    if (!spill)
        return;
    for (size_t i = 0; i < WS_PAGES_IN_MEMORY; i++)
        free(spill->pages[i]);
    if (spill->has_file)
        close(spill->file);
    free(spill->chains);
    free(spill);
}

void ws_spill_open(ws_log_cursor *cursor, const ws_log *log, ws_chain chain) {
    cursor->failed = false;
    cursor->log = log;
    cursor->longest = chain.longest;
    cursor->position = cursor->page.count = 0;
    cursor->page.next = chain.first;
}

static bool turn_page(ws_log_cursor *cursor) {
    const ws_spill *spill = cursor->log->spill;
    uint64_t number = cursor->page.next;
    ws_segment_page page;
    if (!number || cursor->failed)
        return false;
    if (number < WS_PAGES_IN_MEMORY)
        cursor->page = *spill->pages[number];
    else if (pread(spill->file, &page, sizeof page, file_offset(number)) == (ssize_t)sizeof page)
        cursor->page = page;
    else
        cursor->failed = true;
    cursor->position = cursor->failed ? cursor->page.count : 0;
    return !cursor->failed;
}

bool ws_spill_next(ws_log_cursor *cursor, ws_power_segment *segment) {
    if (cursor->position == cursor->page.count && !turn_page(cursor))
        return false;
    *segment = cursor->page.items[cursor->position++];
    segment->start += cursor->log->spill->shift;
    segment->end += cursor->log->spill->shift;
    return true;
}

void ws_log_cursor_open(ws_log_cursor *cursor, const ws_log *log, size_t channel) {
    ws_spill_open(cursor, log, log->spill->chains[channel]);
}

bool ws_log_cursor_next(ws_log_cursor *cursor, ws_power_segment *segment) {
    while (ws_spill_next(cursor, segment)) {
        if (isnan(segment->end_watts))
            segment->end_watts = segment->start_watts;
        else if (segment->end - segment->start > cursor->longest)
            continue;
        return true;
    }
    return false;
}
