/* Random tables of intervals, with awkward values, give ordered segments that add up. */
#include "helpers/testing.h"

#include "powerlog/powerlog.h"
#include "support/buffer.h"

#include <math.h>
#include <stdio.h>

#define PICK(list) (list)[test_random(seed) % WS_COUNT(list)]

/* In `cells`, t is a time, d a duration, e an energy or a power, and r a run. */
static const struct {
    const char *header;
    const char *cells;
} tables[] = {
    {"start_time,window_name,elapsed_time,gpu0_energy,gpu1_energy", "trdee"},
    {"timestamp,run_id,duration,emissions,energy_consumed", "trdee"},
    {"run_id,duration,emissions,energy_consumed", "rdee"},
    {"epoch,duration,energy_j,power_w", "ddee"},
    {"timestamp,run,duration_s,energy_j", "trde"},
    {"timestamp,duration_s,mean_power_w", "tde"},
    {"start,end,energy_j", "tte"},
};

static void put_cell(ws_buffer *text, char kind, uint64_t *seed) {
    static const char *const odd[] = {"",      "0",    "-1",  "1e-300",   "1e-9",  "9e7",
                                      "4.1e9", "1e23", "nan", "\"a\nb\"", "\"open"};
    static const char *const runs[] = {"a", "a", "b", "c"};
    unsigned tenths = (unsigned)(test_random(seed) % (kind == 'd' ? 200 : 600));
    if (test_random(seed) % 12 == 0)
        ws_buffer_text(text, PICK(odd));
    else if (kind == 'r')
        ws_buffer_text(text, PICK(runs));
    else
        ws_buffer_printf(text, "%u.%u", (kind == 't' ? 1767261600U : 0) + tenths / 10, tenths % 10);
}

static void write_table(const char *path, uint64_t *seed) {
    ws_buffer text = {0};
    size_t table = test_random(seed) % WS_COUNT(tables);
    ws_buffer_printf(&text, "%s\n", tables[table].header);
    for (uint64_t rows = 1 + test_random(seed) % 12; rows; rows--)
        for (const char *kind = tables[table].cells; *kind; kind++) {
            put_cell(&text, *kind, seed);
            ws_buffer_byte(&text, kind[1] ? ',' : '\n');
        }
    test_write_file(path, text.data, text.size);
    ws_buffer_free(&text);
}

static void check_segments(const ws_log *log, size_t index) {
    const ws_log_channel *channel = &log->channels[index];
    ws_log_cursor cursor;
    ws_log_cursor_open(&cursor, log, index);
    int64_t covered = channel->first;
    double joules = 0;
    for (ws_power_segment segment; ws_log_cursor_next(&cursor, &segment);) {
        assert_true(covered <= segment.start && segment.start < segment.end);
        assert_true(isfinite(segment.start_watts) && segment.start_watts >= 0);
        joules += ws_power_segment_joules(&segment, segment.start, segment.end);
        covered = segment.end;
    }
    assert_true(covered <= channel->last);
    assert_near(joules, channel->joules, 1e-9 * channel->joules);
}

static void segments_follow_one_another(void **state) {
    enum { TABLES = 600 };
    static const char *const kinds[] = {"per-row", "per-row", "cumulative"};
    char path[4096];
    snprintf(path, sizeof path, "%s/log", (const char *)*state);
    size_t readable = 0;
    for (uint64_t seed[1] = {1}, i = 0; i < TABLES; i++) {
        write_table(path, seed);
        wattspan_error error = {0};
        ws_log *log = ws_log_read(path, &(ws_log_options){.energy = PICK(kinds)}, &error);
        assert_true(log || error.code == WATTSPAN_BAD_INPUT);
        /* A lone column of power may be read as samples, whose times can step back. */
        for (size_t channel = 0; log && channel < log->channel_count; channel++)
            if (log->channels[channel].counter)
                check_segments(log, channel);
        readable += log != NULL;
        ws_log_free(log);
    }
    assert_true(readable > TABLES * 3 / 4);
}

int main(void) {
    const struct CMUnitTest tests[] = {test_in_folder(segments_follow_one_another)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
