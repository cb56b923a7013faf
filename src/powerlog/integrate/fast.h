/* The fast path: a block of plain, regular rows to times and values. It keeps no state between
 * blocks, so any thread can run it, and it leaves every other line to the general path. */
#pragma once

#include "powerlog/detect/layout.h"
#include "powerlog/text/source.h"

enum {
    WS_FAST_COLUMNS = 128,
    WS_FAST_PADDING = 64, /* readable bytes past a block's end */
    WS_FAST_ROW_BYTES = 6 * WS_LOG_BLOCK
};

#define WS_DECLINED INT64_MIN

/* Its text starts where that of the row before ends. */
typedef struct ws_fast_row {
    int64_t time; /* local, if the plan says so; WS_DECLINED for text that was not read */
    uint32_t end;
    uint32_t key; /* its offset, times 256, plus its size */
    double values[];
} ws_fast_row;

typedef struct ws_fast_step {
    enum { WS_SKIP_CELL, WS_STAMP_CELL, WS_NUMERIC_TIME_CELL, WS_KEY_CELL, WS_VALUE_CELL } kind;
    unsigned value; /* its place in the row */
    char decimal_mark;
    double scale;
    uint64_t suffix;
    uint64_t suffix_mask;
    size_t suffix_size;
} ws_fast_step;

typedef struct ws_fast_plan {
    ws_fast_step steps[WS_FAST_COLUMNS];
    size_t step_count;
    size_t row_size;
    char separator;
    bool local; /* its times name no zone */
    ws_date_order order;
    int64_t time_unit;
    int64_t earliest;
    bool stops[256]; /* the bytes that end a cell, or that only the general path understands */
} ws_fast_plan;

/* False if the layout has no fast path. */
bool ws_fast_plan_for(const ws_layout *layout, ws_fast_plan *plan);

/* `rows` has WS_FAST_ROW_BYTES. Returns their count; together they cover the text. */
size_t ws_fast_parse(const ws_fast_plan *plan, const char *text, size_t size, ws_fast_row *rows);

static inline ws_fast_row *ws_fast_row_at(const ws_fast_plan *plan, const ws_fast_row *rows,
                                          size_t index) {
    return (ws_fast_row *)((char *)rows + index * plan->row_size);
}
