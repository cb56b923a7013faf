/* Finds the launcher that started this process, by its variables. */
#pragma once

#include "launch/ancestors.h"

typedef enum ws_launcher {
    WS_TORCHRUN,
    WS_RAY_TRAIN,
    WS_LIGHTNING,
    WS_RANK_VARIABLES, /* RANK and WORLD_SIZE, from DeepSpeed, Kubernetes or a script */
    /* From here to WS_PMIX, each starts any program as the tasks of a parallel job. */
    WS_OPEN_MPI,
    WS_JSRUN, /* LSF's */
    WS_FLUX,
    WS_PALS, /* HPE Cray's mpiexec and aprun */
    WS_MPICH,
    WS_SLURM,
    WS_PMIX,         /* any other launcher that serves PMIx */
    WS_RANK_ARGUMENT /* no variables: the caller gave its rank, and the parent is the launcher */
} ws_launcher;

static inline bool ws_starts_tasks(ws_launcher kind) {
    return kind >= WS_OPEN_MPI && kind <= WS_PMIX;
}

/* Numbers are -1 where they are not known. */
typedef struct ws_launcher_env {
    ws_launcher kind;
    int rank;
    int world_size;
    int local_rank;
    int local_size;
    size_t depth; /* of the launcher among the ancestors */
} ws_launcher_env;

/* False if no launcher started this process as one of its ranks. */
bool ws_launcher_env_read(const wattspan_options *options, const ws_ancestry *ancestry,
                          ws_launcher_env *env);

/* A variable's whole number from 0 to below the limit, or to below WS_MAX_RANKS; else -1. */
int64_t ws_env_below(const char *name, int64_t limit);
int ws_env_count(const char *name);

/* -1 in a batch script or an interactive shell, which are one process whatever NTASKS says. */
int64_t ws_slurm_step(void);
