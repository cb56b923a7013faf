#include "launch/belonging.h"

#include "support/clock.h"

#include <stdlib.h>

static bool same(const char *left, const char *right) { return strcmp(left, right) == 0; }

bool ws_same_launch(const ws_launch *launch, const ws_process_record *other) {
    if (launch->agreement >= WS_BY_UNIQUE_ID)
        return same(launch->shared_key, other->shared_key);
    return same(launch->local_key, other->local_key) &&
           (!launch->by_script || same(launch->shared_key, other->shared_key));
}

static bool same_job(const ws_launch *launch, const ws_process_record *other) {
    size_t length = strlen(launch->job);
    return length && strncmp(launch->job, other->shared_key, length) == 0 &&
           (other->shared_key[length] == ' ' || !other->shared_key[length]);
}

bool ws_ended_before(const ws_launch *launch, const ws_member *member, size_t depth) {
    ws_ancestor ancestor = launch->ancestry.at[depth];
    return ancestor.started &&
           ws_member_ended_before(member, &launch->host, ws_ancestor_start_wall(ancestor));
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

static bool is_earlier_attempt(const ws_launch *launch, const ws_member *member, bool named) {
    const ws_process_record *other = &member->header->process;
    if (same_job(launch, other) && ws_requeues(launch->restart) > ws_requeues(other->restart))
        return true;
    if (!launch->elastic || ws_process_liveness(&launch->host, other) == WS_ALIVE)
        return false;
    bool same_agent = same(launch->local_key, other->local_key);
    if (same_agent && launch->restart > other->restart)
        return true;
    /* An agent counts only the restarts that its own workers caused, and ranks move among hosts. */
    bool regrouped = other->world_size != (uint64_t)launch->world_size ||
                     (!launch->one_host && !ws_member_finished(member));
    if (same_agent)
        return regrouped;
    return launch->agreement == WS_BY_REUSABLE_ID &&
           (named ? same_job(launch, other) : ws_same_launch(launch, other)) &&
           (regrouped || launch->restart > other->restart) &&
           !ws_ended_before(launch, member, launch->depth);
}

static ws_verdict judge_taken(const ws_launch *launch, const ws_member *member, bool named) {
    const ws_process_record *other = &member->header->process;
    int depth = ws_find_ancestor(launch, other);
    if (depth > 0)
        return (size_t)depth < launch->depth ? WS_IS_CHILD : WS_IS_LAUNCHED;
    if (depth == 0 || is_of_this_task(launch, other))
        return WS_HAS_BEEN;
    return is_earlier_attempt(launch, member, named) ? WS_CONTINUES : WS_FOREIGN;
}

static bool sizes_clash(const ws_launch *launch, const ws_process_record *other) {
    /* Lightning's first process may have begun before it knew of the others. */
    bool grew = other->world_size == 1 && same(launch->local_key, other->local_key);
    return launch->world_size && other->world_size && !launch->elastic && !grew &&
           other->world_size != (uint64_t)launch->world_size;
}

/* Ranks that a script starts one after another are still one job, so long as each finishes. */
static bool is_over(const ws_launch *launch, const ws_member *member) {
    if (launch->agreement == WS_BY_REUSABLE_ID && ws_ended_before(launch, member, launch->depth))
        return true;
    if (!launch->by_script || !ws_ended_before(launch, member, task_depth(launch)))
        return false;
    /* A forked rank can be done before the next is forked. */
    enum { TICKS_TO_START_ALL = 20 };
    uint64_t later = member->header->process.pid_started + TICKS_TO_START_ALL;
    return !ws_member_finished(member) ||
           (launch->ancestry.at[0].started > later &&
            ws_has_sibling(&launch->ancestry, task_depth(launch), later));
}

static bool admits_by_name(const ws_launch *launch, const ws_member *member) {
    const ws_process_record *other = &member->header->process;
    if (ws_same_launch(launch, other))
        return true;
    if (launch->one_host && !launch->by_script && same(launch->host.pid_space, other->pid_space))
        return false;
    return same(launch->shared_key, other->shared_key) ||
           !ws_ended_before(launch, member, launch->depth);
}

static ws_verdict judge_free(const ws_launch *launch, const ws_member *member, bool named) {
    const ws_process_record *other = &member->header->process;
    if (other->world_size == 1 && !ws_same_launch(launch, other) &&
        ws_find_ancestor(launch, other) > 0)
        return WS_IS_LAUNCHED;
    bool fits = launch->agreement != WS_ALONE && !sizes_clash(launch, other) &&
                (named ? admits_by_name(launch, member)
                       : ws_same_launch(launch, other) && !is_over(launch, member));
    if (fits && ws_requeues(launch->restart) == ws_requeues(other->restart))
        return WS_JOINS;
    return is_earlier_attempt(launch, member, named) ? WS_CONTINUES : WS_FOREIGN;
}

static int likeness(const ws_process_record *ours, const ws_process_record *other) {
    bool same_settings =
        same(ours->run_name, other->run_name) && same(ours->config_json, other->config_json);
    return 2 * same_settings + same(ours->shared_key, other->shared_key);
}

ws_judgement ws_judge(const ws_applicant *applicant, const char *folder, bool named) {
    const ws_launch *launch = applicant->launch;
    ws_seat seat = {folder, applicant->kind, launch->rank};
    ws_judgement judgement = {.files = launch->rank_unknown ? 0 : ws_seat_count(seat),
                              .likeness = 1,
                              .start_wall = INT64_MAX};
    ws_member member = {0};
    for (unsigned count = judgement.files; count > 0 && !member.header; count--)
        ws_seat_read(seat, count - 1, &member);
    if (!judgement.files)
        ws_any_member(folder, applicant->kind, &member);
    if (!member.header) {
        judgement.verdict = judgement.files ? WS_FOREIGN : WS_JOINS;
        return judgement;
    }
    const ws_process_record *other = &member.header->process;
    judgement.verdict =
        judgement.files ? judge_taken(launch, &member, named) : judge_free(launch, &member, named);
    judgement.start_wall = other->start_wall;
    if (judgement.verdict == WS_CONTINUES) {
        judgement.likeness = likeness(applicant->header, other);
        if (!named && !same(applicant->header->project, other->project))
            judgement.verdict = WS_FOREIGN;
    }
    free(member.header);
    return judgement;
}
