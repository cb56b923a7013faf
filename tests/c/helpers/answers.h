/* All that a reader can tell of a run, as text that is equal only if every figure is, to the last
 * bit. It needs no test library, so the fuzzer uses it too. */
#pragma once

#include "analysis/report.h"

/* A report's JSON and text, then every figure of it that those leave out. */
void test_put_report(ws_buffer *out, const ws_report *report);

/* The report, the fits of short timers, the scalars' names and last values, the groups, and what
 * the viewer draws. These two fail if `out` has. */
bool test_put_answers(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error);

/* What `ls` shows. */
bool test_put_outline(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error);
