/* One thread polls the GPU and writes rows. The main one waits for the end or a signal, so that a
 * hung driver cannot keep Ctrl-C from working. */
#include "cli/arguments.h"
#include "cli/command.h"
#include "sensors/nvml_api.h"
#include "support/clock.h"
#include "support/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LONGEST_SECONDS 1e9
#define DRIVER_PATIENCE (30 * WS_SECOND)
#define POLLER_DONE SIGUSR2

typedef struct monitor {
    const char *path;
    int64_t duration; /* 0: until interrupted */
    int64_t period;
    int64_t index;
    ws_nvml nvml;
    ws_nvml_device device;
    pthread_t main_thread;
    _Atomic int64_t first_row_at;
    _Atomic uint64_t failed;
    pthread_mutex_t lock; /* held while a row is written; guards the rest */
    int file;
    off_t size;
    wattspan_error error;
} monitor;

static bool open_gpu(monitor *self, wattspan_error *error) {
    unsigned count = 0;
    unsigned milliwatts = 0;
    if (!ws_nvml_load(&self->nvml))
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "no NVIDIA driver: libnvidia-ml.so.1 cannot be loaded");
    ws_nvml_result result = self->nvml.init();
    if (!result)
        result = self->nvml.count(&count);
    if (!result && self->index >= count)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "there is no GPU %" PRId64 ": NVML finds %u, numbered from 0", self->index,
                       count);
    if (!result)
        result = self->nvml.by_index((unsigned)self->index, &self->device);
    if (!result)
        result = WS_NVML(&self->nvml, power, self->device, &milliwatts);
    return !result || ws_fail(error, WATTSPAN_BAD_ARGUMENT, "cannot read GPU %" PRId64 ": %s",
                              self->index, ws_nvml_explain(result));
}

/* One write a line, so that a reader of the growing log never sees half of one. */
static bool write_line(monitor *self, const char *line, wattspan_error *error) {
    size_t length = strlen(line);
    pthread_mutex_lock(&self->lock);
    ssize_t written = write(self->file, line, length);
    bool whole = written == (ssize_t)length;
    if (whole)
        self->size += written;
    else if (written >= 0 && ftruncate(self->file, self->size) == 0)
        errno = ENOSPC;
    pthread_mutex_unlock(&self->lock);
    return whole || ws_fail_errno(error, "cannot write %s", self->path);
}

static bool open_log(monitor *self, wattspan_error *error) {
    self->file = open(self->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (self->file < 0)
        return ws_fail_errno(error, "cannot write %s", self->path);
    return write_line(self, "Time,Power\n", error);
}

static bool poll_once(monitor *self, wattspan_error *error) {
    unsigned milliwatts = 0;
    ws_nvml_result result = self->nvml.power(self->device, &milliwatts);
    if (result == WS_NVML_ERROR_GPU_IS_LOST)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "%s ends early: %s", self->path,
                       ws_nvml_explain(result));
    self->failed += result != WS_NVML_SUCCESS;
    if (!self->first_row_at)
        self->first_row_at = ws_system_time(CLOCK_MONOTONIC);
    if (result)
        return true;
    struct timespec now = ws_timespec(ws_system_time(CLOCK_REALTIME));
    struct tm utc;
    char row[80];
    size_t length = strftime(row, sizeof row, "%F %T", gmtime_r(&now.tv_sec, &utc));
    snprintf(row + length, sizeof row - length, ".%09ld,%u\n", now.tv_nsec, milliwatts);
    return write_line(self, row, error);
}

static void *poll_gpu(void *argument) {
    monitor *self = argument;
    wattspan_error error = {0};
    bool working = open_gpu(self, &error) && open_log(self, &error);
    int64_t deadline = ws_system_time(CLOCK_MONOTONIC);
    while (working && poll_once(self, &error)) {
        if (self->period == 0)
            continue;
        int64_t behind = ws_system_time(CLOCK_MONOTONIC) - deadline;
        deadline += (behind / self->period + 1) * self->period;
        struct timespec until = ws_timespec(deadline);
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
    }
    pthread_mutex_lock(&self->lock);
    self->error = error;
    pthread_mutex_unlock(&self->lock);
    pthread_kill(self->main_thread, POLLER_DONE);
    return NULL;
}

/* The duration counts from the first row, as a driver may take seconds to start. */
static void await_end(monitor *self, const sigset_t *signals) {
    int64_t give_up = ws_system_time(CLOCK_MONOTONIC) + DRIVER_PATIENCE;
    for (;;) {
        int64_t began = self->first_row_at;
        int64_t end = !began ? give_up : self->duration ? began + self->duration : INT64_MAX;
        int64_t left = end - ws_system_time(CLOCK_MONOTONIC);
        struct timespec wait = ws_timespec(began ? left : 10 * WS_MILLISECOND);
        if (left <= 0 || sigtimedwait(signals, NULL, &wait) > 0)
            return;
    }
}

static bool parse_time(const char *what, const char *word, int64_t unit, int64_t *time) {
    double value = 0;
    if (!ws_parse_number(what, word, &value))
        return false;
    if (value < 0 || value > LONGEST_SECONDS) {
        ws_cli_fail("%s must be from 0 to %.0f, not %s", what, LONGEST_SECONDS, word);
        return false;
    }
    *time = (int64_t)(value * (double)unit);
    return true;
}

static bool parse(int argc, char **argv, monitor *self) {
    ws_words words = {0};
    if (!ws_parse_arguments(argc, argv, (const ws_option[]){{0}}, &words, 4))
        return false;
    if (words.count < 3) {
        ws_cli_fail("usage: wattspan monitor LOGFILE DURATION SLEEP_MS [GPU_IDX]");
        return false;
    }
    self->path = words.items[0];
    if (!parse_time("DURATION", words.items[1], WS_SECOND, &self->duration) ||
        !parse_time("SLEEP_MS", words.items[2], WS_MILLISECOND, &self->period) ||
        (words.count == 4 && !ws_parse_integer("GPU_IDX", words.items[3], &self->index)))
        return false;
    if (self->index < 0)
        ws_cli_fail("GPU_IDX must be 0 or more, not %s", words.items[3]);
    return self->index >= 0;
}

static int run(int argc, char **argv) {
    static monitor self = {.lock = PTHREAD_MUTEX_INITIALIZER, .file = -1};
    if (!parse(argc, argv, &self))
        return WS_EXIT_BAD_INPUT;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, POLLER_DONE);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    self.main_thread = pthread_self();
    pthread_t poller;
    if (!ws_thread_start(&poller, "wattspan-poll", poll_gpu, &self))
        return ws_cli_fail("cannot start a thread: %s", strerror(errno));
    await_end(&self, &signals);

    /* For good, so that no further row is begun. A full pipe may hold up the last one. */
    struct timespec latest = ws_timespec(ws_system_time(CLOCK_REALTIME) + 5 * WS_SECOND);
    pthread_mutex_timedlock(&self.lock, &latest);
    int status = self.error.code ? ws_cli_error(&self.error) : WS_EXIT_DONE;
    if (self.failed > 0)
        ws_cli_warn("%" PRIu64 " readings failed, and are not in %s", (uint64_t)self.failed,
                    self.path);
    if (status == WS_EXIT_DONE && !self.first_row_at)
        status = ws_cli_fail("the GPU gave no reading for %s", self.path);
    else if (status == WS_EXIT_DONE && close(self.file) != 0)
        status = ws_cli_fail("cannot write %s: %s", self.path, strerror(errno));
    _exit(status); /* the poller may be inside the driver, which exit() would tear down */
}

const ws_command ws_command_monitor = {
    "monitor", "log a GPU's power in Zeus's format",
    "usage: wattspan monitor LOGFILE DURATION SLEEP_MS [GPU_IDX]\n"
    "\n"
    "Writes an NVIDIA GPU's power as CSV under Time,Power: UTC times and milliwatts.\n"
    "The log is whole to its last line at any moment, so Ctrl-C is a normal way to end.\n"
    "\n"
    "  LOGFILE    replaced if it exists\n"
    "  DURATION   seconds; 0 runs until interrupted\n"
    "  SLEEP_MS   milliseconds from one reading to the next; 0 reads as fast as it can\n"
    "  GPU_IDX    as nvidia-smi numbers them, whatever CUDA_VISIBLE_DEVICES says; default 0\n"
    "\n"
    "examples:\n"
    "  wattspan monitor power.csv 60 100       a minute of GPU 0, ten times a second\n"
    "  wattspan monitor power.csv 0 50 3 &     GPU 3, until it is killed\n"
    "  wattspan energy power.csv               the joules in that log\n",
    run};
