#include "analysis/open_run.h"

#include "energy/device_shares.h"
#include "support/parallel.h"

ws_run *ws_run_open(const char *folder, ws_depth depth, wattspan_error *error) {
    char cache_folder[WS_CACHE_PATH_BYTES];
    ws_read_options options = {.depth = depth,
                               .threads = ws_usable_threads(),
                               .cache = ws_cache_default_options(cache_folder)};
    return ws_run_open_with(folder, options, error);
}

ws_run *ws_run_open_with(const char *folder, ws_read_options options, wattspan_error *error) {
    ws_run *run = ws_stored_run_new(folder, options, error);
    if (run && ws_run_refresh(run, error))
        return run;
    ws_run_close(run);
    return NULL;
}

bool ws_run_refresh(ws_run *run, wattspan_error *error) {
    uint64_t version = run->version;
    return ws_stored_run_read(run, error) &&
           (run->version == version || ws_share_energy(run, error));
}

void ws_run_close(ws_run *run) {
    for (size_t i = 0; run && i < run->process_count; i++)
        ws_process_energy_free(run->processes[i]->energy);
    ws_stored_run_free(run);
}
