/* Numbers as logs and spreadsheets write them, in any locale. */
#pragma once

#include "powerlog/text/cell.h"

#include <stdint.h>

/* digits * 10^exponent, so that a time in nanoseconds loses nothing. */
typedef struct ws_number {
    uint64_t digits;
    int exponent;
    bool negative;
    char decimal_mark; /* the one that was found, or 0 */
    int decimals;
    ws_cell suffix; /* what follows: "W", "%" */
} ws_number;

extern const double ws_powers_of_ten[23];

/* `decimal_mark` decides only where a mark could also group thousands, as in 1,234.
 * The suffix must look like a unit. */
bool ws_scan_number(ws_cell cell, char decimal_mark, ws_number *number);

double ws_number_value(const ws_number *number);

/* The number times `unit`, cut to a whole one. False if that is out of range for a time. */
bool ws_number_scaled(const ws_number *number, int64_t unit, int64_t *result);

/* Times stay in this range, so that no difference of two overflows. */
#define WS_EARLIEST_TIME (-INT64_C(100000000000000000))
#define WS_LATEST_TIME INT64_C(4200000000000000000)
/* 1985: a smaller number in a column of Unix times has lost digits. */
#define WS_EARLIEST_EPOCH INT64_C(500000000000000000)
