/* Whether this process belongs in a run that is already on disk. */
#pragma once

#include "launch/members.h"

typedef enum ws_verdict {
    WS_JOINS,       /* its place is free, among ranks of its own launch or none */
    WS_CONTINUES,   /* the run is of an earlier attempt of its launch */
    WS_HAS_BEEN,    /* this rank of this launch is there already */
    WS_IS_CHILD,    /* of the rank that is there, whose variables it only inherited */
    WS_IS_LAUNCHED, /* by the process that is there, as another job */
    WS_FOREIGN      /* the run is of another launch */
} ws_verdict;

typedef struct ws_applicant {
    const ws_launch *launch;
    const ws_process_record *header;
    const char *kind; /* of its seat */
} ws_applicant;

typedef struct ws_judgement {
    ws_verdict verdict;
    unsigned files;     /* in its seat */
    int likeness;       /* of the run to this one, to choose among several */
    int64_t start_wall; /* of the file that it was judged by */
} ws_judgement;

/* `named`: the user gave the ranks this id, so they need nothing else in common. */
ws_judgement ws_judge(const ws_applicant *applicant, const char *folder, bool named);

/* Whether the keys say that both are ranks of one launch. */
bool ws_same_launch(const ws_launch *launch, const ws_process_record *other);

/* The depth of that process among this one's ancestors, or -1. */
int ws_find_ancestor(const ws_launch *launch, const ws_process_record *other);

/* Whether the member had ended when this process's ancestor at `depth` was started. */
bool ws_ended_before(const ws_launch *launch, const ws_member *member, size_t depth);
