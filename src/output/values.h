/* Settings and metrics, for a terminal. */
#pragma once

#include "output/table.h"
#include "support/config.h"

/* An absent value is a dash. With `brief`, a long text is cut to its end, where paths differ. */
void ws_put_value(ws_buffer *out, ws_value value, bool brief);
void ws_table_value(ws_table *table, ws_style style, ws_value value, bool brief);
