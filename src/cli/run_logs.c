#include "cli/run_logs.h"

#include "analysis/open_run.h"
#include "cli/find_run.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_HOSTS_SHOWN = 8 };

ws_run *ws_cli_open_run(const char *name, ws_depth depth, wattspan_error *error) {
    char *folder = ws_cli_find_run(name, NULL, error);
    ws_run *run = folder ? ws_run_open(folder, depth, error) : NULL;
    free(folder);
    return run;
}

static bool fail_unknown_host(const ws_run *run, const char *name, wattspan_error *error) {
    ws_names hosts = {0};
    ws_buffer list = {0};
    for (size_t i = 0; i < run->process_count; i++)
        ws_names_add(&hosts, run->processes[i]->header->host);
    for (size_t i = 0; i < WS_MIN(hosts.count, MOST_HOSTS_SHOWN); i++)
        ws_buffer_printf(&list, "%s%s", i ? ", " : "", hosts.texts[i]);
    ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "the run has no host '%s': it ran on %s%s", name,
                 ws_buffer_string(&list), hosts.count > MOST_HOSTS_SHOWN ? ", ..." : "");
    ws_buffer_free(&list);
    ws_names_free(&hosts);
    return false;
}

typedef struct named_log {
    const char *host;
    const char *path;
} named_log;

/* A file's own name may hold an equals sign. */
static bool split_word(const ws_run *run, const char *word, named_log *log, wattspan_error *error) {
    char host[256];
    size_t length = strcspn(word, "=/");
    *log = (named_log){.path = word};
    if (word[length] == '=' && length < sizeof host && access(word, F_OK) != 0) {
        snprintf(host, length + 1, "%s", word);
        *log = (named_log){ws_run_find_host(run, host), word + length + 1};
        return log->host || fail_unknown_host(run, host, error);
    }
    for (size_t i = 0; i < run->process_count; i++)
        if (strcmp(run->processes[i]->header->host, run->header.host) != 0)
            return true;
    log->host = run->header.host;
    return true;
}

static bool is_same_log(named_log a, named_log b) {
    return (!a.host || !b.host || strcmp(a.host, b.host) == 0) && ws_is_same_file(a.path, b.path);
}

static bool add_log(ws_run *run, named_log named, ws_log_arguments *arguments, ws_log_use use,
                    wattspan_error *error) {
    const ws_process *first = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if ((!named.host || strcmp(process->header->host, named.host) == 0) &&
            (!first || process->header->start_wall < first->header->start_wall))
            first = process;
    }
    const ws_process_record *header = first ? first->header : &run->header;
    char offset[32];
    int minutes = abs((int)header->utc_offset) / 60;
    snprintf(offset, sizeof offset, "%c%02d:%02d", header->utc_offset < 0 ? '-' : '+', minutes / 60,
             minutes % 60);
    arguments->options.default_tz = *header->zone ? header->zone : offset;
    arguments->options.run_start = header->start_wall;
    ws_log *log = ws_cli_read_log(arguments, named.path, error);
    arguments->options.default_tz = NULL;
    use.host = named.host;
    bool added = log && ws_run_add_log(run, log, use, error);
    ws_log_free(log);
    return added;
}

bool ws_cli_add_logs(ws_run *run, const char *const *words, size_t count,
                     ws_log_arguments *arguments, ws_log_use use, wattspan_error *error) {
    named_log *logs = calloc(count + 1, sizeof *logs);
    bool added = logs || ws_fail_memory(error);
    for (size_t i = 0; added && i < count; i++) {
        added = split_word(run, words[i], &logs[i], error);
        for (size_t before = 0; added && before < i; before++)
            if (is_same_log(logs[before], logs[i]))
                added = ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                                "%s is given twice, and would count twice", logs[i].path);
    }
    for (size_t i = 0; added && i < count; i++)
        added = add_log(run, logs[i], arguments, use, error);
    free(logs);
    return added;
}
