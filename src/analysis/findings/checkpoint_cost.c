/* Saving checkpoints holds training up for much of the run. */
#include "analysis/findings/roles.h"
#include "analysis/findings/shares.h"
#include "support/units.h"

#define LEAST_SHARE 0.1
#define LEAST_RUN_SECONDS 60

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    ws_timer_sum saves = {0};
    for (size_t i = 0; i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (timer->self.calls && ws_sets_pace(summary, timer) &&
            ws_saves_checkpoints(&run->tree, timer->node))
            ws_timer_sum_add(&saves, timer, (double)timer->total / 1e9);
    }
    ws_add_share(candidates, summary, &saves, saves.seconds, ws_process_seconds(summary->process));
}

/* Often one rank saves while the others wait, so the rank that saves longest sets the cost. */
static void conclude(ws_finding_context *context) {
    size_t count = ws_sum_shares_by_rank(context);
    const ws_finding_candidate *ranks = context->candidates.items;
    if (count == 0 || context->run->seconds <= LEAST_RUN_SECONDS ||
        ranks->seconds < LEAST_SHARE * context->run->seconds)
        return;
    double joules = 0;
    for (size_t i = 0; i < count; i++)
        joules += ranks[i].seconds > 0 ? ranks[i].joules : 0;
    bool of_most = count > 1 && ranks[count / 2].seconds >= ranks->seconds / 2;
    ws_say(context, "Saving in '%s' takes %s of the run", ws_timer_name(context, ranks->node),
           ws_show_percent(ranks->seconds / context->run->seconds).text);
    if (!of_most)
        ws_say_on_rank(context, ranks->summary->process);
    ws_say(context, ". With no wait for it, the run would save at most ");
    ws_say_cost(context, ranks->seconds, joules);
    ws_say(context, ".");
    ws_advise(context, "Save less often, to a faster disk, or in the background, as "
                       "torch.distributed.checkpoint.async_save does.");
    ws_raise(context, of_most ? -1 : ranks->summary->process->rank, ranks->node, ranks->seconds,
             joules, WS_WHOLE_RUN);
}

const ws_detector ws_detector_checkpoint_cost = {
    .name = "checkpoint_cost", .review = review, .conclude = conclude, .owns_its_time = true};
