/* Options, ids that the user gives, and what a resume keeps. */
#include "helpers/claiming.h"

#include "format/limits.h"
#include "store/folder.h"
#include "support/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void assert_refused(const char *project, wattspan_options options, int code,
                           const char *naming) {
    ws_claim claim;
    wattspan_error error;
    assert_false(ws_claim_run(project, &options, WS_ROLE_RANK, &claim, &error));
    assert_int_equal(error.code, code);
    assert_non_null(strstr(error.message, naming));
}

static void bad_options_are_named(void **state) {
    static char long_text[WS_MAX_NAME_BYTES + 2];
    memset(long_text, 'x', sizeof long_text - 1);
    const char *bad[] = {"",     "a/b",   " a",        "a ",     "a\xc2\xa0",
                         "a\tb", "a\x7f", "a\xc2\x85", long_text};
    int code = WATTSPAN_BAD_ARGUMENT;
    for (size_t i = 0; i < WS_COUNT(bad); i++) {
        assert_refused("p", (wattspan_options){.timing_prefix = bad[i]}, code, "timing_prefix");
        assert_refused("p", (wattspan_options){.system_prefix = bad[i]}, code, "system_prefix");
        assert_refused("p", (wattspan_options){.run_id = bad[i]}, code, "run_id");
        assert_refused("p", (wattspan_options){.run_id = "r", .job = bad[i]}, code, "job");
    }
    assert_refused("", (wattspan_options){0}, code, "project");
    assert_refused(long_text, (wattspan_options){0}, code, "project");
    assert_refused("p", (wattspan_options){.run_name = long_text}, code, "run_name");
    assert_refused("p", (wattspan_options){.run_id = ".."}, code, "run_id");
    assert_refused("p", (wattspan_options){.has_rank = 1, .rank = -1}, code, "rank");
    assert_refused("p", (wattspan_options){.has_rank = 1, .rank = 2, .world_size = 2}, code,
                   "rank");
    assert_refused("p", (wattspan_options){.world_size = -1}, code, "world_size");
    assert_refused("p", (wattspan_options){.resume = 7}, code, "resume");
    assert_refused("p", (wattspan_options){.energy = 7}, code, "energy");
    assert_refused("p", (wattspan_options){.job = "eval"}, code, "run_id");
    assert_refused("p", (wattspan_options){.resume = WATTSPAN_RESUME_MUST}, code, "run_id");
    setenv("WATTSPAN_RUN_ID", "../x", 1);
    assert_refused("p", (wattspan_options){0}, code, "WATTSPAN_RUN_ID");
    assert_int_equal(test_count_runs(*state), 0);
}

static void the_header_is_on_disk_at_once(void **state) {
    setenv("TZ", "Asia/Kolkata", 1);
    ws_claim claim = test_claim((wattspan_options){.run_name = "a", .config_json = "{\"n\":1}"});
    ws_record *header = ws_read_process(claim.path, NULL);
    assert_non_null(header);
    assert_string_equal(header->process.run_id, claim.folder + strlen(*state) + 1);
    assert_string_equal(header->process.config_json, "{\"n\":1}");
    assert_string_equal(header->process.timing_prefix, "timing");
    assert_string_equal(header->process.zone, "Asia/Kolkata");
    assert_int_equal(header->process.utc_offset, 19800);
    assert_int_equal(header->process.pid, getpid());
    assert_int_equal(header->process.start_wall, claim.start.wall);
    free(header);
    test_claim_end(&claim, WS_FINISHED, 0);

    setenv("TZ", "XYZ+3", 1);
    claim = test_claim((wattspan_options){0});
    assert_string_equal(claim.header->process.zone, "");
    assert_int_equal(claim.header->process.utc_offset, -10800);
    test_claim_end(&claim, WS_FINISHED, 0);
    assert_int_equal(test_count_runs(*state), 2);
}

static void a_used_id_needs_resume(void **state) {
    (void)state;
    wattspan_options options = {.run_id = "r", .resume = WATTSPAN_RESUME_MUST};
    assert_refused("p", options, WATTSPAN_NOT_FOUND, "'r'");
    options.resume = WATTSPAN_RESUME_AUTO;
    ws_claim claim = test_claim(options);
    test_claim_end(&claim, WS_FINISHED, 0);
    assert_refused("p", (wattspan_options){.run_id = "r"}, WATTSPAN_EXISTS, "resume");
}

static void a_resume_and_a_helper_keep_the_settings(void **state) {
    ws_claim claim = test_claim(
        (wattspan_options){.run_id = "r", .run_name = "first", .notes = "n", .timing_prefix = "t"});
    test_claim_end(&claim, WS_FINISHED, 41);
    claim = test_claim((wattspan_options){.run_id = "r", .resume = WATTSPAN_RESUME_AUTO});
    close(claim.descriptor); /* it dies before its first pulse */
    ws_claim_free(&claim);

    claim = test_claim((wattspan_options){
        .run_id = "r", .resume = WATTSPAN_RESUME_MUST, .notes = "new", .timing_prefix = "other"});
    assert_int_equal(claim.next_step, 41);
    assert_string_equal(claim.header->process.run_name, "first");
    assert_string_equal(claim.header->process.notes, "new");
    assert_string_equal(claim.header->process.timing_prefix, "t");
    assert_non_null(strstr(claim.warning, "timing_prefix"));
    test_claim_end(&claim, WS_FINISHED, 50);

    claim = test_claim((wattspan_options){.run_id = "r", .job = "eval"});
    assert_int_equal(claim.header->process.role, WS_ROLE_HELPER);
    assert_string_equal(claim.header->process.timing_prefix, "t");
    assert_string_equal(claim.warning, "");
    test_claim_end(&claim, WS_FINISHED, 99);

    claim = test_claim((wattspan_options){.run_id = "r", .resume = WATTSPAN_RESUME_MUST});
    assert_int_equal(claim.next_step, 50);
    test_claim_end(&claim, WS_FINISHED, 50);
    assert_int_equal(test_count_runs(*state), 1);
}

static void a_helper_may_come_before_its_run(void **state) {
    ws_claim claim = test_claim((wattspan_options){.run_id = "r", .job = "eval"});
    assert_non_null(strstr(claim.warning, "not yet"));
    test_claim_end(&claim, WS_FINISHED, 0);
    claim = test_claim((wattspan_options){.run_id = "r"});
    test_claim_end(&claim, WS_FINISHED, 0);
    assert_int_equal(test_count_runs(*state), 1);
}

static void later_runs_are_numbered_after_the_variable(void **state) {
    (void)state;
    setenv("WATTSPAN_RUN_ID", "job", 1);
    const char *ids[] = {"job", "job-2", "job-3"};
    for (size_t i = 0; i < WS_COUNT(ids); i++) {
        ws_claim claim = test_claim((wattspan_options){0});
        assert_string_equal(claim.header->process.run_id, ids[i]);
        test_claim_end(&claim, WS_FINISHED, 0);
    }
}

static void an_oversized_config_is_left_out(void **state) {
    (void)state;
    static char config[WS_MAX_CONFIG_BYTES + 2];
    memset(config, ' ', sizeof config - 1);
    ws_claim claim = test_claim((wattspan_options){.config_json = config});
    assert_string_equal(claim.header->process.config_json, "");
    assert_non_null(strstr(claim.warning, "config"));
    test_claim_end(&claim, WS_FINISHED, 0);
}

static void a_disk_that_refuses_is_no_error(void **state) {
    char file[512];
    snprintf(file, sizeof file, "%s/file", (char *)*state);
    test_write_file(file, "", 0);
    ws_claim first = test_claim((wattspan_options){.dir = file, .has_rank = 1, .world_size = 2});
    ws_claim second = test_claim((wattspan_options){.dir = file, .has_rank = 1, .world_size = 2});
    assert_int_equal(first.descriptor, -1);
    assert_int_equal(first.disk_errno, ENOTDIR);
    assert_string_not_equal(first.folder, second.folder);
    ws_claim_free(&first);
    ws_claim_free(&second);
}

static void disabled_touches_nothing(void **state) {
    setenv("WATTSPAN_DISABLE", "1", 1);
    wattspan_options all[] = {
        {0}, {.run_id = "r", .resume = WATTSPAN_RESUME_MUST}, {.run_id = "r"}};
    for (size_t i = 0; i < WS_COUNT(all); i++) {
        ws_claim claim = test_claim(all[i]);
        assert_int_equal(claim.descriptor, -1);
        assert_int_equal(claim.disk_errno, 0);
        ws_claim_free(&claim);
    }
    assert_int_equal(test_count_runs(*state), 0);
}

static void a_relative_dir_is_made_absolute(void **state) {
    assert_int_equal(chdir(*state), 0);
    ws_claim claim = test_claim((wattspan_options){.dir = "./a/b/", .run_id = "r"});
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(access(claim.path, W_OK), 0);
    assert_string_equal(claim.folder + strlen(claim.folder) - 6, "/a/b/r");
    test_claim_end(&claim, WS_FINISHED, 0);
}

static uint64_t reads_so_far(void) {
    char counts[512];
    assert_true(ws_read_small_file("/proc/self/io", counts, sizeof counts));
    return strtoull(strstr(counts, "syscr:") + strlen("syscr:"), NULL, 10);
}

static void the_last_of_many_ranks_reads_no_more_than_the_second(void **state) {
    enum { RANKS = 1024 };
    uint64_t second = 0;
    for (int rank = 0; rank < RANKS; rank++) {
        uint64_t before = reads_so_far();
        ws_claim claim =
            test_claim((wattspan_options){.has_rank = 1, .rank = rank, .world_size = RANKS});
        uint64_t reads = reads_so_far() - before;
        second = rank == 1 ? reads : second;
        assert_true(rank < 2 || reads <= second + 2);
        test_claim_end(&claim, WS_FINISHED, 0);
    }
    assert_int_equal(test_count_runs(*state), 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_claiming(bad_options_are_named),
        test_claiming(the_header_is_on_disk_at_once),
        test_claiming(a_used_id_needs_resume),
        test_claiming(a_resume_and_a_helper_keep_the_settings),
        test_claiming(a_helper_may_come_before_its_run),
        test_claiming(later_runs_are_numbered_after_the_variable),
        test_claiming(an_oversized_config_is_left_out),
        test_claiming(a_disk_that_refuses_is_no_error),
        test_claiming(disabled_touches_nothing),
        test_claiming(a_relative_dir_is_made_absolute),
        test_claiming(the_last_of_many_ranks_reads_no_more_than_the_second),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
