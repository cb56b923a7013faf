/* Writes a large run of known content, for the readers' benchmarks.
 *
 *   bench_make_run FOLDER RANKS SPANS_PER_RANK [DURATIONS_FILE]
 *
 * Each rank runs epochs of steps, with three timers in a step, of 10 us to 10 ms. Eight ranks share
 * a host and its CPU, and each has a GPU. DURATIONS_FILE gets rank 0's spans as pairs of int64:
 * the timer's number in `timers`, and nanoseconds. */
#include "format/frame.h"
#include "format/spans.h"
#include "support/clock.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { RANKS_PER_HOST = 8, STEPS_PER_EPOCH = 1000, GPU_WATTS = 250, CPU_WATTS = 100 };
enum { EPOCH = 1, STEP, LOAD, FORWARD, BACKWARD }; /* places; a place's timer is one less */
#define DRAIN_PERIOD (100 * WS_MILLISECOND)

static const char *const timers[] = {"epoch", "step", "load", "forward", "backward"};

typedef struct rank_file {
    FILE *out;
    FILE *durations;
    ws_buffer bytes;
    uint64_t sequence;
    uint64_t random;
    int64_t now;
    int64_t step;
    long long spans_left;
    ws_spans_writer writer;
    int64_t frame_start;
    uint64_t next_serial;
    ws_open_span open[3];
    size_t depth;
} rank_file;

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

static void put_checkpoint(rank_file *file, uint64_t rank, uint64_t ranks) {
    char host[32];
    char gpu[32];
    snprintf(host, sizeof host, "node%d", (int)(rank / RANKS_PER_HOST));
    snprintf(gpu, sizeof gpu, "gpu%d", (int)(rank % RANKS_PER_HOST));
    put_one(file, WS_FRAME_HEADER, WS_RECORD_PROCESS,
            &(ws_process_record){.version = WS_FORMAT_VERSION,
                                 .run_id = "generated",
                                 .project = "bench",
                                 .rank = rank,
                                 .world_size = ranks,
                                 .host = host,
                                 .start_wall = 1700000000 * WS_SECOND + (int64_t)rank * 1000,
                                 .timing_prefix = "timing",
                                 .system_prefix = "system"});
    for (uint64_t place = EPOCH; place <= BACKWARD; place++) {
        put_one(file, WS_FRAME_NAMES, WS_RECORD_TIMER,
                &(ws_name_record){.id = place - 1, .name = timers[place - 1]});
        put_one(file, WS_FRAME_NAMES, WS_RECORD_PLACE,
                &(ws_place_record){place, WS_MIN(place - 1, STEP), place - 1});
    }
    for (uint64_t id = 0; id < 2; id++)
        put_one(file, WS_FRAME_ENERGY, WS_RECORD_CHANNEL,
                &(ws_channel_record){.id = id,
                                     .name = id ? "package-0" : gpu,
                                     .device = id ? "package-0" : gpu,
                                     .kind = id ? WS_CHANNEL_CPU : WS_CHANNEL_GPU,
                                     .resolution = DRAIN_PERIOD});
}

static void put_samples(rank_file *file) {
    ws_frame_begin(&file->bytes, WS_FRAME_ENERGY, file->sequence++);
    for (uint64_t id = 0; id < 2; id++) {
        uint64_t microjoules = (uint64_t)file->now * (id ? CPU_WATTS : GPU_WATTS) / 1000;
        ws_record_put(&file->bytes, WS_RECORD_SAMPLE,
                      &(ws_sample_record){id, (uint64_t)file->now, microjoules, 0, file->step});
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
    put_samples(file);
    put_one(file, WS_FRAME_PULSE, WS_RECORD_PULSE,
            &(ws_pulse_record){.time = (uint64_t)file->now,
                               .state = state,
                               .next_step = file->step,
                               .steps = (uint64_t)file->step});
    begin_spans(file);
}

static void pass_time(rank_file *file, double median) {
    file->random = file->random * 6364136223846793005U + 1442695040888963407U;
    double uniform = (double)(file->random >> 11) * 0x1p-53;
    file->now += (int64_t)(median * exp(uniform - 0.5));
}

static void start(rank_file *file, uint32_t place) {
    pass_time(file, 300);
    uint64_t parent = file->depth ? file->open[file->depth - 1].serial : 0;
    file->open[file->depth++] = (ws_open_span){place, file->now, file->next_serial++, parent};
    ws_spans_put_start(&file->writer, file->now, place);
    file->spans_left--;
}

static void stop(rank_file *file, double work) {
    pass_time(file, work);
    const ws_open_span *span = &file->open[--file->depth];
    ws_spans_put_stop(&file->writer, file->now, file->step);
    if (file->durations)
        fwrite((int64_t[]){span->place - 1, file->now - span->start}, 8, 2, file->durations);
    if (file->now - file->frame_start >= DRAIN_PERIOD)
        drain(file, WS_RUNNING);
}

static void train(rank_file *file) {
    static const double work[] = {[LOAD] = 20e3, [FORWARD] = 300e3, [BACKWARD] = 900e3};
    while (file->spans_left > 0) {
        start(file, EPOCH);
        for (int step = 0; step < STEPS_PER_EPOCH && file->spans_left > 0; step++, file->step++) {
            start(file, STEP);
            for (uint32_t place = LOAD; place <= BACKWARD && file->spans_left > 0; place++) {
                start(file, place);
                stop(file, work[place]);
            }
            stop(file, 300);
        }
        stop(file, 300);
    }
}

static bool write_rank(char **argv, const char *durations, uint64_t rank, uint64_t ranks) {
    char path[4096];
    snprintf(path, sizeof path, "%s/rank%d.wsp", argv[1], (int)rank);
    rank_file file = {.out = fopen(path, "wb"),
                      .random = rank + 1,
                      .spans_left = strtoll(argv[3], NULL, 10),
                      .next_serial = 1};
    if (!file.out)
        return false;
    file.durations = durations ? fopen(durations, "wb") : NULL;
    put_checkpoint(&file, rank, ranks);
    put_samples(&file);
    begin_spans(&file);
    train(&file);
    drain(&file, WS_FINISHED);
    bool written =
        !file.bytes.failed && (!durations || (file.durations && !fclose(file.durations)));
    ws_buffer_free(&file.bytes);
    ws_buffer_free(&file.writer.bytes);
    return fclose(file.out) == 0 && written;
}

int main(int argc, char **argv) {
    if (argc < 4) {
        fputs("usage: bench_make_run FOLDER RANKS SPANS_PER_RANK [DURATIONS_FILE]\n", stderr);
        return 2;
    }
    mkdir(argv[1], 0777);
    uint64_t ranks = strtoull(argv[2], NULL, 10);
    for (uint64_t rank = 0; rank < ranks; rank++) {
        if (!write_rank(argv, rank == 0 && argc > 4 ? argv[4] : NULL, rank, ranks)) {
            perror(argv[1]);
            return 1;
        }
    }
    return 0;
}
