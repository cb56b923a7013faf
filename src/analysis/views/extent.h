/* The time that a call, a fold or an open span covers, on its process's clock. */
#pragma once

#include "replay/span_stream.h"

typedef struct ws_extent {
    int64_t start;
    int64_t end;
} ws_extent;

static inline ws_extent ws_extent_of(const ws_span *span) {
    if (span->kind != WS_SPAN_FOLD)
        return (ws_extent){span->start, span->start + span->duration};
    /* A lone call that is longer than its fold began before it. */
    int64_t end = span->fold->end;
    return (ws_extent){span->calls == 1 ? WS_MIN(span->start, end - span->duration) : span->start,
                       end};
}
