/* The thread that frames payloads and calls write(). It alone ever waits for the disk. */
#pragma once

#include "format/frame.h"
#include "record/notices.h"
#include "record/run_file.h"

typedef struct ws_writer ws_writer;

/* Takes over the file, whose frame 0 is written. NULL sets errno. */
ws_writer *ws_writer_start(ws_run_file file, ws_notices *notices);

/* Gives the thread a job to do before each round of writing. The job returns when it is next due,
 * on CLOCK_MONOTONIC, or 0 for never. Its context must outlive the thread. */
typedef int64_t ws_writer_job(void *context);
void ws_writer_set_job(ws_writer *writer, ws_writer_job *job, void *context);

/* Queues a frame whose payload is the two parts, from any thread, without waiting. A part that
 * has failed, like a failure here, leaves a gap in the sequence numbers. */
void ws_writer_put(ws_writer *writer, ws_frame_kind kind, const ws_buffer *first,
                   const ws_buffer *second);

/* Queues records, in frames of a modest size. */
void ws_writer_put_records(ws_writer *writer, ws_frame_kind kind, const uint8_t *records,
                           size_t size);

/* Has what is queued written. */
void ws_writer_wake(ws_writer *writer);

/* So much is waiting that detail must be given up. */
bool ws_writer_is_behind(const ws_writer *writer);

/* Enough is waiting to be worth a wake ahead of time. */
bool ws_writer_has_batch(const ws_writer *writer);

uint64_t ws_writer_bytes_queued_ever(const ws_writer *writer);

/* True once after the file was begun anew, when it needs its header and names again. */
bool ws_writer_take_replaced(ws_writer *writer);

/* Waits until what is queued is written. False sets errno: a write failed, or none came back. */
bool ws_writer_wait(ws_writer *writer);

/* Waits likewise, closes the file and gives up the writer. Sets the next frame's number. */
bool ws_writer_stop(ws_writer *writer, uint64_t *next_sequence);
