/* Every way of reading a run gives the same spans: whole, by window, in rounds, fast or general. */
#include "helpers/testing.h"

#include "energy/power_series.h"
#include "helpers/scripted.h"
#include "reader/sample_reader.h"
#include "replay/span_stream.h"
#include "replay/summarize.h"

#include <stdlib.h>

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
    assert_near(report->joules, SCRIPT_WATTS * ws_seconds(s->now), 1e-6);
    assert_near(joules, SCRIPT_WATTS * (ws_seconds(s->now) - report->untimed_seconds), 0.01);
}

static void following_gives_what_reading_afresh_does(void **folder) {
    for (size_t tracks = 1; tracks <= SCRIPT_TRACKS; tracks++) {
        script s;
        script_begin(&s, *folder, 0, tracks, tracks);
        script_play(&s, 1, WS_RUNNING);
        ws_run *run = open_run(*folder, WS_INDEXED);
        ws_reporter *reporter = ws_reporter_open(run, WS_ALL_RANKS, NULL);
        for (int round = 0; round < 6; round++) {
            script_play(&s, 1 + 9 * round, round < 5 ? WS_RUNNING : WS_FAILED);
            uint64_t version = run->version;
            assert_true(ws_run_refresh(run, NULL) && ws_run_refresh(run, NULL));
            assert_int_equal(run->version, version + 1);
            assert_int_equal(run->status, round < 5 ? WS_STATUS_RUNNING : WS_STATUS_FAILED);
            ws_report followed;
            ws_report afresh;
            assert_true(ws_reporter_update(reporter, &followed, NULL));
            assert_true(ws_report_make(run, WS_ALL_RANKS, &afresh, NULL));
            assert_alike(&followed, &afresh);
            assert_adds_up(&s, &afresh);
            ws_report_free(&followed);
            ws_report_free(&afresh);
        }
        ws_reporter_close(reporter);
        ws_run_close(run);
        script_end(&s);
    }
}

/* What the findings see of each timer, and each span as a stream gives it. */
static bool describe_summary(void *context, ws_process_summary *summary, wattspan_error *error) {
    (void)error;
    for (const ws_timer_stats *t = summary->timers; t < summary->timers + summary->timer_count;
         t++) {
        ws_buffer_printf(context, "\n%u %a %a %a", t->node, t->later_total,
                         (double)t->later_longest, (double)t->last_end);
        for (const ws_sampled_call *c = t->sampled; c && c < t->sampled + t->sampled_count; c++)
            ws_buffer_printf(context, " %u %a %a", c->call, c->phases[WS_GAP], c->phases[WS_TAIL]);
        for (const ws_call_bin *bin = t->self.bins; bin && bin < t->self.bins + t->self.count;
             bin++)
            ws_buffer_printf(context, " %a %a %a %a", bin->sum, (double)bin->peak.call,
                             (double)bin->peak.step, bin->peak.joules);
    }
    return true;
}

static bool hash_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    (void)error;
    uint64_t *hash = context;
    for (const ws_span *span = spans; span < spans + count; span++) {
        uint64_t words[] = {0,
                            span->id,
                            span->parent_id,
                            (uint64_t)span->self,
                            (uint64_t)span->gap,
                            (uint64_t)span->tail,
                            (uint64_t)span->step,
                            ws_span_metadata(span) != NULL};
        memcpy(words, &span->joules, sizeof span->joules);
        for (size_t i = 0; i < WS_COUNT(words); i++) {
            *hash ^= words[i];
            *hash = test_random(hash);
        }
    }
    return true;
}

static char *describe_replay(const char *folder, ws_read_options options) {
    ws_buffer out = {0};
    uint64_t hash = 0;
    ws_run *run = ws_run_open_with(folder, options, NULL);
    ws_summarizer *summarizer =
        ws_summarizer_open(run, (ws_summary_options){WS_ALL_RANKS, WS_NO_RANK}, NULL);
    assert_true(ws_summarizer_update(summarizer, describe_summary, &out, NULL));
    assert_true(ws_stream_spans(run, (ws_stream_options){.rank = WS_ALL_RANKS},
                                &(ws_span_visitor){&hash, .spans = hash_spans}, 1, NULL));
    char *report = test_describe_run(folder, options);
    ws_buffer_printf(&out, "\n%llx\n%s", (unsigned long long)hash, report);
    free(report);
    ws_summarizer_close(summarizer);
    ws_run_close(run);
    return ws_buffer_take(&out);
}

static void assert_same_replay(const char *folder, ws_read_options a, ws_read_options b) {
    char *first = describe_replay(folder, a);
    char *second = describe_replay(folder, b);
    assert_true(strcmp(first, second) == 0);
    free(first);
    free(second);
}

static void write_rank(const char *folder, uint64_t rank, uint64_t seed, size_t tracks,
                       int drains) {
    script s;
    script_begin(&s, folder, rank, seed, tracks);
    s.unruly = true;
    script_play(&s, drains, WS_FAILED);
    script_end(&s);
}

/* One track for long enough that timers pass 10,000 calls; more, so that they interrupt it. */
static void the_fast_replay_equals_the_general_to_the_bit(void **folder) {
    write_rank(*folder, 1, 5, 1, 20);
    for (size_t tracks = 1; tracks <= SCRIPT_TRACKS; tracks++) {
        write_rank(*folder, 0, 7 + tracks, tracks, tracks == 1 ? 2500 : 100);
        assert_same_replay(*folder, (ws_read_options){WS_INDEXED},
                           (ws_read_options){WS_INDEXED, .general_only = true});
    }
}

static void threads_change_nothing(void **folder) {
    for (uint64_t rank = 0; rank < 24; rank++)
        write_rank(*folder, rank, rank, 1 + rank % SCRIPT_TRACKS, rank % 7 ? 5 : 100);
    for (unsigned threads = 2; threads < 20; threads *= 3)
        assert_same_replay(*folder, (ws_read_options){WS_INDEXED, 1},
                           (ws_read_options){WS_INDEXED, threads});
}

/* An outline keeps none, as a run with too many does not. */
static void kept_samples_are_those_on_disk(void **folder) {
    script s;
    script_begin(&s, *folder, 0, 29, 1);
    enum { SAMPLES = 5000 };
    static int64_t times[SAMPLES];
    for (uint64_t i = 1; i < SAMPLES; i++) {
        times[i] = s.now += 2 + (int64_t)test_random_bits(&s.random, 32);
        script_put(&s, WS_FRAME_ENERGY, WS_RECORD_SAMPLE,
                   &(ws_sample_record){0, (uint64_t)s.now, i * i});
    }
    script_play(&s, 0, WS_FAILED);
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
    script_end(&s);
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
    script_begin(&s, *folder, 0, 11, SCRIPT_TRACKS);
    script_play(&s, 300, WS_FAILED);
    ws_run *run = open_run(*folder, WS_INDEXED);
    for (int i = 0; i < 20; i++) {
        int64_t from = (int64_t)(test_random(&s.random) % (uint64_t)s.now);
        digest whole = {from, from + (int64_t)test_random_bits(&s.random, 29)};
        digest part = {0, INT64_MAX};
        ws_stream_options window = {.from_wall = SCRIPT_START + whole.from,
                                    .to_wall = SCRIPT_START + whole.to};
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
    script_end(&s);
}

static void a_visitor_can_stop_the_stream(void **folder) {
    script s;
    script_begin(&s, *folder, 0, 13, 1);
    script_play(&s, 3000, WS_FAILED);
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
    script_end(&s);
}

static bool add_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    (void)error;
    *(double *)context += reading->watts * ws_seconds(reading->duration);
    return true;
}

static void an_outline_has_the_figures_of_a_file_cut_anywhere(void **folder) {
    script s;
    script_begin(&s, *folder, 0, 17, SCRIPT_TRACKS);
    script_play(&s, 100, WS_FINISHED);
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
    script_end(&s);
}

static void the_public_report_is_json(void **folder) {
    wattspan_error error;
    assert_null(wattspan_report_json(NULL, NULL));
    assert_null(wattspan_report_json(*folder, &error));
    assert_int_equal(error.code, WATTSPAN_BAD_INPUT);
    script s;
    script_begin(&s, *folder, 0, 19, SCRIPT_TRACKS);
    script_play(&s, 100, WS_FAILED);
    char *text = wattspan_report_json(*folder, &error);
    assert_non_null(strstr(text, "\"status\":\"failed\""));
    assert_non_null(strstr(text, "\"joules\":100.0,"));
    wattspan_free(text);
    script_end(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(following_gives_what_reading_afresh_does),
        test_in_folder(the_fast_replay_equals_the_general_to_the_bit),
        test_in_folder(threads_change_nothing),
        test_in_folder(kept_samples_are_those_on_disk),
        test_in_folder(a_window_gives_the_spans_that_overlap_it),
        test_in_folder(a_visitor_can_stop_the_stream),
        test_in_folder(an_outline_has_the_figures_of_a_file_cut_anywhere),
        test_in_folder(the_public_report_is_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
