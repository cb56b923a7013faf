/* A rank that usually takes longer than the others over its work. Waiting is not work, so the ranks
 * that it holds up are not blamed. If a wait goes unrecognised, gains and losses cancel. */
#include "analysis/findings/roles.h"
#include "analysis/findings/slow_stretch.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LEAST_SHARE 0.05           /* of the loop's time */
#define LEAST_SHARE_UNCOUPLED 0.08 /* where no rank is seen to wait */
#define LEAST_SECONDS 0.01
#define LEAST_SECONDS_A_CALL 0.0002 /* unless it adds up to a second */
#define LEAST_IN_STAGES 0.1         /* of the time in timers that all ranks have */
#define LEAST_IN_COMMON 0.2         /* else the rank has another job */

/* One rank against the median of the others, in seconds over all usual calls. */
typedef struct rank_excess {
    const ws_process_summary *summary;
    double lost;
    double gained;
    double variance;
    double loop;      /* the others' time, waits included */
    double in_common; /* of that, in phases that this rank has too */
    const ws_loop_phase *worst;
    double worst_own; /* per call */
    double worst_others;
    double worst_error;
    double waiting; /* of `loop` */
    double waited;  /* by the others, more than by this rank */
    const ws_loop_phase *wait;
    double wait_longer;         /* per call */
    const ws_loop_phase *stage; /* the largest of its own phases, where ranks have different jobs */
    double stage_seconds;       /* in all of those */
} rank_excess;

static double common_seconds(const ws_lockstep *lockstep, const ws_loop_phase *phase) {
    double least = INFINITY;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++)
        least = fmin(least, phase->seconds[rank].value);
    return least * phase->calls;
}

/* How often the loop went round: three quarters of `*loop`, the time that all ranks have in common,
 * are in phases with this many calls or more. */
static double find_beat(const ws_lockstep *lockstep, double *common, double *loop) {
    *loop = 0;
    for (size_t i = 0; i < lockstep->count; i++) {
        common[i] = common_seconds(lockstep, &lockstep->phases[i]);
        *loop += common[i];
    }
    double beat = 0;
    for (size_t i = 0; i < lockstep->count; i++) {
        double covered = 0;
        for (size_t j = 0; j < lockstep->count; j++)
            covered += lockstep->phases[j].calls >= lockstep->phases[i].calls ? common[j] : 0;
        if (covered >= 0.75 * *loop)
            beat = fmax(beat, lockstep->phases[i].calls);
    }
    return beat;
}

static double median_without(const double *sorted, size_t count, double own) {
    size_t low = (count - 2) / 2;
    size_t high = (count - 1) / 2;
    return (sorted[low + (sorted[low] >= own)] + sorted[high + (sorted[high] >= own)]) / 2;
}

static double worst_excess(const rank_excess *rank_sum) {
    return rank_sum->worst ? (rank_sum->worst_own - rank_sum->worst_others) * rank_sum->worst->calls
                           : 0;
}

static void add_excess(rank_excess *rank_sum, const ws_loop_phase *phase, ws_estimate own,
                       ws_estimate others) {
    double excess = (own.value - others.value) * phase->calls;
    rank_sum->loop += others.value * phase->calls;
    rank_sum->in_common += own.value > 0 ? others.value * phase->calls : 0;
    if (phase->is_wait) {
        rank_sum->waiting += others.value * phase->calls;
        if (-excess > rank_sum->waited) {
            rank_sum->waited = -excess;
            rank_sum->wait = phase;
            rank_sum->wait_longer = others.value - own.value;
        }
        return;
    }
    *(excess > 0 ? &rank_sum->lost : &rank_sum->gained) += fabs(excess);
    double error = hypot(own.error, others.error) * phase->calls;
    rank_sum->variance += error * error;
    if (excess > worst_excess(rank_sum)) {
        rank_sum->worst_error = error;
        rank_sum->worst = phase;
        rank_sum->worst_own = own.value;
        rank_sum->worst_others = others.value;
    }
}

static void add_phase(const ws_lockstep *lockstep, const ws_loop_phase *phase, rank_excess *sums,
                      double *scratch) {
    size_t count = lockstep->rank_count;
    for (size_t rank = 0; rank < count; rank++)
        scratch[rank] = phase->seconds[rank].error;
    double error = ws_quantile(scratch, count, 0.5) / sqrt((double)count - 1);
    for (size_t rank = 0; rank < count; rank++)
        scratch[rank] = phase->seconds[rank].value;
    ws_quantile(scratch, count, 0.5);
    for (size_t rank = 0; rank < count; rank++) {
        ws_estimate own = phase->seconds[rank];
        add_excess(&sums[rank], phase, own,
                   (ws_estimate){median_without(scratch, count, own.value), error});
    }
}

/* Called about once a step or more, and among the rank's other work rather than in bursts. */
static bool is_in_every_step(const ws_lockstep *lockstep, const ws_loop_phase *phase, double beat) {
    double other_work = 0;
    for (const ws_loop_phase *other = lockstep->phases;
         other != WS_END(lockstep->phases, lockstep->count); other++)
        if (other->node != phase->node)
            other_work += other->seconds[phase->busiest].value * other->calls;
    return phase->calls >= 0.6 * beat && phase->pause * phase->calls >= 0.5 * other_work;
}

static bool is_of_some_ranks(const ws_loop_phase *phase, double beat) {
    return phase->is_partial && !phase->is_wait && phase->calls >= 0.6 * beat;
}

/* The stages of a pipeline may each have timers of their own. Then what counts is the time that
 * each rank has in such timers, whatever their names. False if most ranks have next to none. */
static bool add_stages(const ws_lockstep *lockstep, double beat, double common, rank_excess *sums,
                       double *scratch) {
    size_t count = lockstep->rank_count;
    for (size_t rank = 0; rank < count; rank++) {
        rank_excess *sum = &sums[rank];
        for (const ws_loop_phase *phase = lockstep->phases;
             phase != WS_END(lockstep->phases, lockstep->count); phase++) {
            if (!is_of_some_ranks(phase, beat))
                continue;
            double seconds = phase->seconds[rank].value * phase->calls;
            sum->stage_seconds += seconds;
            if (!sum->stage || seconds > sum->stage->seconds[rank].value * sum->stage->calls)
                sum->stage = phase;
        }
        scratch[rank] = sum->stage_seconds;
    }
    ws_quantile(scratch, count, 0.5);
    bool has_stages = scratch[(count - 1) / 2] > LEAST_IN_STAGES * common;
    for (size_t rank = 0; rank < count; rank++) {
        rank_excess *sum = &sums[rank];
        const ws_loop_phase *stage = sum->stage = has_stages ? sum->stage : NULL;
        if (!stage)
            continue;
        double error = stage->seconds[rank].error;
        double others = median_without(scratch, count, sum->stage_seconds);
        add_excess(sum, stage, (ws_estimate){sum->stage_seconds / stage->calls, error},
                   (ws_estimate){others / stage->calls, error});
    }
    return has_stages;
}

static bool sum_excess(const ws_lockstep *lockstep, rank_excess *sums) {
    double *common = calloc(lockstep->count + lockstep->rank_count, sizeof *common);
    if (!common)
        return false;
    double loop;
    double beat = find_beat(lockstep, common, &loop);
    bool has_stages = add_stages(lockstep, beat, loop, sums, common + lockstep->count);
    for (size_t i = 0; loop > 0 && i < lockstep->count; i++) {
        const ws_loop_phase *phase = &lockstep->phases[i];
        if (has_stages && phase->is_partial)
            continue;
        /* The rest are chores of some ranks, such as rank 0's checkpoints and evaluations. */
        if (common[i] >= 0.01 * loop || is_in_every_step(lockstep, phase, beat))
            add_phase(lockstep, phase, sums, common + lockstep->count);
    }
    free(common);
    return true;
}

/* Leaves the net loss in `lost`. */
static bool is_slow(const ws_lockstep *lockstep, rank_excess *rank_sum) {
    if (!rank_sum->worst || rank_sum->in_common < LEAST_IN_COMMON * rank_sum->loop)
        return false;
    /* Stages wait in different places, so only a stage's own work is compared. */
    if (rank_sum->stage && rank_sum->worst != rank_sum->stage && !lockstep->has_waits)
        return false;
    /* Where the times tell nothing, the odd one out of several is taken to be late, not early. */
    bool odd_one_out = !lockstep->has_waits && lockstep->rank_count > 2 &&
                       rank_sum->worst_others > 0 && !rank_sum->stage;
    rank_sum->lost -= odd_one_out ? 0 : rank_sum->gained;
    double share = lockstep->has_waits ? LEAST_SHARE : LEAST_SHARE_UNCOUPLED;
    /* Waits swell on a busy machine, and count only so far as part of a step. */
    double least =
        fmax(share * fmax(rank_sum->loop - rank_sum->waiting, 0.6 * rank_sum->loop),
             fmax(fmin(LEAST_SECONDS_A_CALL * rank_sum->worst->calls, 1), LEAST_SECONDS));
    /* The more ranks there are, the further the slowest is out by chance. */
    double errors = sqrt(2 * log(100.0 * (double)lockstep->rank_count));
    bool clear_in_sum = rank_sum->lost >= fmax(least, errors * sqrt(rank_sum->variance));
    /* The jitter of other timers may blur the sum, and leave one timer plain. */
    bool clear_in_one = worst_excess(rank_sum) >= fmax(least, (errors + 2) * rank_sum->worst_error);
    return clear_in_sum || (clear_in_one && rank_sum->lost >= least / 2);
}

static void say_place(ws_finding_context *context, const ws_loop_phase *phase) {
    const char *name = ws_timer_name(context, phase->node);
    if (phase->part != WS_GAP)
        ws_say(context, "'%s'", name);
    else if (phase->owner == WS_ROOT_NODE)
        ws_say(context, "untimed code before '%s'", name);
    else
        ws_say(context, "'%s' just before '%s'", ws_timer_name(context, phase->owner), name);
}

static void say_rank(ws_finding_context *context, const ws_process *process) {
    ws_say(context, "Rank %" PRId64, process->rank);
    if (*process->header->host)
        ws_say(context, " (%s)", process->header->host);
}

/* All ranks draw power while they wait. */
static double joules_of(const ws_finding_context *context, double seconds) {
    return context->run->joules * seconds / context->run->seconds;
}

static void advise(ws_finding_context *context, uint32_t node) {
    if (ws_waits_for_training_data(&context->run->tree, node))
        ws_advise(context, "Check that rank's share of the data, and whether its host's disk, "
                           "network or cores are slower or shared with another job.");
    else
        ws_advise(context, "Check whether that rank gets more work than the others, and whether "
                           "its GPU or cores are slower or shared with another job.");
}

static void tell(ws_finding_context *context, const rank_excess *rank_sum, size_t untold) {
    const ws_process *process = rank_sum->summary->process;
    double joules = joules_of(context, rank_sum->lost);
    say_rank(context, process);
    ws_say(context, " %s by %s of a step: it spends %s in ",
           rank_sum->wait ? "is late" : "is slower",
           ws_show_percent(rank_sum->lost /
                           fmax(rank_sum->loop - rank_sum->waited, rank_sum->loop / 1e3))
               .text,
           ws_show_seconds(rank_sum->worst_own).text);
    say_place(context, rank_sum->worst);
    if (rank_sum->worst == rank_sum->stage)
        ws_say(context, " and any other timers of its stage");
    ws_say(context, ", against %s elsewhere.", ws_show_seconds(rank_sum->worst_others).text);
    if (rank_sum->wait) {
        ws_say(context, " Other ranks wait %s for it in ",
               ws_show_seconds(rank_sum->wait_longer).text);
        say_place(context, rank_sum->wait);
        ws_say(context, ".");
    }
    ws_say(context, " That costs ");
    ws_say_cost(context, rank_sum->lost, joules);
    ws_say(context, ".");
    if (untold)
        ws_say(context, " Further slow ranks: %zu.", untold);
    advise(context, rank_sum->worst->owner);
    ws_raise(context, process->rank, rank_sum->worst->owner, rank_sum->lost, joules, WS_WHOLE_RUN);
}

static void tell_stretch(ws_finding_context *context, const ws_finding_candidate *candidate) {
    const ws_process *process = candidate->summary->process;
    double joules = joules_of(context, candidate->seconds);
    say_rank(context, process);
    ws_say(context, " is late by %s of a step ", ws_show_percent(candidate->stretch.of_step).text);
    ws_say_period(context, candidate->stretch.when);
    ws_say(context, ": it spends %s in '%s', against %s elsewhere. That costs ",
           ws_show_seconds(candidate->seen).text, ws_timer_name(context, candidate->node),
           ws_show_seconds(candidate->usual).text);
    ws_say_cost(context, candidate->seconds, joules);
    ws_say(context, ".");
    advise(context, candidate->node);
    ws_raise(context, process->rank, candidate->node, candidate->seconds, joules,
             candidate->stretch.when);
}

/* A rank that is slow for much of the run is also slow on the whole, which says less. */
static bool has_stretch(const ws_finding_context *context, const rank_excess *rank_sum) {
    for (size_t i = 0; i < context->candidates.count; i++)
        if (context->candidates.items[i].summary == rank_sum->summary &&
            context->candidates.items[i].node == rank_sum->worst->owner)
            return true;
    return false;
}

static int most_lost_first(const void *left, const void *right) {
    double a = ((const rank_excess *)left)->lost;
    double b = ((const rank_excess *)right)->lost;
    return (a < b) - (a > b);
}

static size_t examine(ws_finding_context *context, const ws_lockstep *lockstep) {
    if (lockstep->count == 0)
        return 0;
    rank_excess *sums = calloc(lockstep->rank_count, sizeof *sums);
    if (!sums || !sum_excess(lockstep, sums)) {
        free(sums);
        context->failed = true;
        return 0;
    }
    size_t slow = 0;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++) {
        sums[rank].summary = lockstep->ranks[rank];
        if (is_slow(lockstep, &sums[rank]) && !has_stretch(context, &sums[rank]))
            sums[slow++] = sums[rank];
    }
    qsort(sums, slow, sizeof *sums, most_lost_first);
    size_t told = WS_MIN(slow, WS_FEW_RANKS);
    for (size_t i = 0; i < told; i++)
        tell(context, &sums[i], i + 1 == told ? slow - told : 0);
    free(sums);
    return slow;
}

/* A late host leaves its GPU idle, so the host's timers name the cause better, if they can. */
static void conclude(ws_finding_context *context) {
    const ws_lockstep *classes = context->classes;
    ws_find_slow_stretches(context);
    if (!examine(context, &classes[classes[WS_CLASS_MAIN].count ? WS_CLASS_MAIN : WS_CLASS_OTHER]))
        examine(context, &classes[WS_CLASS_GPU]);
    const ws_finding_candidate *stretches = context->candidates.items;
    for (size_t i = 0, told = 0; i < context->candidates.count && told < WS_FEW_RANKS; i++) {
        if (ws_is_blamed(context, stretches[i].summary->process->rank, stretches[i].stretch.when))
            continue;
        tell_stretch(context, &stretches[i]);
        told++;
    }
}

const ws_detector ws_detector_slow_rank = {.name = "slow_rank", .conclude = conclude};

bool ws_is_blamed(const ws_finding_context *context, int64_t rank, ws_period when) {
    for (size_t i = 0; i < context->findings->count; i++) {
        const ws_finding *finding = &context->findings->items[i];
        double overlap = fmin(finding->when.end, when.end) - fmax(finding->when.start, when.start);
        if (finding->kind == ws_detector_slow_rank.name && !isnan(finding->when.start) &&
            (rank < 0 || finding->rank == rank) && overlap > (when.end - when.start) / 2)
            return true;
    }
    return false;
}
