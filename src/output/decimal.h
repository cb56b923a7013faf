/* Numbers as text, with a point in any locale. All but ws_put_double do without printf, for files
 * of millions of them. */
#pragma once

#include "support/buffer.h"

/* `value` over 10^`decimals`, exactly, with no zeros at the end of its fraction but a first one.
 * `decimals` is at most 22. */
void ws_put_decimal(ws_buffer *out, int64_t value, unsigned decimals);

static inline void ws_put_integer(ws_buffer *out, int64_t value) { ws_put_decimal(out, value, 0); }

/* A finite number in digits that read back as the same double, with a point in any locale. */
void ws_put_double(ws_buffer *out, double value);

/* A finite number to at least 15 significant digits, which is all that a spreadsheet keeps. */
void ws_put_rounded(ws_buffer *out, double value);
