#include "replay/summary_cache.h"

#include "energy/device_users.h"
#include "energy/energy_fingerprint.h"
#include "reader/index_cache.h"
#include "replay/attribution.h"
#include "support/clock.h"

/* Frames that start this long before the end of a growing file are taken to be in. */
#define SETTLING (2 * WS_SECOND)
/* A channel with no sample for this long is taken to have stopped for good. */
#define LONGEST_SILENCE (60 * WS_SECOND)

typedef struct summary_entry {
    uint64_t fingerprint;
    size_t place_count; /* that the file had named */
    size_t track_count;
    ws_process_summary summary;
    ws_replay *replay;
} summary_entry;

bool ws_is_worth_caching(const ws_run *run, const ws_process *process) {
    return process->file->size >= run->options.cache.least_file_bytes;
}

/* A log that is given for one report has no file by which a later reader could know it. */
bool ws_summary_is_cached(const ws_run *run, const ws_process *process) {
    for (size_t i = 0; i < process->energy->share_count; i++)
        if (process->energy->shares[i].file->descriptor >= 0)
            return false;
    return run->cache && ws_is_worth_caching(run, process);
}

int64_t ws_cacheable_until(const ws_process *process) {
    const ws_pulse_record *pulse = &process->file->pulse;
    if (pulse->state != WS_RUNNING)
        return INT64_MAX;
    int64_t until = process->end - (int64_t)pulse->lag - SETTLING;
    for (size_t i = 0; i < process->energy->share_count; i++) {
        const ws_channel_share *share = &process->energy->shares[i];
        int64_t read_until = share->file->samples.channels[share->channel].last.time - share->shift;
        if (read_until > process->end - LONGEST_SILENCE)
            until = WS_MIN(until, read_until - 1);
    }
    return until;
}

static size_t count_named_places(const ws_file *file) {
    size_t count = file->place_capacity;
    while (count && !file->places[count - 1].known)
        count--;
    return count;
}

static uint64_t mix_bin(uint64_t hash, const ws_call_bin *bin) {
    const ws_peak *peak = &bin->peak;
    hash = ws_mix_real(ws_mix_real(ws_mix_real(hash, bin->sum), peak->value), peak->joules);
    hash = ws_mix(ws_mix(hash, (uint64_t)bin->end), (uint64_t)peak->end);
    return ws_mix(ws_mix(hash, peak->call), (uint64_t)peak->step);
}

static uint64_t mix_series(uint64_t hash, const ws_series *series) {
    hash = mix_bin(ws_mix(hash, series->calls), &series->open);
    for (size_t i = 0; i < series->count; i++)
        hash = mix_bin(hash, &series->bins[i]);
    return hash;
}

static uint64_t mix_node(uint64_t hash, uint32_t node, const ws_call_history *earlier) {
    static const ws_call_history none;
    const ws_call_history *history = earlier ? &earlier[node] : &none;
    return mix_series(mix_series(ws_mix(hash, node), &history->durations), &history->joules);
}

/* Of all that the entry's replay has depended on, as it stands in the run now. `summary` gives the
 * process, and what the rank's earlier processes left. */
static uint64_t fingerprint(const summary_entry *entry, const ws_process_summary *summary) {
    const ws_process *process = summary->process;
    const ws_file *file = process->file;
    ws_replay_extent extent = ws_replay_extent_of(entry->replay);
    uint64_t hash = ws_mix(ws_mix(0, file->lineage), summary->samples_calls);
    hash = mix_node(hash, WS_LOST_NODE, summary->earlier);
    for (uint32_t place = 0; place < entry->place_count; place++)
        hash = mix_node(hash, ws_file_node(file, place), summary->earlier);
    if (extent.met_lost_place)
        hash = ws_mix(hash, count_named_places(file));
    for (size_t i = 0; i < WS_MIN(entry->track_count, file->spans.track_count); i++)
        hash = ws_mix(hash, file->spans.tracks[i].kind);
    if (extent.uses_gpus)
        hash = ws_mix(ws_mix(hash, ws_gpus_are_told_apart(process)),
                      ws_has_gpu_readings(process, NULL));
    return ws_mix_energy(hash, process, extent.now);
}

static void transfer_entry(ws_transfer *transfer, void *value) {
    summary_entry *entry = value;
    WS_TRANSFER(transfer, *entry);
    ws_summary_transfer(transfer, &entry->summary);
    ws_replay_transfer(transfer, &entry->replay);
}

static uint64_t key_of(const ws_process_summary *summary) {
    return ws_entry_key(&summary->process->file->identity, WS_ENTRY_SUMMARY);
}

ws_replay *ws_summary_load(const ws_run *run, ws_process_summary *summary) {
    summary_entry entry = {0};
    if (!ws_cache_load(run->cache, key_of(summary), transfer_entry, &entry, sizeof entry))
        return NULL;
    ws_replay_extent extent = ws_replay_extent_of(entry.replay);
    if (entry.fingerprint != fingerprint(&entry, summary) ||
        !ws_spans_follow(summary->process->file, extent.offset, extent.now)) {
        transfer_entry(WS_FREEING, &entry);
        return NULL;
    }
    entry.summary.process = summary->process;
    entry.summary.earlier = summary->earlier;
    *summary = entry.summary;
    return entry.replay;
}

void ws_summary_save(const ws_run *run, const ws_process_summary *summary, ws_replay *replay) {
    const ws_file *file = summary->process->file;
    summary_entry entry = {.place_count = count_named_places(file),
                           .track_count = file->spans.track_count,
                           .summary = *summary,
                           .replay = replay};
    entry.fingerprint = fingerprint(&entry, summary);
    ws_cache_save(run->cache, key_of(summary), transfer_entry, &entry);
}
