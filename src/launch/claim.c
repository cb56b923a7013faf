#include "launch/claim.h"

#include "format/frame.h"
#include "launch/header.h"
#include "launch/options.h"
#include "launch/run_id.h"
#include "launch/wrapper.h"
#include "store/create.h"
#include "store/folder.h"
#include "support/system.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A try fails only if another process created the file first, so a sound disk never gets here. */
enum { MAX_TRIES = 10000 };

typedef struct claim_state {
    const wattspan_options *options;
    ws_launch launch;
    ws_header header;
    char kind[WS_MAX_ID_BYTES + 8];
    char dir[PATH_MAX];
    char folder[PATH_MAX + 256];
    const char *id; /* that the user gave, or NULL */
    bool disabled;
    bool taken;
    ws_claim *claim;
} claim_state;

static ws_run_candidate candidate_of(const claim_state *state) {
    return (ws_run_candidate){&state->launch, &state->header.process, state->kind};
}

static ws_rank_slot slot_of(const claim_state *state) {
    return (ws_rank_slot){state->folder, state->kind, state->launch.rank};
}

static void set_folder(claim_state *state, const char *id) {
    snprintf(state->folder, sizeof state->folder, "%s/%s", state->dir, id);
}

/* Absolute, as the program may change its directory. */
static bool find_dir(claim_state *state, wattspan_error *error) {
    const char *dir = ws_runs_dir(state->options->dir);
    char base[PATH_MAX] = "";
    if (dir[0] != '/' && !getcwd(base, sizeof base))
        snprintf(base, sizeof base, "/proc/self/cwd");
    while (strncmp(dir, "./", 2) == 0 && dir[2] != '/')
        dir += 2;
    size_t length = (size_t)snprintf(state->dir, sizeof state->dir, "%s%s%s", base,
                                     base[0] && base[1] ? "/" : "", dir);
    if (length >= sizeof state->dir)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "dir is longer than %d bytes", PATH_MAX - 1);
    while (length > 0 && state->dir[length - 1] == '/')
        state->dir[--length] = 0;
    return true;
}

/* Creates the next file of this process's slot in the folder. False if another was quicker. */
static bool take_slot(claim_state *state, unsigned files) {
    ws_claim *claim = state->claim;
    ws_rank_slot slot = slot_of(state);
    ws_rank_file file;
    for (;; slot.rank--) {
        ws_slot_file_path(slot, files, &file);
        claim->descriptor = state->disabled ? -1 : ws_create_file(file.path);
        claim->disk_errno = state->disabled || claim->descriptor >= 0 ? 0 : errno;
        if (claim->disk_errno != EEXIST)
            break;
        if (!state->launch.rank_unknown || slot.rank == 0)
            return false;
    }
    state->launch.rank = slot.rank;
    claim->path = strdup(file.path);
    state->taken = true;
    return true;
}

static bool enter(claim_state *state, ws_membership_result result, bool inherits) {
    ws_header before = state->header;
    if (inherits && !state->disabled)
        ws_header_inherit(&state->header, &state->launch, slot_of(state), state->claim);
    if (take_slot(state, result.files))
        return true;
    free(state->header.earlier);
    state->header = before;
    state->claim->next_step = 0;
    return false;
}

static void leave_launch(claim_state *state) {
    ws_launch_leave(&state->launch);
    ws_header_set_launch(&state->header, &state->launch);
}

static void warn_of_rendezvous(claim_state *state, ws_rendezvous_warning warning) {
    if (warning == WS_NO_RENDEZVOUS_WARNING || state->disabled)
        return;
    ws_claim_warn(state->claim,
                  "the launcher gives ranks on different hosts no job id, so %s: to be sure of one "
                  "run, set WATTSPAN_RUN_ID to the same new id for all ranks",
                  warning == WS_MATCHED_BY_ADDRESS
                      ? "they are matched by MASTER_ADDR, MASTER_PORT and time"
                      : "each host records a run of its own");
}

static void enter_default_run(claim_state *state) {
    ws_choice choice = {0};
    for (int tries = 0; !state->taken && tries < MAX_TRIES; tries++) {
        ws_run_candidate candidate = candidate_of(state);
        ws_choose_run(&candidate, state->disabled ? NULL : state->dir, &choice);
        if (choice.result.membership == WS_IS_CHILD) {
            leave_launch(state);
            continue;
        }
        set_folder(state, choice.id);
        enter(state, choice.result,
              choice.result.membership == WS_CONTINUES || state->launch.restart);
        ws_remember_choice(&choice);
    }
    if (state->launch.warning != WS_MAYBE_APART || choice.is_new)
        warn_of_rendezvous(state, state->launch.warning);
}

/* Creates this process's file in state->folder, if it belongs in that run. */
static ws_membership try_folder(claim_state *state, bool named) {
    ws_run_candidate candidate = candidate_of(state);
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        ws_membership_result result = {.membership = WS_JOINS};
        if (!state->disabled)
            result = ws_check_membership(&candidate, state->folder, named);
        if (result.membership > WS_CONTINUES ||
            enter(state, result, result.membership == WS_CONTINUES || state->launch.restart))
            return result.membership;
    }
    return WS_FOREIGN;
}

static void enter_as_next_file(claim_state *state) {
    for (int tries = 0; !state->taken && tries < MAX_TRIES; tries++) {
        unsigned files = state->disabled ? 0 : ws_slot_file_count(slot_of(state));
        enter(state, (ws_membership_result){.files = files}, true);
    }
}

static bool has_run_files(const char *folder) {
    ws_paths paths = {0};
    ws_rank_file file;
    struct stat status;
    ws_slot_file_path((ws_rank_slot){folder, "rank", 0}, 0, &file);
    bool found = stat(file.path, &status) == 0 ||
                 (ws_list_folder(folder, WS_RUN_FILE_SUFFIX, &paths, NULL) && paths.count > 0);
    ws_paths_free(&paths);
    return found;
}

static bool add_to_run(claim_state *state, wattspan_error *error) {
    bool must = state->options->resume == WATTSPAN_RESUME_MUST;
    bool expected = must || (state->options->job && !state->options->resume);
    if (expected && !state->disabled && !has_run_files(state->folder)) {
        if (must)
            return ws_fail(error, WATTSPAN_NOT_FOUND,
                           "resume=\"must\", but there is no run '%s' in %s", state->id,
                           state->dir);
        ws_claim_warn(state->claim, "job='%s' adds to the run '%s', which is not yet in %s",
                      state->options->job, state->id, state->dir);
    }
    enter_as_next_file(state);
    return true;
}

/* Whether a process of that kind ("rank" or "wrapper") had ended before this launch began. The run
 * is then an earlier launch's. */
static bool has_ended_process(const claim_state *state, const char *kind) {
    ws_rank_file file;
    if (!ws_any_rank_file(state->folder, kind, &file))
        return false;
    const ws_launch *launch = &state->launch;
    bool ended = ws_requeues(launch->restart) == ws_requeues(file.header->process.restart) &&
                 ws_ended_before(launch, &file, launch->depth);
    free(file.header);
    return ended;
}

static bool fail_as_used(const claim_state *state, wattspan_error *error) {
    return ws_fail(
        error, WATTSPAN_EXISTS,
        "%s '%s' is already used by %s: pass %s to continue that run, or choose another id",
        state->options->run_id ? "run_id" : "WATTSPAN_RUN_ID", state->id, state->folder,
        state->header.process.role == WS_ROLE_WRAPPER ? "--resume" : "resume=\"auto\"");
}

/* Each host of a job may have a wrapper, and they know nothing of each other. */
static bool enter_as_wrapper(claim_state *state, wattspan_error *error) {
    if (has_ended_process(state, "wrapper") || has_ended_process(state, "rank"))
        return fail_as_used(state, error);
    enter_as_next_file(state);
    return true;
}

static bool enter_named_run(claim_state *state, wattspan_error *error) {
    set_folder(state, state->id);
    if (state->options->resume || state->options->job)
        return add_to_run(state, error);
    if (state->header.process.role == WS_ROLE_WRAPPER && !state->disabled)
        return enter_as_wrapper(state, error);
    if (!state->disabled && !state->launch.restart && has_ended_process(state, "wrapper"))
        return fail_as_used(state, error);
    /* The variable holds for a whole launch, so a rank's later runs are numbered after it. */
    for (int serial = 2; serial < MAX_TRIES; serial++) {
        ws_membership membership = try_folder(state, true);
        if (state->taken)
            return true;
        if (state->options->run_id || membership == WS_FOREIGN)
            break;
        if (membership == WS_IS_CHILD)
            leave_launch(state);
        if (membership != WS_ALREADY_JOINED) {
            enter_default_run(state);
            return true;
        }
        snprintf(state->folder, sizeof state->folder, "%s/%s-%d", state->dir, state->id, serial);
    }
    return fail_as_used(state, error);
}

/* As in `wattspan run -- torchrun --nnodes 2`, where the other host has another run. */
static bool wraps_one_host_of_several(const claim_state *state) {
    const ws_launch *launch = &state->launch;
    ws_rank_file wrapper;
    if (!launch->other_hosts || !(launch->elastic || launch->by_script) ||
        !ws_any_rank_file(state->folder, "wrapper", &wrapper))
        return false;
    const ws_process_record *process = &wrapper.header->process;
    bool alone = process->world_size == 1 && ws_find_ancestor(launch, process) > 0;
    free(wrapper.header);
    return alone;
}

/* Inside `wattspan run`, the first launch joins its run; any other is a run of its own beside it.
 */
static bool enter_wrapped_run(claim_state *state, const char *folder, wattspan_error *error) {
    snprintf(state->folder, sizeof state->folder, "%s", folder);
    state->id = strrchr(folder, '/') + 1;
    if (!state->options->dir)
        snprintf(state->dir, sizeof state->dir, "%.*s", (int)(state->id - 1 - folder), folder);
    if (state->options->job || state->options->resume == WATTSPAN_RESUME_MUST)
        return add_to_run(state, error);
    bool named = ws_env("WATTSPAN_RUN_ID") != NULL;
    if (named && state->options->resume)
        return add_to_run(state, error);
    if (try_folder(state, named) == WS_IS_CHILD)
        leave_launch(state);
    if (!state->taken)
        enter_default_run(state);
    else if (!named && wraps_one_host_of_several(state))
        warn_of_rendezvous(state, WS_HOSTS_APART);
    return true;
}

static bool enter_run(claim_state *state, wattspan_error *error) {
    const wattspan_options *options = state->options;
    bool inherits_id = !options->run_id && (options->job || !ws_env_flag("WATTSPAN_STANDALONE"));
    const char *wrapped = inherits_id ? ws_wrapper_folder() : NULL;
    if (wrapped && state->header.process.role != WS_ROLE_WRAPPER)
        return enter_wrapped_run(state, wrapped, error);
    state->id = inherits_id ? ws_env("WATTSPAN_RUN_ID") : options->run_id;
    if (state->id)
        return ws_check_run_id("WATTSPAN_RUN_ID", state->id, error) &&
               enter_named_run(state, error);
    if (options->job || options->resume == WATTSPAN_RESUME_MUST)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT, "%s needs the run_id of a run",
                       options->job ? "job" : "resume=\"must\"");
    enter_default_run(state);
    return true;
}

static int write_all(int descriptor, const ws_buffer *bytes) {
    for (size_t done = 0; done < bytes->size;) {
        ssize_t written = write(descriptor, bytes->data + done, bytes->size - done);
        if (written <= 0 && errno != EINTR)
            return written < 0 ? errno : EIO;
        done += (size_t)WS_MAX(written, 0);
    }
    return bytes->failed ? ENOMEM : 0;
}

/* If the header cannot be written the file is removed, and the writer creates it again later. */
static void write_header(ws_claim *claim) {
    ws_buffer frame = {0};
    size_t start = ws_frame_begin(&frame, WS_FRAME_HEADER, 0);
    ws_record_put(&frame, WS_RECORD_PROCESS, &claim->header->process);
    ws_frame_end(&frame, start);
    claim->disk_errno = write_all(claim->descriptor, &frame);
    ws_buffer_free(&frame);
    if (claim->disk_errno) {
        close(claim->descriptor);
        unlink(claim->path);
        claim->descriptor = -1;
    }
}

/* Ray Train runs its workers in a folder of its session, as in /tmp/ray/session_2026-03-14_... */
static void warn_of_temporary_dir(const claim_state *state) {
    if (state->launch.moves_workers && !state->disabled &&
        ws_runs_dir(state->options->dir)[0] != '/' && strstr(state->folder, "/session_"))
        ws_claim_warn(state->claim,
                      "Ray runs this worker in a temporary folder that other hosts do not share: "
                      "set WATTSPAN_DIR, or pass dir=, to an absolute path that all workers can "
                      "write to. This run is in %s",
                      state->folder);
}

static bool complete(claim_state *state, wattspan_error *error) {
    ws_claim *claim = state->claim;
    if (!state->taken)
        return ws_fail(error, WATTSPAN_EXISTS, "cannot find a free file name in %s", state->folder);
    if (state->launch.rank_unknown)
        ws_claim_warn(claim,
                      "Lightning does not tell this node's processes their ranks, so this one is "
                      "recorded as rank %d: pass rank= to init, or set LOCAL_WORLD_SIZE",
                      state->launch.rank);
    warn_of_temporary_dir(state);
    ws_header_set_launch(&state->header, &state->launch);
    claim->folder = strdup(state->folder);
    if (!ws_header_finish(&state->header, strrchr(state->folder, '/') + 1, claim) ||
        !claim->folder || !claim->path) {
        if (claim->descriptor >= 0)
            close(claim->descriptor);
        return ws_fail_memory(error);
    }
    if (claim->descriptor >= 0)
        write_header(claim);
    if (!state->disabled && state->header.process.role == WS_ROLE_RANK)
        ws_wrapper_add_sibling(claim->folder);
    return true;
}

bool ws_claim_run(const char *project, const wattspan_options *options, ws_role role,
                  ws_claim *claim, wattspan_error *error) {
    return ws_claim_run_since(0, project, options, role, claim, error);
}

bool ws_claim_run_since(int64_t age, const char *project, const wattspan_options *options,
                        ws_role role, ws_claim *claim, wattspan_error *error) {
    *claim = (ws_claim){.descriptor = -1};
    claim_state state = {
        .options = options, .disabled = ws_env_flag("WATTSPAN_DISABLE"), .claim = claim};
    if (!ws_check_options(project, options, error) || !find_dir(&state, error))
        return false;
    ws_clock_init();
    ws_clock_pair now = ws_clock_pair_now();
    age = WS_MIN(age, now.time - 1); /* the clock stands still while a machine sleeps */
    claim->start = (ws_clock_pair){now.time - age, now.wall - age};
    ws_launch_detect(options, &state.launch);
    ws_header_begin(&state.header, project, options, role, claim);
    if (options->energy == WATTSPAN_ENERGY_AUTO && !state.disabled)
        state.header.process.energy = (uint64_t)ws_wrapper_energy();
    ws_header_set_launch(&state.header, &state.launch);
    if (options->job)
        snprintf(state.kind, sizeof state.kind, "job-%s", options->job);
    else
        snprintf(state.kind, sizeof state.kind, role == WS_ROLE_WRAPPER ? "wrapper" : "rank");
    if (enter_run(&state, error) && complete(&state, error))
        return true;
    ws_claim_free(claim);
    return false;
}

void ws_claim_free(ws_claim *claim) {
    free(claim->folder);
    free(claim->path);
    free(claim->header);
    claim->folder = claim->path = NULL;
    claim->header = NULL;
}
