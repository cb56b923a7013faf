/* Any bytes give a sound result or a message, and the same by the fast path as by the general. */
#include "output/energy.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The fast path starts only after this much. */
enum { LONG_BYTES = 66 * 1024, LONG_LINES = 2100 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        abort();
    }
}

static const char *as_file(const ws_buffer *text) {
    static int file = -1;
    static char path[32];
    if (file < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("log", 0));
    require(ftruncate(file, 0) == 0 &&
                pwrite(file, text->data, text->size, 0) == (ssize_t)text->size,
            "writing");
    return path;
}

static void describe(const char *path, const ws_log_options *options, ws_buffer *out) {
    wattspan_error error = {0};
    ws_log *log = ws_log_read(path, options, &error);
    ws_energy energy;
    if (log && ws_integrate(&energy, &log, 1, options->totals_only ? NAN : 0.5,
                            options->totals_only ? NAN : -0.25, &error)) {
        require(isfinite(energy.joules) && energy.joules >= 0 && energy.seconds >= 0,
                "a sound total");
        ws_put_energy_json(out, &energy);
        ws_put_energy_text(&(ws_terminal){.out = out}, &energy);
        ws_energy_free(&energy);
    } else {
        require(error.code && *error.message, "a message");
        ws_buffer_text(out, error.message);
    }
    ws_log_free(log);
}

/* Repeats the first line or two of rows under the header, so that the input's own come late. */
static bool lengthen(ws_buffer *text, const uint8_t *data, size_t size) {
    const uint8_t *ends[3];
    for (size_t i = 0; i < WS_COUNT(ends); i++) {
        const uint8_t *start = i ? ends[i - 1] + 1 : data;
        if (!(ends[i] = memchr(start, '\n', size - (size_t)(start - data))) ||
            ends[i] - start > 100)
            return false;
    }
    ws_buffer_append(text, data, (size_t)(ends[0] - data));
    for (size_t lines = 0; lines < LONG_LINES || text->size < LONG_BYTES; lines += 2)
        ws_buffer_append(text, ends[0], (size_t)(ends[2] - ends[0]));
    ws_buffer_append(text, ends[0], size - (size_t)(ends[0] - data));
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* The size and the last byte choose the options, so that any log is a seed. */
    unsigned choice = size ? data[size - 1] ^ (unsigned)'\n' : 0;
    ws_log_options options = {
        .totals_only = size & 1,
        .period = size & 2 ? 0.5 : 0,
        .rule = choice & 1 ? WS_RULE_ZEUS : WS_RULE_EXACT,
        .devices = choice & 2 ? 2 : 0,
        .column = (choice & 12) == 12 ? "2" : NULL,
        .channel = (choice & 12) == 8 ? "0" : NULL,
        .unit = choice & 16 ? "mJ" : NULL,
        .energy = choice & 128 ? (size & 4 ? "per-row" : "cumulative") : NULL,
        .tz = choice & 32 ? "-03:30" : NULL,
        .run_start = choice & 64 ? INT64_C(1773532790000000000) : 0,
    };
    ws_buffer text = {0};
    ws_buffer fast = {0};
    ws_buffer general = {0};
    bool is_long = size % 61 == 0 && size && lengthen(&text, data, size);
    if (!is_long)
        ws_buffer_append(&text, data, size);
    const char *path = as_file(&text);
    describe(path, &options, &fast);
    if (is_long) {
        options.general_only = true;
        describe(path, &options, &general);
        require(strcmp(ws_buffer_string(&fast), ws_buffer_string(&general)) == 0,
                "both paths agree");
    }
    ws_buffer_free(&text);
    ws_buffer_free(&fast);
    ws_buffer_free(&general);
    return 0;
}
