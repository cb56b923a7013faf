#include "energy/power_series.h"

#include "energy/device_shares.h"
#include "reader/sample_reader.h"
#include "support/clock.h"

typedef struct request {
    ws_sample_reader samples;
    int64_t from; /* all before it was delivered, or is not wanted */
    int64_t to;
    ws_power_visitor *visit;
    void *context;
} request;

static int64_t use_start(const ws_process *process, const ws_channel_use *use) {
    return ws_wall_time(process, use->from);
}

static bool deliver(request *wanted, const ws_process *process, const ws_channel_use *use,
                    int64_t delivered, wattspan_error *error) {
    int64_t least = WS_MAX(use->from, ws_process_time(process, delivered));
    int64_t time = WS_MAX(least, ws_process_time(process, wanted->from));
    int64_t last = WS_MIN(use->to, ws_process_time(process, wanted->to));
    while (time < last) {
        int64_t shift = ws_use_shift(process, use, time, NULL);
        ws_sample pair[2];
        ws_samples_around(&wanted->samples, use->file, use->channel, time + shift, pair);
        if (pair[1].time > WS_LONGEST_RUN)
            break;
        int64_t start = WS_MAX(WS_MAX(pair[0].time, 0) - shift, least);
        least = time = WS_MIN(pair[1].time - shift, use->to);
        double seconds = ws_seconds(pair[1].time - pair[0].time);
        double known = seconds - (pair[1].missed - pair[0].missed);
        if (pair[0].time < 0 || known < seconds / 100)
            continue;
        ws_power_interval reading = {ws_wall_time(process, start), time - start,
                                     (pair[1].joules - pair[0].joules) / known};
        if (!wanted->visit(wanted->context, &reading, error))
            return false;
    }
    return true;
}

/* Of the parts that go on after `delivered`: one that has begun and lasts longest, else the next.
 */
static const ws_channel_use *next_use(const ws_run *run, size_t row, int64_t delivered,
                                      const ws_process **user) {
    const ws_channel_use *best = NULL;
    int64_t best_start = INT64_MAX;
    int64_t best_end = delivered;
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_process *process = run->processes[i];
        for (size_t at = 0; at < process->energy->use_count; at++) {
            const ws_channel_use *use = &process->energy->uses[at];
            if (use->row != row || use->from == use->to ||
                use->counted != run->channels[row].counted)
                continue;
            int64_t start = WS_MAX(use_start(process, use), delivered);
            int64_t end = ws_wall_time(process, use->to);
            if (end > delivered &&
                (start < best_start || (start == best_start && end > best_end))) {
                best = use;
                best_start = start;
                best_end = end;
                *user = process;
            }
        }
    }
    return best;
}

bool ws_visit_power(const ws_run *run, size_t channel, int64_t from_wall, int64_t to_wall,
                    ws_power_visitor *visit, void *context, wattspan_error *error) {
    request wanted = {.samples = {.most_pages = 1},
                      .from = from_wall,
                      .to = from_wall || to_wall ? to_wall : INT64_MAX,
                      .visit = visit,
                      .context = context};
    bool going = true;
    const ws_process *user = NULL;
    int64_t delivered = INT64_MIN;
    for (const ws_channel_use *use; going && (use = next_use(run, channel, delivered, &user));) {
        going = deliver(&wanted, user, use, delivered, error);
        delivered = ws_wall_time(user, use->to);
    }
    return ws_sample_reader_close(&wanted.samples, going ? error : NULL) && going;
}
