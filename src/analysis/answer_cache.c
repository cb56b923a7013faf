#include "analysis/answer_cache.h"

#include "support/text.h"

#include <stdlib.h>

typedef struct answer_entry {
    ws_question question;
    void *answer;
} answer_entry;

uint64_t ws_question_key(const char *name, const char *text, const int64_t *numbers, size_t count) {
    uint64_t key = ws_mix_text(ws_mix_text(0, name), text);
    for (size_t i = 0; i < count; i++)
        key = ws_mix(key, (uint64_t)numbers[i]);
    return key;
}

/* A log that is given for one report has no file by which a later reader could know it. */
static bool keeps_answers(const ws_run *run) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        if (entry->file->descriptor >= 0 ||
            (entry->process && entry->process->status == WS_STATUS_RUNNING))
            return false;
        bytes += entry->file->size;
    }
    return run->cache && bytes >= run->options.cache.least_file_bytes;
}

/* A reader that followed the run while it was live numbers files, processes and nodes in the order
 * in which they appeared, so those numbers are part of the key. */
static uint64_t key_of(const ws_run *run, ws_question question) {
    uint64_t key = ws_mix(question.key, run->options.depth);
    for (size_t i = 0; i < run->files->paths.count; i++) {
        const ws_run_entry *entry = &run->files->entries[i];
        const ws_process *process = entry->process;
        key = ws_mix(key, ws_hash(&entry->file->identity, sizeof entry->file->identity));
        key = ws_mix(ws_mix(key, entry->detached), entry->file->damaged);
        if (process)
            key = ws_mix(ws_mix(ws_mix(key, process->index), process->status),
                         (uint64_t)process->end);
    }
    for (size_t node = 0; node < run->tree.count; node++)
        key = ws_mix_text(ws_mix(key, run->tree.nodes[node].parent), run->tree.nodes[node].name);
    return key;
}

static void transfer_entry(ws_transfer *transfer, void *value) {
    const answer_entry *entry = value;
    ws_transfer_bytes(transfer, entry->answer, entry->question.size);
    if (entry->question.transfer)
        entry->question.transfer(transfer, entry->answer);
}

bool ws_answer_load(const ws_run *run, ws_question question, void *answer) {
    void *loaded = keeps_answers(run) ? calloc(1, question.size) : NULL;
    answer_entry entry = {question, loaded};
    bool found = loaded && ws_cache_load(run->cache, key_of(run, question), transfer_entry, &entry,
                                         sizeof entry);
    if (found)
        memcpy(answer, loaded, question.size);
    free(loaded);
    return found;
}

void ws_answer_save(const ws_run *run, ws_question question, void *answer) {
    if (!keeps_answers(run))
        return;
    ws_cache_save(run->cache, key_of(run, question), transfer_entry,
                  &(answer_entry){question, answer});
    ws_cache_trim(run->cache);
}
