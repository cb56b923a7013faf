/* Cells of a CSV file. */
#pragma once

#include "support/buffer.h"

/* One quoted cell of valid UTF-8. Text that a spreadsheet would run as a formula gets a leading
 * apostrophe. NULL is an empty cell. */
void ws_csv_text(ws_buffer *out, const char *text);
