/* The run reader, on files made of the input. The checksums are added here, so that the fuzzer gets
 * past them.
 *
 * The input is a series of pieces: a tag, a length and that many bytes. The tag's low three bits
 * are the kind of a frame (0 for bare bytes), and the next two choose the file. Every file starts
 * with a sound header and names, unless its first tag has bit 7 set. Bits 5 and 6 together damage
 * the piece's file in place instead.
 *
 * The files grow in three steps. After each, the fast replay must give what the general one does,
 * and a reader with a cache what one without does, to the last bit. After the last, so must the
 * groups and the viewer's queries. */
#include "analysis/open_run.h"
#include "analysis/scalar_names.h"
#include "analysis/scalars.h"
#include "energy/power_series.h"
#include "format/frame.h"
#include "helpers/answers.h"
#include "replay/span_stream.h"
#include "store/folder.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FILES = 4, PLACES = 8 };

static const char *const names[FILES] = {"0.wsp", "1.wsp", "2.wsp", "log.wsl"};
static char folder[] = "/dev/shm/wattspan-fuzz-XXXXXX";
static char cache_folder[64];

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
    ws_paths entries;
    ws_list_folder(cache_folder, "", &entries, NULL);
    for (size_t i = 0; i < entries.count; i++)
        unlink(entries.items[i]);
    ws_paths_free(&entries);
}

static void remove_folder(void) {
    remove_files();
    rmdir(cache_folder);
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
    ws_record_put(out, WS_RECORD_KEY, &(ws_name_record){.name = "loss"});
    ws_record_put(out, WS_RECORD_UNIT, &(ws_name_record){.name = "tokens"});
    /* The first file has the second's readings. */
    ws_record_put(out, WS_RECORD_CHANNEL,
                  &(ws_channel_record){.name = "a",
                                       .device = "a",
                                       .flags = file == 1 ? WS_CHANNEL_FOLLOWED : 0,
                                       .group = file < 2,
                                       .tick_nanoseconds = 1});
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

/* The cache is not meant to see damage in the middle of a file that has also grown, so it has a
 * look between the two. The file gets a time of its own, as the clock may not have ticked. */
static void damage(size_t file, ws_cursor piece) {
    static time_t seconds;
    uint64_t offset = ws_cursor_varint(&piece);
    int descriptor = open(path_of(file).text, O_WRONLY);
    struct stat status;
    if (descriptor < 0)
        return;
    if (fstat(descriptor, &status) == 0 &&
        offset + ws_cursor_left(&piece) <= (uint64_t)status.st_size &&
        pwrite(descriptor, piece.at, ws_cursor_left(&piece), (off_t)offset) > 0)
        futimens(descriptor, (struct timespec[]){{0}, {++seconds}});
    close(descriptor);
}

static void take_pieces(ws_cursor *input, size_t until_left, ws_buffer *files, bool *damaged) {
    while (ws_cursor_left(input) > until_left + 1) {
        unsigned tag = *input->at++;
        size_t length = *input->at++;
        length = WS_MIN(length, ws_cursor_left(input));
        if ((tag & 0x60) == 0x60) {
            const uint8_t *piece = ws_cursor_take(input, length);
            damage(tag >> 3 & 3, (ws_cursor){piece, piece + length});
            *damaged = true;
            continue;
        }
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
    (void)error;
    return ws_names_add(context, point->key) != WS_NO_NAME;
}

static bool see_reading(void *context, const ws_power_interval *reading, wattspan_error *error) {
    (void)context, (void)error;
    if (!(reading->watts >= 0) || reading->duration <= 0)
        abort();
    return true;
}

static void put_and_free(ws_buffer *out, ws_report *report) {
    test_put_report(out, report);
    if (report->joules < 0 || !(report->coverage >= 0 && report->coverage <= 1))
        abort();
    ws_report_free(report);
}

static void read_every_way(const ws_run *run) {
    ws_span_visitor spans = {.spans = see_spans};
    ws_stream_spans(run, (ws_stream_options){.rank = WS_ALL_RANKS}, &spans, 1, NULL);
    ws_stream_spans(run, (ws_stream_options){.rank = 0, .from_wall = 1020, .to_wall = 1100}, &spans,
                    1, NULL);
    ws_names visited = {0};
    ws_names listed = {0};
    if (ws_visit_scalars(run, 0, NULL, WS_ALL_POINTS, see_point, &visited, NULL) &&
        ws_list_scalar_names(run, 0, &listed, NULL))
        for (size_t i = 0; i < WS_MAX(visited.count, listed.count); i++)
            if (visited.count != listed.count ||
                ws_names_find(&listed, visited.texts[i]) == WS_NO_NAME)
                abort();
    ws_names_free(&visited);
    ws_names_free(&listed);
    for (size_t i = 0; i < run->channel_count; i++)
        ws_visit_power(run, i, 0, 0, see_reading, NULL, NULL);
}

typedef bool answerer(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error);

static bool put_report(ws_buffer *out, const char *from, ws_read_options options,
                       wattspan_error *error) {
    ws_report report;
    ws_run *run = ws_run_open_with(from, options, error);
    bool ok = run && ws_report_make(run, WS_ALL_RANKS, &report, error);
    if (ok)
        put_and_free(out, &report);
    ws_run_close(run);
    return ok;
}

/* The answer, as far as it came, and its error. To free. */
static char *text_of(answerer *answer, ws_read_options options) {
    ws_buffer out = {0};
    wattspan_error error = {0};
    if (!answer(&out, folder, options, &error))
        ws_buffer_text(&out, error.message);
    return ws_buffer_take(&out);
}

/* Of several readers with the cache, the first saves what the others load. */
static void compare(answerer *answer, int cached_readers) {
    ws_cache_options cache = {.folder = cache_folder, .most_bytes = 1 << 30};
    char *fresh = text_of(answer, (ws_read_options){WS_INDEXED, .general_only = true});
    while (cached_readers--) {
        char *cached = text_of(answer, (ws_read_options){WS_INDEXED, .cache = cache});
        if (strcmp(fresh, cached) != 0) {
            fprintf(stderr, "%s\n%s\n", fresh, cached);
            abort();
        }
        free(cached);
    }
    free(fresh);
}

static void compare_readers(void) {
    compare(put_report, 1);
    compare(test_put_outline, 1);
}

/* One reader also follows the run throughout, as it would a live one. */
static void read_growing(ws_cursor input, ws_buffer *files) {
    size_t written[FILES] = {0};
    size_t size = ws_cursor_left(&input);
    ws_run *run = NULL;
    ws_reporter *reporter = NULL;
    ws_report report;
    ws_buffer shown = {0};
    for (size_t steps_left = 3; steps_left-- > 0;) {
        bool damaged = false;
        take_pieces(&input, size * steps_left / 3, files, &damaged);
        if (damaged)
            compare_readers();
        append_files(files, written);
        compare_readers();
        if (run && (damaged || !ws_run_refresh(run, NULL))) {
            ws_reporter_close(reporter);
            ws_run_close(run);
            run = NULL;
            reporter = NULL;
        }
        run = run ? run : ws_run_open_with(folder, (ws_read_options){WS_INDEXED}, NULL);
        for (size_t i = 0; run && steps_left && i < run->process_count; i++)
            run->processes[i]->status = WS_STATUS_RUNNING;
        reporter = reporter || !run ? reporter : ws_reporter_open(run, WS_ALL_RANKS, NULL);
        if (reporter && ws_reporter_update(reporter, &report, NULL))
            put_and_free(&shown, &report);
    }
    ws_buffer_free(&shown);
    compare(test_put_answers, 2);
    if (run)
        read_every_way(run);
    ws_reporter_close(reporter);
    ws_run_close(run);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool ready;
    if (!ready && (!mkdtemp(folder) || atexit(remove_folder) != 0))
        abort();
    ready = true;
    snprintf(cache_folder, sizeof cache_folder, "%s/cache", folder);
    ws_buffer files[FILES] = {0};
    if (size > 0)
        read_growing((ws_cursor){data, data + size}, files);
    remove_files();
    for (size_t i = 0; i < FILES; i++)
        ws_buffer_free(&files[i]);
    return 0;
}
