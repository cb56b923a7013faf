#include "launch/launcher.h"

#include "format/limits.h"
#include "launch/launcher_env.h"
#include "support/system.h"

#include <inttypes.h>
#include <stdio.h>

static const char *env_text(const char *name) { return ws_env(name) ? ws_env(name) : ""; }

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
    if (launch->job[0] && ws_slurm_step() >= 0)
        add_to_key(launch, " step:%" PRId64, ws_slurm_step());
}

static void read_scheduler(ws_launch *launch) {
    launch->label[0] = launch->job[0] = 0;
    launch->restart = 0;
    int64_t job = ws_env_below("SLURM_JOB_ID", INT64_MAX);
    if (job >= 0) {
        int task = ws_env_flag("WATTSPAN_STANDALONE") ? ws_env_count("SLURM_PROCID") : 0;
        snprintf(launch->label, sizeof launch->label, "slurm-%" PRId64, job);
        snprintf(launch->job, sizeof launch->job, "slurm:%.128s:%" PRId64 ":%d",
                 env_text("SLURM_CLUSTER_NAME"), job, WS_MAX(task, 0));
        launch->restart = (uint64_t)WS_MAX(ws_env_count("SLURM_RESTART_COUNT"), 0) << 32;
    } else if ((job = ws_env_below("LSB_JOBID", INT64_MAX)) >= 0) {
        /* The elements of an LSF array share one job id. */
        snprintf(launch->label, sizeof launch->label, "lsf-%" PRId64, job);
        snprintf(launch->job, sizeof launch->job, "lsf:%" PRId64 ":%.20s", job,
                 env_text("LSB_JOBINDEX"));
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

static void set_rendezvous(ws_launch *launch, ws_rendezvous_kind rendezvous, const char *label) {
    launch->rendezvous = rendezvous;
    if (!launch->label[0] && !launch->one_host)
        snprintf(launch->label, sizeof launch->label, "%s", label);
}

static void read_torchrun(ws_launch *launch) {
    const char *id = env_text("TORCHELASTIC_RUN_ID");
    launch->elastic = true;
    launch->restart |= (uint64_t)WS_MAX(ws_env_count("TORCHELASTIC_RESTART_COUNT"), 0);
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
        set_rendezvous(launch, WS_BY_REUSABLE_ID, "torchrun");
}

/* Ray gives each group of workers a new port, and its job ids restart with the cluster. */
static void read_ray_train(ws_launch *launch) {
    add_to_key(launch, " ray:%.64s", env_text("RAY_JOB_ID"));
    if (add_master(launch))
        set_rendezvous(launch, WS_BY_REUSABLE_ID, "ray");
}

/* Takes the launch's id from the variable, if that is set. */
static bool add_launch_id(ws_launch *launch, const char *variable, const char *label) {
    if (!ws_env(variable))
        return false;
    add_to_key(launch, " %s:%.200s", label, ws_env(variable));
    set_rendezvous(launch, WS_BY_UNIQUE_ID, label);
    return true;
}

static void read_open_mpi(ws_launch *launch) {
    /* Version 4's id has only 16 bits that vary, but its transport key is random. */
    if (add_launch_id(launch, "PMIX_NAMESPACE", "mpi") ||
        add_launch_id(launch, "OMPI_MCA_ess_base_jobid", "mpi"))
        add_to_key(launch, ":%.64s", env_text("OMPI_MCA_orte_precondition_transports"));
}

static void read_jsrun(ws_launch *launch) {
    if (!add_launch_id(launch, "PMIX_NAMESPACE", "mpi") && launch->job[0] && !launch->one_host)
        launch->rendezvous = WS_BY_UNIQUE_ID;
}

/* An id is unique within one Flux instance. The path adds the ids of the instances around it. */
static void read_flux(ws_launch *launch) {
    if (!add_launch_id(launch, "FLUX_JOB_ID_PATH", "flux"))
        add_launch_id(launch, "FLUX_JOB_ID", "flux");
}

static void read_pals(ws_launch *launch) {
    if (!add_launch_id(launch, "PALS_APID", "pals"))
        add_launch_id(launch, "PMIX_NAMESPACE", "pals");
}

static void read_mpich(ws_launch *launch) {
    char mpiexec[256];
    pid_t proxy = launch->ancestry.at[launch->depth].pid;
    if (!launch->one_host && ws_process_option(proxy, "--control-port", mpiexec, sizeof mpiexec)) {
        add_to_key(launch, " hydra:%s", mpiexec);
        set_rendezvous(launch, WS_BY_REUSABLE_ID, "mpi");
    }
}

/* Lightning tells a process neither its rank nor how many each node has. */
static void read_lightning(ws_launch *launch, const ws_launcher_env *env) {
    int node = ws_env_count("NODE_RANK");
    if (node > 0 && env->local_size > 0 && (int64_t)(node + 1) * env->local_size <= WS_MAX_RANKS) {
        launch->rank += node * env->local_size;
    } else if (node > 0 && launch->world_size) {
        launch->rank = launch->world_size - 1;
        launch->rank_unknown = true;
    }
}

static bool is_one_host(const ws_launcher_env *env) {
    if (env->local_size > 0)
        return env->local_size == env->world_size;
    return (env->kind == WS_RANK_VARIABLES || env->kind == WS_RANK_ARGUMENT) &&
           ws_is_worker_process() && master_is_loopback();
}

static void read_pmix(ws_launch *launch) { add_launch_id(launch, "PMIX_NAMESPACE", "mpi"); }

static void read_keys(ws_launch *launch, const ws_launcher_env *env) {
    static void (*const readers[WS_RANK_ARGUMENT + 1])(ws_launch *) = {
        [WS_TORCHRUN] = read_torchrun,   [WS_RAY_TRAIN] = read_ray_train,
        [WS_LIGHTNING] = add_slurm_step, [WS_OPEN_MPI] = read_open_mpi,
        [WS_JSRUN] = read_jsrun,         [WS_FLUX] = read_flux,
        [WS_PALS] = read_pals,           [WS_MPICH] = read_mpich,
        [WS_PMIX] = read_pmix,
    };
    if (readers[env->kind])
        readers[env->kind](launch);
    else if (launch->by_script && add_master(launch) && !launch->one_host)
        set_rendezvous(launch, WS_BY_REUSABLE_ID, "ranks");
    bool step_is_the_job = ws_starts_tasks(env->kind) && !launch->one_host;
    if (launch->rendezvous == WS_BY_PROCESS && step_is_the_job && launch->job[0] &&
        ws_slurm_step() >= 0) {
        add_slurm_step(launch);
        launch->rendezvous = WS_BY_UNIQUE_ID;
    }
}

static bool has_other_hosts(const ws_launcher_env *env) {
    if (env->local_size > 0 && env->world_size > 0)
        return env->local_size < env->world_size;
    if (env->kind == WS_LIGHTNING)
        return ws_env_count("NODE_RANK") > 0;
    return env->local_rank >= 0 && env->local_rank != env->rank;
}

static ws_rendezvous_warning find_warning(const ws_launch *launch, const ws_launcher_env *env) {
    if (launch->rendezvous == WS_BY_PROCESS && launch->other_hosts)
        return WS_HOSTS_APART;
    if (launch->rendezvous == WS_BY_PROCESS && env->kind != WS_LIGHTNING && !launch->one_host &&
        launch->rank > 0 &&
        (env->kind == WS_PMIX || !ws_has_sibling(&launch->ancestry, launch->depth - 1, 0)))
        return WS_MAYBE_APART;
    bool has_id = env->kind == WS_MPICH || env->kind == WS_RAY_TRAIN ||
                  (launch->job[0] && strcmp(launch->job, "torchrun:none") != 0);
    if (launch->rendezvous == WS_BY_REUSABLE_ID && !has_id && launch->other_hosts &&
        env->local_rank <= 0)
        return WS_MATCHED_BY_ADDRESS;
    return WS_NO_RENDEZVOUS_WARNING;
}

void ws_launch_detect(const wattspan_options *options, ws_launch *launch) {
    ws_host_identify(&launch->host);
    ws_ancestry_read(&launch->ancestry);
    ws_launch_leave(launch);
    ws_launcher_env env = {0};
    if (ws_env_flag("WATTSPAN_STANDALONE") ||
        !ws_launcher_env_read(options, &launch->ancestry, &env))
        return;
    launch->rank = options->has_rank ? options->rank : env.rank;
    launch->world_size = env.world_size > launch->rank ? env.world_size : 0;
    launch->rendezvous = WS_BY_PROCESS;
    launch->one_host = is_one_host(&env);
    launch->other_hosts = has_other_hosts(&env);
    launch->by_script = env.kind == WS_RANK_VARIABLES || env.kind == WS_RANK_ARGUMENT;
    launch->moves_workers = env.kind == WS_RAY_TRAIN;
    launch->depth = env.depth;
    if (env.kind == WS_LIGHTNING && !options->has_rank)
        read_lightning(launch, &env);
    set_local_key(launch, env.kind == WS_LIGHTNING);
    read_scheduler(launch);
    read_keys(launch, &env);
    launch->warning = find_warning(launch, &env);
}
