#include "record/writer.h"

#include "support/clock.h"
#include "support/system.h"

#include <assert.h>
#include <errno.h>
#include <semaphore.h>
#include <stdlib.h>

enum { BEHIND_BYTES = 8 << 20, WRITE_BYTES = 256 << 10, RECORDS_FRAME_BYTES = 16 << 10 };

/* How long a write() may block before callers stop waiting for it: well within the 30 s that
 * launchers leave between SIGTERM and SIGKILL. */
#define PATIENCE (15 * WS_SECOND)

typedef struct payload {
    struct payload *next;
    ws_frame_kind kind;
    size_t size;
    uint8_t bytes[];
} payload;

struct ws_writer {
    ws_notices *notices;
    pthread_t thread;
    sem_t wake;
    _Atomic(ws_writer_job *) job;
    void *job_context;
    _Atomic(payload *) newest; /* the queue, in reverse */
    _Atomic uint64_t queued;   /* bytes ever; less `retired`, those in memory */
    _Atomic uint64_t retired;
    _Atomic int64_t progress_at; /* on CLOCK_MONOTONIC; 0 between rounds */
    atomic_bool lost_frame;
    atomic_bool replaced;
    atomic_int holders; /* the thread may outlive a caller who gave up on it */

    /* The thread's own. */
    ws_run_file file;
    payload *oldest;
    ws_buffer frames;
    size_t frames_written;
    _Atomic uint64_t sequence;

    /* A round is one try to write all that is queued. */
    pthread_mutex_t lock;
    pthread_cond_t round_ended;
    uint64_t rounds_asked;
    uint64_t rounds_done;
    int failure;
    bool stopping;
};

static size_t weight(const payload *item) { return sizeof *item + item->size; }

static void lose_frame(ws_writer *writer) {
    writer->lost_frame = true;
    ws_notice_raise(writer->notices, WS_NOTICE_MEMORY);
}

void ws_writer_put(ws_writer *writer, ws_frame_kind kind, const ws_buffer *first,
                   const ws_buffer *second) {
    size_t size = first->size + (second ? second->size : 0);
    bool ok =
        !first->failed && !(second && second->failed) && size <= WS_FRAME_MAX_BODY - WS_VARINT_MAX;
    payload *item = ok ? malloc(sizeof *item + size) : NULL;
    if (!item) {
        lose_frame(writer);
        return;
    }
    item->kind = kind;
    item->size = size;
    memcpy(item->bytes, first->data, first->size);
    if (second)
        memcpy(item->bytes + first->size, second->data, second->size);
    writer->queued += weight(item);
    payload *newest = atomic_load(&writer->newest);
    do
        item->next = newest;
    while (!atomic_compare_exchange_weak(&writer->newest, &newest, item));
}

void ws_writer_put_records(ws_writer *writer, ws_frame_kind kind, const uint8_t *records,
                           size_t size) {
    while (size > 0) {
        ws_cursor cursor = {.at = records, .end = records + size};
        while (ws_cursor_left(&cursor) && cursor.at - records < RECORDS_FRAME_BYTES) {
            ws_cursor_take(&cursor, 1);
            ws_cursor_take(&cursor, ws_cursor_varint(&cursor));
        }
        ws_buffer part = {.data = (uint8_t *)records, .size = (size_t)(cursor.at - records)};
        ws_writer_put(writer, kind, &part, NULL);
        records += part.size;
        size -= part.size;
    }
}

void ws_writer_wake(ws_writer *writer) { sem_post(&writer->wake); }

void ws_writer_set_job(ws_writer *writer, ws_writer_job *job, void *context) {
    writer->job_context = context;
    writer->job = job;
    ws_writer_wake(writer);
}

static uint64_t backlog(const ws_writer *writer) {
    uint64_t retired = writer->retired; /* first, as it never passes `queued` */
    assert(retired <= writer->queued);
    return writer->queued - retired;
}

bool ws_writer_is_behind(const ws_writer *writer) { return backlog(writer) > BEHIND_BYTES; }

bool ws_writer_has_batch(const ws_writer *writer) { return backlog(writer) > WRITE_BYTES; }

uint64_t ws_writer_bytes_queued_ever(const ws_writer *writer) { return writer->queued; }

bool ws_writer_take_replaced(ws_writer *writer) {
    return atomic_exchange(&writer->replaced, false);
}

static payload *take_queue(ws_writer *writer) {
    payload *oldest = NULL;
    for (payload *item = atomic_exchange(&writer->newest, NULL), *next; item; item = next) {
        next = item->next;
        item->next = oldest;
        oldest = item;
    }
    return oldest;
}

static void frame_some(ws_writer *writer) {
    ws_buffer *frames = &writer->frames;
    ws_buffer_truncate(frames, 0);
    writer->frames_written = 0;
    while (writer->oldest && frames->size < WRITE_BYTES) {
        payload *item = writer->oldest;
        if (!ws_buffer_reserve(frames, WS_FRAME_PREFIX + WS_VARINT_MAX + item->size))
            return;
        writer->sequence += atomic_exchange(&writer->lost_frame, false);
        size_t start = ws_frame_begin(frames, item->kind, writer->sequence++);
        ws_buffer_append(frames, item->bytes, item->size);
        ws_frame_end(frames, start);
        writer->oldest = item->next;
        writer->retired += weight(item);
        free(item);
    }
}

/* Returns errno. A write that failed part way is taken up at the same byte, so no frame is torn. */
static int write_round(ws_writer *writer, bool last) {
    if (ws_run_file_restore(&writer->file, last))
        ws_notice_raise_disk(writer->notices, ENOENT);
    for (bool took_queue = false;;) {
        ws_buffer *frames = &writer->frames;
        if (writer->frames_written < frames->size) {
            size_t written = ws_run_file_write(&writer->file, frames->data + writer->frames_written,
                                               frames->size - writer->frames_written);
            if (written == 0)
                return errno;
            writer->frames_written += written;
            writer->progress_at = ws_system_time(CLOCK_MONOTONIC);
        } else if (writer->oldest) {
            frame_some(writer);
            if (frames->size == 0)
                return ENOMEM;
        } else if (!took_queue) {
            writer->oldest = take_queue(writer);
            took_queue = true;
        } else {
            return 0;
        }
    }
}

static void free_list(payload *item) {
    for (payload *next; item; item = next) {
        next = item->next;
        free(item);
    }
}

static void let_go(ws_writer *writer) {
    if (--writer->holders > 0)
        return;
    free_list(writer->oldest);
    free_list(writer->newest);
    ws_buffer_free(&writer->frames);
    sem_destroy(&writer->wake);
    pthread_mutex_destroy(&writer->lock);
    pthread_cond_destroy(&writer->round_ended);
    free(writer);
}

static void *writer_main(void *argument) {
    ws_writer *writer = argument;
    int64_t due = 0;
    for (bool last = false; !last;) {
        ws_semaphore_wait_until(&writer->wake,
                                due ? due : ws_system_time(CLOCK_MONOTONIC) + PATIENCE);
        ws_writer_job *job = writer->job;
        due = job ? job(writer->job_context) : 0;
        pthread_mutex_lock(&writer->lock);
        uint64_t round = writer->rounds_asked;
        last = writer->stopping;
        pthread_mutex_unlock(&writer->lock);

        writer->progress_at = ws_system_time(CLOCK_MONOTONIC);
        int failure = write_round(writer, last);
        if (last && !ws_run_file_close(&writer->file) && !failure)
            failure = errno;
        if (failure == ENOMEM)
            ws_notice_raise(writer->notices, WS_NOTICE_MEMORY);
        else if (failure)
            ws_notice_raise_disk(writer->notices, failure);
        if (writer->file.replaced)
            writer->replaced = true;
        writer->file.replaced = false;
        writer->progress_at = 0;

        pthread_mutex_lock(&writer->lock);
        writer->rounds_done = round;
        writer->failure = failure;
        pthread_cond_broadcast(&writer->round_ended);
        pthread_mutex_unlock(&writer->lock);
    }
    let_go(writer);
    return NULL;
}

ws_writer *ws_writer_start(ws_run_file file, ws_notices *notices) {
    ws_writer *writer = malloc(sizeof *writer);
    if (!writer)
        return NULL;
    *writer = (ws_writer){.notices = notices, .file = file, .holders = 2};
    writer->sequence = file.descriptor >= 0;
    sem_init(&writer->wake, 0, 0);
    pthread_mutex_init(&writer->lock, NULL);
    ws_condition_init(&writer->round_ended);
    if (ws_thread_start(&writer->thread, "wattspan-write", writer_main, writer))
        return writer;
    free(writer);
    return NULL;
}

static bool wait_for_round(ws_writer *writer, bool last) {
    pthread_mutex_lock(&writer->lock);
    uint64_t round = ++writer->rounds_asked;
    writer->stopping |= last;
    ws_writer_wake(writer);
    while (writer->rounds_done < round) {
        int64_t since = writer->progress_at;
        int64_t now = ws_system_time(CLOCK_MONOTONIC);
        if (since && now - since >= PATIENCE)
            break;
        struct timespec deadline = ws_timespec((since ? since : now) + PATIENCE);
        pthread_cond_timedwait(&writer->round_ended, &writer->lock, &deadline);
    }
    int failure = writer->rounds_done < round ? ETIMEDOUT : writer->failure;
    pthread_mutex_unlock(&writer->lock);
    if (failure == ETIMEDOUT)
        ws_notice_raise_disk(writer->notices, 0);
    errno = failure;
    return !failure;
}

bool ws_writer_wait(ws_writer *writer) { return wait_for_round(writer, false); }

bool ws_writer_stop(ws_writer *writer, uint64_t *next_sequence) {
    bool written = wait_for_round(writer, true);
    int cause = errno;
    *next_sequence = writer->sequence;
    if (cause == ETIMEDOUT)
        pthread_detach(writer->thread);
    else
        pthread_join(writer->thread, NULL);
    let_go(writer);
    errno = cause;
    return written;
}
