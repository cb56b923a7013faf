/* Stops double counting: finds the channels that repeat another or are inside another. */
#include "powerlog/integrate/channels.h"

#include <stdio.h>
#include <string.h>

#define DISAGREEMENT 0.1

/* The columns of one device. */
typedef struct family {
    ws_candidate *begin;
    ws_candidate *end;
    const ws_format *format;
    ws_log_diagnostics *diagnostics;
} family;

#define EACH_COUNTED(name, group) \
    for (ws_candidate * (name) = (group)->begin; (name) < (group)->end; (name)++) \
        if ((name)->channel.counted)

static const ws_traits *traits_of(const ws_candidate *candidate) {
    return &candidate->reading->traits;
}
static bool is_power(const ws_candidate *candidate) {
    return traits_of(candidate)->quantity == WS_POWER;
}
static double watts_of(const ws_candidate *candidate) {
    return candidate->sum.joules / candidate->sum.seconds;
}

static bool same_name(const ws_candidate *a, const ws_candidate *b) {
    return *a->column && strcmp(a->column, b->column) == 0;
}

void ws_leave_out(ws_candidate *candidate, const char *reason, const ws_candidate *other,
                  ws_log_diagnostics *diagnostics) {
    char *text;
    if (!candidate->channel.counted)
        return;
    candidate->channel.counted = false;
    if (asprintf(&text, "%s%s", reason, other ? other->channel.name : "") < 0)
        diagnostics->out_of_memory = true;
    else
        candidate->channel.reason = text;
}

static bool same_run(const ws_candidate *a, const ws_candidate *b) {
    return a->reading->run == b->reading->run;
}

static bool same_source(const ws_candidate *a, const ws_candidate *b) {
    const ws_traits *x = traits_of(a);
    const ws_traits *y = traits_of(b);
    return same_run(a, b) && x->kind == y->kind && x->index == y->index && x->rest == y->rest &&
           x->part == y->part && a->reading->copy == b->reading->copy &&
           (x->total == y->total || is_power(a) != is_power(b));
}

static int merit(const ws_candidate *candidate, const ws_candidate *rival) {
    const ws_traits *traits = traits_of(candidate);
    bool works = candidate->sum.joules > 0 && candidate->sum.seconds * 2 >= rival->sum.seconds;
    /* Energy that names no unit is trusted in an interval if the power beside it roughly agrees. */
    bool unit_known = !candidate->reading->unit_assumed ||
                      (candidate->series->of_intervals &&
                       fabs(watts_of(candidate) - watts_of(rival)) < watts_of(rival) / 2);
    bool good_counter =
        unit_known &&
        (candidate->series->of_intervals ? !is_power(candidate) : traits->quantity == WS_COUNTER);
    return 32 * works + 16 * !traits->fallback + 8 * good_counter + 4 * is_power(candidate) +
           2 * !traits->average + !traits->instant;
}

static void keep_the_better(const family *group, ws_candidate *a, ws_candidate *b) {
    int lead = merit(b, a) - merit(a, b);
    /* Two powers of one device that differ are a whole and its part, as "Total Board Power" and
     * "Total Graphics Power" are. The larger is kept. */
    bool unlike =
        !lead && is_power(a) && fabs(watts_of(a) - watts_of(b)) > DISAGREEMENT * watts_of(a);
    ws_candidate *winner = lead > 0 || (unlike && watts_of(b) > watts_of(a)) ? b : a;
    ws_candidate *loser = winner == a ? b : a;
    ws_leave_out(loser, "repeats ", winner, group->diagnostics);
    if (unlike && !group->format->many_sensors && !traits_of(a)->part)
        ws_log_warn(group->diagnostics,
                    "'%s' was taken to contain '%s'; --column chooses either, or both",
                    winner->column, loser->column);
    double difference = fabs(watts_of(loser) - watts_of(winner));
    if (is_power(a) != is_power(b) && !traits_of(a)->part &&
        difference > DISAGREEMENT * watts_of(winner))
        ws_log_warn(group->diagnostics,
                    "the %s and the power disagree: '%s' was used, at %s W, and '%s' gives "
                    "%s W (%.0f%% apart)",
                    a->series->of_intervals ? "energy" : "counter", winner->channel.name,
                    ws_show_figure(watts_of(winner)).text, loser->channel.name,
                    ws_show_figure(watts_of(loser)).text,
                    100 * difference / fmax(watts_of(winner), watts_of(loser)));
}

static void drop_repeats(const family *group) {
    EACH_COUNTED(a, group)
    for (ws_candidate *b = a + 1; b < group->end && a->channel.counted; b++)
        if (b->channel.counted && same_source(a, b))
            keep_the_better(group, a, b);
}

/* A lone power beside a lone energy is one device, whatever they are called: a meter logs "Active
 * Power" and "Energy Import". */
static void pair_power_with_energy(const family *group) {
    ws_candidate *power = NULL;
    ws_candidate *energy = NULL;
    size_t count = 0;
    EACH_COUNTED(candidate, group) {
        *(is_power(candidate) ? &power : &energy) = candidate;
        count++;
    }
    if (count != 2 || !power || !energy)
        return;
    const ws_traits *p = traits_of(power);
    const ws_traits *e = traits_of(energy);
    if (!p->part && !e->part && (p->index == e->index || p->index < 0 || e->index < 0) &&
        (p->kind == e->kind || !e->kind || (!p->kind && !p->total)))
        keep_the_better(group, power, energy);
}

static bool is_total(const ws_traits *traits) {
    return !traits->part &&
           (traits->total || (traits->kind == WS_CHANNEL_PLATFORM && !traits->rest));
}

static bool covers(const ws_candidate *total, const ws_candidate *other) {
    const ws_traits *t = traits_of(total);
    const ws_traits *o = traits_of(other);
    return total != other && same_run(total, other) && (t->index < 0 || t->index == o->index) &&
           (!t->kind || t->kind == WS_CHANNEL_PLATFORM || t->kind == o->kind) &&
           (total->reading->copy == other->reading->copy || !same_name(total, other));
}

static void apply_total(const family *group, ws_candidate *total) {
    const ws_candidate *largest = NULL;
    EACH_COUNTED(other, group)
    if (covers(total, other) && !traits_of(other)->part &&
        (!largest || watts_of(other) > watts_of(largest)))
        largest = other;
    if (largest && watts_of(total) < (1 - DISAGREEMENT) * watts_of(largest)) {
        ws_leave_out(total, "less than ", largest, group->diagnostics);
        if (!is_total(traits_of(largest)))
            ws_log_warn(group->diagnostics,
                        "'%s' is less than '%s', so it was not taken as the total",
                        total->channel.name, largest->channel.name);
        return;
    }
    double parts = 0;
    EACH_COUNTED(other, group)
    if (covers(total, other)) {
        const ws_traits *traits = traits_of(other);
        parts += !traits->part && !traits->rest && !is_total(traits) ? watts_of(other) : 0;
        ws_leave_out(other, "inside ", total, group->diagnostics);
    }
    if (parts > (1 + DISAGREEMENT) * watts_of(total))
        ws_log_warn(group->diagnostics,
                    "'%s' was taken as the total, though its parts add up to more; "
                    "--column chooses others",
                    total->channel.name);
}

static bool contains(const family *group, const ws_traits *whole, const ws_traits *part) {
    if (whole->part || part->summand)
        return false;
    if (!part->kind)
        return (part->part && whole->kind != WS_CHANNEL_MEMORY) ||
               (group->format->many_sensors && whole->kind);
    return whole->kind == part->kind && !whole->rest &&
           (part->part || (part->rest && (whole->index < 0 || whole->index == part->index ||
                                          group->format->many_sensors)));
}

static void drop_parts(const family *group) {
    EACH_COUNTED(part, group)
    EACH_COUNTED(whole, group)
    if (whole != part && contains(group, traits_of(whole), traits_of(part)))
        ws_leave_out(part,
                     traits_of(part)->kind || traits_of(part)->part ? "inside " : "may overlap ",
                     whole, group->diagnostics);
}

/* Takes a column as the total if it equals the sum of the others, as "power" may beside "power0"
 * and "power1". */
static void apply_unmarked_total(const family *group, ws_candidate *total) {
    double parts = 0;
    size_t count = 0;
    EACH_COUNTED(other, group)
    if (other != total &&
        (!traits_of(total)->kind || traits_of(other)->kind == traits_of(total)->kind)) {
        parts += watts_of(other);
        count++;
    }
    if (count < 2 || fabs(parts - watts_of(total)) > 0.01 * parts)
        return;
    ws_log_warn(group->diagnostics,
                "'%s' is the sum of other channels, and was taken as their total",
                total->channel.name);
    EACH_COUNTED(other, group)
    if (other != total &&
        (!traits_of(total)->kind || traits_of(other)->kind == traits_of(total)->kind))
        ws_leave_out(other, "inside ", total, group->diagnostics);
}

static bool surely_apart(const ws_candidate *a, const ws_candidate *b) {
    const ws_traits *x = traits_of(a);
    const ws_traits *y = traits_of(b);
    if ((x->summand && y->summand) || !same_run(a, b))
        return true;
    if (x->kind != y->kind)
        return x->kind && y->kind;
    return x->rest == y->rest && (x->index < 0) == (y->index < 0);
}

static bool refuse_unrelated(const family *group) {
    ws_buffer list = {0};
    EACH_COUNTED(candidate, group)
    ws_list_name(&list, candidate->column);
    ws_log_set_error(group->diagnostics, 0,
                     "several columns hold power or energy, and may overlap: choose "
                     "one, or several to add, with --column from %s",
                     ws_buffer_string(&list));
    ws_buffer_free(&list);
    return false;
}

static bool settle_the_rest(const family *group) {
    EACH_COUNTED(a, group)
    for (ws_candidate *b = a + 1; b < group->end && a->channel.counted; b++) {
        if (!b->channel.counted)
            continue;
        if (surely_apart(a, b)) {
            if (same_name(a, b) || (!traits_of(a)->kind && !traits_of(a)->summand))
                ws_log_warn(group->diagnostics,
                            "columns with like names were added as separate devices; "
                            "--column chooses among them");
        } else if (group->format->many_sensors) {
            ws_candidate *larger = watts_of(b) > watts_of(a) ? b : a;
            ws_leave_out(larger == a ? b : a, "may overlap ", larger, group->diagnostics);
            ws_log_warn(group->diagnostics, "of sensors that may overlap, the largest was counted; "
                                            "--column chooses others");
        } else {
            return refuse_unrelated(group);
        }
    }
    return true;
}

static bool count_columns_once(const family *group) {
    drop_repeats(group);
    pair_power_with_energy(group);
    EACH_COUNTED(total, group)
    if (is_total(traits_of(total)))
        apply_total(group, total);
    drop_parts(group);
    EACH_COUNTED(total, group)
    if (traits_of(total)->index < 0 && !traits_of(total)->rest && !traits_of(total)->part &&
        !group->format->many_sensors)
        apply_unmarked_total(group, total);
    return settle_the_rest(group);
}

/* Why `one` must not count beside `other`, a different device of the same host; or NULL. It finds
 * "total" and "core" beside "package-0", a GPU's instances beside the GPU, and the CPU's power
 * repeated in the row of every GPU. */
static const char *overlap_of(const ws_layout *layout, const ws_candidate *one,
                              const ws_candidate *other) {
    const ws_traits *column = traits_of(one);
    if (is_total(&other->key) && other->key.index < 0 && !other->key.rest && !is_total(&one->key) &&
        watts_of(other) >= (1 - DISAGREEMENT) * watts_of(one))
        return "inside ";
    if (one->key.kind == other->key.kind && one->key.kind && !other->key.part && !other->key.rest &&
        (one->key.part || (one->key.rest && !one->channel.uuid)))
        return "inside ";
    const char *key = one->group->parts[WS_DEVICE_KEY];
    const char *other_key = other->group->parts[WS_DEVICE_KEY];
    size_t size = strlen(other_key);
    /* "intel-rapl:0:0" beside "intel-rapl:0", and "mean" beside the devices. */
    if ((size && strncmp(key, other_key, size) == 0 && key[size] == ':') ||
        (one->key.average && !other->key.average && one->key.index < 0 && !one->key.rest))
        return "may overlap ";
    bool of_the_host = column->kind == WS_CHANNEL_CPU || column->kind == WS_CHANNEL_PLATFORM;
    bool alike = fabs(watts_of(one) - watts_of(other)) <= 1e-3 * watts_of(one);
    if (other < one && one->reading == other->reading &&
        (layout->gpu_rows || layout->interleaving.count > 1) && !layout->format->one_per_row &&
        layout->reading_count > 1 &&
        (of_the_host || (alike && (column->total || column->kind == WS_CHANNEL_MEMORY))))
        return "repeats ";
    return NULL;
}

/* Where a key names each row's metric, rows of temperatures and loads are no power. */
static void drop_other_metrics(const family *all, const ws_layout *layout) {
    bool names_power = layout->traits[layout->readings[0].column].quantity;
    bool any = false;
    EACH_COUNTED(one, all)
    any |= ws_is_reading(&one->key);
    EACH_COUNTED(one, all)
    if (any && !ws_is_reading(&one->key) && (one->key.vetoed || !names_power))
        ws_leave_out(one, "not power or energy", NULL, all->diagnostics);
}

bool ws_count_once(ws_candidate *candidates, size_t count, const ws_layout *layout,
                   ws_log_diagnostics *diagnostics) {
    family all = {candidates, WS_END(candidates, count), layout->format, diagnostics};
    if (!diagnostics->options->channel && layout->keys[WS_DEVICE_KEY] != WS_NO_COLUMN)
        drop_other_metrics(&all, layout);
    for (family group = all; group.begin < all.end && !diagnostics->options->column;
         group.begin = group.end) {
        for (group.end = group.begin;
             group.end < all.end && group.end->device == group.begin->device;)
            group.end++;
        if (!count_columns_once(&group))
            return false;
    }
    EACH_COUNTED(one, &all)
    EACH_COUNTED(other, &all) {
        const char *reason = one->device != other->device ? overlap_of(layout, one, other) : NULL;
        if (reason && strcmp(one->group->parts[WS_HOST_KEY], other->group->parts[WS_HOST_KEY]) == 0)
            ws_leave_out(one, reason, other, diagnostics);
    }
    /* Device -1 is all of them in some logs, and the CPU in others. */
    EACH_COUNTED(one, &all)
    if (strcmp(one->group->parts[WS_DEVICE_KEY], "-1") == 0)
        apply_unmarked_total(&all, one);
    return true;
}
