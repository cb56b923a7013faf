#include "record/amend.h"

#include "gpu/nvtx.h"
#include "launch/options.h"

static void change_text(wattspan_run *run, const char **text, const char *given) {
    if (given && strlen(given) > WS_MAX_CONFIG_BYTES)
        ws_notices_say(&run->notices, "a config, tags or notes of over %d bytes is not stored",
                       WS_MAX_CONFIG_BYTES);
    else if (given)
        *text = given;
}

static bool change_header(wattspan_run *run, const char *project, const wattspan_options *options) {
    ws_record changed = *run->claim.header;
    ws_process_record *process = &changed.process;
    change_text(run, &process->project, project);
    change_text(run, &process->run_name, options->run_name);
    change_text(run, &process->config_json, options->config_json);
    change_text(run, &process->tags_json, options->tags_json);
    change_text(run, &process->notes, options->notes);
    change_text(run, &process->timing_prefix, options->timing_prefix);
    change_text(run, &process->system_prefix, options->system_prefix);
    if (options->energy != WATTSPAN_ENERGY_AUTO)
        process->energy = (uint64_t)options->energy;
    ws_record *copy = ws_record_copy(&changed);
    if (!copy)
        return false;
    /* The old one is never freed, as its strings have been handed out. */
    pthread_mutex_lock(&run->drain.lock);
    run->claim.header = copy;
    run->drain.checkpoint_due = 0;
    pthread_mutex_unlock(&run->drain.lock);
    return true;
}

bool ws_run_amend(wattspan_run *run, const char *project, const wattspan_options *options,
                  wattspan_error *error) {
    if (!ws_check_options(project, options, error))
        return false;
    if (!ws_run_is_open(run))
        return true;
    uint64_t energy = run->claim.header->process.energy;
    if (!change_header(run, project, options))
        return ws_fail_memory(error);
    if (run->claim.header->process.energy != energy || options->watts_per_core > 0) {
        wattspan_options sampling = *options;
        sampling.energy = (int)run->claim.header->process.energy;
        ws_run_restart_sampler(run, &sampling);
    }
    /* Each thread sees this when it next takes the slow way. */
    run->nvtx |= options->nvtx && ws_nvtx_attach();
    ws_stream_find(run);
    ws_notices_deliver(&run->notices);
    return true;
}
