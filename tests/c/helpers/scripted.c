#include "helpers/scripted.h"

#include "helpers/answers.h"
#include "helpers/testing.h"

#include <stdio.h>
#include <unistd.h>

enum { GPU_TRACK = 3, NAMES = 2, PLACES = 62 };
#define DRAIN (10 * WS_MILLISECOND)

void script_put(script *s, ws_frame_kind frame, ws_record_kind kind, const void *fields) {
    size_t start = ws_frame_begin(&s->bytes, frame, s->sequence++);
    ws_record_put(&s->bytes, kind, fields);
    ws_frame_end(&s->bytes, start);
}

static void put_sample(script *s) {
    if (s->follows)
        return;
    s->microjoules += s->unruly ? test_random_bits(&s->random, 21)
                      : s->now  ? DRAIN * SCRIPT_WATTS / 1000
                                : 0;
    script_put(s, WS_FRAME_ENERGY, WS_RECORD_SAMPLE,
               &(ws_sample_record){0, (uint64_t)s->now, s->microjoules});
}

void script_begin(script *s, const char *folder, uint64_t rank, uint64_t seed, size_t track_count) {
    *s = (script){.random = seed, .track_count = track_count, .longest_pause = 100000};
    snprintf(s->path, sizeof s->path, "%s/rank-%d.wsp", folder, (int)rank);
    ws_host host;
    ws_process_status self;
    ws_host_identify(&host);
    assert_true(ws_process_status_of(getpid(), &self));
    script_put(s, WS_FRAME_HEADER, WS_RECORD_PROCESS,
               &(ws_process_record){.version = 1,
                                    .rank = rank,
                                    .start_wall = SCRIPT_START,
                                    .pid_space = host.pid_space,
                                    .pid = (uint64_t)getpid(),
                                    .pid_started = self.started});
    for (uint64_t id = 0; id < NAMES; id++)
        script_put(s, WS_FRAME_NAMES, WS_RECORD_TIMER, &(ws_name_record){id, 0, id ? "b" : "a"});
    for (uint64_t id = 1; id <= PLACES; id++)
        script_put(s, WS_FRAME_NAMES, WS_RECORD_PLACE,
                   &(ws_place_record){id, (id - 1) / 2, id % 2});
    script_put(s, WS_FRAME_ENERGY, WS_RECORD_CHANNEL,
               &(ws_channel_record){.name = "gpu0", .device = "GPU-0", .kind = WS_CHANNEL_GPU});
    put_sample(s);
    for (size_t i = 0; i < SCRIPT_TRACKS; i++)
        s->tracks[i].next_serial = 1;
}

static void put_state(script_track *t) {
    ws_spans_put_state(&t->writer, t->next_serial, t->depth);
    for (size_t i = 0; i < t->depth; i++)
        ws_spans_put_open(&t->writer, &t->open[i]);
}

static uint32_t random_place(script *s, const script_track *t) {
    uint32_t parent = t->depth ? t->open[t->depth - 1].place : 0;
    return (2 * parent + (uint32_t)(test_random(&s->random) % NAMES)) % PLACES + 1;
}

static void put_unruly_stop(script *s, script_track *t, int64_t time) {
    size_t above = test_random(&s->random) % 2;
    ws_open_span *span = &t->open[--t->depth - above];
    memmove(span, span + 1, above * sizeof *span);
    ws_spans_put_any_stop(&t->writer, time, above, (ws_ending)(test_random(&s->random) % 3),
                          (int64_t)test_random_bits(&s->random, 16) % (time + 1));
}

/* Outer spans seldom stop, so that they reach across many blocks. */
static void put_operation(script *s, script_track *t, int64_t time) {
    uint64_t choice = test_random(&s->random) % 10000;
    if (s->unruly && t->depth == SCRIPT_DEEPEST && choice % 100 == 0) {
        put_unruly_stop(s, t, time);
        return;
    }
    if (t->depth == SCRIPT_DEEPEST || choice < (uint64_t[]){0, 2, 40, 2000, 5000}[t->depth]) {
        s->calls++;
        s->total += time - t->open[--t->depth].start;
        ws_spans_put_stop(&t->writer, time, (int64_t)(choice % 3));
        return;
    }
    if (choice % 512 == 0)
        ws_spans_put_metadata(&t->writer, "{}");
    else if (s->detailed && choice % 4 == 0)
        ws_spans_put_metadata(&t->writer, choice % 8 ? "{\"size\":8}" : "{\"size\":\"all\"}");
    if (s->detailed && choice % 3 == 0) {
        ws_spans_put_count(&t->writer, 0, (double)choice / 7);
        s->tokens += (double)choice / 7;
    }
    uint64_t parent = t->depth ? t->open[t->depth - 1].serial : 0;
    ws_open_span span = {random_place(s, t), time, t->next_serial++, parent};
    t->open[t->depth++] = span;
    ws_spans_put_start(&t->writer, time, span.place);
}

/* Three calls that take half the time, inside whatever is open. */
static void put_fold(script *s, script_track *t, int64_t end) {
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
    script_track *t = &s->tracks[number];
    ws_buffer_truncate(&t->writer.bytes, 0);
    t->writer.at.time = s->now;
    put_state(t);
    uint64_t grain = s->unruly ? 10000 : 1;
    if (t->depth < SCRIPT_DEEPEST && test_random(&s->random) % 40 == 0)
        put_fold(s, t, s->now + DRAIN / 2);
    for (int64_t time = t->writer.at.time;
         (time += (int64_t)(test_random(&s->random) % s->longest_pause / grain * grain)) <
         s->now + DRAIN;)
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

void script_add_details(script *s) {
    s->detailed = true;
    script_put(s, WS_FRAME_NAMES, WS_RECORD_KEY, &(ws_name_record){.name = "loss"});
    script_put(s, WS_FRAME_NAMES, WS_RECORD_UNIT, &(ws_name_record){.name = "tokens"});
    script_put(s, WS_FRAME_POINTS, WS_RECORD_FACT, &(ws_fact_record){WS_FACT_AUTO, "1"});
}

static void put_details(script *s) {
    uint64_t now = (uint64_t)s->now;
    uint64_t some = test_random(&s->random) % 1000;
    int64_t step = s->now / DRAIN;
    script_put(s, WS_FRAME_POINTS, WS_RECORD_SCALAR,
               &(ws_scalar_record){0, step, now, (double)some});
    script_put(s, WS_FRAME_POINTS, WS_RECORD_WORK, &(ws_work_record){0, now, s->tokens});
    script_put(s, WS_FRAME_POINTS, WS_RECORD_SITE,
               &(ws_site_record){some % 3, 0, some * 1000, some % 5, "main", "train.py"});
    if (some % 8 == 0)
        script_put(s, WS_FRAME_POINTS, WS_RECORD_WORK_TALLY,
                   &(ws_work_tally_record){1 + some % 3, 0, now, 2.5});
    ws_gauge_record gauges = {.source = !s->follows, .time = now, .step = step};
    ws_gauge_set(&gauges, s->follows ? WS_GAUGE_CORES : WS_GAUGE_UTILIZATION, some);
    ws_gauge_set(&gauges, WS_GAUGE_MEMORY, some << 20);
    script_put(s, WS_FRAME_ENERGY, WS_RECORD_GAUGES, &gauges);
}

void script_play(script *s, int drains, ws_process_state state) {
    for (int drain = 1; drain <= drains; drain++) {
        for (uint64_t number = 0; number < s->track_count; number++)
            if (test_random(&s->random) % 8)
                put_frame(s, number);
        s->now += DRAIN;
        if (s->detailed)
            put_details(s);
        put_sample(s);
        script_put(
            s, WS_FRAME_PULSE, WS_RECORD_PULSE,
            &(ws_pulse_record){(uint64_t)s->now, .state = drain == drains ? state : WS_RUNNING});
    }
    FILE *file = fopen(s->path, s->written ? "ab" : "wb");
    assert_non_null(file);
    s->written += fwrite(s->bytes.data + s->written, 1, s->bytes.size - s->written, file);
    assert_int_equal(fclose(file), 0);
}

void script_end(script *s) {
    for (size_t i = 0; i < SCRIPT_TRACKS; i++)
        ws_buffer_free(&s->tracks[i].writer.bytes);
    ws_buffer_free(&s->bytes);
}

char *test_describe_run(const char *folder, ws_read_options options) {
    ws_run *run = ws_run_open_with(folder, options, NULL);
    ws_report report = {0};
    assert_true(run && ws_report_make(run, WS_ALL_RANKS, &report, NULL));
    ws_buffer out = {0};
    test_put_report(&out, &report);
    ws_report_free(&report);
    ws_run_close(run);
    return ws_buffer_take(&out);
}
