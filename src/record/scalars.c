#include "record/scalars.h"

int64_t ws_run_take_step(wattspan_run *run, int64_t step) {
    int64_t next = run->next_step;
    int64_t taken;
    int64_t after;
    do {
        taken = step == WATTSPAN_AUTO_STEP ? next : step;
        after = WS_MAX(next, WS_MIN(taken, INT64_MAX - 1) + 1);
    } while (!atomic_compare_exchange_weak(&run->next_step, &next, after));
    run->steps += after != next;
    run->latest_step = taken;
    return taken;
}

bool ws_run_stores_scalars(const wattspan_run *run) { return run->claim.header->process.rank == 0; }

static uint32_t add_key(wattspan_run *run, const char *key) {
    if (run->keys.count == WS_MAX_KEYS) {
        ws_notice_raise(&run->notices, WS_NOTICE_MANY_KEYS);
        return WS_NO_NAME;
    }
    uint32_t id = ws_names_add(&run->keys, key);
    if (id == WS_NO_NAME)
        ws_notice_raise(&run->notices, WS_NOTICE_MEMORY);
    else
        ws_run_put(run, &(ws_record){.kind = WS_RECORD_KEY, .name = {.id = id, .name = key}});
    return id;
}

static void warn_if_under(wattspan_run *run, const char *key, const char *prefix,
                          const char *argument, ws_notice notice) {
    size_t length = strlen(prefix);
    if (strncmp(key, prefix, length) == 0 && key[length] == '/' &&
        ws_notice_claim(&run->notices, notice))
        ws_notices_say(&run->notices,
                       "the scalar '%s' is logged, but '%s/' is where wattspan puts its own: "
                       "rename it, or set %s",
                       key, prefix, argument);
}

void ws_run_put_scalar(wattspan_run *run, const char *key, double value, int64_t step) {
    if (!ws_run_is_open(run) || !ws_run_stores_scalars(run))
        return;
    char cut[WS_MAX_NAME_BYTES + 1];
    key = ws_run_fit_name(run, key, cut);
    pthread_mutex_lock(&ws_names_lock);
    uint32_t id = ws_names_find(&run->keys, key);
    bool is_new = id == WS_NO_NAME;
    if (is_new)
        id = add_key(run, key);
    pthread_mutex_unlock(&ws_names_lock);
    uint64_t time = (uint64_t)WS_MAX(ws_now() - run->tracks.origin, 0);
    if (id == WS_NO_NAME)
        run->journal.lost_points++;
    else
        ws_run_put(run, &(ws_record){.kind = WS_RECORD_SCALAR, .scalar = {id, step, time, value}});
    if (is_new) {
        warn_if_under(run, key, run->claim.header->process.timing_prefix, "timing_prefix",
                      WS_NOTICE_TIMING_KEY);
        warn_if_under(run, key, run->claim.header->process.system_prefix, "system_prefix",
                      WS_NOTICE_SYSTEM_KEY);
    }
    ws_notices_deliver(&run->notices);
}

void wattspan_add_scalar(wattspan_run *run, const char *key, double value, int64_t step) {
    if (run && key && *key)
        ws_run_put_scalar(run, key, value, ws_run_take_step(run, step));
}
