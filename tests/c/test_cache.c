/* A reader with a cache gives what one without does, to the last bit, and reads only what is new.
 */
#include "helpers/testing.h"

#include "helpers/scripted.h"
#include "output/report_json.h"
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

static char *describe_outline(const char *folder, ws_read_options options) {
    ws_buffer out = {0};
    options.depth = WS_OUTLINE;
    ws_run *run = ws_run_open_with(folder, options, NULL);
    assert_non_null(run);
    ws_json_run_summary(&(ws_json){.out = &out}, NULL, run);
    ws_run_close(run);
    return ws_buffer_take(&out);
}

static void assert_same_text(char *a, char *b) {
    assert_true(strcmp(a, b) == 0);
    free(a);
    free(b);
}

/* Returns the bytes that the reader with the cache replayed. */
static uint64_t assert_as_fresh(scene *at) {
    ws_read_options fresh = {WS_INDEXED};
    at->replayed = 0;
    assert_same_text(describe_outline(at->folder, at->cached), describe_outline(at->folder, fresh));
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
        test_in_folder(bad_entries_and_other_builds_are_passed_over),
        test_in_folder(the_entries_used_longest_ago_go_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
