#include "launch/run_membership.h"

#include "support/clock.h"

#include <stdlib.h>

static bool same(const char *left, const char *right) { return strcmp(left, right) == 0; }

bool ws_same_launch(const ws_launch *launch, const ws_process_record *other) {
    if (launch->rendezvous >= WS_BY_UNIQUE_ID)
        return same(launch->shared_key, other->shared_key);
    return same(launch->local_key, other->local_key) &&
           (!launch->by_script || same(launch->shared_key, other->shared_key));
}

static bool same_job(const ws_launch *launch, const ws_process_record *other) {
    size_t length = strlen(launch->job);
    return length && strncmp(launch->job, other->shared_key, length) == 0 &&
           (other->shared_key[length] == ' ' || !other->shared_key[length]);
}

bool ws_ended_before(const ws_launch *launch, const ws_rank_file *file, size_t depth) {
    ws_ancestor ancestor = launch->ancestry.at[depth];
    return ancestor.started &&
           ws_rank_file_ended_before(file, &launch->host, ws_ancestor_start_wall(ancestor));
}

/* The process that the launcher started for this rank: this one, or a script around it. */
static size_t task_depth(const ws_launch *launch) { return launch->depth ? launch->depth - 1 : 0; }

int ws_find_ancestor(const ws_launch *launch, const ws_process_record *other) {
    for (size_t i = 0; same(launch->host.pid_space, other->pid_space) && i < launch->ancestry.count;
         i++)
        if ((uint64_t)launch->ancestry.at[i].pid == other->pid &&
            launch->ancestry.at[i].started == other->pid_started)
            return (int)i;
    return -1;
}

static bool is_of_this_task(const ws_launch *launch, const ws_process_record *other) {
    return same(launch->local_key, other->local_key) && other->restart == launch->restart &&
           other->rank == (uint64_t)launch->rank && task_depth(launch) > 0 &&
           other->pid_started >= launch->ancestry.at[task_depth(launch)].started;
}

static bool is_earlier_attempt(const ws_launch *launch, const ws_rank_file *file, bool named) {
    const ws_process_record *other = &file->header->process;
    if (same_job(launch, other) && ws_requeues(launch->restart) > ws_requeues(other->restart))
        return true;
    if (!launch->elastic || ws_process_liveness(&launch->host, other) == WS_ALIVE)
        return false;
    bool same_agent = same(launch->local_key, other->local_key);
    if (same_agent && launch->restart > other->restart)
        return true;
    /* An agent counts only the restarts that its own workers caused, and ranks move among hosts. */
    bool regrouped = other->world_size != (uint64_t)launch->world_size ||
                     (!launch->one_host && !ws_rank_file_finished(file));
    if (same_agent)
        return regrouped;
    return launch->rendezvous == WS_BY_REUSABLE_ID &&
           (named ? same_job(launch, other) : ws_same_launch(launch, other)) &&
           (regrouped || launch->restart > other->restart) &&
           !ws_ended_before(launch, file, launch->depth);
}

static ws_membership check_taken_slot(const ws_launch *launch, const ws_rank_file *file,
                                      bool named) {
    const ws_process_record *other = &file->header->process;
    int depth = ws_find_ancestor(launch, other);
    if (depth > 0)
        return (size_t)depth < launch->depth ? WS_IS_CHILD : WS_IS_LAUNCHED;
    if (depth == 0 || is_of_this_task(launch, other))
        return WS_ALREADY_JOINED;
    return is_earlier_attempt(launch, file, named) ? WS_CONTINUES : WS_FOREIGN;
}

static bool sizes_clash(const ws_launch *launch, const ws_process_record *other) {
    /* Lightning's first process may have begun before it knew of the others. */
    bool grew = other->world_size == 1 && same(launch->local_key, other->local_key);
    return launch->world_size && other->world_size && !launch->elastic && !grew &&
           other->world_size != (uint64_t)launch->world_size;
}

/* Ranks that a script starts one after another are still one job, so long as each finishes. */
static bool is_over(const ws_launch *launch, const ws_rank_file *file) {
    if (launch->rendezvous == WS_BY_REUSABLE_ID && ws_ended_before(launch, file, launch->depth))
        return true;
    if (!launch->by_script || !ws_ended_before(launch, file, task_depth(launch)))
        return false;
    /* A forked rank can be done before the next is forked. */
    enum { TICKS_TO_START_ALL = 20 };
    uint64_t later = file->header->process.pid_started + TICKS_TO_START_ALL;
    return !ws_rank_file_finished(file) ||
           (launch->ancestry.at[0].started > later &&
            ws_has_sibling(&launch->ancestry, task_depth(launch), later));
}

static bool admits_by_name(const ws_launch *launch, const ws_rank_file *file) {
    const ws_process_record *other = &file->header->process;
    if (ws_same_launch(launch, other))
        return true;
    if (launch->one_host && !launch->by_script && same(launch->host.pid_space, other->pid_space))
        return false;
    return same(launch->shared_key, other->shared_key) ||
           !ws_ended_before(launch, file, launch->depth);
}

static ws_membership check_free_slot(const ws_launch *launch, const ws_rank_file *file,
                                     bool named) {
    const ws_process_record *other = &file->header->process;
    if (other->world_size == 1 && !ws_same_launch(launch, other) &&
        ws_find_ancestor(launch, other) > 0)
        return WS_IS_LAUNCHED;
    bool fits = launch->rendezvous != WS_ALONE && !sizes_clash(launch, other) &&
                (named ? admits_by_name(launch, file)
                       : ws_same_launch(launch, other) && !is_over(launch, file));
    if (fits && ws_requeues(launch->restart) == ws_requeues(other->restart))
        return WS_JOINS;
    return is_earlier_attempt(launch, file, named) ? WS_CONTINUES : WS_FOREIGN;
}

static int similarity(const ws_process_record *ours, const ws_process_record *other) {
    bool same_settings =
        same(ours->run_name, other->run_name) && same(ours->config_json, other->config_json);
    return 2 * same_settings + same(ours->shared_key, other->shared_key);
}

ws_membership_result ws_check_membership(const ws_run_candidate *candidate, const char *folder,
                                         bool named) {
    const ws_launch *launch = candidate->launch;
    ws_rank_slot slot = {folder, candidate->kind, launch->rank};
    ws_membership_result result = {.files = launch->rank_unknown ? 0 : ws_slot_file_count(slot),
                                   .similarity = 1,
                                   .start_wall = INT64_MAX};
    ws_rank_file file = {0};
    for (unsigned count = result.files; count > 0 && !file.header; count--)
        ws_slot_file_read(slot, count - 1, &file);
    if (!result.files)
        ws_any_rank_file(folder, candidate->kind, &file);
    if (!file.header) {
        result.membership = result.files ? WS_FOREIGN : WS_JOINS;
        return result;
    }
    const ws_process_record *other = &file.header->process;
    result.membership = result.files ? check_taken_slot(launch, &file, named)
                                     : check_free_slot(launch, &file, named);
    result.start_wall = other->start_wall;
    if (result.membership == WS_CONTINUES) {
        result.similarity = similarity(candidate->header, other);
        if (!named && !same(candidate->header->project, other->project))
            result.membership = WS_FOREIGN;
    }
    free(file.header);
    return result;
}
