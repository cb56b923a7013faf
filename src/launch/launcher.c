#include "launch/launcher.h"

#include "format/limits.h"
#include "support/system.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum kind { TORCHRUN, LIGHTNING, PLAIN, OPEN_MPI, MPICH, SLURM, KINDS, PARENT } kind;

/* A launcher's variables. Of two that were set by the same process, the first here holds. */
static const struct variables {
    const char *rank;
    const char *world_size;
    const char *local_rank;
    const char *local_size;
    const char *sign; /* without which the others are not this launcher's */
} launchers[KINDS] = {
    [TORCHRUN] = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    [LIGHTNING] = {"LOCAL_RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK"},
    [PLAIN] = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK"},
    [OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                  "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
    [MPICH] = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_SIZE"},
    [SLURM] = {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_NTASKS_PER_NODE",
               "SLURM_JOB_ID"},
};

/* Numbers are -1 where they are not known. */
typedef struct sighting {
    kind kind;
    int rank;
    int world_size;
    int local_rank;
    int local_size;
    size_t depth;
} sighting;

static int64_t env_below(const char *name, int64_t limit) {
    const char *text = ws_env(name);
    char *end;
    int64_t number = text ? strtoll(text, &end, 10) : -1;
    return number >= 0 && number < limit && !*end ? number : -1;
}

static int env_count(const char *name) { return (int)env_below(name, WS_MAX_RANKS); }

static const char *env_text(const char *name) { return ws_env(name) ? ws_env(name) : ""; }

/* -1 in a batch script or an interactive shell, which are one process whatever NTASKS says. */
static int64_t slurm_step(void) {
    return env_below(ws_env("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID", 0xfffffff0);
}

static void correct(sighting *seen) {
    if (seen->kind == PLAIN && seen->local_size < 0)
        seen->local_size = env_count("LOCAL_SIZE"); /* DeepSpeed */
    if (seen->kind == SLURM) {
        seen->local_size = -1;
        if (env_count("SLURM_STEP_NUM_TASKS") > 0)
            seen->world_size = env_count("SLURM_STEP_NUM_TASKS");
        if (slurm_step() < 0)
            seen->rank = -1;
    }
    if (seen->kind == LIGHTNING && seen->rank < 0 && env_count("NODE_RANK") > 0 && !ws_env("RANK"))
        seen->rank = seen->local_rank = 0; /* a later node's parent, before it has launched */
}

static bool sight(kind which, const ws_ancestry *ancestry, sighting *seen) {
    const struct variables *names = &launchers[which];
    *seen = (sighting){which, env_count(names->rank), env_count(names->world_size),
                       env_count(names->local_rank), env_count(names->local_size)};
    correct(seen);
    if (!ws_env(names->sign) || seen->rank < 0 ||
        (seen->world_size >= 0 && seen->rank >= seen->world_size))
        return false;
    if (which == LIGHTNING && !ws_env(names->rank))
        return true;
    const char *const set[] = {names->rank, names->sign, names->world_size, NULL};
    seen->depth = ws_ancestry_setter(ancestry, set);
    return true;
}

/* Lightning's children inherit any RANK. Where one process set both, it was another launcher. */
static bool is_lightning(const sighting *seen, const ws_ancestry *ancestry) {
    const char *const rank[] = {"RANK", NULL};
    size_t rank_depth = ws_env("RANK") ? ws_ancestry_setter(ancestry, rank) : SIZE_MAX;
    /* Its DeepSpeed strategy sets RANK later, inside each process. */
    return rank_depth > seen->depth || (rank_depth == 0 && !ws_is_worker_process());
}

/* Scripts often copy the variables of srun or mpirun to the names that PyTorch reads. */
static bool is_copy(const sighting *inner, const sighting *outer) {
    if (outer->kind < OPEN_MPI || outer->world_size < 2 || inner->world_size != outer->world_size)
        return false;
    if (inner->kind == MPICH) /* srun --mpi=pmi2 */
        return outer->kind == SLURM && inner->local_size < 0;
    return (inner->kind == PLAIN || inner->kind == LIGHTNING) &&
           inner->local_size != inner->world_size &&
           (inner->rank == outer->rank || inner->local_rank == outer->local_rank);
}

/* The nearest launcher, as the variables of those around it are only inherited. */
static bool sight_nearest(const ws_ancestry *ancestry, sighting *nearest) {
    bool found = false;
    for (kind which = 0; which < KINDS; which++) {
        sighting seen;
        if (!sight(which, ancestry, &seen) ||
            (which == LIGHTNING && !is_lightning(&seen, ancestry)))
            continue;
        if (!found || is_copy(nearest, &seen) ||
            (seen.depth < nearest->depth && !is_copy(&seen, nearest) &&
             !(which == PLAIN && nearest->kind < PLAIN)))
            *nearest = seen;
        found = true;
    }
    return found;
}

/* Whether the rank and size that the caller gave are of some other job than the launcher's. */
static bool overrules(const wattspan_options *options, const sighting *seen) {
    bool same_size = options->world_size == seen->world_size;
    if (options->has_rank && seen->depth > 1 && ws_is_worker_process())
        return !same_size || options->rank != seen->rank;
    return options->world_size && seen->world_size > 0 && !same_size && seen->kind != LIGHTNING;
}

static bool sight_launcher(const wattspan_options *options, const ws_ancestry *ancestry,
                           sighting *seen) {
    bool found = sight_nearest(ancestry, seen);
    if (!found && !options->has_rank)
        return false;
    if (!found || (options->has_rank && overrules(options, seen)))
        *seen = (sighting){PARENT, options->rank, -1, -1, -1, 1};
    if (options->world_size)
        seen->world_size = options->world_size;
    if (seen->kind == LIGHTNING && seen->local_rank == 0 && ws_is_worker_process())
        return false;
    if (seen->kind != LIGHTNING)
        seen->depth = WS_MAX(seen->depth, 1);
    return seen->world_size != 1 || seen->kind == TORCHRUN;
}

static void set_local_key(ws_launch *launch, bool launcher_is_a_rank) {
    ws_ancestor launcher = launch->ancestry.at[launch->depth];
    snprintf(launch->local_key, sizeof launch->local_key, "%.96s/%d@%" PRIu64 "%s",
             launch->host.pid_space[0] ? launch->host.pid_space : launch->host.name,
             (int)launcher.pid, launcher.started, launcher_is_a_rank ? "" : "/children");
}

WS_PRINTF(2, 3)
static void add_to_key(ws_launch *launch, const char *format, ...) {
    size_t used = strlen(launch->shared_key);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(launch->shared_key + used, sizeof launch->shared_key - used, format, arguments);
    va_end(arguments);
}

static void add_slurm_step(ws_launch *launch) {
    if (launch->job[0] && slurm_step() >= 0)
        add_to_key(launch, " step:%" PRId64, slurm_step());
}

static void read_scheduler(ws_launch *launch) {
    launch->label[0] = launch->job[0] = 0;
    launch->restart = 0;
    int64_t job = env_below("SLURM_JOB_ID", INT64_MAX);
    if (job >= 0) {
        int task = ws_env_flag("WATTSPAN_STANDALONE") ? env_count("SLURM_PROCID") : 0;
        snprintf(launch->label, sizeof launch->label, "slurm-%" PRId64, job);
        snprintf(launch->job, sizeof launch->job, "slurm:%.128s:%" PRId64 ":%d",
                 env_text("SLURM_CLUSTER_NAME"), job, WS_MAX(task, 0));
        launch->restart = (uint64_t)WS_MAX(env_count("SLURM_RESTART_COUNT"), 0) << 32;
    }
    snprintf(launch->shared_key, sizeof launch->shared_key, "%s", launch->job);
}

void ws_launch_leave(ws_launch *launch) {
    *launch = (ws_launch){
        .world_size = 1, .one_host = true, .host = launch->host, .ancestry = launch->ancestry};
    read_scheduler(launch);
    add_slurm_step(launch);
    set_local_key(launch, true);
}

static bool master_is_loopback(void) {
    const char *address = env_text("MASTER_ADDR");
    return strncmp(address, "127.", 4) == 0 || strcmp(address, "localhost") == 0 ||
           strcmp(address, "::1") == 0;
}

static bool add_master(ws_launch *launch) {
    if (!ws_env("MASTER_ADDR"))
        return false;
    /* Every host has a loopback of its own. The boot id is alike in its containers. */
    int boot_id = master_is_loopback() ? (int)strcspn(launch->host.pid_space, "/") : 0;
    add_to_key(launch, " master:%.*s:%.32s", boot_id ? boot_id : 255,
               boot_id ? launch->host.pid_space : env_text("MASTER_ADDR"), env_text("MASTER_PORT"));
    return true;
}

static void agree(ws_launch *launch, ws_agreement agreement, const char *label) {
    launch->agreement = agreement;
    if (!launch->label[0] && !launch->one_host)
        snprintf(launch->label, sizeof launch->label, "%s", label);
}

static void agree_by_master(ws_launch *launch, const char *label) {
    if (add_master(launch) && !launch->one_host) {
        agree(launch, WS_BY_REUSABLE_ID, label);
        if (!launch->job[0] && !master_is_loopback())
            launch->warning = "";
    }
}

static void read_torchrun(ws_launch *launch) {
    const char *id = env_text("TORCHELASTIC_RUN_ID");
    launch->elastic = true;
    launch->restart |= (uint64_t)WS_MAX(env_count("TORCHELASTIC_RESTART_COUNT"), 0);
    bool named = strcmp(id, "none") != 0;
    if (launch->one_host && !named) {
        add_slurm_step(launch);
        return;
    }
    bool scheduled = launch->job[0];
    if (!scheduled)
        snprintf(launch->job, sizeof launch->job, "torchrun:%.200s", id);
    add_to_key(launch, "%storchrun:%.200s", scheduled ? " " : "", id);
    if (add_master(launch) || named)
        agree(launch, WS_BY_REUSABLE_ID, "torchrun");
    if (!scheduled && !named)
        launch->warning = "";
}

static void read_open_mpi(ws_launch *launch) {
    const char *id = ws_env("PMIX_NAMESPACE");
    if (!id && !(id = ws_env("OMPI_MCA_ess_base_jobid")))
        return;
    /* Version 4's id has only 16 bits that vary, but its transport key is random. */
    add_to_key(launch, " mpi:%.200s:%.64s", id, env_text("OMPI_MCA_orte_precondition_transports"));
    agree(launch, WS_BY_UNIQUE_ID, "mpi");
}

static void read_mpich(ws_launch *launch) {
    char mpiexec[256];
    pid_t proxy = launch->ancestry.at[launch->depth].pid;
    if (!launch->one_host && ws_process_option(proxy, "--control-port", mpiexec, sizeof mpiexec)) {
        add_to_key(launch, " hydra:%s", mpiexec);
        agree(launch, WS_BY_REUSABLE_ID, "mpi");
    }
}

/* Lightning tells a process neither its rank nor how many each node has. */
static void read_lightning(ws_launch *launch, const sighting *seen) {
    int node = env_count("NODE_RANK");
    if (node > 0 && seen->local_size > 0 &&
        (int64_t)(node + 1) * seen->local_size <= WS_MAX_RANKS) {
        launch->rank += node * seen->local_size;
    } else if (node > 0 && launch->world_size) {
        launch->rank = launch->world_size - 1;
        launch->rank_unknown = true;
    }
}

static bool is_one_host(const sighting *seen) {
    if (seen->local_size > 0)
        return seen->local_size == seen->world_size;
    if (seen->kind == LIGHTNING)
        return env_count("NODE_RANK") <= 0;
    return (seen->kind == PLAIN || seen->kind == PARENT) && ws_is_worker_process() &&
           master_is_loopback();
}

static void read_keys(ws_launch *launch, const sighting *seen) {
    if (seen->kind == TORCHRUN) {
        read_torchrun(launch);
    } else if (seen->kind == OPEN_MPI) {
        read_open_mpi(launch);
    } else if (seen->kind == MPICH) {
        read_mpich(launch);
    } else if (seen->kind == LIGHTNING) {
        add_slurm_step(launch);
    } else if (seen->kind != SLURM) {
        agree_by_master(launch, "ranks");
    }
    bool step_is_the_job = seen->kind >= OPEN_MPI && seen->kind <= SLURM && !launch->one_host;
    if (launch->agreement == WS_BY_PROCESS && step_is_the_job && launch->job[0] &&
        slurm_step() >= 0) {
        add_slurm_step(launch);
        launch->agreement = WS_BY_UNIQUE_ID;
    }
}

static const char *warning_for(const ws_launch *launch, const sighting *seen) {
    bool several_hosts = seen->kind == LIGHTNING ? !launch->one_host
                         : seen->local_size > 0
                             ? seen->local_size < seen->world_size
                             : seen->local_rank >= 0 && seen->local_rank != seen->rank;
    if (launch->agreement == WS_BY_PROCESS && several_hosts)
        return "the launcher gives the ranks on different hosts no job id, so each host records a "
               "run of its own: set WATTSPAN_RUN_ID to the same new id on all hosts";
    bool by_address = launch->agreement == WS_BY_REUSABLE_ID && seen->kind != MPICH &&
                      !launch->job[0] && several_hosts;
    if ((launch->warning || by_address) && seen->local_rank <= 0)
        return "the launcher gives the ranks on different hosts no job id, so they are matched by "
               "MASTER_ADDR, MASTER_PORT and time: to be sure of one run, set WATTSPAN_RUN_ID to "
               "the same new id on all hosts";
    return NULL;
}

void ws_launch_detect(const wattspan_options *options, ws_launch *launch) {
    ws_host_identify(&launch->host);
    ws_ancestry_read(&launch->ancestry);
    ws_launch_leave(launch);
    sighting seen = {0};
    if (ws_env_flag("WATTSPAN_STANDALONE") || !sight_launcher(options, &launch->ancestry, &seen))
        return;
    launch->rank = options->has_rank ? options->rank : seen.rank;
    launch->world_size = seen.world_size > launch->rank ? seen.world_size : 0;
    launch->agreement = WS_BY_PROCESS;
    launch->one_host = is_one_host(&seen);
    launch->by_script = seen.kind == PLAIN || seen.kind == PARENT;
    launch->depth = seen.depth;
    if (seen.kind == LIGHTNING && !options->has_rank)
        read_lightning(launch, &seen);
    set_local_key(launch, seen.kind == LIGHTNING);
    read_scheduler(launch);
    read_keys(launch, &seen);
    launch->warning = warning_for(launch, &seen);
}
