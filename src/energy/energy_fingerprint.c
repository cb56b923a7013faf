#include "energy/energy_fingerprint.h"

#include "energy/device_users.h"

uint64_t ws_mix_energy(uint64_t hash, const ws_process *process, int64_t until) {
    for (size_t i = 0; i < process->energy->share_count; i++) {
        const ws_channel_share *share = &process->energy->shares[i];
        if (share->from > until)
            continue;
        const ws_channel_record *record = ws_file_channel(share->file, share->channel);
        int64_t to = WS_MIN(share->to, until + 1);
        int64_t read_until = share->file->samples.channels[share->channel].last.time - share->shift;
        const uint64_t words[] = {share->file->lineage,  share->channel,
                                  record->kind,          (uint64_t)share->from,
                                  (uint64_t)to,          (uint64_t)WS_MIN(read_until, to),
                                  (uint64_t)share->shift};
        for (size_t word = 0; word < WS_COUNT(words); word++)
            hash = ws_mix(hash, words[word]);
        hash =
            ws_mix_real(ws_mix_real(ws_mix_text(hash, record->device), share->weight), share->base);
    }
    return hash;
}
