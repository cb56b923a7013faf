/* Every way of reading a run gives the same spans: whole, by window, in rounds, in bundles. */
#include "helpers/testing.h"

#include "analysis/findings/watch.h"
#include "analysis/open_run.h"
#include "analysis/report.h"
#include "energy/power_series.h"
#include "format/frame.h"
#include "reader/file_index.h"
#include "store/process.h"
#include "support/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { TRACKS = 4, GPU_TRACK = 3, DEEPEST = 5, NAMES = 2, PLACES = 62, WATTS = 100 };
#define START (1700000000 * WS_SECOND)
#define DRAIN (10 * WS_MILLISECOND)

typedef struct track {
    ws_spans_writer writer;
    ws_open_span open[DEEPEST];
    size_t depth;
    uint64_t next_serial;
} track;

/* Writes one rank's file at random, and knows what is in it. */
typedef struct script {
    char path[256];
    uint64_t random;
    size_t track_count;
    ws_buffer bytes;
    uint64_t sequence;
    track tracks[TRACKS];
    int64_t now;
    uint64_t calls;
    int64_t total;
} script;

static void put_one(script *s, ws_frame_kind frame, ws_record_kind kind, const void *fields) {
    size_t start = ws_frame_begin(&s->bytes, frame, s->sequence++);
    ws_record_put(&s->bytes, kind, fields);
    ws_frame_end(&s->bytes, start);
}

static void put_sample(script *s) {
    put_one(s, WS_FRAME_ENERGY, WS_RECORD_SAMPLE,
            &(ws_sample_record){0, (uint64_t)s->now, (uint64_t)s->now * WATTS / 1000});
}

/* The file names this process, so that it reads as running until its last pulse. */
static void begin_script(script *s, const char *folder, uint64_t seed, size_t track_count) {
    *s = (script){.random = seed, .track_count = track_count};
    snprintf(s->path, sizeof s->path, "%s/rank.wsp", folder);
    ws_host host;
    ws_process_status self;
    ws_host_identify(&host);
    assert_true(ws_process_status_of(getpid(), &self));
    put_one(s, WS_FRAME_HEADER, WS_RECORD_PROCESS,
            &(ws_process_record){.version = 1,
                                 .start_wall = START,
                                 .pid_space = host.pid_space,
                                 .pid = (uint64_t)getpid(),
                                 .pid_started = self.started});
    for (uint64_t id = 0; id < NAMES; id++)
        put_one(s, WS_FRAME_NAMES, WS_RECORD_TIMER, &(ws_name_record){id, 0, id ? "b" : "a"});
    for (uint64_t id = 1; id <= PLACES; id++)
        put_one(s, WS_FRAME_NAMES, WS_RECORD_PLACE, &(ws_place_record){id, (id - 1) / 2, id % 2});
    put_one(s, WS_FRAME_ENERGY, WS_RECORD_CHANNEL,
            &(ws_channel_record){.name = "gpu0", .device = "GPU-0", .kind = WS_CHANNEL_GPU});
    put_sample(s);
    for (size_t i = 0; i < TRACKS; i++)
        s->tracks[i].next_serial = 1;
}

static void put_state(track *t) {
    ws_spans_put_state(&t->writer, t->next_serial, t->depth);
    for (size_t i = 0; i < t->depth; i++)
        ws_spans_put_open(&t->writer, &t->open[i]);
}

static uint32_t random_place(script *s, const track *t) {
    return (t->depth ? 2 * t->open[t->depth - 1].place : 0) + 1 +
           (uint32_t)(test_random(&s->random) % NAMES);
}

/* Outer spans seldom stop, so that they reach across many blocks. */
static void put_operation(script *s, track *t, int64_t time) {
    uint64_t choice = test_random(&s->random) % 10000;
    if (t->depth == DEEPEST || choice < (uint64_t[]){0, 2, 40, 2000, 5000}[t->depth]) {
        s->calls++;
        s->total += time - t->open[--t->depth].start;
        ws_spans_put_stop(&t->writer, time, (int64_t)(choice % 3));
        return;
    }
    if (choice % 512 == 0)
        ws_spans_put_metadata(&t->writer, "{}");
    uint64_t parent = t->depth ? t->open[t->depth - 1].serial : 0;
    ws_open_span span = {random_place(s, t), time, t->next_serial++, parent};
    t->open[t->depth++] = span;
    ws_spans_put_start(&t->writer, time, span.place);
}

/* Three calls that take half the time, inside whatever is open. */
static void put_fold(script *s, track *t, int64_t end) {
    int64_t range = end - t->writer.at.time;
    int64_t busy = range / 2;
    ws_histogram durations = {0};
    assert_true(ws_histogram_add(&durations, ws_histogram_bucket((uint64_t)busy / 3), 3));
    ws_spans_put_fold(&t->writer, end, t->depth + 1);
    ws_spans_put_fold_entry(
        &t->writer, &(ws_fold_entry){random_place(s, t), 3, 0, busy, busy, busy}, &durations);
    for (size_t i = 0; i < t->depth; i++) {
        int64_t self = i + 1 == t->depth ? range - busy : 0;
        ws_spans_put_fold_entry(&t->writer,
                                &(ws_fold_entry){t->open[i].place, 0, 0, 0, self, range}, NULL);
    }
    t->next_serial += 3;
    put_state(t);
    ws_histogram_free(&durations);
    s->calls += 3;
    s->total += busy;
}

static void put_frame(script *s, uint64_t number) {
    track *t = &s->tracks[number];
    ws_buffer_truncate(&t->writer.bytes, 0);
    t->writer.at.time = s->now;
    put_state(t);
    if (t->depth < DEEPEST && test_random(&s->random) % 40 == 0)
        put_fold(s, t, s->now + DRAIN / 2);
    for (int64_t time = t->writer.at.time;
         (time += (int64_t)(test_random(&s->random) % 100000)) < s->now + DRAIN;)
        put_operation(s, t, time);
    size_t start = ws_frame_begin(&s->bytes, WS_FRAME_SPANS, s->sequence++);
    ws_spans_put_head(&s->bytes, &(ws_spans_head){.track = number,
                                                  .kind = number,
                                                  .host_track = GPU_TRACK + 1,
                                                  .device = "GPU-0",
                                                  .start = s->now,
                                                  .end = t->writer.at.time});
    ws_buffer_append(&s->bytes, t->writer.bytes.data, t->writer.bytes.size);
    ws_frame_end(&s->bytes, start);
}

static void play(script *s, int drains, ws_process_state state) {
    for (int drain = 1; drain <= drains; drain++) {
        for (uint64_t number = 0; number < s->track_count; number++)
            if (test_random(&s->random) % 8)
                put_frame(s, number);
        s->now += DRAIN;
        put_sample(s);
        put_one(
            s, WS_FRAME_PULSE, WS_RECORD_PULSE,
            &(ws_pulse_record){(uint64_t)s->now, .state = drain == drains ? state : WS_RUNNING});
    }
    test_write_file(s->path, s->bytes.data, s->bytes.size);
}

static void end_script(script *s) {
    for (size_t i = 0; i < TRACKS; i++)
        ws_buffer_free(&s->tracks[i].writer.bytes);
    ws_buffer_free(&s->bytes);
}

static ws_run *open_run(const char *folder, ws_depth depth) {
    ws_run *run = ws_run_open(folder, depth, NULL);
    assert_non_null(run);
    return run;
}

static void assert_alike(const ws_report *a, const ws_report *b) {
    assert_int_equal(a->timer_count, b->timer_count);
    assert_int_equal(a->open_count, b->open_count);
    assert_near(a->untimed_seconds, b->untimed_seconds, 1e-9);
    for (const ws_timer_row *row = a->timers; row < a->timers + a->timer_count; row++) {
        const ws_timer_row *other = ws_report_row(b, row->node);
        assert_int_equal(row->calls, other->calls);
        assert_near(row->self, other->self, 1e-8);
        assert_near(row->share, other->share, 1e-8);
        assert_near(row->joules, other->joules, 1e-6);
        assert_near(row->self_joules, other->self_joules, 1e-6);
    }
}

static void assert_adds_up(const script *s, const ws_report *report) {
    uint64_t calls = 0;
    double total = 0;
    double joules = 0;
    for (const ws_timer_row *row = report->timers; row < report->timers + report->timer_count;
         row++) {
        calls += row->calls;
        total += row->total;
        joules += row->self_joules;
    }
    assert_int_equal(calls, s->calls);
    assert_near(total, ws_seconds(s->total), 1e-8);
    assert_near(report->joules, WATTS * ws_seconds(s->now), 1e-6);
    assert_near(joules, WATTS * (ws_seconds(s->now) - report->untimed_seconds), 0.01);
}

static void following_gives_what_reading_afresh_does(void **folder) {
    for (size_t tracks = 1; tracks <= TRACKS; tracks++) {
        script s;
        begin_script(&s, *folder, tracks, tracks);
        play(&s, 1, WS_RUNNING);
        ws_run *run = open_run(*folder, WS_INDEXED);
        ws_reporter *reporter = ws_reporter_open(run, WS_ALL_RANKS, NULL);
        for (int round = 0; round < 6; round++) {
            play(&s, 1 + 9 * round, round < 5 ? WS_RUNNING : WS_FAILED);
            uint64_t version = run->version;
            assert_true(ws_run_refresh(run, NULL) && ws_run_refresh(run, NULL));
            assert_int_equal(run->version, version + 1);
            assert_int_equal(run->status, round < 5 ? WS_STATUS_RUNNING : WS_STATUS_FAILED);
            ws_report followed;
            ws_report afresh;
            assert_true(ws_reporter_update(reporter, NULL, 0, &followed, NULL));
            assert_true(ws_report_make(run, WS_ALL_RANKS, NULL, 0, &afresh, NULL));
            assert_alike(&followed, &afresh);
            assert_adds_up(&s, &afresh);
            ws_report_free(&followed);
            ws_report_free(&afresh);
        }
        ws_reporter_close(reporter);
        ws_run_close(run);
        end_script(&s);
    }
}

static bool ignore(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    (void)context, (void)spans, (void)count, (void)error;
    return true;
}

static void bundles_change_no_report(void **folder) {
    script s;
    begin_script(&s, *folder, 7, 1);
    play(&s, 6000, WS_FAILED);
    ws_run *run = open_run(*folder, WS_INDEXED);
    ws_report bundled;
    ws_report single;
    assert_true(ws_report_make(run, WS_ALL_RANKS, NULL, 0, &bundled, NULL));
    assert_true(
        ws_report_make(run, WS_ALL_RANKS, &(ws_span_visitor){.spans = ignore}, 1, &single, NULL));
    assert_alike(&bundled, &single);
    for (const ws_timer_row *row = single.timers; row < single.timers + single.timer_count; row++)
        if (row->calls)
            assert_near(ws_report_row(&bundled, row->node)->p95, row->p95, 0);
    assert_adds_up(&s, &bundled);
    ws_report_free(&bundled);
    ws_report_free(&single);
    ws_run_close(run);
    end_script(&s);
}

typedef struct watcher {
    ws_watch watch;
    const ws_tree *tree;
    uint64_t bundled;
} watcher;

static bool watch_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    (void)error;
    watcher *own = context;
    for (size_t i = 0; i < count; i++)
        own->bundled += spans[i].kind == WS_SPAN_BUNDLE ? spans[i].calls : 0;
    return ws_watch_spans(&own->watch, own->tree, spans, count);
}

static void watch_terms(void *context, uint32_t node, ws_terms *terms) {
    ws_watch_terms(&((watcher *)context)->watch, node, terms);
}

static void assert_same_watch(const ws_timer_watch *a, const ws_timer_watch *b) {
    assert_int_equal(a->later_longest, b->later_longest);
    assert_int_equal(a->last_end, b->last_end);
    assert_near(a->later_total, b->later_total, 0);
    assert_int_equal(a->lap_count, b->lap_count);
    for (size_t i = 0; i < a->lap_count; i++) {
        assert_int_equal(a->laps[i].start, b->laps[i].start);
        assert_near(a->laps[i].parts[WS_GAP], b->laps[i].parts[WS_GAP], 0);
    }
    assert_int_equal(a->self.count, b->self.count);
    for (size_t i = 0; i < a->self.count; i++) {
        assert_near(a->self.bins[i].sum, b->self.bins[i].sum, 1e-3);
        assert_int_equal(a->self.bins[i].peak.call, b->self.bins[i].peak.call);
        assert_int_equal(a->self.bins[i].peak.step, b->self.bins[i].peak.step);
    }
}

static void bundles_hide_nothing_from_the_findings(void **folder) {
    script s;
    begin_script(&s, *folder, 23, 1);
    play(&s, 6000, WS_FAILED);
    ws_run *run = open_run(*folder, WS_INDEXED);
    watcher both[2];
    for (int i = 0; i < 2; i++) {
        both[i] = (watcher){{run->processes[0], .first_start = INT64_MAX}, &run->tree};
        ws_watch_begin(&both[i].watch, true);
        ws_span_visitor visitor = {&both[i], .spans = watch_spans, .terms = i ? watch_terms : NULL};
        assert_true(ws_stream_spans(run, (ws_stream_options){0}, &visitor, 1, NULL));
    }
    assert_true(both[0].bundled == 0 && both[1].bundled > s.calls / 10);
    assert_int_equal(both[0].watch.timer_count, both[1].watch.timer_count);
    for (size_t i = 0; i < both[0].watch.timer_count; i++)
        assert_same_watch(&both[0].watch.timers[i], &both[1].watch.timers[i]);
    ws_watch_free(&both[0].watch);
    ws_watch_free(&both[1].watch);
    ws_run_close(run);
    end_script(&s);
}

/* An outline keeps none, as a run with too many does not. */
static void kept_samples_are_those_on_disk(void **folder) {
    script s;
    begin_script(&s, *folder, 29, 1);
    enum { SAMPLES = 5000 };
    static int64_t times[SAMPLES];
    for (uint64_t i = 1; i < SAMPLES; i++) {
        times[i] = s.now += 2 + (int64_t)test_random_bits(&s.random, 32);
        put_one(&s, WS_FRAME_ENERGY, WS_RECORD_SAMPLE,
                &(ws_sample_record){0, (uint64_t)s.now, i * i});
    }
    play(&s, 0, WS_FAILED);
    for (ws_depth depth = WS_OUTLINE; depth <= WS_INDEXED; depth++) {
        ws_run *run = open_run(*folder, depth);
        const ws_file *file = run->processes[0]->file;
        assert_int_equal(file->samples.channels[0].kept.count, depth == WS_INDEXED ? SAMPLES : 0);
        ws_sample_reader reader = {.most_pages = 1};
        for (size_t i = 0; i + 1 < SAMPLES; i++) {
            ws_sample pair[2];
            ws_samples_around(&reader, file, 0, i % 2 ? times[i] : times[i + 1] - 1, pair);
            assert_int_equal(pair[0].time, times[i]);
            assert_int_equal(pair[1].time, times[i + 1]);
            assert_near(pair[0].joules, (double)(i * i) * 1e-6, 1e-12);
        }
        assert_true(ws_sample_reader_close(&reader, NULL));
        ws_run_close(run);
    }
    end_script(&s);
}

typedef struct digest {
    int64_t from;
    int64_t to;
    uint64_t count;
    uint64_t hash;
    double joules;
    uint64_t most; /* it fails after this many, unless 0 */
} digest;

static bool add_to_digest(void *context, const ws_span *spans, size_t count,
                          wattspan_error *error) {
    digest *sum = context;
    for (const ws_span *span = spans; span < spans + count; span++) {
        if (span->kind == WS_SPAN_FOLD || span->start > sum->to ||
            span->start + span->duration < sum->from)
            continue;
        uint64_t mixed =
            span->id * 31 + span->parent_id * 17 + (uint64_t)span->duration + span->kind;
        sum->hash += test_random(&mixed);
        sum->joules += span->joules;
        if (++sum->count == sum->most)
            return ws_fail(error, WATTSPAN_SYSTEM, "enough");
    }
    return true;
}

static void a_window_gives_the_spans_that_overlap_it(void **folder) {
    script s;
    begin_script(&s, *folder, 11, TRACKS);
    play(&s, 300, WS_FAILED);
    ws_run *run = open_run(*folder, WS_INDEXED);
    for (int i = 0; i < 20; i++) {
        int64_t from = (int64_t)(test_random(&s.random) % (uint64_t)s.now);
        digest whole = {from, from + (int64_t)test_random_bits(&s.random, 29)};
        digest part = {0, INT64_MAX};
        ws_stream_options window = {.from_wall = START + whole.from, .to_wall = START + whole.to};
        assert_true(ws_stream_spans(run, (ws_stream_options){0},
                                    &(ws_span_visitor){&whole, .spans = add_to_digest}, 1, NULL));
        assert_true(ws_stream_spans(run, window, &(ws_span_visitor){&part, .spans = add_to_digest},
                                    1, NULL));
        assert_true(whole.count > 0);
        assert_int_equal(part.count, whole.count);
        assert_int_equal(part.hash, whole.hash);
        assert_near(part.joules, whole.joules, 1e-6);
    }
    ws_run_close(run);
    end_script(&s);
}

static void a_subscriber_can_stop_the_walk(void **folder) {
    script s;
    begin_script(&s, *folder, 13, 1);
    play(&s, 3000, WS_FAILED);
    ws_run *run = open_run(*folder, WS_INDEXED);
    for (uint64_t most = 1000; most < s.calls; most += 30000) {
        digest sum = {.to = INT64_MAX, .most = most};
        wattspan_error error = {0};
        assert_false(ws_stream_spans(run, (ws_stream_options){0},
                                     &(ws_span_visitor){&sum, .spans = add_to_digest}, 1, &error));
        assert_string_equal(error.message, "enough");
        assert_int_equal(sum.count, most);
    }
    ws_run_close(run);
    end_script(&s);
}

static bool add_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    (void)error;
    *(double *)context += reading->watts * ws_seconds(reading->duration);
    return true;
}

static void an_outline_has_the_figures_of_a_file_cut_anywhere(void **folder) {
    script s;
    begin_script(&s, *folder, 17, TRACKS);
    play(&s, 100, WS_FINISHED);
    for (int i = 0; i < 40; i++) {
        size_t size = s.bytes.size / 2 + test_random(&s.random) % (s.bytes.size / 2);
        test_write_file(s.path, s.bytes.data, size);
        ws_run *outline = open_run(*folder, WS_OUTLINE);
        ws_run *indexed = open_run(*folder, WS_INDEXED);
        double joules = 0;
        assert_true(ws_visit_power(indexed, 0, 0, 0, add_reading, &joules, NULL));
        assert_near(outline->seconds, indexed->seconds, 0);
        assert_near(outline->joules, indexed->joules, 0);
        assert_near(joules, indexed->joules, 1e-6);
        assert_null(ws_span_stream_open(outline, (ws_stream_options){0}, NULL));
        ws_run_close(outline);
        ws_run_close(indexed);
    }
    end_script(&s);
}

static void the_public_report_is_json(void **folder) {
    wattspan_error error;
    assert_null(wattspan_report_json(NULL, NULL));
    assert_null(wattspan_report_json(*folder, &error));
    assert_int_equal(error.code, WATTSPAN_BAD_INPUT);
    script s;
    begin_script(&s, *folder, 19, TRACKS);
    play(&s, 100, WS_FAILED);
    char *text = wattspan_report_json(*folder, &error);
    assert_non_null(strstr(text, "\"status\":\"failed\""));
    assert_non_null(strstr(text, "\"joules\":100.0,"));
    wattspan_free(text);
    end_script(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(following_gives_what_reading_afresh_does),
        test_in_folder(bundles_change_no_report),
        test_in_folder(bundles_hide_nothing_from_the_findings),
        test_in_folder(kept_samples_are_those_on_disk),
        test_in_folder(a_window_gives_the_spans_that_overlap_it),
        test_in_folder(a_subscriber_can_stop_the_walk),
        test_in_folder(an_outline_has_the_figures_of_a_file_cut_anywhere),
        test_in_folder(the_public_report_is_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
