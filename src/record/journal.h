/* Every record but spans, on its way to the writer; and what a checkpoint repeats. */
#pragma once

#include "format/records.h"
#include "record/writer.h"

#include <pthread.h>

typedef struct ws_journal {
    pthread_mutex_t lock; /* never held while waiting for anything */
    ws_notices *notices;
    bool closed;
    ws_buffer points;
    ws_buffer energy;
    ws_buffer names;       /* all of them, for checkpoints */
    size_t names_sent;     /* once */
    size_t names_repeated; /* twice */
    ws_record **sensors;   /* the latest record of each channel, and each note */
    size_t sensor_count;
    size_t sensor_capacity;
    _Atomic uint64_t lost_points;
} ws_journal;

void ws_journal_init(ws_journal *journal, ws_notices *notices);

typedef enum ws_journal_result {
    WS_JOURNAL_KEPT,
    WS_JOURNAL_KEPT_FILLING, /* it is time to send */
    WS_JOURNAL_LOST
} ws_journal_result;

ws_journal_result ws_journal_put(ws_journal *journal, const ws_record *record);

void ws_journal_send_names(ws_journal *journal, ws_writer *writer);
void ws_journal_repeat_names(ws_journal *journal, ws_writer *writer);
void ws_journal_send_readings(ws_journal *journal, ws_writer *writer);
void ws_journal_send_checkpoint(ws_journal *journal, ws_writer *writer, const ws_record *header);

/* Frees what it holds. Later records are ignored. */
void ws_journal_close(ws_journal *journal);
