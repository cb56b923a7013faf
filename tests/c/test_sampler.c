/* The sampler's threads and back ends, mainly for the sanitizers. Margins are wide, as the clock is
 * real. The figures that users see are checked in tests/python, on a virtual clock. */
#include "helpers/testing.h"

#include "sensors/list_sensors.h"
#include "sensors/sampler.h"
#include "sensors/sysfs.h"
#include "stand_in.h"
#include "support/clock.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_CHANNELS = 16 };
/* A busy machine may put off a first reading, or a counter's step, by this much. */
#define SLACK_SECONDS 0.5

typedef struct seen_channel {
    char name[48];
    ws_channel_record record;
    ws_sample_record last;
    size_t samples;
} seen_channel;

typedef struct recording {
    ws_sampler *sampler;
    seen_channel channels[MOST_CHANNELS];
    char notes[4096];
    bool stopped;
} recording;

static void keep(void *context, const ws_record *record) {
    recording *run = context;
    if (run->stopped)
        abort();
    if (record->kind == WS_RECORD_CHANNEL) {
        seen_channel *channel = &run->channels[record->channel.id];
        snprintf(channel->name, sizeof channel->name, "%s", record->channel.name);
        channel->record = record->channel;
    } else if (record->kind == WS_RECORD_SAMPLE) {
        if (!run->channels[record->sample.channel].name[0])
            abort();
        run->channels[record->sample.channel].last = record->sample;
        run->channels[record->sample.channel].samples++;
    } else if (record->kind == WS_RECORD_NOTE) {
        strncat(run->notes, record->note.text, sizeof run->notes - strlen(run->notes) - 1);
    }
}

static void start(recording *run, int energy) {
    *run = (recording){0};
    run->sampler = ws_sampler_start(
        &(ws_sampler_options){.energy = energy, .origin = ws_now(), .put = keep, .context = run});
    assert_non_null(run->sampler);
}

static void stop_after(recording *run, double seconds) {
    usleep((useconds_t)(seconds * 1e6));
    ws_sampler_stop(run->sampler, ws_now());
    run->stopped = true;
}

static const seen_channel *channel_named(const recording *run, const char *name) {
    for (size_t i = 0; i < MOST_CHANNELS; i++)
        if (strcmp(run->channels[i].name, name) == 0)
            return &run->channels[i];
    return NULL;
}

static void assert_steady(const recording *run, const char *name, double watts) {
    const seen_channel *channel = channel_named(run, name);
    assert_non_null(channel);
    double seconds = ws_seconds((int64_t)(channel->last.time - channel->last.missed));
    assert_true(channel->last.missed < channel->last.time / 2);
    assert_near((double)channel->last.microjoules * 1e-6, watts * seconds, watts * SLACK_SECONDS);
}

static size_t sampler_threads(void) {
    glob_t threads = {0};
    glob("/proc/self/task/*", 0, NULL, &threads);
    size_t count = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char name[32];
        ws_sysfs_text(threads.gl_pathv[i], "comm", name, sizeof name);
        count += strcmp(name, "wattspan-sensor") == 0;
    }
    globfree(&threads);
    return count;
}

static void assert_threads_end(void) {
    for (int waited = 0; sampler_threads() > 0 && waited < 2000; waited++)
        usleep(10000);
    assert_int_equal(sampler_threads(), 0);
}

static int set_up(void **state) {
    int failed = test_folder_make(state);
    setenv("WATTSPAN_SYSFS", *state, 1);
    setenv("STAND_IN_GPUS", "AA", 1);
    setenv("STAND_IN_FAULT", "", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    return failed;
}

static int tear_down(void **state) {
    assert_threads_end();
    assert_int_equal(stand_in_nvml_users(), 0);
    return test_folder_remove(state);
}

static void set_fault(const char *fault, const char *at, const char *seconds) {
    setenv("STAND_IN_FAULT", fault, 1);
    setenv("STAND_IN_FAULT_AT", at, 1);
    setenv("STAND_IN_FAULT_FOR", seconds, 1);
}

static ws_path put_file(void **state, const char *name, const char *text) {
    ws_path path = ws_path_of("%s/%s", (const char *)*state, name);
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path.text, 0777);
    }
    test_write_file(path.text, text, strlen(text));
    return path;
}

static void two_runs_sample_at_once(void **state) {
    (void)state;
    recording first;
    recording second;
    start(&first, WATTSPAN_ENERGY_AUTO);
    start(&second, WATTSPAN_ENERGY_ESTIMATE);
    stop_after(&first, 1);
    stop_after(&second, 0.3);
    assert_steady(&first, "gpu0", 100);
    assert_steady(&second, "gpu1", 200);
    assert_null(channel_named(&first, "cpu-estimate"));
    assert_true(channel_named(&second, "cpu-estimate")->last.microjoules > 0);
    assert_string_equal(first.notes, "");
}

static void join(recording *run, bool wraps) {
    *run = (recording){0};
    run->sampler = ws_sampler_start(&(ws_sampler_options){.origin = ws_now(),
                                                          .group_key = (uint64_t)getpid(),
                                                          .wraps = wraps,
                                                          .gauges = true,
                                                          .put = keep,
                                                          .context = run});
    assert_non_null(run->sampler);
}

static double seconds_since(int64_t time) { return ws_seconds(ws_now() - time); }

/* The two cards draw 300 W together, and their counters step every 100 ms. */
static void a_group_has_one_reader_and_each_member_knows_its_share(void **state) {
    (void)state;
    recording wrapper;
    recording first;
    recording second;
    join(&wrapper, true);
    int64_t began = ws_now();
    join(&first, false);
    usleep(700000);
    double alone = seconds_since(began);
    join(&second, false);
    for (double before = 0; seconds_since(began) < alone + 0.7; usleep(5000)) {
        double joules = fmax(ws_sampler_joules(second.sampler), 0);
        assert_true(joules >= before);
        before = joules;
    }
    stop_after(&wrapper, 0);
    usleep(700000);
    int64_t end = ws_now();
    double together = ws_seconds(end - began) - alone;
    usleep(1000000); /* no share goes on past the end, however late the stop comes */
    assert_near(ws_sampler_stop(second.sampler, end), 150 * together, 150 * SLACK_SECONDS);
    assert_near(ws_sampler_stop(first.sampler, end), 300 * alone + 150 * together,
                150 * SLACK_SECONDS);
    double sampled = seconds_since(began);
    assert_true(channel_named(&wrapper, "gpu0")->samples > 0);
    assert_true(channel_named(&first, "gpu0")->record.group ==
                channel_named(&second, "gpu0")->record.group);
    /* Whichever took over stored only what came after the wrapper's end. */
    double stored = (double)(channel_named(&first, "gpu0")->last.microjoules +
                             channel_named(&second, "gpu0")->last.microjoules +
                             channel_named(&wrapper, "gpu0")->last.microjoules);
    assert_near(stored * 1e-6, 100 * sampled, 100 * SLACK_SECONDS);
}

static void with_nothing_to_read_no_thread_stays(void **state) {
    (void)state;
    set_fault("no-driver", "0", "1e9");
    recording run;
    start(&run, WATTSPAN_ENERGY_AUTO);
    assert_threads_end();
    stop_after(&run, 0);
    assert_non_null(strstr(run.notes, "driver is not loaded"));
}

static void a_call_that_outlasts_the_run_holds_up_nothing(void **state) {
    (void)state;
    set_fault("hang", "0.6", "5");
    recording run;
    start(&run, WATTSPAN_ENERGY_AUTO);
    stop_after(&run, 2.2);
    assert_int_equal(stand_in_nvml_users(), 1); /* no shutdown under a call */
    assert_steady(&run, "gpu1", 200);
    assert_true(channel_named(&run, "gpu0")->last.missed > WS_SECOND);
    assert_non_null(strstr(run.notes, "gpu0 stopped answering"));
}

static void a_slow_driver_joins_late(void **state) {
    put_file(state, "class/hwmon/hwmon0/name", "amdgpu\n");
    put_file(state, "class/hwmon/hwmon0/power1_average", "50000000\n");
    set_fault("hang-at-init", "0", "1.5");
    recording run;
    start(&run, WATTSPAN_ENERGY_AUTO);
    stop_after(&run, 1.5);
    assert_steady(&run, "amdgpu0", 50);
    assert_true(channel_named(&run, "gpu0")->record.samples > 0);
    assert_non_null(strstr(run.notes, "no answer within 1 s"));
}

static void a_sensor_that_never_answers_is_missing_throughout(void **state) {
    put_file(state, "class/powercap/intel-rapl:0/name", "package-0\n");
    ws_path counter = ws_path_of("%s/class/powercap/intel-rapl:0/energy_uj", (const char *)*state);
    assert_int_equal(mkfifo(counter.text, 0666), 0);
    recording run;
    start(&run, WATTSPAN_ENERGY_ESTIMATE);
    stop_after(&run, 0.2);
    int writer = open(counter.text, O_WRONLY); /* lets the read return */
    unlink(counter.text);
    close(writer);
    assert_steady(&run, "gpu0", 100);
    assert_non_null(channel_named(&run, "cpu-estimate"));
    assert_true(channel_named(&run, "package-0")->last.missed > WS_SECOND / 2);
}

static void the_list_has_every_kind(void **state) {
    put_file(state, "class/powercap/intel-rapl:0/name", "package-0\n");
    put_file(state, "class/powercap/intel-rapl:0/energy_uj", "-1\n");
    put_file(state, "class/hwmon/hwmon1/name", "xe\n");
    put_file(state, "class/hwmon/hwmon1/energy2_input", "1\n");
    put_file(state, "class/hwmon/hwmon2/device/power1_oem_info", "Grace Power Socket 0\n");
    put_file(state, "class/hwmon/hwmon2/device/power1_average", "70000000\n");
    put_file(state, "bus/i2c/drivers/ina3221x/1-0040/iio:device0/rail_name_1", "VDD_SOC\n");
    put_file(state, "bus/i2c/drivers/ina3221x/1-0040/iio:device0/in_power1_input", "1500\n");
    setenv("CUDA_VISIBLE_DEVICES", "MIG-1,GPU-a0,7", 1);
    ws_sensor_list list;
    assert_true(ws_list_sensors(&list, NULL));
    assert_string_equal(list.channels[0].record->channel.name, "VDD_SOC");
    assert_near(ws_listed_watts(&list.channels[0]), 1.5, 1e-3);
    assert_near(ws_listed_watts(&list.channels[1]), 70, 1e-3);
    assert_string_equal(list.channels[2].record->channel.name, "intelgpu0");
    assert_string_equal(list.channels[4].record->channel.name, "gpu1");
    assert_int_equal(list.problem_count, 3); /* MIG, the negative counter, the still one */
    ws_sensor_list_free(&list);
}

#define sampler_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    ws_clock_init();
    const struct CMUnitTest tests[] = {
        sampler_test(two_runs_sample_at_once),
        sampler_test(a_group_has_one_reader_and_each_member_knows_its_share),
        sampler_test(with_nothing_to_read_no_thread_stays),
        sampler_test(a_call_that_outlasts_the_run_holds_up_nothing),
        sampler_test(a_slow_driver_joins_late),
        sampler_test(a_sensor_that_never_answers_is_missing_throughout),
        sampler_test(the_list_has_every_kind),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
