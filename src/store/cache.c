#include "store/cache.h"

#include "support/checksum.h"
#include "support/clock.h"
#include "support/system.h"
#include "support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* An entry counts as at least this large, which bounds their number too. */
enum { LEAST_ENTRY_BYTES = 64 << 10 };
enum { KEY_DIGITS = 16, NAME_BYTES = 48 };

struct ws_cache {
    char folder[WS_CACHE_PATH_BYTES];
    uint64_t most_bytes;
    uint64_t build;
    _Atomic uint64_t saved_bytes; /* since the last trim */
};

/* The value follows it. */
typedef struct entry_head {
    uint64_t checksum; /* of all that follows */
    uint64_t key;
} entry_head;

typedef struct entry_name {
    char text[NAME_BYTES];
} entry_name;

uint64_t ws_mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ^ hash >> 31;
}

uint64_t ws_mix_real(uint64_t hash, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return ws_mix(hash, bits);
}

uint64_t ws_mix_text(uint64_t hash, const char *text) {
    return ws_mix(hash, text ? ws_hash(text, strlen(text)) : 0);
}

ws_cache_options ws_cache_default_options(char folder[WS_CACHE_PATH_BYTES]) {
    const char *base = ws_env("XDG_CACHE_HOME");
    bool given = base && *base == '/'; /* the XDG specification says to ignore a relative path */
    base = given ? base : ws_env("HOME");
    bool on = (!ws_env("WATTSPAN_CACHE") || ws_env_flag("WATTSPAN_CACHE")) && base &&
              *base == '/' &&
              snprintf(folder, WS_CACHE_PATH_BYTES, "%s%s/wattspan", base, given ? "" : "/.cache") <
                  WS_CACHE_PATH_BYTES;
    return (ws_cache_options){.folder = on ? folder : NULL,
                              .least_file_bytes = 256 << 10,
                              .most_bytes = 1 << 30,
                              .clock_tick = 20 * WS_MILLISECOND,
                              .build = ws_source_id};
}

ws_cache *ws_cache_open(const ws_cache_options *options) {
    ws_cache *cache = options->folder ? malloc(sizeof *cache) : NULL;
    if (cache) {
        *cache = (ws_cache){.most_bytes = options->most_bytes, .build = options->build};
        snprintf(cache->folder, sizeof cache->folder, "%s", options->folder);
    }
    return cache;
}

void ws_cache_close(ws_cache *cache) { free(cache); }

/* Root makes nothing in another user's folder, as it would under `sudo` with that user's HOME. */
static void make_folders(const ws_cache *cache) {
    char path[WS_CACHE_PATH_BYTES + 1];
    snprintf(path, sizeof path, "%s/", cache->folder);
    struct stat status = {0};
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        bool may_make = geteuid() != 0 || status.st_uid == 0;
        if (stat(path, &status) != 0 && (!may_make || (mkdir(path, 0700) != 0 && errno != EEXIST)))
            return;
        *slash = '/';
    }
}

/* -1 unless the folder is the user's, and closed to others. */
static int open_folder(const ws_cache *cache) {
    int folder = open(cache->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (folder < 0 || (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
                       (!(status.st_mode & 077) || fchmod(folder, status.st_mode & 0700) == 0)))
        return folder;
    close(folder);
    return -1;
}

static entry_name name_of(uint64_t key) {
    entry_name name;
    snprintf(name.text, sizeof name.text, "%0*" PRIx64, KEY_DIGITS, key);
    return name;
}

static uint64_t checksum_of(const uint8_t *entry, size_t size) {
    return ws_crc32c(entry + offsetof(entry_head, key), size - offsetof(entry_head, key));
}

/* Others see the entry whole or not at all. */
static void write_entry(int folder, uint64_t key, const ws_buffer *entry) {
    entry_name draft;
    snprintf(draft.text, sizeof draft.text, "%0*" PRIx64 ".%" PRIx64, KEY_DIGITS, key,
             ws_mix((uint64_t)getpid(), (uint64_t)ws_system_time(CLOCK_REALTIME)));
    int file = openat(folder, draft.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return;
    bool ok = write(file, entry->data, entry->size) == (ssize_t)entry->size;
    if (close(file) != 0 || !ok || renameat(folder, draft.text, folder, name_of(key).text) != 0)
        unlinkat(folder, draft.text, 0);
}

/* A write past `ulimit -f` would end the process. */
static bool has_room(ws_cache *cache, size_t size) {
    struct rlimit limit;
    uint64_t counted = WS_MAX(size, LEAST_ENTRY_BYTES);
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur &&
           atomic_fetch_add(&cache->saved_bytes, counted) + counted <= cache->most_bytes / 2;
}

void ws_cache_save(ws_cache *cache, uint64_t key, ws_transfer_function *function, void *value) {
    ws_transfer transfer = {.mode = WS_TRANSFER_SAVE};
    entry_head head = {.key = ws_mix(cache->build, key)};
    WS_TRANSFER(&transfer, head);
    function(&transfer, value);
    if (!transfer.out.failed && has_room(cache, transfer.out.size)) {
        head.checksum = checksum_of(transfer.out.data, transfer.out.size);
        memcpy(transfer.out.data, &head, sizeof head);
        make_folders(cache);
        int folder = open_folder(cache);
        if (folder >= 0) {
            write_entry(folder, head.key, &transfer.out);
            close(folder);
        }
    }
    ws_buffer_free(&transfer.out);
}

/* Its bytes, to free, if it is sound. Marks it as used now. */
static uint8_t *read_entry(const ws_cache *cache, uint64_t key, size_t *size) {
    int folder = open_folder(cache);
    if (folder < 0)
        return NULL;
    int file = openat(folder, name_of(key).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    close(folder);
    if (file < 0)
        return NULL;
    struct stat status = {0};
    entry_head head = {0};
    bool plausible = fstat(file, &status) == 0 && status.st_uid == geteuid() &&
                     status.st_size >= (off_t)sizeof head &&
                     (uint64_t)status.st_size <= cache->most_bytes;
    *size = (size_t)status.st_size;
    uint8_t *entry = plausible ? malloc(*size) : NULL;
    bool ok = entry && read(file, entry, *size) == (ssize_t)*size;
    if (ok)
        memcpy(&head, entry, sizeof head);
    ok = ok && head.key == key && head.checksum == checksum_of(entry, *size);
    if (ok)
        futimens(file, NULL);
    else
        free(entry);
    close(file);
    return ok ? entry : NULL;
}

bool ws_cache_load(ws_cache *cache, uint64_t key, ws_transfer_function *function, void *value,
                   size_t size) {
    size_t entry_size;
    uint8_t *entry = read_entry(cache, ws_mix(cache->build, key), &entry_size);
    if (!entry)
        return false;
    ws_transfer transfer = {WS_TRANSFER_LOAD,
                            .in = {entry + sizeof(entry_head), entry + entry_size}};
    function(&transfer, value);
    bool ok = !transfer.in.failed && ws_cursor_left(&transfer.in) == 0;
    free(entry);
    if (!ok) {
        function(WS_FREEING, value);
        memset(value, 0, size);
    }
    return ok;
}

typedef struct listed_entry {
    entry_name name;
    int64_t used;
    uint64_t size;
} listed_entry;

static int latest_first(const void *left, const void *right) {
    int64_t a = ((const listed_entry *)left)->used;
    int64_t b = ((const listed_entry *)right)->used;
    return (a < b) - (a > b);
}

/* Drafts count too, as a process may die before it renames one. */
static bool is_entry(const char *name) {
    return strspn(name, "0123456789abcdef") == KEY_DIGITS && strlen(name) < NAME_BYTES;
}

static void trim_folder(DIR *folder, uint64_t most_bytes) {
    listed_entry *entries = NULL;
    size_t count = 0;
    size_t capacity = 0;
    struct stat status;
    for (const struct dirent *each; (each = readdir(folder));) {
        if (!is_entry(each->d_name) ||
            fstatat(dirfd(folder), each->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !WS_RESERVE(entries, capacity, count + 1))
            continue;
        listed_entry *entry = &entries[count++];
        snprintf(entry->name.text, sizeof entry->name.text, "%s", each->d_name);
        entry->used = ws_nanoseconds(status.st_mtim);
        entry->size = WS_MAX((uint64_t)status.st_size, LEAST_ENTRY_BYTES);
    }
    if (count > 1)
        qsort(entries, count, sizeof *entries, latest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++)
        if ((total += entries[i].size) > most_bytes)
            unlinkat(dirfd(folder), entries[i].name.text, 0);
    free(entries);
}

void ws_cache_trim(ws_cache *cache) {
    if (!cache || !atomic_exchange(&cache->saved_bytes, 0))
        return;
    int descriptor = open_folder(cache);
    DIR *folder = descriptor >= 0 ? fdopendir(descriptor) : NULL;
    if (folder) {
        trim_folder(folder, cache->most_bytes);
        closedir(folder);
    } else if (descriptor >= 0) {
        close(descriptor);
    }
}
