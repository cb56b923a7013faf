#include "powerlog/diagnostics.h"

#include "support/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WARNINGS = 64, LONGEST_LIST = 400, LONGEST_NAME = 80 };

void ws_incidents_add(ws_incidents *sum, ws_incidents more) {
    if (more.count && (!sum->count || more.line < sum->line))
        sum->line = more.line;
    sum->count += more.count;
}

/* Messages are written with the command's flags; Python spells " --period" as " period=". */
static char *compose(const ws_log_diagnostics *diagnostics, const char *format, va_list arguments) {
    char text[sizeof diagnostics->error->message];
    vsnprintf(text, sizeof text, format, arguments);
    ws_buffer out = {0};
    for (const char *p = text; *p;) {
        size_t name = strncmp(p, " --", 3) == 0 ? strspn(p + 3, "abcdefghijklmnopqrstuvwxyz") : 0;
        if (name && diagnostics->options->python_names) {
            ws_buffer_printf(&out, " %.*s=", (int)name, p + 3);
            p += 3 + name;
        } else {
            ws_buffer_byte(&out, (uint8_t)*p++);
        }
    }
    return ws_buffer_take(&out);
}

static bool has_warning(const ws_log *log, const char *text) {
    for (size_t i = 0; i < log->warning_count; i++)
        if (strcmp(log->warnings[i], text) == 0)
            return true;
    return false;
}

void ws_log_warn(ws_log_diagnostics *diagnostics, const char *format, ...) {
    ws_log *log = diagnostics->log;
    if (log->warning_count == MOST_WARNINGS)
        return;
    va_list arguments;
    va_start(arguments, format);
    char *text = log->warning_count == MOST_WARNINGS - 1 ? strdup("further warnings are not shown")
                                                         : compose(diagnostics, format, arguments);
    va_end(arguments);
    if (!text || !WS_RESERVE(log->warnings, diagnostics->capacity, log->warning_count + 1))
        diagnostics->out_of_memory = true;
    if (diagnostics->out_of_memory || has_warning(log, text))
        free(text);
    else
        log->warnings[log->warning_count++] = text;
}

void ws_log_warn_of(ws_log_diagnostics *diagnostics, ws_incidents incidents, const char *what) {
    if (incidents.count == 1)
        ws_log_warn(diagnostics, "%s (line %" PRIu64 ")", what, incidents.line);
    else if (incidents.count)
        ws_log_warn(diagnostics, "%s (%" PRIu64 " times, first on line %" PRIu64 ")", what,
                    incidents.count, incidents.line);
}

void ws_log_set_error(ws_log_diagnostics *diagnostics, uint64_t line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = compose(diagnostics, format, arguments);
    va_end(arguments);
    const char *path = diagnostics->log->path;
    if (!text)
        ws_error_set(diagnostics->error, WATTSPAN_NO_MEMORY, "out of memory");
    else if (line)
        ws_error_set(diagnostics->error, WATTSPAN_BAD_INPUT, "%s, line %" PRIu64 ": %s", path, line,
                     text);
    else
        ws_error_set(diagnostics->error, WATTSPAN_BAD_INPUT, "%s: %s", path, text);
    free(text);
}

ws_figure ws_show_figure(double value) {
    ws_figure figure;
    snprintf(figure.text, sizeof figure.text, value >= 100 && value < 1e15 ? "%.0f" : "%.3g",
             value);
    return figure;
}

void ws_list_name(ws_buffer *list, const char *name) {
    if (list->size > LONGEST_LIST)
        return;
    ws_buffer_printf(list, "%s'%.*s'", list->size ? ", " : "", (int)ws_utf8_fit(name, LONGEST_NAME),
                     name);
    if (list->size > LONGEST_LIST)
        ws_buffer_text(list, " ...");
}
