/* So much of the run is in no timer that the report cannot say where the time went. */
#include "analysis/findings/kinds.h"
#include "support/units.h"

#include <math.h>

/* Any one row is enough. Set-up is what comes before the first timer: every short script has some,
 * so it takes more of it to matter. */
static const struct {
    bool counts_set_up;
    double share;
    double seconds;
} limits[] = {{false, 0.4, 0.2}, {false, 0.25, 10}, {true, 0.85, 0.5}, {true, 0.5, 10}};

static void review(const ws_watch *watch, const ws_totals *totals, ws_leads *leads) {
    if (!watch->process->is_rank)
        return;
    double seconds = ws_process_seconds(watch->process);
    double set_up = (double)WS_MIN(watch->first_start, watch->process->end) / 1e9;
    ws_leads_add(leads, &(ws_lead){.watch = watch,
                                   .usual = fmax(set_up, 0),
                                   .seen = seconds,
                                   .seconds = fmax(seconds - totals->timed, 0)});
}

/* One rank's attempts together. */
typedef struct tally {
    double seconds;
    double untimed;
    double set_up;
} tally;

static bool is_too_much(const tally *rank) {
    for (size_t i = 0; i < WS_COUNT(limits); i++) {
        double untimed = rank->untimed - (limits[i].counts_set_up ? 0 : rank->set_up);
        if (untimed >= fmax(limits[i].share * rank->seconds, limits[i].seconds))
            return true;
    }
    return false;
}

/* The rank whose times the report shows. */
static int64_t shown_rank(const ws_inquiry *inquiry) {
    int64_t rank = INT64_MAX;
    for (size_t i = 0; i < inquiry->leads.count; i++)
        rank = WS_MIN(rank, inquiry->leads.items[i].watch->process->rank);
    return inquiry->report->rank == WS_ALL_RANKS ? rank : inquiry->report->rank;
}

static void conclude(ws_inquiry *inquiry) {
    int64_t rank = shown_rank(inquiry);
    tally sum = {0};
    for (size_t i = 0; i < inquiry->leads.count; i++) {
        const ws_lead *lead = &inquiry->leads.items[i];
        if (lead->watch->process->rank == rank) {
            sum.seconds += lead->seen;
            sum.untimed += lead->seconds;
            sum.set_up += lead->usual;
        }
    }
    /* A run with no timer at all was recorded for its scalars or its energy. */
    if (sum.set_up >= sum.seconds || !is_too_much(&sum))
        return;
    const ws_report *report = inquiry->report;
    ws_say(inquiry, "%s of the run is in no timer: ",
           ws_show_percent(report->untimed_seconds / inquiry->run->seconds).text);
    ws_say_cost(inquiry, report->untimed_seconds, report->untimed_joules);
    ws_say(inquiry, ", most of it %s. Add a timer there to see where it goes.",
           sum.set_up > sum.untimed / 2 ? "before the first timer" : "between or after the timers");
    ws_raise(inquiry, rank, WS_ROOT_NODE, report->untimed_seconds, report->untimed_joules);
}

const ws_kind ws_kind_untimed = {.name = "untimed", .review = review, .conclude = conclude};
