#include "reader/find_run.h"

#include <stdlib.h>
#include <sys/stat.h>

static bool has_run_files(const char *folder) {
    ws_paths files;
    bool any = ws_list_folder(folder, WS_RUN_FILE_SUFFIX, &files, NULL) && files.count > 0;
    ws_paths_free(&files);
    return any;
}

bool ws_list_runs(const char *dir, ws_paths *folders, wattspan_error *error) {
    if (!ws_list_folder(dir, "", folders, error))
        return false;
    size_t kept = 0;
    for (size_t i = 0; i < folders->count; i++) {
        if (has_run_files(folders->items[i]))
            folders->items[kept++] = folders->items[i];
        else
            free(folders->items[i]);
    }
    folders->count = kept;
    return true;
}

typedef struct candidate {
    int64_t start; /* of its latest process that is no helper */
    bool id_matches;
    bool name_matches;
} candidate;

/* A run that cannot be read may still be the latest, whose error the user should then see. */
static int64_t written_at(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? (int64_t)((uint64_t)status.st_mtime * 1000000000) : 0;
}

static candidate examine(const char *folder, const char *name) {
    candidate found = {0};
    ws_paths files;
    if (!ws_list_folder(folder, WS_RUN_FILE_SUFFIX, &files, NULL))
        return found;
    for (size_t i = 0; i < files.count; i++) {
        ws_record *header = ws_read_process(files.items[i], NULL);
        if (header && header->process.role != WS_ROLE_HELPER) {
            found.start = WS_MAX(found.start, header->process.start_wall);
            found.id_matches |= name && strcmp(header->process.run_id, name) == 0;
            found.name_matches |= name && strcmp(header->process.run_name, name) == 0;
        }
        free(header);
    }
    if (!found.start && files.count)
        found.start = written_at(files.items[0]);
    ws_paths_free(&files);
    return found;
}

static const char *last_part(const char *path) { return strrchr(path, '/') + 1; }

static const char *latest_of(const ws_paths *folders, const char *dir, ws_buffer *notice) {
    const char *latest = folders->items[0];
    int64_t start = INT64_MIN;
    for (size_t i = 0; folders->count > 1 && i < folders->count; i++) {
        candidate found = examine(folders->items[i], NULL);
        if (found.start >= start) {
            start = found.start;
            latest = folders->items[i];
        }
    }
    if (folders->count > 1)
        ws_buffer_printf(notice,
                         "took only the latest of the %zu runs in %s: %s. 'wattspan total %s' adds "
                         "them all up",
                         folders->count, dir, last_part(latest), dir);
    return latest;
}

static const char *named_in(const ws_paths *folders, const char *name, const char *dir,
                            ws_buffer *notice, wattspan_error *error) {
    const char *latest = NULL;
    int64_t start = INT64_MIN;
    size_t matches = 0;
    for (size_t i = 0; i < folders->count; i++) {
        candidate found = examine(folders->items[i], name);
        if (found.id_matches)
            return folders->items[i];
        matches += found.name_matches;
        if (found.name_matches && found.start >= start) {
            start = found.start;
            latest = folders->items[i];
        }
    }
    if (!latest)
        ws_error_set(error, WATTSPAN_NOT_FOUND,
                     "'%s' is no folder, nor the id or name of a run in %s; see 'wattspan ls'",
                     name, dir);
    else if (matches > 1)
        ws_buffer_printf(notice,
                         "took only the latest of the %zu runs named '%s': %s. 'wattspan ls' lists "
                         "them, and 'wattspan total --where name=%s' adds them up",
                         matches, name, last_part(latest), name);
    return latest;
}

static char *copy_of(const char *folder, wattspan_error *error) {
    char *copy = folder ? strdup(folder) : NULL;
    if (folder && !copy)
        (void)ws_fail_memory(error);
    return copy;
}

static char *search(const char *name, const char *dir, ws_buffer *notice, wattspan_error *error) {
    ws_paths folders;
    wattspan_error listing;
    if (!ws_list_runs(dir, &folders, &listing) && listing.code != WATTSPAN_NOT_FOUND) {
        if (error)
            *error = listing;
        return NULL;
    }
    if (!name && folders.count == 0)
        ws_error_set(error, WATTSPAN_NOT_FOUND,
                     "there are no runs in %s; give a run's folder, or set WATTSPAN_DIR", dir);
    const char *found = !name && folders.count ? latest_of(&folders, dir, notice) : NULL;
    char *folder = copy_of(name ? named_in(&folders, name, dir, notice, error) : found, error);
    ws_paths_free(&folders);
    return folder;
}

/* A run may share its name with a file or folder that is no run, so those are the last resort. */
char *ws_pick_run(const char *name, const char *dir, ws_buffer *notice, wattspan_error *error) {
    dir = ws_runs_dir(dir);
    if (!name)
        return search(NULL, dir, notice, error);
    if (has_run_files(name))
        return copy_of(name, error);
    ws_buffer path = {0};
    ws_buffer_printf(&path, "%s/%s", dir, name);
    if (has_run_files(ws_buffer_string(&path)))
        return ws_buffer_take(&path);
    ws_buffer_free(&path);

    wattspan_error cause = {0};
    struct stat status;
    char *folder = search(name, dir, notice, &cause);
    if (!folder && cause.code == WATTSPAN_NOT_FOUND && stat(name, &status) == 0) {
        if (!S_ISDIR(status.st_mode))
            ws_error_set(&cause, WATTSPAN_BAD_INPUT, "%s is a file; a wattspan run is a folder",
                         name);
        else if (!(folder = search(NULL, name, notice, &cause)) && cause.code == WATTSPAN_NOT_FOUND)
            ws_error_set(&cause, WATTSPAN_BAD_INPUT, "%s is not a wattspan run: it has no %s file",
                         name, WS_RUN_FILE_SUFFIX);
    }
    if (!folder && error)
        *error = cause;
    return folder;
}

char *ws_find_run(const char *name, const char *dir, wattspan_error *error) {
    ws_buffer notice = {0};
    char *folder = ws_pick_run(name, dir, &notice, error);
    ws_buffer_free(&notice);
    return folder;
}

bool ws_add_path(ws_paths *paths, const char *path) {
    if (!WS_RESERVE(paths->items, paths->capacity, paths->count + 1) ||
        !(paths->items[paths->count] = strdup(path)))
        return false;
    paths->count++;
    return true;
}

bool ws_gather_runs(const char *name, ws_paths *folders, ws_names *notices, wattspan_error *error) {
    ws_paths inside;
    bool many = ws_list_runs(name, &inside, NULL) && inside.count > 0;
    bool ok = true;
    for (size_t i = 0; ok && many && i < inside.count; i++)
        ok = ws_add_path(folders, inside.items[i]) || ws_fail_memory(error);
    ws_paths_free(&inside);
    if (many)
        return ok;
    ws_buffer notice = {0};
    char *folder = ws_pick_run(name, NULL, &notice, error);
    ok = folder;
    if (ok && !(ws_add_path(folders, folder) &&
                (!notice.size || ws_names_add(notices, ws_buffer_string(&notice)) != WS_NO_NAME)))
        ok = ws_fail_memory(error);
    free(folder);
    ws_buffer_free(&notice);
    return ok;
}
