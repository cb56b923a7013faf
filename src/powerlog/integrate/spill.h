/* Holds a log's segments: a chain of pages for each channel, in memory up to a bound and
 * in an unnamed temporary file beyond it. */
#pragma once

#include "powerlog/powerlog.h"

enum { WS_PAGES_IN_MEMORY = 1024 };

typedef struct ws_chain {
    uint64_t first;  /* pages count from 1 */
    int64_t longest; /* a longer segment is a gap */
} ws_chain;

typedef struct ws_spill {
    ws_segment_page *pages[WS_PAGES_IN_MEMORY];
    uint64_t page_count;
    bool has_file;
    int file;
    int failure_errno; /* of the first page that could not be kept */
    int64_t shift;     /* added to every time on the way out */
    ws_chain *chains;  /* by channel */
} ws_spill;

/* The end of a chain that is being written. Zeroed is empty. */
typedef struct ws_chain_end {
    ws_segment_page *page;
    uint64_t number;
    uint64_t first;
} ws_chain_end;

/* A NAN for `end_watts` marks several short segments merged into one, which is never a gap. */
void ws_spill_append(ws_spill *spill, ws_chain_end *end, ws_power_segment segment);
void ws_spill_close_chain(ws_spill *spill, ws_chain_end *end);
void ws_spill_free(ws_spill *spill);

/* A cursor that also gives the gaps, and leaves the marks of merged segments. */
void ws_spill_open(ws_log_cursor *cursor, const ws_log *log, ws_chain chain);
bool ws_spill_next(ws_log_cursor *cursor, ws_power_segment *segment);

const char *ws_temporary_folder(void);
