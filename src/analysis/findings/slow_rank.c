/* A rank that usually takes longer than the others over its work. Waiting is not work, so the ranks
 * that it holds up are not blamed. If a wait goes unrecognised, gains and losses cancel. */
#include "analysis/findings/detector.h"
#include "support/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define LEAST_SHARE 0.05           /* of the loop's time */
#define LEAST_SHARE_UNCOUPLED 0.08 /* where no rank is seen to wait */
#define LEAST_SECONDS 0.01
#define LEAST_SECONDS_A_CALL 0.0002 /* unless it adds up to a second */
#define LEAST_IN_COMMON 0.2         /* else the rank has another job */

/* One rank against the median of the others, in seconds over all usual calls. */
typedef struct account {
    const ws_watch *watch;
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
    double wait_longer; /* per call */
} account;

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

static double worst_excess(const account *book) {
    return book->worst ? (book->worst_own - book->worst_others) * book->worst->calls : 0;
}

static void enter(account *book, const ws_loop_phase *phase, ws_estimate own, ws_estimate others) {
    double excess = (own.value - others.value) * phase->calls;
    book->loop += others.value * phase->calls;
    book->in_common += own.value > 0 ? others.value * phase->calls : 0;
    if (phase->is_wait) {
        book->waiting += others.value * phase->calls;
        if (-excess > book->waited) {
            book->waited = -excess;
            book->wait = phase;
            book->wait_longer = others.value - own.value;
        }
        return;
    }
    *(excess > 0 ? &book->lost : &book->gained) += fabs(excess);
    double error = hypot(own.error, others.error) * phase->calls;
    book->variance += error * error;
    if (excess > worst_excess(book)) {
        book->worst_error = error;
        book->worst = phase;
        book->worst_own = own.value;
        book->worst_others = others.value;
    }
}

static void enter_all(const ws_lockstep *lockstep, const ws_loop_phase *phase, account *books,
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
        enter(&books[rank], phase, own,
              (ws_estimate){median_without(scratch, count, own.value), error});
    }
}

/* Called about once a step or more, and among the rank's other work rather than in bursts. */
static bool is_in_every_step(const ws_lockstep *lockstep, const ws_loop_phase *phase, double beat) {
    double other_work = 0;
    for (const ws_loop_phase *other = lockstep->phases; other < lockstep->phases + lockstep->count;
         other++)
        if (other->node != phase->node)
            other_work += other->seconds[phase->busiest].value * other->calls;
    return phase->calls >= 0.6 * beat && phase->pause * phase->calls >= 0.5 * other_work;
}

static bool keep_books(const ws_lockstep *lockstep, account *books) {
    double *common = calloc(lockstep->count + lockstep->rank_count, sizeof *common);
    if (!common)
        return false;
    double loop;
    double beat = find_beat(lockstep, common, &loop);
    for (size_t i = 0; loop > 0 && i < lockstep->count; i++) {
        const ws_loop_phase *phase = &lockstep->phases[i];
        /* The rest are chores of some ranks, such as rank 0's checkpoints and evaluations. */
        if (common[i] >= 0.01 * loop || is_in_every_step(lockstep, phase, beat))
            enter_all(lockstep, phase, books, common + lockstep->count);
    }
    free(common);
    return true;
}

/* Leaves the net loss in `lost`. */
static bool is_slow(const ws_lockstep *lockstep, account *book) {
    if (!book->worst || book->in_common < LEAST_IN_COMMON * book->loop)
        return false;
    /* Where the times tell nothing, the odd one out of several is taken to be late, not early. */
    bool odd_one_out = !lockstep->has_waits && lockstep->rank_count > 2 && book->worst_others > 0;
    book->lost -= odd_one_out ? 0 : book->gained;
    double share = lockstep->has_waits ? LEAST_SHARE : LEAST_SHARE_UNCOUPLED;
    /* Waits swell on a busy machine, and count only so far as part of a step. */
    double least = fmax(share * fmax(book->loop - book->waiting, 0.6 * book->loop),
                        fmax(fmin(LEAST_SECONDS_A_CALL * book->worst->calls, 1), LEAST_SECONDS));
    /* The more ranks there are, the further the slowest is out by chance. */
    double errors = sqrt(2 * log(100.0 * (double)lockstep->rank_count));
    bool clear_in_sum = book->lost >= fmax(least, errors * sqrt(book->variance));
    /* The jitter of other timers may blur the sum, and leave one timer plain. */
    bool clear_in_one = worst_excess(book) >= fmax(least, (errors + 2) * book->worst_error);
    return clear_in_sum || (clear_in_one && book->lost >= least / 2);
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

static void tell(ws_finding_context *context, const account *book, size_t untold) {
    const ws_process *process = book->watch->process;
    double joules = context->run->joules * book->lost / context->run->seconds;
    ws_say(context, "Rank %" PRId64 "%s%s%s %s by %s of a step: it spends %s in ", process->rank,
           *process->header->host ? " (" : "", process->header->host,
           *process->header->host ? ")" : "", book->wait ? "is late" : "is slower",
           ws_show_percent(book->lost / fmax(book->loop - book->waited, book->loop / 1e3)).text,
           ws_show_seconds(book->worst_own).text);
    say_place(context, book->worst);
    ws_say(context, ", against %s elsewhere.", ws_show_seconds(book->worst_others).text);
    if (book->wait) {
        ws_say(context, " Other ranks wait %s for it in ", ws_show_seconds(book->wait_longer).text);
        say_place(context, book->wait);
        ws_say(context, ".");
    }
    ws_say(context, " That costs ");
    ws_say_cost(context, book->lost, joules);
    ws_say(context, ".");
    if (untold)
        ws_say(context, " Further slow ranks: %zu.", untold);
    ws_raise(context, process->rank, book->worst->owner, book->lost, joules);
}

static int most_lost_first(const void *left, const void *right) {
    double a = ((const account *)left)->lost;
    double b = ((const account *)right)->lost;
    return (a < b) - (a > b);
}

static size_t examine(ws_finding_context *context, const ws_lockstep *lockstep) {
    if (lockstep->count == 0)
        return 0;
    account *books = calloc(lockstep->rank_count, sizeof *books);
    if (!books || !keep_books(lockstep, books)) {
        free(books);
        context->failed = true;
        return 0;
    }
    size_t slow = 0;
    for (size_t rank = 0; rank < lockstep->rank_count; rank++) {
        books[rank].watch = lockstep->ranks[rank];
        if (is_slow(lockstep, &books[rank]))
            books[slow++] = books[rank];
    }
    qsort(books, slow, sizeof *books, most_lost_first);
    size_t told = WS_MIN(slow, WS_FEW_RANKS);
    for (size_t i = 0; i < told; i++)
        tell(context, &books[i], i + 1 == told ? slow - told : 0);
    free(books);
    return slow;
}

/* A late host leaves its GPU idle, so the host's timers name the cause better, if they can. */
static void conclude(ws_finding_context *context) {
    const ws_lockstep *classes = context->classes;
    if (!examine(context, &classes[classes[WS_CLASS_MAIN].count ? WS_CLASS_MAIN : WS_CLASS_OTHER]))
        examine(context, &classes[WS_CLASS_GPU]);
}

const ws_detector ws_detector_slow_rank = {.name = "slow_rank", .conclude = conclude};
