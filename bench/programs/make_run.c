/* Writes a large run of known content, for the readers' benchmarks.
 *
 *   bench_make_run [--training | --resolvable] FOLDER RANKS SPANS_PER_RANK [DURATIONS_FILE]
 *   bench_make_run --attempts FOLDER ATTEMPTS SPANS_PER_ATTEMPT
 *
 * The training run: a step of 60 ms holds ten timers and logs three scalars. A host has eight GPUs,
 * divided among up to eight ranks. Each GPU's counter moves every 100 ms, at a moment of its own,
 * by an amount that changes.
 *
 * With --resolvable, the same run, but its timers are synchronised and each has its own power.
 *
 * With --attempts, one rank of it starts each hour, and repeats the last tenth of the steps before.
 *
 * Without a flag, the dense run: epochs of steps with three timers each, of 10 us to 2 ms. Eight
 * ranks share a host and its CPU, and each has a GPU. Power is constant.
 *
 * DURATIONS_FILE gets rank 0's spans as pairs of int64: the timer's position in its table below,
 * and nanoseconds. */
#include "format/frame.h"
#include "format/spans.h"
#include "support/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { RANKS_PER_HOST = 8, GPUS_PER_HOST = 8, STEPS_PER_EPOCH = 1000, DEEPEST = 3 };
enum { GPU_WATTS = 250, CPU_WATTS = 100 };
#define DRAIN_PERIOD (100 * WS_MILLISECOND)

/* A timer's place is its position, from 1. */
typedef struct timer_row {
    const char *name;
    uint32_t parent;
    double nanoseconds; /* after its last child */
} timer_row;

enum { EPOCH = 1, DENSE_STEP };
static const timer_row dense_timers[] = {{"epoch", 0, 300},
                                         {"step", EPOCH, 300},
                                         {"load", DENSE_STEP, 20e3},
                                         {"forward", DENSE_STEP, 300e3},
                                         {"backward", DENSE_STEP, 900e3}};

enum { STEP = 1, FORWARD = 4, OPTIMIZER = 8 };
static const timer_row training_timers[] = {{"step", 0, 20e3},        {"data", STEP, 3e6},
                                            {"to_device", STEP, 1e6}, {"forward", STEP, 20e3},
                                            {"model", FORWARD, 16e6}, {"loss", FORWARD, 1e6},
                                            {"backward", STEP, 30e6}, {"optimizer", STEP, 5e6},
                                            {"clip", OPTIMIZER, 1e6}, {"log", STEP, 0.5e6}};
static const double training_watts[] = {60, 70, 90, 60, 280, 150, 320, 180, 140, 60};
static const char *const keys[] = {"loss", "lr", "grad_norm"};

typedef struct rank_file {
    bool training;
    bool resolvable;
    uint64_t attempt;
    const timer_row *timers;
    uint32_t timer_count;
    uint64_t channel_count;
    FILE *out;
    FILE *durations;
    ws_buffer bytes;
    ws_buffer points;
    uint64_t sequence;
    uint64_t random;
    int64_t now;
    int64_t step;
    int64_t drains;
    long long spans_left;
    ws_spans_writer writer;
    int64_t frame_start;
    uint64_t next_serial;
    ws_open_span open[DEEPEST];
    size_t depth;
    ws_sample_record samples[GPUS_PER_HOST]; /* each channel's last */
    double joules;                  /* that a resolvable run's timers have drawn from each GPU */
    double counters[GPUS_PER_HOST]; /* the same, at each channel's last update */
} rank_file;

static double uniform(rank_file *file) {
    file->random = file->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(file->random >> 11) * 0x1p-53;
}

static void end_frame(rank_file *file) {
    ws_frame_end(&file->bytes, 0);
    fwrite(file->bytes.data, 1, file->bytes.size, file->out);
    ws_buffer_truncate(&file->bytes, 0);
}

static void put_one(rank_file *file, ws_frame_kind frame, ws_record_kind kind, const void *fields) {
    ws_frame_begin(&file->bytes, frame, file->sequence++);
    ws_record_put(&file->bytes, kind, fields);
    end_frame(file);
}

static void put_channel(rank_file *file, uint64_t rank, uint64_t id) {
    bool is_cpu = !file->training && id == 1;
    char gpu[32];
    snprintf(gpu, sizeof gpu, "gpu%d",
             (int)((file->training ? rank * file->channel_count + id : rank) % GPUS_PER_HOST));
    put_one(file, WS_FRAME_ENERGY, WS_RECORD_CHANNEL,
            &(ws_channel_record){.id = id,
                                 .name = is_cpu ? "package-0" : gpu,
                                 .device = is_cpu ? "package-0" : gpu,
                                 .kind = is_cpu ? WS_CHANNEL_CPU : WS_CHANNEL_GPU,
                                 .resolution = DRAIN_PERIOD});
}

static void put_checkpoint(rank_file *file, uint64_t rank, uint64_t ranks) {
    char host[32];
    snprintf(host, sizeof host, "node%d", (int)(rank / RANKS_PER_HOST));
    put_one(file, WS_FRAME_HEADER, WS_RECORD_PROCESS,
            &(ws_process_record){.version = WS_FORMAT_VERSION,
                                 .run_id = "generated",
                                 .project = "bench",
                                 .rank = rank,
                                 .world_size = ranks,
                                 .host = host,
                                 .start_wall =
                                     (1700000000 + 3600 * (int64_t)file->attempt) * WS_SECOND +
                                     (int64_t)rank * 1000,
                                 .timing_prefix = "timing",
                                 .system_prefix = "system"});
    for (uint64_t id = 0; id < file->timer_count; id++) {
        put_one(file, WS_FRAME_NAMES, WS_RECORD_TIMER,
                &(ws_name_record){id, file->resolvable ? WS_TIMER_SYNC : 0, file->timers[id].name});
        put_one(file, WS_FRAME_NAMES, WS_RECORD_PLACE,
                &(ws_place_record){id + 1, file->timers[id].parent, id});
    }
    for (uint64_t id = 0; file->training && id < WS_COUNT(keys); id++)
        put_one(file, WS_FRAME_NAMES, WS_RECORD_KEY, &(ws_name_record){.id = id, .name = keys[id]});
    for (uint64_t id = 0; id < file->channel_count; id++)
        put_channel(file, rank, id);
}

/* When the channel's counter moves in the period that ends with that drain. */
static int64_t update_time(int64_t drain, uint64_t id) {
    return (drain - 1) * DRAIN_PERIOD + (int64_t)(id * 37 % 97 + 1) * WS_MILLISECOND;
}

/* With `at_once`, as at the run's start and end, all channels are read now. */
static void put_samples(rank_file *file, bool at_once) {
    ws_frame_begin(&file->bytes, WS_FRAME_ENERGY, file->sequence++);
    for (uint64_t id = 0; id < file->channel_count; id++) {
        ws_sample_record *sample = &file->samples[id];
        uint64_t time = (uint64_t)file->now;
        if (file->training && !at_once)
            time = (uint64_t)update_time(file->drains, id) + (uint64_t)(uniform(file) * 2e6);
        uint64_t microjoules = time * (id ? CPU_WATTS : GPU_WATTS) / 1000;
        if (file->training)
            microjoules =
                sample->microjoules + (uint64_t)((double)(time - sample->time) * GPU_WATTS *
                                                 (0.5 + uniform(file)) / 1000);
        if (file->resolvable)
            microjoules = (uint64_t)(1e6 * (at_once ? file->joules
                                                    : file->counters[id] + 0.2 * uniform(file)));
        *sample = (ws_sample_record){id, time, microjoules, 0, file->step};
        ws_record_put(&file->bytes, WS_RECORD_SAMPLE, sample);
    }
    end_frame(file);
}

static void begin_spans(rank_file *file) {
    ws_buffer_truncate(&file->writer.bytes, 0);
    file->frame_start = file->writer.at.time;
    ws_spans_put_state(&file->writer, file->next_serial, file->depth);
    for (size_t i = 0; i < file->depth; i++)
        ws_spans_put_open(&file->writer, &file->open[i]);
}

/* What a recorder writes ten times a second. */
static void drain(rank_file *file, ws_process_state state) {
    ws_frame_begin(&file->bytes, WS_FRAME_SPANS, file->sequence++);
    ws_spans_put_head(&file->bytes,
                      &(ws_spans_head){.start = file->frame_start, .end = file->writer.at.time});
    ws_buffer_append(&file->bytes, file->writer.bytes.data, file->writer.bytes.size);
    end_frame(file);
    if (file->points.size) {
        ws_frame_begin(&file->bytes, WS_FRAME_POINTS, file->sequence++);
        ws_buffer_append(&file->bytes, file->points.data, file->points.size);
        ws_buffer_truncate(&file->points, 0);
        end_frame(file);
    }
    file->drains++;
    put_samples(file, state != WS_RUNNING);
    if (!file->training || file->drains % 10 == 0 || state != WS_RUNNING)
        put_one(file, WS_FRAME_PULSE, WS_RECORD_PULSE,
                &(ws_pulse_record){.time = (uint64_t)file->now,
                                   .state = state,
                                   .next_step = file->step,
                                   .steps = (uint64_t)file->step});
    begin_spans(file);
}

static void move_to(rank_file *file, int64_t time) {
    if (file->resolvable) {
        double watts = training_watts[file->depth ? file->open[file->depth - 1].place - 1 : 0];
        for (uint64_t id = 0; id < file->channel_count; id++) {
            int64_t update = update_time(file->drains + 1, id);
            if (update > file->now && update <= time)
                file->counters[id] = file->joules + watts * ws_seconds(update - file->now);
        }
        file->joules += watts * ws_seconds(time - file->now);
    }
    file->now = time;
}

/* The training run is drained by the clock, within a span; the dense run after a stop. */
static void pass_time(rank_file *file, double median) {
    int64_t then = file->now + (int64_t)(median * exp(uniform(file) - 0.5));
    while (file->training && (file->drains + 1) * DRAIN_PERIOD < then) {
        move_to(file, (file->drains + 1) * DRAIN_PERIOD);
        drain(file, WS_RUNNING);
    }
    move_to(file, then);
}

static void start(rank_file *file, uint32_t place) {
    pass_time(file, file->training ? 3000 : 300);
    uint64_t parent = file->depth ? file->open[file->depth - 1].serial : 0;
    file->open[file->depth++] = (ws_open_span){place, file->now, file->next_serial++, parent};
    ws_spans_put_start(&file->writer, file->now, place);
    file->spans_left--;
}

static void stop(rank_file *file) {
    const ws_open_span *span = &file->open[file->depth - 1];
    pass_time(file, file->timers[span->place - 1].nanoseconds);
    file->depth--;
    ws_spans_put_stop(&file->writer, file->now, file->step);
    if (file->durations)
        fwrite((int64_t[]){span->place - 1, file->now - span->start}, 8, 2, file->durations);
    if (!file->training && file->now - file->frame_start >= DRAIN_PERIOD)
        drain(file, WS_RUNNING);
}

static void call(rank_file *file, uint32_t place) {
    start(file, place);
    for (uint32_t child = place + 1; child <= file->timer_count && file->spans_left > 0; child++)
        if (file->timers[child - 1].parent == place)
            call(file, child);
    stop(file);
}

static void run_dense(rank_file *file) {
    while (file->spans_left > 0) {
        start(file, EPOCH);
        for (int step = 0; step < STEPS_PER_EPOCH && file->spans_left > 0; step++, file->step++)
            call(file, DENSE_STEP);
        stop(file);
    }
}

static void run_training(rank_file *file) {
    for (; file->spans_left > 0; file->step++) {
        call(file, STEP);
        for (uint64_t key = 0; key < WS_COUNT(keys); key++)
            ws_record_put(&file->points, WS_RECORD_SCALAR,
                          &(ws_scalar_record){key, file->step, (uint64_t)file->now, uniform(file)});
    }
}

static bool write_file(char **argv, const char *flag, const char *durations, uint64_t number,
                       uint64_t count) {
    bool training = *flag;
    bool attempts = strcmp(flag, "--attempts") == 0;
    uint64_t rank = attempts ? 0 : number;
    uint64_t ranks = attempts ? 1 : count;
    bool resolvable = strcmp(flag, "--resolvable") == 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/rank%d.wsp", argv[1], (int)number);
    rank_file file = {.training = training,
                      .resolvable = resolvable,
                      .timers = training ? training_timers : dense_timers,
                      .timer_count = training ? WS_COUNT(training_timers) : WS_COUNT(dense_timers),
                      .channel_count = training ? WS_MAX(GPUS_PER_HOST / ranks, 1) : 2,
                      .out = fopen(path, "wb"),
                      .attempt = attempts ? number : 0,
                      .random = number + 1,
                      .spans_left = strtoll(argv[3], NULL, 10),
                      .next_serial = 1};
    if (!file.out)
        return false;
    file.writer.at.step = file.step =
        (int64_t)file.attempt * (file.spans_left / file.timer_count * 9 / 10);
    file.durations = durations ? fopen(durations, "wb") : NULL;
    put_checkpoint(&file, rank, ranks);
    put_samples(&file, true);
    begin_spans(&file);
    (training ? run_training : run_dense)(&file);
    drain(&file, WS_FINISHED);
    bool written =
        !file.bytes.failed && (!durations || (file.durations && !fclose(file.durations)));
    ws_buffer_free(&file.bytes);
    ws_buffer_free(&file.points);
    ws_buffer_free(&file.writer.bytes);
    return fclose(file.out) == 0 && written;
}

int main(int argc, char **argv) {
    const char *flag = argc > 1 && argv[1][0] == '-' ? argv[1] : "";
    argc -= *flag != 0;
    argv += *flag != 0;
    if (argc < 4) {
        fputs("usage: bench_make_run [--training | --resolvable | --attempts] FOLDER RANKS "
              "SPANS_PER_RANK "
              "[DURATIONS_FILE]\n",
              stderr);
        return 2;
    }
    mkdir(argv[1], 0777);
    uint64_t ranks = strtoull(argv[2], NULL, 10);
    for (uint64_t rank = 0; rank < ranks; rank++) {
        if (!write_file(argv, flag, rank == 0 && argc > 4 ? argv[4] : NULL, rank, ranks)) {
            perror(argv[1]);
            return 1;
        }
    }
    return 0;
}
