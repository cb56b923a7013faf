#include "record/notices.h"

#include "format/limits.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *format;
    int limit;
} wordings[WS_NOTICE_COUNT] = {
    [WS_NOTICE_MEMORY] = {"memory ran short, and some of the record was given up", 0},
    [WS_NOTICE_LONG_NAME] = {"a name is longer than the limit of %d bytes, and was cut",
                             WS_MAX_NAME_BYTES},
    [WS_NOTICE_MANY_TIMERS] = {"the limit of %d distinct timer names is reached: further ones "
                               "share the name '(other)'. Put what varies in metadata",
                               WS_MAX_TIMERS},
    [WS_NOTICE_MANY_KEYS] = {"the limit of %d distinct scalar keys is reached: further ones are "
                             "not logged",
                             WS_MAX_KEYS},
    [WS_NOTICE_MANY_UNITS] = {"the limit of %d distinct units is reached: further ones are not "
                              "counted. Put what varies in metadata",
                              WS_MAX_UNITS},
    [WS_NOTICE_MANY_PLACES] = {"the call tree has reached its limit of %d places: timers in new "
                               "places are shown at its top",
                               WS_MAX_PLACES - WS_MAX_TIMERS},
    [WS_NOTICE_DEEP] = {"timers are nested past the depth limit of %d: deeper ones are shown at "
                        "that depth",
                        WS_MAX_DEPTH},
    [WS_NOTICE_MANY_OPEN] = {"the limit of %d spans open on one thread is reached: further ones "
                             "keep only their calls and totals",
                             WS_MAX_OPEN_SPANS},
    [WS_NOTICE_LARGE_METADATA] = {"a span's metadata is over the limit of %d bytes, and was left "
                                  "out of the run",
                                  WS_MAX_METADATA_BYTES},
};

void ws_notice_raise(ws_notices *notices, ws_notice notice) {
    if (!(atomic_load(&notices->raised) >> notice & 1))
        atomic_fetch_or(&notices->raised, 1U << notice);
}

void ws_notice_raise_disk(ws_notices *notices, int cause) {
    if (cause)
        atomic_store(&notices->disk_errno, cause);
    ws_notice_raise(notices, WS_NOTICE_DISK);
}

bool ws_notices_pending(const ws_notices *notices) {
    return atomic_load(&notices->raised) & ~atomic_load(&notices->told);
}

bool ws_notice_claim(ws_notices *notices, ws_notice notice) {
    return !(atomic_fetch_or(&notices->told, 1U << notice) >> notice & 1);
}

void ws_notices_say(const ws_notices *notices, const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (notices->warn)
        notices->warn(message, notices->context);
    else
        fprintf(stderr, "wattspan: %s\n", message);
}

void ws_notices_deliver(ws_notices *notices) {
    for (unsigned notice = 0; notice < WS_NOTICE_COUNT && ws_notices_pending(notices); notice++) {
        if (!(atomic_load(&notices->raised) >> notice & 1) || !ws_notice_claim(notices, notice))
            continue;
        int cause = atomic_load(&notices->disk_errno);
        if (notice == WS_NOTICE_DISK)
            ws_notices_say(notices,
                           "cannot write to %s: %s. Recording goes on in memory, and writing "
                           "resumes when it can. If this lasts, totals stay exact, but there is "
                           "less detail: no "
                           "single spans, and no metadata",
                           notices->folder, cause ? strerror(cause) : "the disk is too slow");
        else
            ws_notices_say(notices, wordings[notice].format, wordings[notice].limit);
    }
}
