/* The spans frame: what one track did over a stretch of time. It opens with the track's state, so
 * it can be read alone, and goes on with operations on the track's list of open spans. */
#pragma once

#include "format/limits.h"
#include "format/records.h"
#include "support/histogram.h"

typedef enum ws_track_kind {
    WS_TRACK_MAIN,
    WS_TRACK_THREAD,
    WS_TRACK_TASK,
    WS_TRACK_GPU
} ws_track_kind;

typedef struct ws_spans_head {
    uint64_t track;
    uint64_t kind;
    uint64_t host_track; /* of a GPU track: where its spans were started */
    const char *device;  /* of a GPU track: the GPU, as its channel names it; may be empty */
    int64_t start;
    int64_t end; /* of the last operation */
} ws_spans_head;

/* Serials number a track's starts from 1, folded ones too. On a GPU track they are those of the
 * same span on `host_track`. */
typedef struct ws_open_span {
    uint32_t place;
    int64_t start;
    uint64_t serial;
    uint64_t parent_serial; /* 0 for none */
} ws_open_span;

/* Follows the head, and each fold. Then come `open_count` open spans, oldest first. */
typedef struct ws_track_state {
    int64_t step;
    uint64_t next_serial;
    uint64_t open_count;
} ws_track_state;

/* One place's part of a fold. */
typedef struct ws_fold_entry {
    uint32_t place;
    uint64_t calls;   /* that ended in the fold's range */
    uint64_t dropped; /* of those, the ones folded for want of room */
    int64_t total;    /* of those calls, whole, even if they began before the range */
    int64_t self;     /* time within the range as the innermost span */
    int64_t busy;     /* time within the range with at least one span open */
} ws_fold_entry;

typedef enum ws_ending {
    WS_ENDED,
    WS_ABANDONED, /* restarted, or running at the finish: no call, and no duration */
    WS_ON_GPU     /* the call and its duration are on a GPU track */
} ws_ending;

/* The low two bits of an operation's first varint. The rest is nanoseconds since the operation
 * before, or for WS_CODE_OTHER a ws_other_code. */
enum { WS_CODE_START, WS_CODE_STOP, WS_CODE_STOP_NEXT_STEP, WS_CODE_OTHER };

typedef enum ws_other_code {
    WS_OTHER_STEP,
    WS_OTHER_SWAP_STEP,
    WS_OTHER_STOP,
    WS_OTHER_METADATA,
    WS_OTHER_LINK,
    WS_OTHER_FOLD,
    WS_OTHER_COUNT,
    WS_OTHER_SPAN_WORK,
    WS_OTHER_FOLD_WORK,
    WS_OTHER_ANNOTATE
} ws_other_code;

/* What operations are relative to. */
typedef struct ws_spans_position {
    int64_t time;
    int64_t step;
    int64_t other_step; /* two timers that count steps apart then cost little */
} ws_spans_position;

/* Writing. Times never go back. */

typedef struct ws_spans_writer {
    ws_buffer bytes; /* the state and the operations; the head goes before them */
    ws_spans_position at;
} ws_spans_writer;

void ws_spans_put_head(ws_buffer *out, const ws_spans_head *head);

/* States the track at `writer->at`; put each open span after it. */
void ws_spans_put_state(ws_spans_writer *writer, uint64_t next_serial, size_t open_count);
void ws_spans_put_open(ws_spans_writer *writer, const ws_open_span *span);

/* These two apply to the next start. */
void ws_spans_put_metadata(ws_spans_writer *writer, const char *json);
void ws_spans_put_link(ws_spans_writer *writer, uint64_t serial, uint64_t parent_serial);

void ws_spans_put_step(ws_spans_writer *writer, int64_t step);

static inline void ws_spans_put_code(ws_spans_writer *writer, int64_t time, unsigned code) {
    ws_buffer_varint(&writer->bytes, (uint64_t)(time - writer->at.time) << 2 | code);
    writer->at.time = time;
}

static inline void ws_spans_put_start(ws_spans_writer *writer, int64_t time, uint32_t place) {
    ws_spans_put_code(writer, time, WS_CODE_START);
    ws_buffer_varint(&writer->bytes, place);
}

/* Ends the innermost span. */
static inline void ws_spans_put_stop(ws_spans_writer *writer, int64_t time, int64_t step) {
    uint64_t change = (uint64_t)step - (uint64_t)writer->at.step;
    if (WS_UNLIKELY(change > 1))
        ws_spans_put_step(writer, step);
    writer->at.step = step;
    ws_spans_put_code(writer, time, change == 1 ? WS_CODE_STOP_NEXT_STEP : WS_CODE_STOP);
}

/* Ends the span with `above` later ones still open. It truly ended `early` before `time`. */
void ws_spans_put_any_stop(ws_spans_writer *writer, int64_t time, size_t above, ws_ending ending,
                           int64_t early);

/* Stands for all that the track did until `time`. Put the entries after it, then the state. */
void ws_spans_put_fold(ws_spans_writer *writer, int64_t time, size_t entry_count);

/* `durations` may be NULL, or hold fewer than `calls`, where memory ran short. */
void ws_spans_put_fold_entry(ws_spans_writer *writer, const ws_fold_entry *entry,
                             const ws_histogram *durations);

/* Work for every open span. */
void ws_spans_put_count(ws_spans_writer *writer, uint32_t unit, double amount);

/* These two follow a fold's state, and say what was counted within the fold: in the span that has
 * `above` later ones open, and in a place's spans that ended within it. */
void ws_spans_put_span_work(ws_spans_writer *writer, size_t above, uint32_t unit, double amount);
void ws_spans_put_fold_work(ws_spans_writer *writer, uint32_t place, uint32_t unit, double amount);

/* Replaces the metadata of the span that has `above` later ones open. */
void ws_spans_put_annotation(ws_spans_writer *writer, size_t above, const char *json);

/* Reading. Bad bytes set `bytes.failed`; what is returned is then zero or at least in range. */

typedef struct ws_spans_reader {
    ws_cursor bytes;
    ws_spans_position at;
    int64_t end;
} ws_spans_reader;

typedef enum ws_operation_kind {
    WS_OP_START,
    WS_OP_STOP,
    WS_OP_METADATA,
    WS_OP_LINK,
    WS_OP_FOLD, /* get its entries, then the state */
    WS_OP_COUNT,
    WS_OP_SPAN_WORK,
    WS_OP_FOLD_WORK,
    WS_OP_ANNOTATE,
    WS_OP_END, /* of the frame, or of what could be read */
    WS_OP_NEWER
} ws_operation_kind;

/* Its time and step are the reader's `at`. */
typedef union ws_operation {
    uint32_t place;
    struct {
        uint64_t above;
        ws_ending ending;
        int64_t early;
    } stop;
    const char *metadata;
    struct {
        uint64_t serial;
        uint64_t parent_serial;
    } link;
    struct {
        int64_t start;
        uint64_t entry_count;
    } fold;
    struct {
        uint64_t above; /* of WS_OP_SPAN_WORK */
        uint32_t place; /* of WS_OP_FOLD_WORK */
        uint32_t unit;
        double amount;
    } work;
    struct {
        uint64_t above;
        const char *json;
    } annotation;
} ws_operation;

/* A frame holds only a tenth of a second, so reading its head and state is in line. */

WS_INLINE uint64_t ws_spans_check(ws_spans_reader *reader, uint64_t value, uint64_t most) {
    if (WS_LIKELY(value <= most))
        return value;
    reader->bytes.failed = true;
    return 0;
}

WS_INLINE uint64_t ws_spans_get_up_to(ws_spans_reader *reader, uint64_t most) {
    return ws_spans_check(reader, ws_cursor_small_varint(&reader->bytes), most);
}

WS_INLINE int64_t ws_spans_get_duration(ws_spans_reader *reader, int64_t most) {
    return (int64_t)ws_spans_check(reader, ws_cursor_varint(&reader->bytes), (uint64_t)most);
}

WS_INLINE uint32_t ws_spans_get_place(ws_spans_reader *reader) {
    uint64_t place = ws_spans_get_up_to(reader, WS_MAX_PLACES - 1);
    if (WS_UNLIKELY(place == 0))
        reader->bytes.failed = true;
    return (uint32_t)place;
}

WS_INLINE uint64_t ws_spans_get_parent_serial(ws_spans_reader *reader, uint64_t serial) {
    uint64_t back = ws_spans_get_up_to(reader, serial);
    return back ? serial - back : 0;
}

/* A reader of the bytes that follow a head with these times. */
WS_INLINE ws_spans_reader ws_spans_reader_at(ws_cursor state, int64_t start, int64_t end) {
    return (ws_spans_reader){.bytes = state, .at.time = start, .end = end};
}

/* Get the state next. */
WS_INLINE bool ws_spans_get_head(ws_cursor payload, ws_spans_reader *reader, ws_spans_head *head) {
    *reader = (ws_spans_reader){.bytes = payload};
    uint64_t track = ws_cursor_small_varint(&reader->bytes);
    *head = (ws_spans_head){.track = track >> 2, .kind = track & 3, .device = ""};
    if (head->kind == WS_TRACK_GPU) {
        ws_cursor bytes = reader->bytes; /* a copy, so that the reader can stay in registers */
        head->host_track = ws_cursor_varint(&bytes);
        head->device = ws_string_get(&bytes);
        reader->bytes = bytes;
    }
    head->start = ws_spans_get_duration(reader, WS_MAX_TIME);
    head->end = head->start + ws_spans_get_duration(reader, WS_MAX_TIME - head->start);
    reader->at.time = head->start;
    reader->end = head->end;
    return !reader->bytes.failed;
}

WS_INLINE ws_track_state ws_spans_get_state(ws_spans_reader *reader) {
    ws_track_state state = {.step = ws_unzigzag(ws_cursor_varint(&reader->bytes))};
    state.next_serial = ws_cursor_varint(&reader->bytes);
    state.open_count = ws_spans_get_up_to(reader, WS_MAX_OPEN_SPANS);
    reader->at.step = reader->at.other_step = state.step;
    return state;
}

WS_INLINE ws_open_span ws_spans_get_open(ws_spans_reader *reader) {
    ws_open_span span = {.place = ws_spans_get_place(reader)};
    span.start = reader->at.time - ws_spans_get_duration(reader, reader->at.time);
    span.serial = ws_cursor_varint(&reader->bytes);
    span.parent_serial = ws_spans_get_parent_serial(reader, span.serial);
    return span;
}

ws_operation_kind ws_spans_get_operation(ws_spans_reader *reader, ws_operation *operation);

/* Adds the entry's durations to `durations`, unless that is NULL. */
ws_fold_entry ws_spans_get_fold_entry(ws_spans_reader *reader, ws_histogram *durations);
