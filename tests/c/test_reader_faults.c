/* Each allocation of a reader fails in turn. It must then say so, or give the right answer; leak
 * nothing; and leave nothing wrong in the cache. The linker sends the allocations here. */
#include "helpers/testing.h"

#include "analysis/diff/diff.h"
#include "analysis/scalar_names.h"
#include "analysis/scalars.h"
#include "helpers/answers.h"
#include "helpers/scripted.h"
#include "output/diff.h"
#include "output/span_rows.h"
#include "store/folder.h"
#include "support/text.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static _Atomic int64_t countdown = -1; /* the allocation that finds it at 0 fails */

static bool fails(void) {
    if (countdown < 0 || countdown-- != 0)
        return false;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#define WRAP(type, name, parameters, arguments, failure) \
    type __real_##name parameters; \
    type __wrap_##name parameters; \
    type __wrap_##name parameters { return fails() ? (failure) : __real_##name arguments; }

WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *block, size_t size), (block, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*start)(void *), void *argument),
     (thread, attributes, start, argument), EAGAIN)
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

/* Sets a digest of its answer. */
typedef bool question(const char *folder, uint64_t *digest, wattspan_error *error);

static ws_read_options options;

static bool ask_report(const char *folder, uint64_t *digest, wattspan_error *error) {
    ws_report report;
    ws_run *run = ws_run_open_with(folder, options, error);
    bool ok = run && ws_report_make(run, WS_ALL_RANKS, &report, error);
    if (ok) {
        int64_t left = atomic_exchange(&countdown, -1);
        ws_buffer out = {0};
        test_put_report(&out, &report);
        *digest = ws_mix_text(0, ws_buffer_string(&out));
        ws_buffer_free(&out);
        ws_report_free(&report);
        countdown = left;
    }
    ws_run_close(run);
    return ok;
}

static bool ask_everything(const char *folder, uint64_t *digest, wattspan_error *error) {
    ws_buffer out = {0};
    bool ok = test_put_outline(&out, folder, options, error) &&
              test_put_answers(&out, folder, options, error);
    *digest = ok ? ws_hash(out.data, out.size) : 0;
    ws_buffer_free(&out);
    return ok;
}

static bool mix_row(void *context, const ws_span_row *row, wattspan_error *error) {
    (void)error;
    uint64_t *digest = context;
    *digest =
        ws_mix_text(ws_mix_real(ws_mix(*digest, (uint64_t)row->id), row->joules), row->metadata);
    return true;
}

static bool mix_point(void *context, const ws_point *point, wattspan_error *error) {
    (void)error;
    uint64_t *digest = context;
    *digest = ws_mix_text(ws_mix_real(*digest, point->value), point->key);
    return true;
}

static bool ask_spans_and_scalars(const char *folder, uint64_t *digest, wattspan_error *error) {
    ws_names names = {0};
    ws_run *run = ws_run_open_with(folder, options, error);
    bool ok = run && ws_visit_rows(run, ws_all_rows(1), &(ws_work){0}, mix_row, digest, error) &&
              ws_visit_scalars(run, 0, NULL, WS_ALL_POINTS, mix_point, digest, error) &&
              ws_list_scalar_names(run, 1, &names, error);
    *digest = ws_mix(*digest, names.count);
    ws_names_free(&names);
    ws_run_close(run);
    return ok;
}

static bool ask_diff(const char *folder, uint64_t *digest, wattspan_error *error) {
    ws_diff diff;
    ws_paths side = {(char *[]){(char *)folder}, 1};
    bool ok = ws_diff_make_sides(&diff, (ws_paths[]){side, side}, NULL, error);
    for (size_t i = 0; ok && i < diff.timer_count; i++)
        *digest = ws_mix_real(ws_mix_real(*digest, diff.timers[i]->seconds.noise),
                              diff.timers[i]->joules.new);
    ws_buffer out = {0};
    if (ok) {
        ws_diff_json(&out, &diff, 0.05);
        ws_diff_markdown(&out, &diff, 0.05);
        ws_diff_print(&(ws_terminal){.out = &out, .width = 60}, &diff, 0.05);
        *digest = ws_mix_text(*digest, ws_buffer_string(&out));
    }
    ok = ok && (!out.failed || ws_fail_memory(error));
    ws_buffer_free(&out);
    ws_diff_free(&diff);
    return ok;
}

static void empty_cache(void) {
    ws_paths entries;
    ws_list_folder(options.cache.folder, "", &entries, NULL);
    for (size_t i = 0; i < entries.count; i++)
        unlink(entries.items[i]);
    ws_paths_free(&entries);
}

/* `stride` thins out the allocations that fail. */
static void fail_in_turn(const char *folder, question *ask, int64_t stride, bool from_empty_cache) {
    uint64_t right = 0;
    size_t refusals = 0;
    assert_true(ask(folder, &right, NULL));
    for (int64_t turn = 0, left = -1; left < 0; turn += stride) {
        uint64_t digest = 0;
        wattspan_error error = {0};
        if (from_empty_cache)
            empty_cache();
        countdown = turn;
        bool ok = ask(folder, &digest, &error);
        left = atomic_exchange(&countdown, -1);
        if (ok ? digest != right : error.code != WATTSPAN_NO_MEMORY)
            fail_msg("allocation %d: %s", (int)turn, ok ? "a wrong answer" : error.message);
        refusals += !ok;
        digest = 0;
        if (options.cache.folder && !(ask(folder, &digest, NULL) && digest == right))
            fail_msg("allocation %d left a wrong entry", (int)turn);
    }
    assert_true(refusals > 5);
}

/* Two ranks that share a GPU, with folds, metadata and open spans. Rank 0 has two attempts. */
static void write_run(const char *folder) {
    for (uint64_t number = 0; number < 3; number++) {
        script s;
        script_begin(&s, folder, number % 2, 40 + number, number == 1 ? SCRIPT_TRACKS : 1);
        snprintf(s.path, sizeof s.path, "%s/%d.wsp", folder, (int)number);
        s.unruly = true;
        s.longest_pause = 8000000;
        script_put(&s, WS_FRAME_NAMES, WS_RECORD_KEY, &(ws_name_record){.name = "loss"});
        for (int64_t step = 0; step < 6; step += 2)
            script_put(&s, WS_FRAME_POINTS, WS_RECORD_SCALAR,
                       &(ws_scalar_record){0, step + (int64_t)number, 1, (double)number});
        script_play(&s, 12, WS_FAILED);
        script_end(&s);
    }
}

static void without_a_cache(void **folder) {
    write_run(*folder);
    options = (ws_read_options){WS_INDEXED, .threads = 1};
    fail_in_turn(*folder, ask_report, 1, false);
    fail_in_turn(*folder, ask_spans_and_scalars, 1, false);
    fail_in_turn(*folder, ask_diff, 3, false);
    options.threads = 3;
    fail_in_turn(*folder, ask_report, 5, false);
}

static void with_a_cache(void **folder) {
    static char cache[256];
    snprintf(cache, sizeof cache, "%s/cache", (const char *)*folder);
    write_run(*folder);
    options = (ws_read_options){WS_INDEXED, .cache = {.folder = cache, .most_bytes = 1 << 30}};
    fail_in_turn(*folder, ask_report, 2, true);
    fail_in_turn(*folder, ask_report, 1, false);
}

/* Short, as every view replays it. */
static void in_groups_views_and_outlines(void **folder) {
    static char cache[256];
    snprintf(cache, sizeof cache, "%s/cache", (const char *)*folder);
    script s;
    script_begin(&s, *folder, 0, 50, 1);
    s.longest_pause = 4000000;
    script_add_details(&s);
    script_play(&s, 4, WS_FINISHED);
    script_end(&s);
    options = (ws_read_options){WS_INDEXED};
    fail_in_turn(*folder, ask_everything, 1, false);
    options.cache = (ws_cache_options){.folder = cache, .most_bytes = 1 << 30};
    fail_in_turn(*folder, ask_everything, 7, true);
    fail_in_turn(*folder, ask_everything, 3, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {test_in_folder(without_a_cache),
                                       test_in_folder(with_a_cache),
                                       test_in_folder(in_groups_views_and_outlines)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
