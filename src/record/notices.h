/* What the user is told once about a run. Any thread may raise a notice without waiting; the
 * user's own threads deliver it. */
#pragma once

#include "support/error.h"

#include <stdatomic.h>

typedef enum ws_notice {
    WS_NOTICE_DISK,
    WS_NOTICE_MEMORY,
    WS_NOTICE_LONG_NAME,
    WS_NOTICE_MANY_TIMERS,
    WS_NOTICE_MANY_KEYS,
    WS_NOTICE_MANY_UNITS,
    WS_NOTICE_MANY_PLACES,
    WS_NOTICE_DEEP,
    WS_NOTICE_MANY_OPEN,
    WS_NOTICE_LARGE_METADATA,
    WS_NOTICE_TIMING_KEY,
    WS_NOTICE_SYSTEM_KEY,
    WS_NOTICE_BAD_UNIT,
    WS_NOTICE_BAD_STEP,
    WS_NOTICE_COUNT
} ws_notice;

_Static_assert(WS_NOTICE_COUNT <= 32, "each notice has a bit");

typedef struct ws_notices {
    atomic_uint raised;
    atomic_uint told;
    atomic_int disk_errno; /* 0: the disk is only slow */
    const char *folder;
    void (*warn)(const char *message, void *context); /* NULL: standard error */
    void *context;
} ws_notices;

void ws_notice_raise(ws_notices *notices, ws_notice notice);
void ws_notice_raise_disk(ws_notices *notices, int cause);
bool ws_notices_pending(const ws_notices *notices);

/* These call the user's function: only on the user's threads, with no lock held. */
void ws_notices_deliver(ws_notices *notices);
void ws_notices_say(const ws_notices *notices, const char *format, ...) WS_PRINTF(2, 3);

/* True the first time only, for a notice whose caller words it. */
bool ws_notice_claim(ws_notices *notices, ws_notice notice);
