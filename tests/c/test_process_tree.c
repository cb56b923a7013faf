#include "helpers/testing.h"

#include "sensors/process_tree.h"
#include "support/clock.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define BURN 0.2
#define TOLERANCE 0.06
enum { KEY = 7 << 26, OTHER_KEY = 8 << 26 };

static double own_seconds(void) { return ws_seconds(ws_system_time(CLOCK_PROCESS_CPUTIME_ID)); }

static void burn(void) {
    for (double start = own_seconds(); own_seconds() - start < BURN;)
        continue;
}

static void burn_and_stop(void) {
    burn();
    raise(SIGSTOP);
}

static pid_t start(void (*job)(void)) {
    pid_t child = fork();
    if (child == 0) {
        job();
        _exit(0);
    }
    return child;
}

static void burn_with_a_child(void) {
    pid_t child = start(burn);
    burn();
    waitpid(child, NULL, 0);
}

static void burn_with_a_claim(void) {
    ws_process_tree_open(KEY);
    burn_with_a_child();
}

static void burn_with_another_runs_claim(void) {
    ws_process_tree_open(OTHER_KEY);
    burn();
}

typedef struct watch {
    ws_process_tree *tree;
    double own_at_start;
} watch;

static int open_watch(void **state) {
    static watch self;
    self = (watch){ws_process_tree_open(KEY), own_seconds()};
    *state = &self;
    return !self.tree;
}

static int close_watch(void **state) {
    signal(SIGCHLD, SIG_DFL);
    ws_process_tree_close(((watch *)*state)->tree);
    return 0;
}

static double children_seconds(const watch *self) {
    return ws_seconds(ws_process_tree_cpu_time(self->tree)) - (own_seconds() - self->own_at_start);
}

/* Until the child stops or ends. */
static double follow(const watch *self, pid_t child) {
    while (waitpid(child, NULL, WNOHANG | WUNTRACED) == 0) {
        children_seconds(self);
        usleep(5000);
    }
    return children_seconds(self);
}

static void a_child_counts_once_living_or_dead(void **state) {
    pid_t child = start(burn_and_stop);
    assert_near(follow(*state, child), BURN, TOLERANCE);
    kill(child, SIGKILL);
    assert_near(follow(*state, child), BURN, TOLERANCE);
}

static void a_child_that_came_and_went_between_readings_counts(void **state) {
    waitpid(start(burn), NULL, 0);
    assert_near(children_seconds(*state), BURN, TOLERANCE);
}

static void grandchildren_count_once(void **state) {
    assert_near(follow(*state, start(burn_with_a_child)), 2 * BURN, TOLERANCE);
}

static void children_that_nobody_waits_for_count(void **state) {
    signal(SIGCHLD, SIG_IGN);
    follow(*state, start(burn));
    assert_near(follow(*state, start(burn)), 2 * BURN, TOLERANCE);
}

static void a_child_that_counts_itself_is_left_out(void **state) {
    assert_near(follow(*state, start(burn_with_a_claim)), 0, TOLERANCE);
    assert_near(follow(*state, start(burn_with_another_runs_claim)), BURN, TOLERANCE);
}

static void what_a_child_used_before_the_opening_does_not_count(void **state) {
    pid_t child = start(burn_and_stop);
    waitpid(child, NULL, WUNTRACED);
    close_watch(state);
    open_watch(state);
    kill(child, SIGKILL);
    assert_near(follow(*state, child), 0, TOLERANCE);
}

static void children_are_found_at_once_after_pids_have_wrapped(void **state) {
    close_watch(state);
    FILE *wrapped = tmpfile();
    assert_non_null(wrapped);
    int load_file = dup(fileno(wrapped)); /* the number that the tree's /proc/loadavg will get */
    close(load_file);
    open_watch(state);
    fputs("0.00 0.00 0.00 1/1 1\n", wrapped);
    fflush(wrapped);
    dup2(fileno(wrapped), load_file);
    pid_t children[2];
    double seconds = 0;
    for (int i = 0; i < 2; i++) {
        children[i] = start(burn_and_stop);
        waitpid(children[i], NULL, WUNTRACED);
        seconds = children_seconds(*state);
    }
    for (int i = 0; i < 2; i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    close(load_file);
    fclose(wrapped);
    assert_near(seconds, 2 * BURN, TOLERANCE);
}

#define watched(test) cmocka_unit_test_setup_teardown(test, open_watch, close_watch)

int main(void) {
    ws_clock_init();
    const struct CMUnitTest tests[] = {
        watched(a_child_counts_once_living_or_dead),
        watched(a_child_that_came_and_went_between_readings_counts),
        watched(grandchildren_count_once),
        watched(children_that_nobody_waits_for_count),
        watched(a_child_that_counts_itself_is_left_out),
        watched(what_a_child_used_before_the_opening_does_not_count),
        watched(children_are_found_at_once_after_pids_have_wrapped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
