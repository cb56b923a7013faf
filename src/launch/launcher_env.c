#include "launch/launcher_env.h"

#include "format/limits.h"
#include "support/system.h"

#include <stdlib.h>

/* Each launcher's variables, NULL where it has none. If one process set those of two launchers,
 * the earlier entry wins. */
static const struct variables {
    const char *rank;
    const char *world_size;
    const char *local_rank;
    const char *local_size;
    const char *sign; /* must be set for the others to count as this launcher's */
} launchers[WS_RANK_ARGUMENT] = {
    [WS_TORCHRUN] = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
    [WS_RAY_TRAIN] = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RAY_RAYLET_PID"},
    [WS_LIGHTNING] = {"LOCAL_RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "WORLD_SIZE"},
    [WS_RANK_VARIABLES] = {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANK"},
    [WS_OPEN_MPI] = {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
                     "OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
    [WS_JSRUN] = {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE", "JSM_NAMESPACE_LOCAL_RANK",
                  "JSM_NAMESPACE_LOCAL_SIZE", "JSM_NAMESPACE_RANK"},
    [WS_FLUX] = {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", "FLUX_TASK_LOCAL_ID", NULL, "FLUX_TASK_RANK"},
    [WS_PALS] = {"PALS_RANKID", "PMI_SIZE", "PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE", "PALS_RANKID"},
    [WS_MPICH] = {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "PMI_SIZE"},
    [WS_SLURM] = {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "SLURM_NTASKS_PER_NODE",
                  "SLURM_JOB_ID"},
    [WS_PMIX] = {"PMIX_RANK", NULL, NULL, NULL, "PMIX_RANK"},
};

int64_t ws_env_below(const char *name, int64_t limit) {
    const char *text = name ? ws_env(name) : NULL;
    char *end;
    int64_t number = text ? strtoll(text, &end, 10) : -1;
    return number >= 0 && number < limit && !*end ? number : -1;
}

int ws_env_count(const char *name) { return (int)ws_env_below(name, WS_MAX_RANKS); }

int64_t ws_slurm_step(void) {
    return ws_env_below(ws_env("SLURM_STEP_ID") ? "SLURM_STEP_ID" : "SLURM_STEPID", 0xfffffff0);
}

static void apply_quirks(ws_launcher_env *env) {
    if (env->kind == WS_RANK_VARIABLES && env->local_size < 0)
        env->local_size = ws_env_count("LOCAL_SIZE"); /* DeepSpeed */
    if (env->kind == WS_FLUX && ws_env_count("FLUX_JOB_NNODES") == 1)
        env->local_size = env->world_size;
    if (env->kind == WS_SLURM) {
        env->local_size = -1;
        if (ws_env_count("SLURM_STEP_NUM_TASKS") > 0)
            env->world_size = ws_env_count("SLURM_STEP_NUM_TASKS");
        if (ws_slurm_step() < 0)
            env->rank = -1;
    }
    if (env->kind == WS_LIGHTNING && env->rank < 0 && ws_env_count("NODE_RANK") >= 0 &&
        !ws_env("RANK") && !ws_env("OMPI_COMM_WORLD_RANK") && !ws_env("PMI_RANK") &&
        ws_slurm_step() < 0)
        env->rank = env->local_rank = 0; /* a node's first process, before it has launched */
}

static bool read_launcher(ws_launcher which, const ws_ancestry *ancestry, ws_launcher_env *env) {
    const struct variables *names = &launchers[which];
    *env = (ws_launcher_env){which, ws_env_count(names->rank), ws_env_count(names->world_size),
                             ws_env_count(names->local_rank), ws_env_count(names->local_size)};
    apply_quirks(env);
    bool is_signed = ws_env(names->sign) || (which == WS_LIGHTNING && ws_env("NODE_RANK"));
    if (!is_signed || env->rank < 0 || (env->world_size >= 0 && env->rank >= env->world_size))
        return false;
    if (which == WS_LIGHTNING && !ws_env(names->rank))
        return true;
    const char *const set[] = {names->rank, names->sign, names->world_size, NULL};
    env->depth = ws_ancestry_setter(ancestry, set);
    return true;
}

/* Lightning's children inherit any RANK. Where one process set both, it was another launcher. */
static bool is_lightning(const ws_launcher_env *env, const ws_ancestry *ancestry) {
    const char *const rank[] = {"RANK", NULL};
    size_t rank_depth = ws_env("RANK") ? ws_ancestry_setter(ancestry, rank) : SIZE_MAX;
    /* Its DeepSpeed strategy sets RANK later, inside each process. So do scripts that translate
     * another launcher's variables, but they have no use for NODE_RANK. */
    return rank_depth > env->depth ||
           (rank_depth == 0 && ws_env("NODE_RANK") && !ws_is_worker_process());
}

/* Scripts often copy the variables of srun or mpirun to the names that PyTorch reads. */
static bool is_copy(const ws_launcher_env *inner, const ws_launcher_env *outer) {
    if (inner->kind == WS_PALS) /* srun --mpi=cray_shasta */
        return outer->kind == WS_SLURM && inner->rank == outer->rank &&
               (inner->world_size < 0 || inner->world_size == outer->world_size);
    if (outer->kind == WS_PALS && outer->world_size < 0)
        return inner->kind == WS_RANK_VARIABLES && inner->rank == outer->rank &&
               outer->local_size > 1;
    if (!ws_starts_tasks(outer->kind) || outer->world_size < 2 ||
        inner->world_size != outer->world_size)
        return false;
    if (inner->kind == WS_MPICH) /* srun --mpi=pmi2 */
        return outer->kind == WS_SLURM && inner->local_size < 0;
    return (inner->kind == WS_RANK_VARIABLES || inner->kind == WS_LIGHTNING) &&
           inner->local_size != inner->world_size &&
           (inner->rank == outer->rank || inner->local_rank == outer->local_rank);
}

/* The nearest launcher, as the variables of those around it are only inherited. */
static bool read_nearest(const ws_ancestry *ancestry, ws_launcher_env *nearest) {
    bool found = false;
    for (ws_launcher which = 0; which < WS_PMIX; which++) {
        ws_launcher_env env;
        if (!read_launcher(which, ancestry, &env) ||
            (which == WS_LIGHTNING && !is_lightning(&env, ancestry)))
            continue;
        if (!found || is_copy(nearest, &env) ||
            (env.depth < nearest->depth && !is_copy(&env, nearest) &&
             !(which == WS_RANK_VARIABLES && nearest->kind < WS_RANK_VARIABLES))) {
            if (found && env.world_size < 0 && is_copy(nearest, &env))
                env.world_size = nearest->world_size;
            *nearest = env;
        }
        found = true;
    }
    /* PMIx is the last resort: MPI_Init in a lone process sets PMIX_RANK to 0 by itself. */
    return found ||
           (read_launcher(WS_PMIX, ancestry, nearest) && (nearest->depth || nearest->rank));
}

/* Whether the rank and size that the caller gave are of some other job than the launcher's. */
static bool overrules(const wattspan_options *options, const ws_launcher_env *env) {
    bool same_size = options->world_size == env->world_size;
    if (options->has_rank && env->depth > 1 && ws_is_worker_process())
        return !same_size || options->rank != env->rank;
    return options->world_size && env->world_size > 0 && !same_size && env->kind != WS_LIGHTNING;
}

bool ws_launcher_env_read(const wattspan_options *options, const ws_ancestry *ancestry,
                          ws_launcher_env *env) {
    bool found = read_nearest(ancestry, env);
    if (!found && !options->has_rank)
        return false;
    if (!found || (options->has_rank && overrules(options, env)))
        *env = (ws_launcher_env){WS_RANK_ARGUMENT, options->rank, -1, -1, -1, 1};
    if (options->world_size)
        env->world_size = options->world_size;
    if (env->kind == WS_LIGHTNING && env->local_rank == 0 && ws_is_worker_process())
        return false;
    if (env->kind == WS_RAY_TRAIN) /* its workers set the variables in themselves */
        env->depth = WS_MIN(env->depth + 1, ancestry->count - 1);
    if (env->kind != WS_LIGHTNING)
        env->depth = WS_MAX(env->depth, 1);
    return env->world_size != 1 || env->kind == WS_TORCHRUN;
}
