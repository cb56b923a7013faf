#include "launch/header.h"

#include "format/frame.h"
#include "format/limits.h"
#include "launch/run_membership.h"
#include "store/folder.h"
#include "support/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void ws_claim_warn(ws_claim *claim, const char *format, ...) {
    char sentence[sizeof claim->warning];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    size_t used = strlen(claim->warning);
    if (!strstr(claim->warning, sentence))
        snprintf(claim->warning + used, sizeof claim->warning - used, "%s%s", used ? "; " : "",
                 sentence);
}

static const char *or_empty(const char *text) { return text ? text : ""; }

static const char *within_limit(const char *argument, const char *text, ws_claim *claim) {
    if (strlen(or_empty(text)) <= WS_MAX_CONFIG_BYTES)
        return or_empty(text);
    ws_claim_warn(claim, "%s is over %d bytes, and is not stored", argument, WS_MAX_CONFIG_BYTES);
    return "";
}

/* Empty where the zone has no IANA name: readers then use the offset. */
static void read_zone_name(char *zone, size_t size) {
    char path[PATH_MAX] = "";
    const char *name = getenv("TZ");
    if (name && *name == ':')
        name++;
    if (!name || strcmp(name, "/etc/localtime") == 0)
        name = readlink("/etc/localtime", path, sizeof path - 1) > 0 ? path : "";
    const char *in_database = strstr(name, "zoneinfo/");
    if (in_database) {
        name = in_database + strlen("zoneinfo/");
    } else {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s/%s",
                 ws_env("TZDIR") ? ws_env("TZDIR") : "/usr/share/zoneinfo", name);
        if (*name == '/' || access(file, R_OK) != 0)
            name = "";
    }
    snprintf(zone, size, "%s", name);
}

static int64_t utc_offset(int64_t wall) {
    time_t seconds = (time_t)(wall / WS_SECOND);
    struct tm local;
    tzset();
    return localtime_r(&seconds, &local) ? local.tm_gmtoff : 0;
}

void ws_header_begin(ws_header *header, const char *project, const wattspan_options *options,
                     ws_role role, ws_claim *claim) {
    *header = (ws_header){.process = {
                              .version = WS_FORMAT_VERSION,
                              .project = project ? project : program_invocation_short_name,
                              .run_name = or_empty(options->run_name),
                              .job = or_empty(options->job),
                              .role = options->job ? WS_ROLE_HELPER : role,
                              .start_wall = claim->start.wall,
                              .utc_offset = utc_offset(claim->start.wall),
                              .zone = header->zone,
                              .energy = (uint64_t)options->energy,
                              .timing_prefix = or_empty(options->timing_prefix),
                              .system_prefix = or_empty(options->system_prefix),
                              .config_json = within_limit("config", options->config_json, claim),
                              .tags_json = within_limit("tags", options->tags_json, claim),
                              .notes = within_limit("notes", options->notes, claim),
                          }};
    read_zone_name(header->zone, sizeof header->zone);
}

void ws_header_set_launch(ws_header *header, const ws_launch *launch) {
    ws_process_record *process = &header->process;
    process->rank = (uint64_t)launch->rank;
    process->world_size = (uint64_t)launch->world_size;
    process->shared_key = launch->shared_key;
    process->local_key = launch->local_key;
    process->restart = launch->restart;
    process->host = launch->host.name;
    process->pid_space = launch->host.pid_space;
    process->pid = (uint64_t)launch->ancestry.at[0].pid;
    process->pid_started = launch->ancestry.at[0].started;
}

static void keep_prefix(const char *argument, const char **prefix, const char *stored,
                        ws_claim *claim) {
    if (**prefix && *stored && strcmp(*prefix, stored) != 0)
        ws_claim_warn(claim, "%s='%s' is ignored, as the run already has '%s'", argument, *prefix,
                      stored);
    if (*stored)
        *prefix = stored;
}

static void keep_unless_given(const char **setting, const char *stored) {
    if (!**setting)
        *setting = stored;
}

static bool is_this_attempt(const ws_launch *launch, const ws_rank_file *file) {
    const ws_process_record *other = &file->header->process;
    return ws_requeues(other->restart) == ws_requeues(launch->restart) &&
           (other->world_size == (uint64_t)launch->world_size ||
            !ws_ended_before(launch, file, 0)) &&
           (ws_same_launch(launch, other) || !ws_ended_before(launch, file, launch->depth));
}

/* Every rank carries on from rank 0's counter, since that rank stores the scalars. Rank 0 may
 * already have begun this attempt, and counted on. */
static int64_t last_step_count(const ws_launch *launch, ws_rank_slot own, bool is_helper) {
    ws_rank_slot slot = {own.folder, "rank", 0};
    unsigned own_files = ws_slot_file_count(own);
    unsigned count = ws_slot_file_count(slot);
    ws_rank_file file;
    if (!count && !is_helper) {
        slot = own;
        count = own_files;
    } else if (count > own_files && own.rank != 0 && !is_helper) {
        ws_slot_file_read(slot, count - 1, &file);
        count -= !file.header || is_this_attempt(launch, &file);
        free(file.header);
    }
    for (ws_pulse_record pulse; count > 0; count--) {
        ws_slot_file_path(slot, count - 1, &file);
        if (ws_read_last_pulse(file.path, &pulse))
            return pulse.next_step;
    }
    return 0;
}

void ws_header_inherit(ws_header *header, const ws_launch *launch, ws_rank_slot slot,
                       ws_claim *claim) {
    ws_process_record *process = &header->process;
    ws_rank_file file;
    if (process->role == WS_ROLE_WRAPPER || !ws_any_rank_file(slot.folder, "rank", &file))
        return;
    header->earlier = file.header;
    const ws_process_record *earlier = &file.header->process;
    keep_prefix("timing_prefix", &process->timing_prefix, earlier->timing_prefix, claim);
    keep_prefix("system_prefix", &process->system_prefix, earlier->system_prefix, claim);
    keep_unless_given(&process->run_name, earlier->run_name);
    keep_unless_given(&process->config_json, earlier->config_json);
    keep_unless_given(&process->tags_json, earlier->tags_json);
    keep_unless_given(&process->notes, earlier->notes);
    claim->next_step = last_step_count(launch, slot, process->role == WS_ROLE_HELPER);
}

bool ws_header_finish(ws_header *header, const char *run_id, ws_claim *claim) {
    header->process.run_id = run_id;
    keep_unless_given(&header->process.timing_prefix, "timing");
    keep_unless_given(&header->process.system_prefix, "system");
    claim->header =
        ws_record_copy(&(ws_record){.kind = WS_RECORD_PROCESS, .process = header->process});
    free(header->earlier);
    return claim->header != NULL;
}
