/* The main thread spends much of the run waiting for training data, with no GPU work to hide it. */
#include "analysis/findings/roles.h"
#include "analysis/findings/shares.h"
#include "support/units.h"

enum { FEWEST_CALLS = 2 }; /* a single call loads a dataset, which is start-up */

#define LEAST_SHARE 0.2
#define LEAST_SECONDS 0.05

static void review(const ws_run *run, const ws_process_summary *summary,
                   ws_finding_candidates *candidates) {
    const ws_process *process = summary->process;
    ws_timer_sum waits = {0};
    double start_up = ws_start_up_seconds(run, summary);
    for (size_t i = 0; process->is_rank && i < summary->timer_count; i++) {
        const ws_timer_stats *timer = &summary->timers[i];
        if (!ws_is_on_main_thread(timer) || !ws_waits_for_training_data(&run->tree, timer->node))
            continue;
        double first = (double)timer->first_duration / 1e9;
        if (timer->calls < FEWEST_CALLS) {
            start_up += first;
            continue;
        }
        /* The first batch also waits for the workers to start. */
        double starting = fmax(first - timer->later_total / 1e9 / (double)(timer->calls - 1), 0);
        start_up += starting;
        double exposed = 1 - timer->usage.beside_gpu / timer->usage.busy;
        ws_timer_sum_add(&waits, timer, ((double)timer->total / 1e9 - starting) * exposed);
    }
    double evaluation = ws_evaluation_wait(process);
    ws_add_share(candidates, summary, &waits, fmax(waits.seconds - evaluation, 0),
                 ws_process_seconds(process) - start_up);
}

static bool is_too_much(const ws_finding_candidate *rank) {
    return rank->seconds >= fmax(LEAST_SHARE * rank->seen, LEAST_SECONDS);
}

static void advise(ws_finding_context *context, const ws_process *process) {
    double workers = ws_fact_number(process, "loader/num_workers");
    double cores = ws_fact_number(process, "cpus");
    if (isnan(workers))
        ws_advise(context, "Prepare batches ahead in other processes, as a DataLoader's "
                           "num_workers does, or do the preprocessing once before training.");
    else if (workers == 0 && cores > 1)
        ws_advise(context,
                  "The DataLoader has num_workers=0, so the training process prepares each batch "
                  "itself: try num_workers=%.0f.",
                  fmin(fmax(cores - 1, 2), 8));
    else if (workers == 0)
        ws_advise(context, "The DataLoader has num_workers=0, so the training process prepares "
                           "each batch itself: give it workers, and cores for them to run on.");
    else if (workers >= cores)
        ws_advise(context,
                  "With num_workers=%.0f on %.0f cores, more workers help only if they wait for "
                  "storage: make each sample cheaper to prepare, or give the job more cores.",
                  workers, cores);
    else
        ws_advise(context,
                  "The DataLoader's num_workers=%.0f cannot keep up: try num_workers=%.0f%s.",
                  workers, fmin(2 * workers, cores),
                  ws_fact_number(process, "loader/persistent_workers") == 0
                      ? ", and persistent_workers=True to keep them between epochs"
                      : "");
}

/* The median rank speaks for the job. Where only a few ranks wait, `slow_rank` or `spike` says
 * more. */
static void conclude(ws_finding_context *context) {
    size_t count = ws_sum_shares_by_rank(context);
    if (count == 0)
        return;
    const ws_finding_candidate *ranks = context->candidates.items;
    bool of_most = is_too_much(&ranks[count / 2]);
    const ws_finding_candidate *shown = &ranks[of_most ? count / 2 : 0];
    const ws_process *process = shown->summary->process;
    bool rank_is_named = ws_has_finding(context, &ws_detector_slow_rank) ||
                         ws_has_finding(context, &ws_detector_spike);
    if (!is_too_much(shown) || (!of_most && rank_is_named))
        return;
    double joules = 0;
    for (size_t i = 0; i < count; i++)
        joules += is_too_much(&ranks[i]) ? ranks[i].joules : 0;
    ws_say(context, "Training waits for data in '%s' for %s of the run after its start-up",
           ws_timer_name(context, shown->node), ws_show_percent(shown->seconds / shown->seen).text);
    if (!of_most)
        ws_say_on_rank(context, process);
    ws_say(context, ". With no wait, the run would save at most ");
    ws_say_cost(context, shown->seconds, joules);
    ws_say(context, ".");
    advise(context, process);
    ws_raise(context, of_most && count > 1 ? -1 : process->rank, shown->node, shown->seconds,
             joules, WS_WHOLE_RUN);
}

const ws_detector ws_detector_input_bound = {
    .name = "input_bound", .review = review, .conclude = conclude, .owns_its_time = true};
