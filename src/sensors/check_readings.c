/* Each search and each sensor has a thread, so that one that hangs costs only its own readings. */
#include "sensors/check_readings.h"

#include "support/buffer.h"
#include "support/clock.h"
#include "support/system.h"

#include <stdlib.h>
#include <string.h>

#define READ_EVERY (20 * WS_MILLISECOND)
#define BURST_READ_EVERY (250 * WS_MICROSECOND)
#define BURST_TIME (200 * WS_MILLISECOND)
#define SEARCH_PATIENCE (10 * WS_SECOND) /* a driver that is not kept loaded takes seconds */
#define READ_PATIENCE (3 * WS_SECOND)

/* The phases' shares of the time, fast and alone by turns. They are uneven, so that no load with a
 * regular beat falls in step with them. A short check takes only the first few. */
static const double turn_shares[] = {8, 13, 7, 17, 9, 11, 6, 15, 8, 12, 10, 14, 7};
enum { SHORT_CHECK_TURNS = 9, SHORT_CHECK_SECONDS = 10 };

typedef struct backend_check {
    ws_search search; /* first, so that a back end's pointer to it leads here */
    ws_sensor_check *check;
    /* One call at a time, or a call's time would include the wait for the driver's own lock. */
    pthread_mutex_t calling;
} backend_check;

struct ws_sensor_check {
    ws_sensor_settings settings;
    double seconds;
    backend_check backends[WS_BACKEND_COUNT];
    pthread_mutex_t lock; /* of the sensors' readings, and all below */
    pthread_cond_t thread_ended;
    ws_checked_sensor *first;
    int threads;
    int searches;
    int64_t readers_due; /* when the last should have ended, on CLOCK_MONOTONIC */
    bool closed;
    bool failed;
};

typedef struct reader {
    ws_checked_sensor checked; /* first, so that the list leads here */
    backend_check *backend;
    void *state;
    ws_check_phase phase;
    unsigned turn;
    uint64_t counter;
    size_t growths;     /* readings of the counter that found it grown */
    size_t standstills; /* and those that did not */
    bool goes_alone;    /* another sensor's call has hung, so this one no longer waits its turn */
    bool stopped;
} reader;

static void keep(reader *self, const ws_check_reading *reading) {
    ws_sensor_check *check = self->backend->check;
    ws_checked_sensor *checked = &self->checked;
    pthread_mutex_lock(&check->lock);
    if (!check->closed && WS_RESERVE(checked->readings, checked->capacity, checked->count + 1))
        checked->readings[checked->count++] = *reading;
    else if (!check->closed)
        check->failed = true;
    self->stopped = check->closed || check->failed;
    pthread_mutex_unlock(&check->lock);
}

/* Returns whether it read a counter that has grown. */
static bool read_once(reader *self, bool of_counter) {
    struct timespec limit = ws_timespec(ws_system_time(CLOCK_REALTIME) + WS_SECOND);
    self->goes_alone = self->goes_alone || pthread_mutex_timedlock(&self->backend->calling, &limit);
    int64_t start = ws_now();
    ws_reading got =
        self->checked.backend->read(self->state, of_counter ? WS_READ_COUNTER : WS_READ_POWER);
    int64_t call = ws_now() - start;
    if (!self->goes_alone)
        pthread_mutex_unlock(&self->backend->calling);
    bool given = of_counter ? got.has_counter : got.has_power;
    const char *failure = got.failure ? got.failure : "not supported";
    keep(self, &(ws_check_reading){.time = start + call / 2,
                                   .call = call,
                                   .phase = self->phase,
                                   .turn = self->turn,
                                   .of_counter = of_counter,
                                   .failure = given ? NULL : failure,
                                   .microjoules = got.microjoules,
                                   .watts = got.watts});
    if (!of_counter || !given)
        return false;
    bool grown = got.microjoules > self->counter;
    self->counter = got.microjoules;
    self->growths += grown;
    self->standstills += !grown;
    return grown;
}

/* A fast phase runs on until the counter steps, if that is before `latest`: the time of its last
 * value is then known, and no further reading can disturb the phase after it. */
static void read_phase(reader *self, int64_t end, int64_t latest) {
    int64_t period = self->phase == WS_PHASE_BURST ? BURST_READ_EVERY : READ_EVERY;
    while (!self->stopped) {
        int64_t start = ws_now();
        bool grown = self->phase != WS_PHASE_ALONE && read_once(self, true);
        read_once(self, false);
        int64_t now = ws_now();
        if (now >= latest || (now >= end && (grown || !self->counter)))
            return;
        struct timespec pause = ws_timespec(WS_MAX(start + period - now, period / 10));
        nanosleep(&pause, NULL);
    }
}

static void end_thread(ws_sensor_check *check) {
    check->threads--;
    pthread_cond_signal(&check->thread_ended);
    pthread_mutex_unlock(&check->lock);
}

static void *read_sensor(void *argument) {
    reader *self = argument;
    ws_sensor_check *check = self->backend->check;
    ws_sensor sensor = self->checked.sensor;
    if (self->checked.backend->describe)
        self->checked.backend->describe(self->state, &sensor);
    size_t turns = check->seconds < SHORT_CHECK_SECONDS ? SHORT_CHECK_TURNS : WS_COUNT(turn_shares);
    double shares = 0;
    for (size_t turn = 0; turn < turns; turn++)
        shares += turn_shares[turn];
    int64_t end = ws_now();
    for (; self->turn < turns; self->turn++) {
        int64_t length = (int64_t)(check->seconds * 1e9 * turn_shares[self->turn] / shares);
        end += length;
        self->phase = self->turn % 2 ? WS_PHASE_ALONE : WS_PHASE_FAST;
        read_phase(self, end,
                   self->phase == WS_PHASE_FAST ? end + WS_MIN(length / 2, WS_SECOND) : end);
    }
    self->phase = WS_PHASE_BURST;
    /* A counter that was seen to step needs no burst, which might disturb it. */
    end = ws_now() + (self->growths >= 2 * self->standstills ? BURST_TIME : 0);
    read_phase(self, end, end);
    pthread_mutex_lock(&check->lock);
    if (!check->closed) {
        self->checked.sensor = sensor;
        self->checked.complete = true;
    }
    end_thread(check);
    return NULL;
}

/* Under the lock. */
static bool start_thread(ws_sensor_check *check, void *(*main)(void *), void *argument) {
    pthread_t thread;
    bool started = ws_thread_start(&thread, "wattspan-check", main, argument);
    if (started)
        pthread_detach(thread);
    check->threads += started;
    check->failed |= !started;
    return started;
}

static void take_sensor(ws_search *search, const ws_sensor *sensor, const void *state,
                        size_t size) {
    backend_check *backend = (backend_check *)search;
    ws_sensor_check *check = backend->check;
    reader *self = malloc(sizeof *self);
    void *copy = malloc(size);
    pthread_mutex_lock(&check->lock);
    if (self && copy && !check->closed) {
        *self = (reader){.checked = {.backend = search->backend, .sensor = *sensor},
                         .backend = backend,
                         .state = memcpy(copy, state, size)};
        ws_checked_sensor **end = &check->first;
        while (*end)
            end = &(*end)->next;
        *end = &self->checked;
        check->readers_due =
            ws_system_time(CLOCK_MONOTONIC) + (int64_t)(check->seconds * 1e9) + READ_PATIENCE;
        start_thread(check, read_sensor, self);
    } else {
        check->failed |= !check->closed;
        free(self);
        free(copy);
    }
    pthread_mutex_unlock(&check->lock);
}

/* The list of sensors tells these. */
static void ignore_problem(ws_search *search, const ws_sensor_problem *problem) {
    (void)search;
    (void)problem;
}

static void *search_backend(void *argument) {
    backend_check *backend = argument;
    backend->search.backend->search(&backend->search);
    pthread_mutex_lock(&backend->check->lock);
    backend->check->searches--;
    end_thread(backend->check);
    return NULL;
}

static void await_threads(ws_sensor_check *check) {
    int64_t searches_due = ws_system_time(CLOCK_MONOTONIC) + SEARCH_PATIENCE;
    while (check->threads > 0) {
        int64_t due = WS_MAX(check->readers_due, check->searches > 0 ? searches_due : 0);
        if (ws_system_time(CLOCK_MONOTONIC) >= due)
            return;
        struct timespec deadline = ws_timespec(due);
        pthread_cond_timedwait(&check->thread_ended, &check->lock, &deadline);
    }
}

ws_sensor_check *ws_sensor_check_run(double seconds, wattspan_error *error) {
    ws_sensor_check *check = calloc(1, sizeof *check);
    if (!check) {
        (void)ws_fail_memory(error);
        return NULL;
    }
    ws_clock_init();
    ws_sensor_settings_read(&check->settings, 0, NULL);
    check->seconds = seconds;
    ws_condition_init(&check->thread_ended);
    pthread_mutex_init(&check->lock, NULL);
    pthread_mutex_lock(&check->lock);
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        backend_check *backend = &check->backends[i];
        backend->search = (ws_search){.backend = ws_backends[i],
                                      .settings = &check->settings,
                                      .found = take_sensor,
                                      .problem = ignore_problem};
        backend->check = check;
        pthread_mutex_init(&backend->calling, NULL);
        if (!ws_backends[i]->estimates)
            check->searches += start_thread(check, search_backend, backend);
    }
    await_threads(check);
    check->closed = true;
    bool failed = check->failed;
    pthread_mutex_unlock(&check->lock);
    if (!failed)
        return check;
    ws_error_set(error, WATTSPAN_NO_MEMORY, "out of memory or threads to check the sensors");
    ws_sensor_check_free(check);
    return NULL;
}

const ws_checked_sensor *ws_sensor_check_first(const ws_sensor_check *check) {
    return check->first;
}

void ws_sensor_check_free(ws_sensor_check *check) {
    if (!check)
        return;
    pthread_mutex_lock(&check->lock);
    bool hung = check->threads > 0;
    pthread_mutex_unlock(&check->lock);
    if (hung) /* its thread may yet wake, so all is left to the process's exit */
        return;
    for (ws_checked_sensor *next; check->first; check->first = next) {
        next = check->first->next;
        free(check->first->readings);
        free(((reader *)check->first)->state);
        free(check->first);
    }
    for (size_t i = 0; i < WS_BACKEND_COUNT; i++) {
        if (check->backends[i].search.shared)
            ws_backends[i]->close(check->backends[i].search.shared);
        pthread_mutex_destroy(&check->backends[i].calling);
    }
    pthread_cond_destroy(&check->thread_ended);
    pthread_mutex_destroy(&check->lock);
    free(check);
}
