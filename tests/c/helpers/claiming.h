/* Claims runs in a test's folder, with no recorder behind them. */
#pragma once

#include "helpers/testing.h"
#include "launch/claim.h"

/* A test whose folder is $WATTSPAN_DIR, with no other variable set. */
int test_claiming_setup(void **state);
#define test_claiming(test) \
    cmocka_unit_test_setup_teardown(test, test_claiming_setup, test_folder_remove)

ws_claim test_claim(wattspan_options options);

/* Writes a last pulse, closes the file and frees the claim. */
void test_claim_end(ws_claim *claim, ws_process_state state, int64_t next_step);

size_t test_count_runs(const char *dir);
