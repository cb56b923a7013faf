#include "record/journal.h"

#include <stdlib.h>

enum { FILLING_BYTES = 256 << 10, MOST_POINT_BYTES = 8 << 20, MOST_ENERGY_BYTES = 1 << 20 };

void ws_journal_init(ws_journal *journal, ws_notices *notices) {
    *journal = (ws_journal){.notices = notices};
    pthread_mutex_init(&journal->lock, NULL);
}

static bool same_subject(const ws_record *left, const ws_record *right) {
    if (left->kind != right->kind)
        return false;
    return left->kind == WS_RECORD_CHANNEL ? left->channel.id == right->channel.id
                                           : strcmp(left->note.text, right->note.text) == 0;
}

static void remember_sensor(ws_journal *journal, const ws_record *record) {
    ws_record *copy = ws_record_copy(record);
    size_t index = 0;
    while (copy && index < journal->sensor_count && !same_subject(journal->sensors[index], copy))
        index++;
    if (!copy || !WS_RESERVE(journal->sensors, journal->sensor_capacity, index + 1)) {
        free(copy);
        return;
    }
    free(journal->sensors[index]);
    journal->sensors[index] = copy;
    journal->sensor_count = WS_MAX(journal->sensor_count, index + 1);
}

static ws_journal_result append(ws_journal *journal, ws_buffer *buffer, size_t most,
                                const ws_record *record) {
    size_t before = buffer->size;
    if (before >= most)
        return WS_JOURNAL_LOST;
    ws_record_put(buffer, record->kind, &record->process);
    if (buffer->failed) {
        ws_buffer_truncate(buffer, before);
        ws_notice_raise(journal->notices, WS_NOTICE_MEMORY);
        return WS_JOURNAL_LOST;
    }
    return before / FILLING_BYTES == buffer->size / FILLING_BYTES ? WS_JOURNAL_KEPT
                                                                  : WS_JOURNAL_KEPT_FILLING;
}

static ws_journal_result put_locked(ws_journal *journal, const ws_record *record) {
    switch (record->kind) {
    case WS_RECORD_TIMER:
    case WS_RECORD_KEY:
    case WS_RECORD_UNIT:
    case WS_RECORD_PLACE:
        return append(journal, &journal->names, SIZE_MAX, record);
    case WS_RECORD_TALLY:
    case WS_RECORD_WORK:
    case WS_RECORD_WORK_TALLY:
        return append(journal, &journal->points, SIZE_MAX, record);
    case WS_RECORD_SITE:
    case WS_RECORD_FACT:
        return append(journal, &journal->points, MOST_POINT_BYTES, record);
    case WS_RECORD_SCALAR:
    case WS_RECORD_SUM: {
        ws_journal_result result = append(journal, &journal->points, MOST_POINT_BYTES, record);
        journal->lost_points += result == WS_JOURNAL_LOST;
        return result;
    }
    default:
        if (record->kind == WS_RECORD_CHANNEL || record->kind == WS_RECORD_NOTE)
            remember_sensor(journal, record);
        return append(journal, &journal->energy, MOST_ENERGY_BYTES, record);
    }
}

ws_journal_result ws_journal_put(ws_journal *journal, const ws_record *record) {
    pthread_mutex_lock(&journal->lock);
    ws_journal_result result = journal->closed ? WS_JOURNAL_LOST : put_locked(journal, record);
    pthread_mutex_unlock(&journal->lock);
    return result;
}

static void send_names(ws_journal *journal, ws_writer *writer, size_t from, size_t to) {
    if (from < to)
        ws_writer_put_records(writer, WS_FRAME_NAMES, journal->names.data + from, to - from);
}

void ws_journal_send_names(ws_journal *journal, ws_writer *writer) {
    pthread_mutex_lock(&journal->lock);
    send_names(journal, writer, journal->names_sent, journal->names.size);
    journal->names_sent = journal->names.size;
    pthread_mutex_unlock(&journal->lock);
}

void ws_journal_repeat_names(ws_journal *journal, ws_writer *writer) {
    pthread_mutex_lock(&journal->lock);
    send_names(journal, writer, journal->names_repeated, journal->names_sent);
    journal->names_repeated = journal->names_sent;
    pthread_mutex_unlock(&journal->lock);
}

static void send_buffer(ws_writer *writer, ws_frame_kind kind, ws_buffer *records) {
    if (records->failed)
        ws_writer_put(writer, kind, records, NULL);
    else
        ws_writer_put_records(writer, kind, records->data, records->size);
    ws_buffer_free(records);
}

void ws_journal_send_readings(ws_journal *journal, ws_writer *writer) {
    pthread_mutex_lock(&journal->lock);
    ws_buffer points = journal->points;
    ws_buffer energy = journal->energy;
    journal->points = journal->energy = (ws_buffer){0};
    pthread_mutex_unlock(&journal->lock);
    send_buffer(writer, WS_FRAME_POINTS, &points);
    send_buffer(writer, WS_FRAME_ENERGY, &energy);
}

void ws_journal_send_checkpoint(ws_journal *journal, ws_writer *writer, const ws_record *header) {
    ws_buffer records = {0};
    ws_record_put(&records, WS_RECORD_PROCESS, &header->process);
    send_buffer(writer, WS_FRAME_HEADER, &records);
    pthread_mutex_lock(&journal->lock);
    send_names(journal, writer, 0, journal->names.size);
    for (size_t i = 0; i < journal->sensor_count; i++)
        ws_record_put(&records, journal->sensors[i]->kind, &journal->sensors[i]->process);
    pthread_mutex_unlock(&journal->lock);
    send_buffer(writer, WS_FRAME_ENERGY, &records);
}

void ws_journal_close(ws_journal *journal) {
    pthread_mutex_lock(&journal->lock);
    journal->closed = true;
    ws_buffer_free(&journal->points);
    ws_buffer_free(&journal->energy);
    ws_buffer_free(&journal->names);
    while (journal->sensor_count)
        free(journal->sensors[--journal->sensor_count]);
    free(journal->sensors);
    journal->sensors = NULL;
    pthread_mutex_unlock(&journal->lock);
}
