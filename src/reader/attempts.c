#include "reader/attempts.h"

#include "reader/resumed_steps.h"
#include "support/clock.h"

#include <math.h>
#include <stdlib.h>

typedef struct interval {
    int64_t from;
    int64_t to;
} interval;

static const interval never = {INT64_MAX, INT64_MIN};

static interval life_of(const ws_process *process) {
    return (interval){ws_process_origin(process), ws_process_origin(process) + process->end};
}

static interval hull(interval a, interval b) {
    return (interval){WS_MIN(a.from, b.from), WS_MAX(a.to, b.to)};
}

static bool overlap(interval a, interval b) { return a.from <= b.to && b.from <= a.to; }

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_start(const void *left, const void *right) {
    const ws_process *a = *(ws_process *const *)left;
    const ws_process *b = *(ws_process *const *)right;
    int order = ORDER(a->header->start_wall, b->header->start_wall);
    return order ? order : ORDER(a->index, b->index);
}

/* Wrappers come last. */
static int by_rank(const void *left, const void *right) {
    const ws_process *a = *(ws_process *const *)left;
    const ws_process *b = *(ws_process *const *)right;
    int order = ORDER((uint64_t)a->rank, (uint64_t)b->rank);
    order = order ? order : ORDER(a->attempt, b->attempt);
    return order ? order : by_start(left, right);
}

static int by_from(const void *left, const void *right) {
    return ORDER(((const interval *)left)->from, ((const interval *)right)->from);
}

/* Where no process called init as a rank, the wrappers are the run; failing those, the helpers. */
static void find_ranks(ws_run *run) {
    unsigned roles = 0;
    for (size_t i = 0; i < run->process_count; i++)
        roles |= 1U << run->processes[i]->header->role;
    ws_role leading = roles & 1U << WS_ROLE_WRAPPER ? WS_ROLE_WRAPPER : WS_ROLE_HELPER;
    if (roles & 1U << WS_ROLE_RANK)
        leading = WS_ROLE_RANK;
    for (size_t i = 0; i < run->process_count; i++) {
        ws_process *process = run->processes[i];
        process->is_rank = process->header->role == leading;
        bool wraps = !process->is_rank && process->header->role == WS_ROLE_WRAPPER;
        process->rank = wraps ? -1 : (int64_t)process->header->rank;
        process->attempt = 0;
        process->skew = 0;
    }
}

typedef struct attempt {
    const ws_process_record *launch;
    interval life;
} attempt;

/* All but `hosts` are as long as the run has processes. */
typedef struct layout {
    attempt *attempts;
    uint32_t *least_attempt; /* by process: after that of its rank's process before */
    ws_process **next_of_rank;
    ws_names hosts;
    uint32_t *host_of;
    uint32_t *host_attempt;
    interval *host_life;
} layout;

static bool same_launch(const ws_process_record *a, const ws_process_record *b) {
    bool outgrown = a->world_size > 1 && b->world_size > 1 && a->world_size != b->world_size;
    /* Requeues, in the high half, are counted alike everywhere; restarts by each agent. */
    int ignored = strcmp(a->local_key, b->local_key) == 0 ? 0 : 32;
    return a->restart >> ignored == b->restart >> ignored &&
           strcmp(a->shared_key, b->shared_key) == 0 && !outgrown;
}

/* Times only break ties, as this host's clock may be off. */
static uint32_t choose_attempt(const layout *plan, uint32_t count, uint32_t least,
                               const ws_process *process) {
    uint32_t chosen = count;
    for (uint32_t i = least; i < count; i++) {
        if (!same_launch(plan->attempts[i].launch, process->header))
            continue;
        if (overlap(plan->attempts[i].life, life_of(process)))
            return i;
        chosen = WS_MIN(chosen, i);
    }
    if (chosen == count && least < count &&
        process->header->start_wall < plan->attempts[count - 1].life.to)
        return count - 1;
    return chosen;
}

static void place_rank(ws_run *run, layout *plan, ws_process *process) {
    uint32_t *on_host = &plan->host_attempt[plan->host_of[process->index]];
    uint32_t least = WS_MAX(plan->least_attempt[process->index], *on_host);
    process->attempt = *on_host = choose_attempt(plan, run->attempt_count, least, process);
    if (process->attempt == run->attempt_count)
        plan->attempts[run->attempt_count++] = (attempt){process->header, never};
    attempt *joined = &plan->attempts[process->attempt];
    joined->life = hull(joined->life, life_of(process));
    if (plan->next_of_rank[process->index])
        plan->least_attempt[plan->next_of_rank[process->index]->index] = process->attempt + 1;
}

static void number_attempts(ws_run *run, layout *plan) {
    qsort(run->processes, run->process_count, sizeof *run->processes, by_rank);
    const ws_process *before = NULL;
    for (size_t i = 0; i < run->process_count; i++) {
        ws_process *process = run->processes[i];
        if (process->is_rank && before && before->rank == process->rank)
            plan->next_of_rank[before->index] = process;
        before = process->is_rank ? process : before;
    }
    qsort(run->processes, run->process_count, sizeof *run->processes, by_start);
    run->attempt_count = 0;
    for (size_t i = 0; i < run->process_count; i++)
        if (run->processes[i]->is_rank)
            place_rank(run, plan, run->processes[i]);
    for (size_t i = 0; i < run->process_count; i++) {
        ws_process *other = run->processes[i];
        int64_t joined = other->rank < 0 ? life_of(other).to : life_of(other).from;
        while (!other->is_rank && other->attempt + 1 < run->attempt_count &&
               plan->attempts[other->attempt + 1].life.from <= joined)
            other->attempt++;
    }
    qsort(run->processes, run->process_count, sizeof *run->processes, by_rank);
}

/* The ranks of an attempt run together. So a host's clock is off if its ranks never meet the first
 * host's, or if they both start and end over a second apart, by nearly the same. */
static int64_t skew_between(interval first, interval host) {
    int64_t at_start = host.from - first.from;
    int64_t at_end = host.to - first.to;
    bool alike = llabs((host.to - host.from) - (first.to - first.from)) < llabs(at_end) / 4;
    if (overlap(first, host) && !(alike && llabs(at_end) > WS_SECOND))
        return 0;
    return WS_MAX(WS_MIN(alike ? at_end : at_start, WS_LONGEST_RUN), -WS_LONGEST_RUN);
}

static void find_skews(ws_run *run, layout *plan, uint32_t number) {
    const interval *first = NULL;
    for (size_t host = 0; host < plan->hosts.count; host++)
        plan->host_life[host] = never;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        interval *life = &plan->host_life[plan->host_of[process->index]];
        if (process->attempt == number && process->is_rank) {
            *life = hull(*life, life_of(process));
            first = first ? first : life;
        }
    }
    for (size_t i = 0; first && i < run->process_count; i++) {
        ws_process *process = run->processes[i];
        interval life = plan->host_life[plan->host_of[process->index]];
        if (process->attempt == number && life.from <= life.to)
            process->skew = skew_between(*first, life);
    }
}

static bool lay_out(ws_run *run) {
    size_t count = run->process_count;
    if (count == 0)
        return false;
    layout plan = {.attempts = calloc(count, sizeof *plan.attempts),
                   .least_attempt = calloc(count, sizeof *plan.least_attempt),
                   .next_of_rank = calloc(count, sizeof *plan.next_of_rank),
                   .host_of = calloc(count, sizeof *plan.host_of),
                   .host_attempt = calloc(count, sizeof *plan.host_attempt),
                   .host_life = calloc(count, sizeof *plan.host_life)};
    void *blocks[] = {plan.attempts, plan.least_attempt, plan.next_of_rank,
                      plan.host_of,  plan.host_attempt,  plan.host_life};
    bool ok = plan.attempts && plan.least_attempt && plan.next_of_rank && plan.host_of &&
              plan.host_attempt && plan.host_life;
    for (size_t i = 0; ok && i < count; i++) {
        const ws_process *process = run->processes[i];
        plan.host_of[process->index] = ws_names_add(&plan.hosts, process->header->host);
        ok = plan.host_of[process->index] != WS_NO_NAME;
    }
    if (ok)
        number_attempts(run, &plan);
    for (uint32_t i = 0; ok && plan.hosts.count > 1 && i < run->attempt_count; i++)
        find_skews(run, &plan, i);
    for (size_t i = 0; i < WS_COUNT(blocks); i++)
        free(blocks[i]);
    ws_names_free(&plan.hosts);
    return ok;
}

/* NAN if out of memory. */
static double seconds_alive(const ws_run *run, bool ranks_only) {
    interval *lives = calloc(run->process_count + 1, sizeof *lives);
    if (!lives)
        return NAN;
    size_t count = 0;
    for (size_t i = 0; i < run->process_count; i++)
        if (!ranks_only || run->processes[i]->is_rank)
            lives[count++] = life_of(run->processes[i]);
    qsort(lives, count, sizeof *lives, by_from);
    int64_t alive = 0;
    int64_t until = INT64_MIN;
    for (size_t i = 0; i < count; i++) {
        until = WS_MAX(until, lives[i].from);
        alive += WS_MAX(lives[i].to - until, 0);
        until = WS_MAX(until, lives[i].to);
    }
    free(lives);
    return (double)alive / 1e9;
}

/* Only a wrapper knows how the command ended after its ranks had finished. */
static ws_status status_of_run(const ws_run *run) {
    ws_status ranks = WS_STATUS_FINISHED;
    ws_status wrappers = WS_STATUS_FINISHED;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        if (process->attempt + 1 < run->attempt_count)
            continue;
        if (process->is_rank)
            ranks = WS_MAX(ranks, process->status);
        else if (process->rank < 0)
            wrappers = WS_MAX(wrappers, process->status);
    }
    return ranks == WS_STATUS_FINISHED ? wrappers : ranks;
}

static void inherit(const char **field, const char *earlier) {
    if (!**field || strcmp(*field, "{}") == 0 || strcmp(*field, "[]") == 0)
        *field = *earlier ? earlier : *field;
}

static void choose_header(ws_run *run) {
    for (size_t i = run->process_count; i-- > 0;)
        if (run->processes[i]->is_rank && run->processes[i]->attempt + 1 == run->attempt_count)
            run->header = *run->processes[i]->header;
    for (size_t i = run->process_count; i-- > 0;) {
        const ws_process_record *earlier = run->processes[i]->header;
        if (!run->processes[i]->is_rank || earlier->rank != run->header.rank)
            continue;
        inherit(&run->header.run_name, earlier->run_name);
        inherit(&run->header.config_json, earlier->config_json);
        inherit(&run->header.tags_json, earlier->tags_json);
        inherit(&run->header.notes, earlier->notes);
    }
}

bool ws_settle_attempts(ws_run *run) {
    find_ranks(run);
    if (!lay_out(run))
        return false;
    interval life = never;
    int64_t last_rank = -1;
    run->rank_count = 0;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        life = hull(life, life_of(process));
        life.to = WS_MAX(life.to, ws_wall_time(process, process->end));
        if (!process->is_rank)
            continue;
        run->rank_count += process->rank != last_rank;
        last_rank = process->rank;
    }
    run->start_wall = life.from;
    run->end_wall = life.to;
    run->status = status_of_run(run);
    choose_header(run);
    ws_find_inherited_steps(run);
    run->seconds = seconds_alive(run, false);
    run->rank_seconds = seconds_alive(run, true);
    return !isnan(run->seconds) && !isnan(run->rank_seconds);
}
