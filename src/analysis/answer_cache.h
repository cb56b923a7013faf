/* Keeps in the cache what took a pass over the spans or points of a large run that has ended, such
 * as a chart. An answer is found again only while every file of the run is as it was. */
#pragma once

#include "reader/stored_run.h"

typedef struct ws_question {
    uint64_t key; /* of its name, and of all but the run that its answer depends on */
    ws_transfer_function *transfer; /* of what the answer owns */
    size_t size;                    /* of the answer itself */
} ws_question;

/* `text` may be NULL. */
uint64_t ws_question_key(const char *name, const char *text, const int64_t *numbers, size_t count);

/* The question for an answer of this `type`, with one number or more. */
#define WS_QUESTION(type, transfer, text, ...) \
    ((ws_question){ws_question_key(#type, text, (const int64_t[]){__VA_ARGS__}, \
                                   sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), \
                   transfer, sizeof(type)})

/* Overwrites `answer`, whose borrowed pointers must then be set again. False leaves it as it was.
 */
bool ws_answer_load(const ws_run *run, ws_question question, void *answer);

/* Does nothing for a run that is live or small. */
void ws_answer_save(const ws_run *run, ws_question question, void *answer);
