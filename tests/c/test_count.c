/* Records counts at random, and reads them back from the file by the rules of docs/format.md. */
#include "format/spans.h"
#include "helpers/recorded.h"
#include "record/count.h"
#include "store/frame_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_bool disk_stalls;
static atomic_bool write_is_stuck;

ssize_t __real_write(int descriptor, const void *bytes, size_t size);
ssize_t __wrap_write(int descriptor, const void *bytes, size_t size);

ssize_t __wrap_write(int descriptor, const void *bytes, size_t size) {
    while (disk_stalls) {
        write_is_stuck = true;
        usleep(1000);
    }
    write_is_stuck = false;
    return __real_write(descriptor, bytes, size);
}

enum { TIMERS = 3, PLACES = 4096, TRACKS = 16, MOST_OPEN = 4 };

/* What was counted in "tokens", and how many spans were annotated. */
typedef struct sums {
    double total;
    double by_timer[TIMERS];
    uint64_t annotated;
} sums;

typedef struct stored_span {
    uint32_t place;
    uint64_t serial;
    double work;
} stored_span;

typedef struct stored_track {
    stored_span open[MOST_OPEN];
    size_t count;
    uint64_t next_serial;
} stored_track;

typedef struct stored {
    sums sums;
    uint64_t lost;
    uint64_t folds;
    uint64_t work_tallies;
    double by_place[PLACES];
    uint64_t timer_of[PLACES];
    stored_track tracks[TRACKS];
} stored;

static void read_records(stored *file, ws_cursor payload) {
    for (ws_record record; ws_record_next(&payload, &record) == WS_DECODED;) {
        if (record.kind == WS_RECORD_PLACE) {
            assert_true(record.place.id < PLACES);
            file->timer_of[record.place.id] = record.place.timer;
        } else if (record.kind == WS_RECORD_WORK) {
            file->sums.total = fmax(file->sums.total, record.work.total);
        } else if (record.kind == WS_RECORD_WORK_TALLY) {
            file->by_place[record.work_tally.place] += record.work_tally.amount;
            file->work_tallies++;
        } else if (record.kind == WS_RECORD_PULSE) {
            file->lost = record.pulse.lost_points;
        }
    }
}

static void read_state(stored_track *track, ws_spans_reader *reader) {
    stored_track before = *track;
    ws_track_state state = ws_spans_get_state(reader);
    assert_true(state.open_count <= MOST_OPEN);
    *track = (stored_track){.count = state.open_count, .next_serial = state.next_serial};
    for (size_t i = 0; i < track->count; i++) {
        ws_open_span span = ws_spans_get_open(reader);
        track->open[i] = (stored_span){span.place, span.serial};
        for (size_t k = 0; k < before.count; k++)
            if (before.open[k].serial == span.serial)
                track->open[i].work = before.open[k].work;
    }
}

static stored_span *below(stored_track *track, uint64_t above) {
    assert_true(above < track->count);
    return &track->open[track->count - 1 - above];
}

static void add_to_span(stored *file, stored_span *span, double amount) {
    span->work += amount;
    file->by_place[span->place] += amount;
}

static void apply(stored *file, stored_track *track, ws_spans_reader *reader,
                  ws_operation_kind kind, const ws_operation *operation) {
    if (kind == WS_OP_START) {
        track->open[track->count++] = (stored_span){operation->place, track->next_serial++};
    } else if (kind == WS_OP_STOP) {
        stored_span *span = below(track, operation->stop.above);
        memmove(span, span + 1, operation->stop.above * sizeof *span);
        track->count--;
    } else if (kind == WS_OP_FOLD) {
        for (uint64_t i = 0; i < operation->fold.entry_count; i++)
            ws_spans_get_fold_entry(reader, NULL);
        read_state(track, reader);
        file->folds++;
    } else if (kind == WS_OP_COUNT) {
        for (size_t i = 0; i < track->count; i++)
            add_to_span(file, &track->open[i], operation->work.amount);
    } else if (kind == WS_OP_SPAN_WORK) {
        add_to_span(file, below(track, operation->work.above), operation->work.amount);
    } else if (kind == WS_OP_FOLD_WORK) {
        file->by_place[operation->work.place] += operation->work.amount;
    } else if (kind == WS_OP_ANNOTATE) {
        /* Each annotation states the span's true work. */
        assert_true(strtod(operation->annotation.json, NULL) ==
                    below(track, operation->annotation.above)->work);
        file->sums.annotated++;
    }
}

static void read_spans(stored *file, ws_cursor payload) {
    ws_spans_reader reader;
    ws_spans_head head;
    assert_true(ws_spans_get_head(payload, &reader, &head) && head.track < TRACKS);
    stored_track *track = &file->tracks[head.track];
    read_state(track, &reader);
    ws_operation operation;
    for (ws_operation_kind kind; (kind = ws_spans_get_operation(&reader, &operation)) != WS_OP_END;)
        apply(file, track, &reader, kind, &operation);
    assert_false(reader.bytes.failed);
}

/* To free. */
static stored *read_back(const wattspan_run *run) {
    stored *file = calloc(1, sizeof *file);
    ws_frame_file frames;
    assert_true(ws_frame_file_open(&frames, run->claim.path, NULL));
    for (ws_frame frame; ws_frame_file_next(&frames, WS_ALL_FRAMES, &frame);)
        (frame.kind == WS_FRAME_SPANS ? read_spans : read_records)(file, frame.payload);
    ws_frame_file_close(&frames);
    for (size_t place = 1; place < PLACES; place++)
        file->sums.by_timer[file->timer_of[place] % TIMERS] += file->by_place[place];
    return file;
}

typedef struct job {
    wattspan_run *run;
    uint64_t random;
    int operations;
    uint32_t task_slot;
    sums truth;
} job;

static void open_timers(wattspan_run *run, wattspan_timer **timers) {
    for (int i = 0; i < TIMERS; i++)
        timers[i] = wattspan_get_timer(run, (char[]){(char)('a' + i), 0}, WATTSPAN_ACCUMULATE);
}

/* Spans mostly nest, and now and then end out of order or are annotated as they end. */
static void *work_at_random(void *argument) {
    job *work = argument;
    wattspan_timer *timers[TIMERS];
    open_timers(work->run, timers);
    ws_unit *tokens = ws_unit_get(work->run, "tokens", 0);
    struct {
        ws_begun_span span;
        size_t timer;
        double work;
    } open[MOST_OPEN];
    size_t count = 0;
    for (int left = work->operations; left > 0 || count > 0; left--) {
        uint64_t choice = test_random(&work->random);
        uint64_t detail = choice >> 8;
        if (left > 0 && choice % 3 == 0 && count < MOST_OPEN) {
            open[count].timer = count % TIMERS;
            open[count].work = 0;
            ws_span_begin_with(timers[count % TIMERS], &open[count].span,
                               &(ws_span_extras){.task_slot = work->task_slot});
            count++;
        } else if (left > 0 && choice % 3 == 1) {
            double amount = (double)(detail % 1000) / 4;
            ws_count(work->run, tokens, amount, work->task_slot);
            work->truth.total += amount;
            for (size_t i = 0; i < count; i++) {
                open[i].work += amount;
                work->truth.by_timer[open[i].timer] += amount;
            }
        } else if (count > 0) {
            size_t which = detail % 5000 == 0 ? 0 : count - 1;
            if (detail % 301 == 0) {
                char json[32];
                snprintf(json, sizeof json, "%.2f", open[which].work);
                ws_span_annotate(timers[open[which].timer], &open[which].span, json);
                work->truth.annotated++;
            }
            ws_span_end(timers[open[which].timer], &open[which].span, WATTSPAN_AUTO_STEP);
            memmove(&open[which], &open[which + 1], (--count - which) * sizeof *open);
        }
    }
    return NULL;
}

static void on_thread(job *work) {
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work_at_random, work), 0);
    pthread_join(thread, NULL);
}

/* Returns what the file holds, to free. */
static stored *finish_and_compare(job *work) {
    assert_int_equal(wattspan_finish(work->run, NULL), WATTSPAN_OK);
    stored *file = read_back(work->run);
    assert_true(file->sums.total == work->truth.total);
    for (size_t i = 0; i < TIMERS; i++)
        assert_true(file->sums.by_timer[i] == work->truth.by_timer[i]);
    assert_int_equal(file->sums.annotated + file->lost, work->truth.annotated);
    return file;
}

static void work_is_exact_through_folds(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    job work = {.run = recording.run, .random = 14, .operations = 400000};
    work_at_random(&work);
    work.task_slot = 3;
    work.operations = 50000;
    on_thread(&work);
    stored *file = finish_and_compare(&work);
    assert_true(file->folds > 10 && file->sums.annotated > 100);
    assert_int_equal(file->lost, 0);
    assert_int_equal(recording.warning_count, 0);
    free(file);
}

static void work_is_exact_while_the_disk_is_behind(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    job work = {.run = recording.run, .random = 15, .operations = 20000};
    work_at_random(&work);
    disk_stalls = true;
    char large[60000];
    snprintf(large, sizeof large, "[%59000d]", 0);
    wattspan_timer *filler = wattspan_get_timer(work.run, "a", 0);
    /* Until its write is stuck, the writer can still take from the backlog. */
    while (!write_is_stuck || !ws_writer_is_behind(work.run->tracks.writer)) {
        wattspan_start_with(filler, large);
        wattspan_stop(filler);
        ws_interval interval;
        assert_true(ws_metrics_take(work.run, &interval));
        ws_interval_free(&interval);
    }
    work.truth.annotated += work.run->journal.lost_points;
    work_at_random(&work);
    on_thread(&work);
    on_thread(&work);
    ws_interval interval;
    assert_true(ws_metrics_take(work.run, &interval));
    ws_interval_free(&interval);
    disk_stalls = false;
    work_at_random(&work);
    stored *file = finish_and_compare(&work);
    assert_true(file->lost > 0 && file->work_tallies > 0);
    assert_non_null(strstr(recording.last_warning, "metadata"));
    free(file);
}

static void *count_often(void *run) {
    for (int i = 0; i < 200000; i++)
        wattspan_count(run, "tokens", 3);
    return NULL;
}

static void threads_count_at_once_into_a_small_file(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    wattspan_timer *timer = wattspan_get_timer(recording.run, "a", 0);
    wattspan_start(timer);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, count_often, recording.run), 0);
    count_often(recording.run);
    pthread_join(thread, NULL);
    wattspan_stop(timer);
    wattspan_flush(recording.run, NULL);
    assert_true(ws_writer_bytes_queued_ever(recording.run->tracks.writer) < 100000);
    free(finish_and_compare(&(job){.run = recording.run, .truth = {1200000, {600000}}}));
}

static void bad_counts_warn_once_and_are_skipped(void **state) {
    test_recording recording;
    test_record(&recording, *state);
    const double amounts[] = {-1, NAN, INFINITY, 2};
    for (size_t i = 0; i < WS_COUNT(amounts); i++)
        wattspan_count(recording.run, "tokens", amounts[i]);
    assert_int_equal(recording.warning_count, 1);
    wattspan_count(recording.run, NULL, 1);
    wattspan_count(recording.run, "", 1);
    wattspan_count(NULL, "tokens", 1);
    assert_int_equal(recording.warning_count, 2);
    free(finish_and_compare(&(job){.run = recording.run, .truth = {2}}));
    wattspan_count(recording.run, "tokens", 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(work_is_exact_through_folds),
        test_in_folder(work_is_exact_while_the_disk_is_behind),
        test_in_folder(threads_count_at_once_into_a_small_file),
        test_in_folder(bad_counts_warn_once_and_are_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
