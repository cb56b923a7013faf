#include "cli/log_options.h"

#include "output/terminal.h"
#include "support/clock.h"
#include "support/system.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRESS_DELAY (300 * WS_MILLISECOND)
#define PROGRESS_PERIOD (100 * WS_MILLISECOND)

/* Stand for an option that was not given, so that a given 0 can be refused. */
#define NO_PERIOD NAN
#define NO_DEVICES INT64_MIN

const ws_option *ws_log_arguments_init(ws_log_arguments *arguments) {
    ws_log_options *options = &arguments->options;
    *arguments = (ws_log_arguments){
        .options = {.period = NO_PERIOD, .devices = NO_DEVICES},
        .group = {{"--column", .text = &options->column},
                  {"--channel", .text = &options->channel},
                  {"--unit", .text = &options->unit},
                  {"--energy", .text = &options->energy},
                  {"--period", .number = &options->period},
                  {"--devices", .integer = &options->devices},
                  {"--dates", .text = &options->dates},
                  {"--offset", .number = &options->offset},
                  {"--tz", .text = &options->tz}},
    };
    return arguments->group;
}

/* libc takes any name that it does not know as UTC. */
static bool zone_exists(const char *zone) {
    char path[PATH_MAX];
    char magic[5];
    const char *folder = ws_env("TZDIR");
    snprintf(path, sizeof path, "%s/%s", folder ? folder : "/usr/share/zoneinfo", zone);
    return ws_read_small_file(path, magic, sizeof magic) && strcmp(magic, "TZif") == 0;
}

static bool lookup_zone(void *context, const char *zone, int64_t unix_seconds, int32_t *east) {
    (void)context;
    const char *own = getenv("TZ");
    char *saved = own ? strdup(own) : NULL;
    time_t seconds = unix_seconds;
    struct tm parts;
    bool found = (saved || !own) && zone_exists(zone) && setenv("TZ", zone, 1) == 0;
    if (found) {
        tzset();
        found = localtime_r(&seconds, &parts);
        *east = found ? (int32_t)parts.tm_gmtoff : 0;
        (void)(saved ? setenv("TZ", saved, 1) : unsetenv("TZ"));
        tzset();
    }
    free(saved);
    return found;
}

typedef struct progress {
    int64_t due;
    bool shown;
} progress;

static bool show_progress(void *context, uint64_t bytes, uint64_t size) {
    progress *state = context;
    int64_t now = ws_system_time(CLOCK_MONOTONIC);
    if (now < state->due)
        return true;
    *state = (progress){now + PROGRESS_PERIOD, true};
    ws_buffer bar = {0};
    double done = size ? fmin(1, (double)bytes / (double)size) : 0;
    ws_put_bar(&bar, done, 24);
    if (size)
        fprintf(stderr, "\rreading %s %3.0f%%", ws_buffer_string(&bar), 100 * done);
    else
        fprintf(stderr, "\rreading %.0f MB", (double)bytes / 1e6);
    ws_buffer_free(&bar);
    return true;
}

ws_log *ws_cli_read_log(const ws_log_arguments *arguments, const char *path,
                        wattspan_error *error) {
    ws_log_options options = arguments->options;
    options.period = isnan(options.period) ? 0 : options.period == 0 ? -1 : options.period;
    options.devices = options.devices == NO_DEVICES ? 0
                      : options.devices == 0        ? -1
                                                    : options.devices;
    progress state = {.due = ws_system_time(CLOCK_MONOTONIC) + PROGRESS_DELAY};
    options.lookup_zone = lookup_zone;
    options.progress = isatty(STDERR_FILENO) ? show_progress : NULL;
    options.context = &state;
    ws_log *log = ws_log_read(path, &options, error);
    if (state.shown)
        fprintf(stderr, "\r%40s\r", "");
    return log;
}

bool ws_is_same_file(const char *a, const char *b) {
    struct stat first;
    struct stat second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}
