/* Decides whether this process belongs in a run that is already on disk. */
#pragma once

#include "launch/rank_files.h"

typedef enum ws_membership {
    WS_JOINS,          /* its rank has no file yet, and any others are of the same launch */
    WS_CONTINUES,      /* the run holds an earlier attempt of the same job */
    WS_ALREADY_JOINED, /* this rank of this launch already has a file in the run */
    WS_IS_CHILD,       /* it is a child of that rank, and only inherited its variables */
    WS_IS_LAUNCHED,    /* a process of the run started it, as a rank of another job */
    WS_FOREIGN         /* the run is of another launch */
} ws_membership;

typedef struct ws_run_candidate {
    const ws_launch *launch;
    const ws_process_record *header;
    const char *kind; /* of its files: see ws_rank_slot */
} ws_run_candidate;

typedef struct ws_membership_result {
    ws_membership membership;
    unsigned files;     /* how many its rank already has in the run */
    int similarity;     /* of the run's settings to ours, 0 to 3; the highest is continued */
    int64_t start_wall; /* of the file that decided it, in Unix nanoseconds */
} ws_membership_result;

/* `named`: the user gave the ranks this id, so they need nothing else in common. */
ws_membership_result ws_check_membership(const ws_run_candidate *candidate, const char *folder,
                                         bool named);

/* Whether `other` has the same rendezvous keys, and so is a rank of the same launch. */
bool ws_same_launch(const ws_launch *launch, const ws_process_record *other);

/* The depth of that process among this one's ancestors, or -1. */
int ws_find_ancestor(const ws_launch *launch, const ws_process_record *other);

/* Whether the file's process had ended when this process's ancestor at `depth` was started. */
bool ws_ended_before(const ws_launch *launch, const ws_rank_file *file, size_t depth);
