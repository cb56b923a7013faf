/* What a reader of a report should know before trusting it, as sentences. */
#pragma once

#include "analysis/report.h"

/* `warnings` says what is missing or doubtful, and `remarks` how to read the figures. */
typedef struct ws_notes {
    ws_names warnings;
    ws_names remarks;
} ws_notes;

/* False if out of memory. */
bool ws_notes_make(const ws_report *report, ws_notes *notes);
void ws_notes_free(ws_notes *notes);
