/* The replay's fast path, where most of a report's time goes. */
#pragma once

#include "replay/track_stack.h"

/* Bytes after a frame that the fast path may read, and then ignores. */
enum { WS_FRAME_PADDING = 5 * WS_VARINT_MAX };

/* Applies the track's plain starts and stops up to time `limit`, while no other track has a span
 * open. Returns at the first operation that it cannot handle, which may be the next one. The
 * results are those of the general replay, to the last bit. The track must have just taken its
 * time, and its occupancy is the caller's to update. */
void ws_replay_single_track(ws_track_stack *stack, ws_attribution *attribution, ws_span_sink *sink,
                            int64_t limit);
