/* The run reader, on files made of the input. The checksums are added here, so that the fuzzer gets
 * past them.
 *
 * The input is a series of pieces: a tag, a length and that many bytes. The tag's low three bits
 * are the kind of a frame (0 for bare bytes), and the next two choose the file. Every file starts
 * with a sound header and names, unless its first tag has bit 7 set. */
#include "analysis/open_run.h"
#include "analysis/scalars.h"
#include "energy/power_series.h"
#include "format/frame.h"
#include "output/report_text.h"
#include "replay/span_stream.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FILES = 4, PLACES = 8 };

static const char *const names[FILES] = {"0.wsp", "1.wsp", "2.wsp", "log.wsl"};
static char folder[] = "/dev/shm/wattspan-fuzz-XXXXXX";

typedef struct path {
    char text[64];
} path;

static path path_of(size_t file) {
    path made;
    snprintf(made.text, sizeof made.text, "%s/%s", folder, names[file]);
    return made;
}

static void remove_files(void) {
    for (size_t file = 0; file < FILES; file++)
        unlink(path_of(file).text);
}

static void remove_folder(void) {
    remove_files();
    rmdir(folder);
}

static void put_preamble(ws_buffer *out, size_t file) {
    size_t start = ws_frame_begin(out, WS_FRAME_HEADER, 0);
    ws_record_put(out, WS_RECORD_PROCESS,
                  &(ws_process_record){.version = 1, .rank = file % 2, .start_wall = 1000});
    for (uint64_t id = 0; id < PLACES; id++) {
        ws_record_put(out, WS_RECORD_TIMER, &(ws_name_record){id, id, names[id % FILES]});
        ws_record_put(out, WS_RECORD_PLACE, &(ws_place_record){id + 1, id / 2, id});
    }
    ws_record_put(out, WS_RECORD_CHANNEL, &(ws_channel_record){.name = "a", .device = "a"});
    ws_frame_end(out, start);
}

static void append_files(ws_buffer *files, size_t *written) {
    for (size_t i = 0; i < FILES; i++) {
        FILE *file = files[i].size > written[i] ? fopen(path_of(i).text, "ab") : NULL;
        if (!file)
            continue;
        written[i] += fwrite(files[i].data + written[i], 1, files[i].size - written[i], file);
        fclose(file);
    }
}

static void take_pieces(ws_cursor *input, size_t until_left, ws_buffer *files) {
    while (ws_cursor_left(input) > until_left + 1) {
        unsigned tag = *input->at++;
        size_t length = *input->at++;
        length = WS_MIN(length, ws_cursor_left(input));
        ws_buffer *out = &files[tag >> 3 & 3];
        if (!out->size && tag < 0x80)
            put_preamble(out, (size_t)(out - files));
        size_t start = tag & 7 ? ws_frame_begin(out, tag & 7, 1) : 0;
        ws_buffer_append(out, ws_cursor_take(input, length), length);
        if (tag & 7)
            ws_frame_end(out, start);
    }
}

static bool see_spans(void *context, const ws_span *spans, size_t count, wattspan_error *error) {
    (void)context, (void)error;
    for (size_t i = 0; i < count; i++) {
        const char *metadata = ws_span_metadata(&spans[i]);
        if (spans[i].duration < 0 || spans[i].self < 0 || spans[i].joules < 0 ||
            spans[i].track->kind > WS_TRACK_GPU || (metadata && strlen(metadata) > UINT16_MAX))
            abort();
    }
    return true;
}

static bool see_point(void *context, const ws_point *point, wattspan_error *error) {
    (void)context, (void)error;
    return strlen(point->key) <= UINT16_MAX;
}

static bool see_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    (void)context, (void)error;
    if (!(reading->watts >= 0) || reading->duration <= 0)
        abort();
    return true;
}

static void print(ws_report *report) {
    ws_buffer out = {0};
    ws_json_report(&(ws_json){.out = &out}, NULL, report, NULL);
    ws_print_report(&(ws_terminal){.out = &out, .width = 60}, report, NULL);
    if (report->joules < 0 || !(report->coverage >= 0 && report->coverage <= 1))
        abort();
    ws_buffer_free(&out);
    ws_report_free(report);
}

static void read_every_way(const ws_run *run) {
    ws_span_visitor spans = {.spans = see_spans};
    ws_report report;
    if (ws_report_make(run, WS_ALL_RANKS, &report, NULL))
        print(&report);
    ws_stream_spans(run, (ws_stream_options){.rank = WS_ALL_RANKS}, &spans, 1, NULL);
    ws_stream_spans(run, (ws_stream_options){.rank = 0, .from_wall = 1020, .to_wall = 1100}, &spans,
                    1, NULL);
    ws_visit_scalars(run, 0, NULL, WS_ALL_POINTS, see_point, NULL, NULL);
    for (size_t i = 0; i < run->channel_count; i++)
        ws_visit_power(run, i, 0, 0, see_reading, NULL, NULL);
}

/* The run is opened at half its length and followed, as a live one is. */
static void read_growing(ws_cursor input, ws_buffer *files) {
    size_t written[FILES] = {0};
    take_pieces(&input, ws_cursor_left(&input) / 2, files);
    append_files(files, written);
    ws_run *run = ws_run_open(folder, WS_INDEXED, NULL);
    for (size_t i = 0; run && i < run->process_count; i++)
        run->processes[i]->status = WS_STATUS_RUNNING;
    ws_reporter *reporter = run ? ws_reporter_open(run, WS_ALL_RANKS, NULL) : NULL;
    ws_report report;
    if (reporter && ws_reporter_update(reporter, &report, NULL))
        print(&report);
    take_pieces(&input, 0, files);
    append_files(files, written);
    run = run ? run : ws_run_open(folder, WS_INDEXED, NULL);
    if (run && ws_run_refresh(run, NULL)) {
        if (reporter && ws_reporter_update(reporter, &report, NULL))
            print(&report);
        read_every_way(run);
    }
    ws_reporter_close(reporter);
    ws_run_close(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool ready;
    if (!ready && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    ready = true;
    ws_buffer files[FILES] = {0};
    if (size > 0)
        read_growing((ws_cursor){data, data + size}, files);
    ws_run_close(ws_run_open(folder, WS_OUTLINE, NULL));
    remove_files();
    for (size_t i = 0; i < FILES; i++)
        ws_buffer_free(&files[i]);
    return 0;
}
