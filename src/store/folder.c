#include "store/folder.h"

#include "store/frame_file.h"
#include "support/system.h"

#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>

const char *ws_runs_dir(const char *dir) {
    if (!dir || !*dir)
        dir = ws_env("WATTSPAN_DIR");
    return dir ? dir : "wattspan-runs";
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static bool is_listed(const char *name, const char *suffix) {
    size_t length = strlen(name);
    size_t suffix_length = strlen(suffix);
    return name[0] != '.' && length >= suffix_length &&
           strcmp(name + length - suffix_length, suffix) == 0;
}

static bool add_path(ws_paths *paths, const char *folder, const char *name) {
    if (!WS_RESERVE(paths->items, paths->capacity, paths->count + 1))
        return false;
    ws_buffer path = {0};
    ws_buffer_printf(&path, "%s/%s", folder, name);
    paths->items[paths->count] = ws_buffer_take(&path);
    return paths->items[paths->count++] != NULL;
}

bool ws_list_folder(const char *folder, const char *suffix, ws_paths *paths,
                    wattspan_error *error) {
    *paths = (ws_paths){0};
    DIR *directory = opendir(folder);
    if (!directory)
        return ws_fail_errno(error, "cannot open %s", folder);
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(directory));)
        ok = !is_listed(entry->d_name, suffix) || add_path(paths, folder, entry->d_name);
    closedir(directory);
    if (!ok) {
        ws_paths_free(paths);
        return ws_fail_memory(error);
    }
    if (paths->count > 1)
        qsort(paths->items, paths->count, sizeof *paths->items, compare_paths);
    return true;
}

void ws_paths_free(ws_paths *paths) {
    for (size_t i = 0; i < paths->count; i++)
        free(paths->items[i]);
    free(paths->items);
    *paths = (ws_paths){0};
}

static ws_record *find_process(ws_frame_file *file, const char *path, wattspan_error *error) {
    ws_frame frame;
    while (ws_frame_file_next(file, WS_FRAME_BIT(WS_FRAME_HEADER), &frame)) {
        ws_record record = {0};
        ws_decoded decoded = ws_record_next(&frame.payload, &record);
        if (decoded == WS_DECODE_NEWER) {
            ws_error_set(error, WATTSPAN_NEWER_FORMAT,
                         "%s is in run format %" PRIu64 ", which is newer than the format %d that "
                         "this wattspan reads: upgrade wattspan",
                         path, record.process.version, WS_FORMAT_VERSION);
            return NULL;
        }
        if (decoded != WS_DECODED || record.kind != WS_RECORD_PROCESS)
            continue;
        ws_record *copy = ws_record_copy(&record);
        if (!copy)
            (void)ws_fail_memory(error);
        return copy;
    }
    ws_error_set(error, WATTSPAN_BAD_INPUT, "%s %s", path,
                 file->size ? "has no readable wattspan header" : "is empty");
    return NULL;
}

ws_record *ws_read_process(const char *path, wattspan_error *error) {
    ws_frame_file file;
    if (!ws_frame_file_open(&file, path, error))
        return NULL;
    file.read_ahead = 4096;
    ws_record *process = find_process(&file, path, error);
    ws_frame_file_close(&file);
    return process;
}

bool ws_read_last_pulse(const char *path, ws_pulse_record *pulse) {
    ws_frame_file file;
    if (!ws_frame_file_open(&file, path, NULL))
        return false;
    bool found = false;
    for (uint64_t tail = 4096; !found && tail / 16 < WS_MAX(file.size, 4096); tail *= 16) {
        file.offset = file.size - WS_MIN(tail, file.size);
        ws_frame frame;
        ws_record record;
        while (ws_frame_file_next(&file, WS_FRAME_BIT(WS_FRAME_PULSE), &frame)) {
            if (ws_record_next(&frame.payload, &record) == WS_DECODED &&
                record.kind == WS_RECORD_PULSE) {
                *pulse = record.pulse;
                found = true;
            }
        }
    }
    ws_frame_file_close(&file);
    return found;
}
