/* Findings and diffs of generated jobs, under the sanitizers. The Python tests have the rules. */
#include "helpers/testing.h"

#include "analysis/open_run.h"
#include "format/frame.h"
#include "format/spans.h"
#include "output/diff.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { MOST_RANKS = 80, STEP = 1, DATA, MODEL, SYNC, MILLISECOND = 1000000 };

static const char *const names[] = {[STEP] = "step", "data", "model", "sync"};

typedef struct job {
    uint64_t seed;
    size_t ranks;
    size_t absent; /* ranks beyond those */
    int64_t steps;
    /* Milliseconds that the last rank adds to "data": */
    int64_t late;  /* in each step */
    int64_t spike; /* in one */
    int64_t drift; /* by the last step */
    int64_t hang;  /* before the job is killed */
    int64_t rest;  /* untimed, after each step, on all ranks */
} job;

static void put_record(ws_buffer *file, uint64_t *sequence, ws_frame_kind frame,
                       ws_record_kind kind, const void *fields) {
    size_t start = file->size;
    ws_frame_begin(file, frame, (*sequence)++);
    ws_record_put(file, kind, fields);
    ws_frame_end(file, start);
}

static void write_rank(const char *folder, const job *plan, size_t rank, ws_spans_writer *spans) {
    ws_buffer file = {0};
    uint64_t sequence = 0;
    char text[4096];
    snprintf(text, sizeof text, "node%zu", rank);
    put_record(&file, &sequence, WS_FRAME_HEADER, WS_RECORD_PROCESS,
               &(ws_process_record){.version = WS_FORMAT_VERSION,
                                    .run_id = "job",
                                    .shared_key = "job",
                                    .rank = rank,
                                    .world_size = plan->ranks + plan->absent,
                                    .host = text,
                                    .start_wall = (int64_t)(rank * 37 % 50) * MILLISECOND});
    for (uint64_t place = STEP; place <= SYNC; place++) {
        put_record(&file, &sequence, WS_FRAME_NAMES, WS_RECORD_TIMER,
                   &(ws_name_record){.id = place - 1, .name = names[place]});
        put_record(&file, &sequence, WS_FRAME_NAMES, WS_RECORD_PLACE,
                   &(ws_place_record){place, place == STEP ? 0 : STEP, place - 1});
    }
    size_t start = file.size;
    ws_frame_begin(&file, WS_FRAME_SPANS, sequence++);
    ws_spans_put_head(&file, &(ws_spans_head){.end = spans->at.time});
    ws_buffer_append(&file, spans->bytes.data, spans->bytes.size);
    ws_frame_end(&file, start);
    put_record(&file, &sequence, WS_FRAME_PULSE, WS_RECORD_PULSE,
               &(ws_pulse_record){.time = (uint64_t)(spans->at.time + plan->hang * MILLISECOND),
                                  .state = plan->hang ? WS_RUNNING : WS_FINISHED});
    snprintf(text, sizeof text, "%s/%zu.wsp", folder, rank);
    test_write_file(text, file.data, file.size);
    ws_buffer_free(&file);
    ws_buffer_free(&spans->bytes);
}

static void work(ws_spans_writer *spans, uint32_t place, int64_t nanoseconds) {
    ws_spans_put_start(spans, spans->at.time, place);
    ws_spans_put_stop(spans, spans->at.time + nanoseconds, 0);
}

static void take_step(job *plan, ws_spans_writer *ranks, int64_t step) {
    int64_t extra = (plan->late + plan->spike * (step == 17)) * MILLISECOND +
                    plan->drift * MILLISECOND * step / plan->steps;
    int64_t last_arrival = 0;
    for (ws_spans_writer *spans = ranks; spans < ranks + plan->ranks; spans++) {
        ws_spans_put_start(spans, spans->at.time + plan->rest * MILLISECOND, STEP);
        work(spans, DATA, 10 * MILLISECOND + extra * (spans == ranks + plan->ranks - 1));
        work(spans, MODEL,
             80 * MILLISECOND + (int64_t)(test_random(&plan->seed) % (10 * MILLISECOND)));
        last_arrival = WS_MAX(last_arrival, spans->at.time);
    }
    for (ws_spans_writer *spans = ranks; spans < ranks + plan->ranks; spans++) {
        work(spans, SYNC, last_arrival + MILLISECOND - spans->at.time);
        ws_spans_put_stop(spans, spans->at.time, 0);
    }
}

/* Returns its folder, which lasts until the next call with the same `path`. */
static const char *write_job(char path[static 2048], const char *parent, job plan) {
    static unsigned written;
    snprintf(path, 2048, "%s/job%u", parent, written++);
    assert_int_equal(mkdir(path, 0777), 0);
    ws_spans_writer ranks[MOST_RANKS] = {0};
    for (size_t rank = 0; rank < plan.ranks; rank++)
        ws_spans_put_state(&ranks[rank], 1, 0);
    for (int64_t step = 0; step < plan.steps; step++)
        take_step(&plan, ranks, step);
    for (size_t rank = 0; rank < plan.ranks; rank++) {
        if (plan.hang) {
            ws_spans_put_start(&ranks[rank], ranks[rank].at.time, STEP);
            ws_spans_put_start(&ranks[rank], ranks[rank].at.time,
                               rank + 1 == plan.ranks ? DATA : SYNC);
        }
        write_rank(path, &plan, rank, &ranks[rank]);
    }
    return path;
}

static void expect(const char *parent, job plan, const char *expected) {
    char path[2048];
    wattspan_error error;
    ws_report report;
    ws_run *run = ws_run_open(write_job(path, parent, plan), WS_INDEXED, &error);
    assert_non_null(run);
    assert_true(ws_report_make(run, WS_ALL_RANKS, &report, &error));
    ws_buffer found = {0};
    for (size_t i = 0; i < report.finding_count; i++) {
        const ws_finding *finding = &report.findings[i];
        ws_buffer_printf(&found, "%s %d %s;", finding->kind, (int)finding->rank,
                         finding->node ? run->tree.nodes[finding->node].name : "-");
        assert_true(finding->seconds > 0 && isnan(finding->joules));
    }
    assert_string_equal(ws_buffer_string(&found), expected);
    ws_buffer_free(&found);
    ws_report_free(&report);
    ws_run_close(run);
}

static void a_late_rank_is_named_among_few_and_many(void **state) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        size_t ranks = (size_t[]){2, 3, MOST_RANKS}[seed % 3];
        job plan = {.seed = seed, .ranks = ranks, .steps = 50 + (int64_t)(seed * seed * 5)};
        expect(*state, plan, "");
        char expected[32];
        snprintf(expected, sizeof expected, "slow_rank %zu data;", ranks - 1);
        plan.late = 10;
        expect(*state, plan, expected);
    }
}

static void each_other_kind_is_found(void **state) {
    expect(*state, (job){.ranks = 8, .steps = 300, .spike = 5000}, "spike 7 data;");
    expect(*state, (job){.ranks = 1, .steps = 300, .drift = 50},
           "slowdown 0 data;input_bound 0 data;");
    expect(*state, (job){.ranks = 8, .steps = 30, .hang = 9000}, "stalled 7 data;stalled 0 sync;");
    expect(*state, (job){.ranks = 2, .absent = 100, .steps = 30}, "missing_rank 2 -;");
    expect(*state, (job){.ranks = 2, .steps = 30, .rest = 200}, "untimed 0 -;");
    expect(*state, (job){.ranks = 2}, "");
}

static void lateness_shows_the_late_rank_and_not_those_that_wait(void **state) {
    for (size_t ranks = 1; ranks <= MOST_RANKS; ranks += ranks < 3 ? 1 : MOST_RANKS - 3) {
        char path[2048];
        wattspan_error error;
        ws_report report;
        job plan = {.ranks = ranks, .steps = 700, .late = 19};
        ws_run *run = ws_run_open(write_job(path, *state, plan), WS_INDEXED, &error);
        assert_non_null(run);
        assert_true(ws_report_make(run, WS_ALL_RANKS, &report, &error));
        const ws_lateness *lateness = &report.lateness;
        assert_int_equal(lateness->rank_count, ranks > 1 ? ranks : 0);
        for (size_t rank = 0; rank < lateness->rank_count; rank++) {
            double late = rank + 1 == ranks ? 19.0 / 95 : 0;
            for (size_t i = 0; i < lateness->stretch_count; i++)
                assert_true(fabs(lateness->values[rank * lateness->stretch_count + i] - late) <
                            0.07);
        }
        ws_report_free(&report);
        ws_run_close(run);
    }
}

static bool diff_of(ws_diff *diff, const char *base, const char *new) {
    const ws_paths sides[WS_SIDES] = {{(char *[]){(char *)base}, 1}, {(char *[]){(char *)new}, 1}};
    return ws_diff_make_sides(diff, sides, NULL, NULL);
}

static void a_diff_traces_a_regression_in_every_form(void **state) {
    char base[2048];
    char new[2048];
    ws_diff diff;
    assert_true(
        diff_of(&diff, write_job(base, *state, (job){.seed = 1, .ranks = 1, .steps = 100}),
                write_job(new, *state, (job){.seed = 2, .ranks = 1, .steps = 900, .late = 15})));
    assert_true(ws_diff_fails(&diff, 1.4) && !ws_diff_fails(&diff, 1.6));
    ws_buffer out[3] = {0};
    ws_diff_json(&out[0], &diff, 0.05);
    ws_diff_markdown(&out[1], &diff, 0.05);
    ws_diff_print(&(ws_terminal){.out = &out[2], .width = 50}, &diff, 0.05);
    for (size_t i = 0; i < WS_COUNT(out); i++) {
        assert_non_null(strstr(ws_buffer_string(&out[i]), i ? "slower, due to data" : "slower"));
        ws_buffer_free(&out[i]);
    }
    ws_diff_free(&diff);
    assert_false(diff_of(&diff, base, "/no/such/run"));
    ws_diff_free(&diff);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(a_late_rank_is_named_among_few_and_many),
        test_in_folder(each_other_kind_is_found),
        test_in_folder(lateness_shows_the_late_rank_and_not_those_that_wait),
        test_in_folder(a_diff_traces_a_regression_in_every_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
