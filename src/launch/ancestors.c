#include "launch/ancestors.h"

#include "support/clock.h"
#include "support/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void ws_ancestry_read(ws_ancestry *ancestry) {
    *ancestry = (ws_ancestry){.at = {{.pid = getpid()}, {.pid = getppid()}}};
    ws_process_status status;
    for (pid_t pid = getpid();
         ancestry->count < WS_MAX_ANCESTORS && pid > 0 && ws_process_status_of(pid, &status);
         pid = status.parent)
        ancestry->at[ancestry->count++] = (ws_ancestor){pid, status.started};
    ancestry->count = WS_MAX(ancestry->count, 2);
}

/* A file of NUL-ended words. One that cannot be read has none. */
static void read_words(pid_t pid, const char *name, ws_buffer *words) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    ws_buffer_truncate(words, 0);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    enum { STEP = 16 << 10 };
    ssize_t got;
    while (ws_buffer_reserve(words, STEP) &&
           (got = read(file, words->data + words->size, STEP)) > 0)
        words->size += (size_t)got;
    close(file);
}

/* What follows `name` and `separator` at the start of a word. */
static const char *after(ws_buffer *words, const char *name, char separator) {
    const char *word = ws_buffer_string(words);
    const char *end = word + (words->failed ? 0 : words->size);
    size_t length = strlen(name);
    for (; word < end; word += strlen(word) + 1)
        if (strncmp(word, name, length) == 0 && word + length < end && word[length] == separator)
            return word + length + 1;
    return NULL;
}

static bool has_our_values(ws_buffer *environment, const char *const *names) {
    for (; *names; names++) {
        const char *ours = ws_env(*names);
        const char *theirs = after(environment, *names, '=');
        if (ours && (!theirs || strcmp(ours, theirs) != 0))
            return false;
    }
    return true;
}

size_t ws_ancestry_setter(const ws_ancestry *ancestry, const char *const *names) {
    ws_buffer environment = {0};
    size_t depth = 0;
    for (; depth + 1 < ancestry->count; depth++) {
        read_words(ancestry->at[depth].pid, "environ", &environment);
        if (!has_our_values(&environment, names))
            break;
    }
    ws_buffer_free(&environment);
    return depth;
}

bool ws_process_option(pid_t pid, const char *option, char *value, size_t size) {
    ws_buffer words = {0};
    read_words(pid, "cmdline", &words);
    const char *found = after(&words, option, 0);
    snprintf(value, size, "%s", found ? found : "");
    ws_buffer_free(&words);
    return found != NULL;
}

static bool is_forked(void) {
    enum { FLAGS_FIELD = 9, FORKED_WITHOUT_EXEC = 0x40 };
    char line[1024];
    const char *at =
        ws_read_small_file("/proc/self/stat", line, sizeof line) ? strrchr(line, ')') : NULL;
    for (int field = 2; at && field < FLAGS_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at && (strtoul(at, NULL, 10) & FORKED_WITHOUT_EXEC);
}

bool ws_is_worker_process(void) {
    char unused[1];
    return is_forked() || ws_process_option(getpid(), "--multiprocessing-fork", unused, 1);
}

bool ws_has_sibling(const ws_ancestry *ancestry, size_t depth, uint64_t since) {
    char path[64];
    char children[4096];
    int parent = (int)ancestry->at[depth + 1].pid;
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", parent, parent);
    if (!ws_read_small_file(path, children, sizeof children))
        return true;
    ws_process_status status;
    char *next = children;
    for (pid_t child; (child = (pid_t)strtol(next, &next, 10)) > 0;)
        if (child != ancestry->at[depth].pid && ws_process_status_of(child, &status) &&
            status.started >= since)
            return true;
    return false;
}

int64_t ws_ancestor_start_wall(ws_ancestor ancestor) {
    int64_t boot = ws_system_time(CLOCK_REALTIME) - ws_system_time(CLOCK_BOOTTIME);
    return boot + (int64_t)ancestor.started * (WS_SECOND / sysconf(_SC_CLK_TCK));
}
