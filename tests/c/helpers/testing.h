/* What every C test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* The next of a seeded sequence (SplitMix64). */
uint64_t test_random(uint64_t *state);

/* A value whose bit length is uniform up to `bits`, so that small and large are both common. */
uint64_t test_random_bits(uint64_t *state, unsigned bits);

/* cmocka set-up and tear-down: `*state` is the path of a new, empty folder. */
int test_folder_make(void **state);
int test_folder_remove(void **state);
#define test_in_folder(test) \
    cmocka_unit_test_setup_teardown(test, test_folder_make, test_folder_remove)

void test_write_file(const char *path, const void *bytes, size_t size);

void test_assert_near(double value, double expected, double tolerance, const char *file, int line);
#define assert_near(value, expected, tolerance) \
    test_assert_near(value, expected, tolerance, __FILE__, __LINE__)
