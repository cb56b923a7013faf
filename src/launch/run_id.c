#include "launch/run_id.h"

#include "support/clock.h"
#include "support/text.h"

#include <dirent.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { HALF_TAG = 4, TAG = 2 * HALF_TAG, SERIAL_BITS = 24, MAX_SERIAL = (1 << SERIAL_BITS) - 1 };

/* A hash of the last choice's tag and folder, above its serial number. */
static _Atomic uint64_t last_choice;

typedef struct search {
    const ws_run_candidate *candidate;
    const char *dir;
    char tag[TAG + 1];
    unsigned used;   /* this process has had the serials up to here */
    unsigned latest; /* the highest serial on disk */
    bool found;
    unsigned best_serial; /* 0 if it has another tag */
    ws_choice *best;
} search;

static uint64_t hash_text(const char *text) { return ws_hash(text, strlen(text)); }

static void put_half_tag(char *out, uint64_t hash) {
    hash = (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    for (int i = 0; i < HALF_TAG; i++, hash <<= 5)
        out[i] = "0123456789abcdefghjkmnpqrstvwxyz"[hash >> 59];
}

static void make_tag(const ws_launch *launch, char *tag) {
    uint64_t keys = hash_text(launch->shared_key);
    if (launch->rendezvous < WS_BY_UNIQUE_ID)
        keys = hash_text(launch->local_key) + (launch->by_script ? keys : 0);
    put_half_tag(tag, launch->job[0] ? hash_text(launch->job) : ~keys * 31);
    put_half_tag(tag + HALF_TAG, keys);
    tag[TAG] = 0;
}

/* Finds the tag in `id` whose first half (the job's) equals ours, and the serial number after it.
 */
static const char *find_tag(const char *id, const char *tag, unsigned *serial) {
    for (const char *dash = strchr(id, '-'); dash; dash = strchr(dash + 1, '-')) {
        if (strcspn(dash + 1, "-") != TAG || strncmp(dash + 1, tag, HALF_TAG) != 0)
            continue;
        const char *rest = dash + 1 + TAG;
        char *end = NULL;
        unsigned long number = *rest ? strtoul(rest + 1, &end, 10) : 1;
        *serial = (unsigned)number;
        if ((!end || !*end) && number > 0 && number < MAX_SERIAL)
            return dash + 1;
    }
    return NULL;
}

/* Whether the folder's last file was created well before this launch. It saves reading the headers
 * of all the old runs that had the same id or port. */
static bool predates_launch(const ws_launch *launch, const char *folder) {
    enum { MARGIN_SECONDS = 60 };
    struct stat status;
    int64_t launched = ws_ancestor_start_wall(launch->ancestry.at[launch->depth]) / WS_SECOND;
    return !ws_requeues(launch->restart) && launch->rendezvous == WS_BY_REUSABLE_ID &&
           stat(folder, &status) == 0 && status.st_mtim.tv_sec < launched - MARGIN_SECONDS;
}

static bool is_better(const search *state, const ws_membership_result *result, unsigned serial) {
    const ws_membership_result *best = &state->best->result;
    if (!state->found || result->membership == WS_IS_CHILD)
        return true;
    if (best->membership == WS_IS_CHILD)
        return false;
    if (result->similarity != best->similarity)
        return result->similarity > best->similarity;
    if (serial && state->best_serial)
        return serial < state->best_serial;
    return result->start_wall < best->start_wall;
}

/* `serial` is 0 for a run of the same job under other keys. */
static void consider(search *state, const char *id, unsigned serial) {
    char folder[PATH_MAX + 256];
    snprintf(folder, sizeof folder, "%s/%s", state->dir, id);
    if ((serial < state->latest || !serial) && predates_launch(state->candidate->launch, folder))
        return;
    ws_membership_result result = ws_check_membership(state->candidate, folder, false);
    bool empty = result.start_wall == INT64_MAX;
    if ((result.membership > WS_CONTINUES && result.membership != WS_IS_CHILD) ||
        (empty && !serial) || !is_better(state, &result, serial))
        return;
    state->found = true;
    state->best_serial = serial;
    state->best->result = result;
    snprintf(state->best->id, sizeof state->best->id, "%s", id);
}

static void look_on_disk(search *state) {
    const ws_launch *launch = state->candidate->launch;
    bool may_have_moved = launch->job[0] && (launch->restart || launch->elastic);
    DIR *directory = opendir(state->dir);
    if (!directory)
        return;
    ws_buffer ids = {0};
    unsigned serial;
    for (struct dirent *entry; (entry = readdir(directory));) {
        const char *tag = find_tag(entry->d_name, state->tag, &serial);
        bool ours = tag && strncmp(tag, state->tag, TAG) == 0;
        if (ours)
            state->latest = WS_MAX(state->latest, serial);
        if (ours ? serial > state->used : tag && may_have_moved)
            ws_buffer_append(&ids, entry->d_name, strlen(entry->d_name) + 1);
    }
    closedir(directory);
    for (size_t at = 0; at < ids.size;) {
        const char *id = (const char *)ids.data + at;
        const char *tag = find_tag(id, state->tag, &serial);
        consider(state, id, tag && strncmp(tag, state->tag, TAG) == 0 ? serial : 0);
        at += strlen(id) + 1;
    }
    ws_buffer_free(&ids);
}

static void name_new_run(const search *state, unsigned serial) {
    const ws_launch *launch = state->candidate->launch;
    int64_t wall = launch->rendezvous == WS_ALONE
                       ? state->candidate->header->start_wall
                       : ws_ancestor_start_wall(launch->ancestry.at[launch->depth]);
    time_t seconds = (time_t)(wall / WS_SECOND);
    struct tm utc;
    char when[32];
    char number[16] = "";
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", gmtime_r(&seconds, &utc));
    if (serial > 1)
        snprintf(number, sizeof number, "-%u", serial);
    snprintf(state->best->id, sizeof state->best->id, "%s-%s%s",
             launch->label[0] ? launch->label : when, state->tag, number);
    state->best->result = (ws_membership_result){.membership = WS_JOINS};
}

void ws_choose_run(const ws_run_candidate *candidate, const char *dir, ws_choice *choice) {
    const ws_launch *launch = candidate->launch;
    search state = {.candidate = candidate, .dir = dir, .best = choice};
    make_tag(launch, state.tag);
    uint64_t owner = (hash_text(state.tag) + hash_text(dir ? dir : "") +
                      (uint64_t)launch->ancestry.at[0].pid * 31 + (uint64_t)launch->rank)
                     << SERIAL_BITS;
    uint64_t last = atomic_load(&last_choice);
    if ((last ^ owner) <= MAX_SERIAL)
        state.used = (unsigned)(last & MAX_SERIAL);
    if (dir && (launch->rendezvous != WS_ALONE || launch->restart))
        look_on_disk(&state);
    unsigned serial =
        state.found ? WS_MAX(state.best_serial, state.used) : WS_MAX(state.latest, state.used) + 1;
    if (!state.found)
        name_new_run(&state, serial);
    choice->is_new = !state.found;
    choice->memo = owner | (serial & MAX_SERIAL);
}

void ws_remember_choice(const ws_choice *choice) { atomic_store(&last_choice, choice->memo); }
