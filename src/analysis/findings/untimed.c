/* So much of the run is in no timer that the report cannot say where the time went. */
#include "analysis/findings/detector.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>

/* Any one row is enough. Set-up is what comes before the first timer: every short script has some,
 * so it takes more of it to matter. */
static const struct {
    bool counts_set_up;
    double share;
    double seconds;
} limits[] = {{false, 0.4, 0.2}, {false, 0.25, 10}, {true, 0.85, 0.5}, {true, 0.5, 10}};

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    (void)run;
    if (!summary->process->is_rank)
        return;
    double seconds = ws_process_seconds(summary->process);
    double set_up = (double)WS_MIN(summary->first_start, summary->process->end) / 1e9;
    ws_add_candidate(candidates,
                     &(ws_finding_candidate){.summary = summary,
                                             .usual = fmax(set_up, 0),
                                             .seen = seconds,
                                             .seconds = fmax(seconds - summary->timed, 0)});
}

/* One rank's attempts together. */
typedef struct rank_times {
    double seconds;
    double untimed;
    double set_up;
} rank_times;

static bool is_too_much(const rank_times *rank) {
    for (size_t i = 0; i < WS_COUNT(limits); i++) {
        double untimed = rank->untimed - (limits[i].counts_set_up ? 0 : rank->set_up);
        if (untimed >= fmax(limits[i].share * rank->seconds, limits[i].seconds))
            return true;
    }
    return false;
}

/* The rank whose times the report shows. */
static int64_t shown_rank(const ws_finding_context *context) {
    int64_t rank = INT64_MAX;
    for (size_t i = 0; i < context->candidates.count; i++)
        rank = WS_MIN(rank, context->candidates.items[i].summary->process->rank);
    return context->table->rank == WS_ALL_RANKS ? rank : context->table->rank;
}

static void conclude(ws_finding_context *context) {
    int64_t rank = shown_rank(context);
    rank_times sum = {0};
    for (size_t i = 0; i < context->candidates.count; i++) {
        const ws_finding_candidate *candidate = &context->candidates.items[i];
        if (candidate->summary->process->rank == rank) {
            sum.seconds += candidate->seen;
            sum.untimed += candidate->seconds;
            sum.set_up += candidate->usual;
        }
    }
    /* A run with no timer at all was recorded for its scalars or its energy. */
    if (sum.set_up >= sum.seconds || !is_too_much(&sum))
        return;
    const ws_timer_table *table = context->table;
    ws_say(context, "%s of the run is in no timer: ",
           ws_show_percent(table->untimed_seconds / context->run->seconds).text);
    ws_say_cost(context, table->untimed_seconds, table->untimed_joules);
    const ws_site *site = context->untimed_site;
    if (site) {
        const char *slash = strrchr(site->file, '/');
        ws_say(context, ". The largest part, about %s of the run, is in %s at %s:%" PRIu64 ".",
               ws_show_percent(site->seconds / context->run->seconds).text, site->function,
               slash ? slash + 1 : site->file, site->line);
        ws_advise(context, "Make that line cheaper or run it less often; if it prepares batches, "
                           "move it into a DataLoader with workers.");
    } else {
        ws_say(context, ", most of it %s.",
               sum.set_up > sum.untimed / 2 ? "before the first timer"
                                            : "between or after the timers");
        ws_advise(context, "Add a timer there to see where it goes.");
    }
    ws_raise(context, rank, WS_ROOT_NODE, table->untimed_seconds, table->untimed_joules,
             WS_WHOLE_RUN);
}

const ws_detector ws_detector_untimed = {
    .name = "untimed", .review = review, .conclude = conclude, .owns_its_time = true};
