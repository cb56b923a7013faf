/* Failures are a false or NULL return, with the cause in a struct that the caller owns. */
#pragma once

#include <stdbool.h>
#include <wattspan.h>

#define WS_PRINTF(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))

void ws_error_set(wattspan_error *error, int code, const char *format, ...) WS_PRINTF(3, 4);

/* Appends errno's text to the message, and picks the code from errno. */
void ws_error_set_errno(wattspan_error *error, const char *format, ...) WS_PRINTF(2, 3);

static inline bool ws_failed(void) { return false; }

/* For `return ws_fail(...)`. Macros, so that static analysis sees the false. `error` may be NULL.
 */
#define ws_fail(...) (ws_error_set(__VA_ARGS__), ws_failed())
#define ws_fail_errno(...) (ws_error_set_errno(__VA_ARGS__), ws_failed())
#define ws_fail_memory(error) ws_fail(error, WATTSPAN_NO_MEMORY, "out of memory")
