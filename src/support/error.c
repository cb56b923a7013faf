#include "support/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ws_error_set(wattspan_error *error, int code, const char *format, ...) {
    if (!error)
        return;
    error->code = code;
    error->system_errno = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void ws_error_set_errno(wattspan_error *error, const char *format, ...) {
    int cause = errno;
    if (!error)
        return;
    error->code = cause == ENOENT ? WATTSPAN_NOT_FOUND : WATTSPAN_SYSTEM;
    error->system_errno = cause;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used, ": %s", strerror(cause));
}
