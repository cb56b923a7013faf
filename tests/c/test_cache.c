/* A reader with a cache gives what one without does, to the last bit, and reads only what is new.
 */
#include "helpers/testing.h"

#include "analysis/views/timeline.h"
#include "helpers/answers.h"
#include "helpers/scripted.h"
#include "store/folder.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct scene {
    const char *folder;
    char cache[256];
    ws_read_options cached;
    _Atomic uint64_t replayed; /* bytes, by the latest reader with the cache */
} scene;

static void count_bytes(void *context, uint64_t bytes) { ((scene *)context)->replayed += bytes; }

static void begin_scene(scene *at, const char *folder) {
    *at = (scene){folder};
    snprintf(at->cache, sizeof at->cache, "%s/deep/cache", folder);
    at->cached = (ws_read_options){
        WS_INDEXED, .threads = 2, .progress = {count_bytes, at},
        .cache = {.folder = at->cache, .most_bytes = 1 << 30, .clock_tick = 20 * WS_MILLISECOND}};
}

typedef bool answerer(ws_buffer *out, const char *folder, ws_read_options options,
                      wattspan_error *error);

static char *text_of(answerer *answer, const char *folder, ws_read_options options) {
    ws_buffer out = {0};
    assert_true(answer(&out, folder, options, NULL));
    return ws_buffer_take(&out);
}

static void assert_same_text(char *a, char *b) {
    size_t at = 0;
    while (a[at] && a[at] == b[at])
        at++;
    size_t shown = at - WS_MIN(at, 200);
    if (a[at] != b[at])
        fail_msg("\n%.300s\n\n%.300s", a + shown, b + shown);
    free(a);
    free(b);
}

/* Returns the bytes that the reader with the cache replayed. */
static uint64_t assert_as_fresh(scene *at) {
    ws_read_options fresh = {WS_INDEXED};
    at->replayed = 0;
    assert_same_text(text_of(test_put_outline, at->folder, at->cached),
                     text_of(test_put_outline, at->folder, fresh));
    assert_same_text(test_describe_run(at->folder, at->cached),
                     test_describe_run(at->folder, fresh));
    return at->replayed;
}

static void begin_rank(script *s, const scene *at, uint64_t rank, uint64_t seed, size_t tracks) {
    script_begin(s, at->folder, rank, seed, tracks);
    s->unruly = true;
    s->longest_pause = 2000000;
}

static void a_growing_run_is_read_from_where_it_was(void **folder) {
    scene at;
    begin_scene(&at, *folder);
    for (size_t tracks = 1; tracks <= SCRIPT_TRACKS; tracks++) {
        script ranks[2];
        for (uint64_t rank = 0; rank < 2; rank++) {
            begin_rank(&ranks[rank], &at, rank, 10 * tracks + rank, tracks);
            script_play(&ranks[rank], 400, WS_RUNNING);
        }
        assert_true(assert_as_fresh(&at) > ranks[0].written);
        for (int round = 1; round <= 4; round++) {
            size_t before = ranks[0].written + ranks[1].written;
            for (size_t rank = 0; rank < 2; rank++)
                script_play(&ranks[rank], round * round * 9, round < 4 ? WS_RUNNING : WS_FINISHED);
            assert_int_equal(assert_as_fresh(&at), ranks[0].written + ranks[1].written - before);
        }
        assert_int_equal(assert_as_fresh(&at), 0);
        script_end(&ranks[0]);
        script_end(&ranks[1]);
    }
}

static void write_at(const char *path, uint64_t offset, const void *bytes, size_t size) {
    int file = open(path, O_WRONLY);
    assert_int_equal(pwrite(file, bytes, size, (off_t)offset), size);
    close(file);
}

static void a_file_may_be_cut_damaged_and_grown_anywhere(void **folder) {
    scene at;
    script s;
    begin_scene(&at, *folder);
    begin_rank(&s, &at, 0, 3, SCRIPT_TRACKS);
    script_play(&s, 500, WS_FINISHED);
    size_t size = s.bytes.size;
    for (int i = 0; i < 40; i++) {
        uint64_t choice = test_random(&s.random) % 4;
        size_t grown = WS_MIN(size + test_random_bits(&s.random, 16), s.bytes.size);
        if (choice == 0) {
            size = s.bytes.size / 2 + test_random(&s.random) % (size - s.bytes.size / 2 + 1);
            assert_int_equal(truncate(s.path, (off_t)size), 0);
        } else if (choice == 1) {
            write_at(s.path, test_random(&s.random) % (size - 6), "damage", 6);
        } else {
            write_at(s.path, size, s.bytes.data + size, grown - size);
            size = grown;
        }
        assert_as_fresh(&at);
    }
    script_end(&s);
}

static void what_changes_the_past_is_seen(void **folder) {
    scene at;
    script s;
    script late;
    begin_scene(&at, *folder);
    begin_rank(&s, &at, 0, 5, 2);
    script_play(&s, 400, WS_RUNNING);
    assert_as_fresh(&at);

    /* A rank appears, which has shared the GPU all along. */
    begin_rank(&late, &at, 1, 6, 1);
    script_play(&late, 400, WS_FINISHED);
    assert_as_fresh(&at);

    /* A new track starts with what it did long ago. */
    int64_t now = s.now;
    s.track_count = 3;
    s.now = WS_SECOND;
    script_play(&s, 5, WS_RUNNING);
    s.now = now;
    script_play(&s, 5, WS_RUNNING);
    assert_as_fresh(&at);

    /* A place gets another name. */
    script_put(&s, WS_FRAME_NAMES, WS_RECORD_PLACE, &(ws_place_record){3, 1, 0});
    script_play(&s, 5, WS_RUNNING);
    assert_as_fresh(&at);

    /* A longer run takes the file's place, under the same inode. */
    script_end(&s);
    begin_rank(&s, &at, 0, 7, 2);
    script_play(&s, 600, WS_FINISHED);
    assert_as_fresh(&at);

    unlink(late.path);
    assert_as_fresh(&at);
    script_end(&s);
    script_end(&late);
}

/* The first reader with the cache saves what the second loads. */
static void assert_all_as_fresh(scene *at) {
    char *fresh = text_of(test_put_answers, at->folder, (ws_read_options){WS_INDEXED});
    assert_same_text(text_of(test_put_answers, at->folder, at->cached), strdup(fresh));
    assert_same_text(text_of(test_put_answers, at->folder, at->cached), fresh);
    assert_same_text(text_of(test_put_outline, at->folder, at->cached),
                     text_of(test_put_outline, at->folder, (ws_read_options){0}));
}

static void put_shared_gpu(script *s, uint64_t id, uint64_t resolution, uint64_t since) {
    script_put(s, WS_FRAME_ENERGY, WS_RECORD_CHANNEL,
               &(ws_channel_record){id, "gpu0", "GPU-0", .kind = WS_CHANNEL_GPU,
                                    .flags = s->follows ? WS_CHANNEL_FOLLOWED : 0,
                                    .resolution = resolution, .group = 1, .tick_nanoseconds = 1,
                                    .since = since});
}

/* Rank 0 reads the GPU for both. */
static void begin_detailed_ranks(script *ranks, const scene *at, uint64_t seed, size_t tracks) {
    for (uint64_t rank = 0; rank < 2; rank++) {
        begin_rank(&ranks[rank], at, rank, seed + rank, tracks);
        ranks[rank].longest_pause = 12000000;
        ranks[rank].follows = rank == 1;
        put_shared_gpu(&ranks[rank], 0, 0, 0);
        script_add_details(&ranks[rank]);
        script_play(&ranks[rank], 330, WS_RUNNING);
    }
}

static void counts_sites_gauges_and_shared_readings_grow_and_are_damaged(void **folder) {
    scene at;
    script ranks[2];
    begin_scene(&at, *folder);
    begin_detailed_ranks(ranks, &at, 20, 2);
    char *text = text_of(test_put_answers, at.folder, at.cached);
    const char *const shown[] = {"train.py", "\"tokens\":", "gpu0/utilization", "\"all\"", "loss"};
    for (size_t i = 0; i < WS_COUNT(shown); i++)
        assert_non_null(strstr(text, shown[i]));
    free(text);
    for (int round = 0; round < 12; round++) {
        script *s = &ranks[round % 2];
        if (round == 4) { /* rank 1 takes the GPU over */
            ranks[0].follows = true;
            ranks[1].follows = false;
            put_shared_gpu(&ranks[1], 0, 0, (uint64_t)ranks[1].now);
        }
        if (round == 6 || round == 7 || round == 11)
            write_at(s->path, test_random(&s->random) % (s->written - 6), "damage", 6);
        else if (round == 10)
            assert_int_equal(truncate(s->path, (off_t)(s->written * 3 / 4)), 0);
        else
            script_play(s, 5 + round * 7, round < 8 ? WS_RUNNING : WS_FINISHED);
        assert_all_as_fresh(&at);
    }
    script_end(&ranks[0]);
    script_end(&ranks[1]);
}

/* Each change leaves the fitted range as it is, which moves only as the run grows by a tenth. */
static void the_fit_of_short_timers_follows_what_it_was_made_from(void **folder) {
    scene at;
    script ranks[2];
    begin_scene(&at, *folder);
    begin_detailed_ranks(ranks, &at, 30, SCRIPT_TRACKS);
    assert_all_as_fresh(&at);

    put_shared_gpu(&ranks[0], 0, 100 * WS_MILLISECOND, 0);
    script_play(&ranks[0], 0, WS_RUNNING);
    assert_all_as_fresh(&at);

    script late;
    begin_rank(&late, &at, 2, 32, 1);
    script_put(&late, WS_FRAME_NAMES, WS_RECORD_TIMER, &(ws_name_record){2, WS_TIMER_SYNC, "a"});
    script_put(&late, WS_FRAME_NAMES, WS_RECORD_PLACE, &(ws_place_record){63, 0, 2});
    script_play(&late, 0, WS_RUNNING);
    assert_all_as_fresh(&at);
    script_end(&late);
    script_end(&ranks[0]);
    script_end(&ranks[1]);
}

static void a_timeline_is_drawn_again_without_the_files(void **folder) {
    scene at;
    script s;
    begin_scene(&at, *folder);
    begin_rank(&s, &at, 0, 8, 2);
    script_play(&s, 50, WS_FINISHED);
    ws_run *run = ws_run_open_with(*folder, at.cached, NULL);
    ws_window window = {run->start_wall, run->end_wall, .pixels = 100, .most_blocks = 10000};
    ws_timeline *first = ws_timeline_make(run, window, NULL);
    unlink(s.path);
    ws_timeline *second = ws_timeline_make(run, window, NULL);
    assert_true(first && second && first->block_count > 10);
    assert_int_equal(second->block_count, first->block_count);
    window.pixels++;
    assert_null(ws_timeline_make(run, window, NULL));
    ws_timeline_free(first);
    ws_timeline_free(second);
    ws_run_close(run);
    script_end(&s);
}

static ws_paths entries_of(const scene *at) {
    ws_paths entries;
    assert_true(ws_list_folder(at->cache, "", &entries, NULL));
    return entries;
}

static void bad_entries_and_other_builds_are_passed_over(void **folder) {
    scene at;
    script s;
    begin_scene(&at, *folder);
    begin_rank(&s, &at, 0, 9, 2);
    script_play(&s, 100, WS_FINISHED);
    uint64_t all = assert_as_fresh(&at);
    for (int round = 0; round < 12; round++) {
        ws_paths entries = entries_of(&at);
        for (size_t i = 0; i < entries.count; i++) {
            struct stat status;
            assert_int_equal(stat(entries.items[i], &status), 0);
            assert_int_equal(status.st_mode & 077, 0);
            uint64_t offset = test_random(&s.random) % (uint64_t)(status.st_size + 1);
            if (round % 2)
                write_at(entries.items[i], offset, "damage", 6);
            else
                assert_int_equal(truncate(entries.items[i], (off_t)offset / 2), 0);
        }
        ws_paths_free(&entries);
        assert_int_equal(assert_as_fresh(&at), all);
        assert_int_equal(assert_as_fresh(&at), 0);
    }
    at.cached.cache.build++;
    assert_int_equal(assert_as_fresh(&at), all);
    script_end(&s);
}

static void transfer_number(ws_transfer *transfer, void *number) {
    ws_transfer_bytes(transfer, number, sizeof(uint64_t));
}

static void the_entries_used_longest_ago_go_first(void **folder) {
    enum { ROOM = 8 };
    scene at;
    begin_scene(&at, *folder);
    at.cached.cache.most_bytes = ROOM * (64 << 10);
    ws_cache *cache = ws_cache_open(&at.cached.cache);
    for (uint64_t key = 0; key < 2 * ROOM; key++) {
        uint64_t first = 1;
        ws_cache_save(cache, key, transfer_number, &key);
        ws_cache_trim(cache);
        usleep(12000); /* for the files' times to differ */
        assert_true(ws_cache_load(cache, 0, transfer_number, &first, sizeof first));
        assert_int_equal(first, 0);
    }
    for (uint64_t key = 1, value; key < 2 * ROOM; key++)
        assert_int_equal(ws_cache_load(cache, key, transfer_number, &value, sizeof value),
                         key > ROOM);
    ws_paths entries = entries_of(&at);
    assert_int_equal(entries.count, ROOM);
    ws_paths_free(&entries);
    ws_cache_close(cache);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_in_folder(a_growing_run_is_read_from_where_it_was),
        test_in_folder(a_file_may_be_cut_damaged_and_grown_anywhere),
        test_in_folder(what_changes_the_past_is_seen),
        test_in_folder(counts_sites_gauges_and_shared_readings_grow_and_are_damaged),
        test_in_folder(the_fit_of_short_timers_follows_what_it_was_made_from),
        test_in_folder(a_timeline_is_drawn_again_without_the_files),
        test_in_folder(bad_entries_and_other_builds_are_passed_over),
        test_in_folder(the_entries_used_longest_ago_go_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
