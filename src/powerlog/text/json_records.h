/* Turns a JSON list of flat objects into one line for each object, whether the list is on one line
 * or indented. Other text is passed on as it is, and so is a list from its first nested value. */
#pragma once

#include "powerlog/text/lines.h"

typedef struct ws_json_records {
    ws_log_diagnostics *diagnostics;
    bool (*take)(void *context, const ws_line *line);
    void *context;
    enum { WS_BEFORE_TEXT, WS_IN_JSON_LIST, WS_IN_OTHER_TEXT } state;
    ws_buffer record; /* the open object's text on earlier lines */
    uint64_t record_line;
} ws_json_records;

/* `context` is a ws_json_records, so that this can be the `take` of an earlier stage. */
bool ws_json_records_take(void *context, const ws_line *line);

/* Passes on an object that the file's end cut short. */
bool ws_json_records_finish(ws_json_records *records);

/* The first of `characters` in `text` that is outside JSON's strings, or `text.end`. */
const char *ws_find_in_json(ws_cell text, const char *characters);
