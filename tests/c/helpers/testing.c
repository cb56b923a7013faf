#include "helpers/testing.h"

#include "support/buffer.h"
#include "support/system.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

uint64_t test_random(uint64_t *state) {
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

uint64_t test_random_bits(uint64_t *state, unsigned bits) {
    unsigned length = 1 + (unsigned)(test_random(state) % bits);
    return test_random(state) >> (64 - length);
}

int test_folder_make(void **state) {
    ws_buffer path = {0};
    ws_buffer_printf(&path, "%s/wattspan-test-XXXXXX",
                     ws_env("TMPDIR") ? ws_env("TMPDIR") : "/tmp");
    *state = ws_buffer_take(&path);
    setenv("WATTSPAN_CACHE", "off", 1); /* it would be the user's own */
    return *state && mkdtemp(*state) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int test_folder_remove(void **state) {
    int result = nftw(*state, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return result;
}

void test_write_file(const char *path, const void *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_true(size == 0 || fwrite(bytes, size, 1, file) == 1);
    assert_int_equal(fclose(file), 0);
}

void test_assert_near(double value, double expected, double tolerance, const char *file, int line) {
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%s:%d: %.17g is not within %g of %.17g", file, line, value, tolerance, expected);
}
