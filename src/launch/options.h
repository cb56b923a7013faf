/* Checks what the caller of wattspan_open gave. Messages name arguments as Python spells them. */
#pragma once

#include "support/error.h"

/* Ids and job names are parts of file names, which hold 255 bytes. */
enum { WS_MAX_ID_BYTES = 200 };

bool ws_check_options(const char *project, const wattspan_options *options, wattspan_error *error);

/* That `id` can name a run's folder. */
bool ws_check_run_id(const char *argument, const char *id, wattspan_error *error);
