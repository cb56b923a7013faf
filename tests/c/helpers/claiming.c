#include "helpers/claiming.h"

#include "format/frame.h"
#include "store/folder.h"

#include <stdlib.h>
#include <unistd.h>

int test_claiming_setup(void **state) {
    return test_folder_make(state) || clearenv() || setenv("WATTSPAN_DIR", *state, 1);
}

ws_claim test_claim(wattspan_options options) {
    ws_claim claim;
    wattspan_error error;
    if (!ws_claim_run("p", &options, WS_ROLE_RANK, &claim, &error))
        fail_msg("%s", error.message);
    return claim;
}

void test_claim_end(ws_claim *claim, ws_process_state state, int64_t next_step) {
    ws_pulse_record pulse = {
        .time = (uint64_t)(ws_now() - claim->start.time), .state = state, .next_step = next_step};
    ws_buffer frame = {0};
    size_t start = ws_frame_begin(&frame, WS_FRAME_PULSE, 1);
    ws_record_put(&frame, WS_RECORD_PULSE, &pulse);
    ws_frame_end(&frame, start);
    assert_int_equal(write(claim->descriptor, frame.data, frame.size), frame.size);
    ws_buffer_free(&frame);
    close(claim->descriptor);
    ws_claim_free(claim);
}

size_t test_count_runs(const char *dir) {
    ws_paths paths;
    assert_true(ws_list_folder(dir, "", &paths, NULL));
    size_t count = paths.count;
    ws_paths_free(&paths);
    return count;
}
