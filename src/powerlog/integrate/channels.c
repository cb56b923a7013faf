#include "powerlog/integrate/channels.h"

#include "powerlog/detect/sniffer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct candidates {
    ws_candidate *items;
    size_t count;
    const ws_layout *layout;
    ws_log_diagnostics *diagnostics;
} candidates;

static bool is_index(const char *text) {
    return *text && strspn(text, "0123456789") == strlen(text) && strlen(text) < 6;
}

static ws_traits key_traits(const ws_layout *layout, const ws_log_group *group, size_t turn) {
    const char *key = group->parts[WS_DEVICE_KEY];
    ws_traits traits = ws_describe(ws_cell_of(group->uuid[0] && !is_index(key) ? "" : key));
    if (layout->interleaving.count > 1)
        traits.index = (int)turn;
    else if ((traits.rest && !traits.kind) || strchr(key, ':') || strlen(key) > 12 || *key == '-')
        traits.index = -1;
    if (!traits.kind && !traits.total && layout->gpu_rows)
        traits.kind = WS_CHANNEL_GPU;
    return traits;
}

/* "gpu0", "node7 gpu0 tile 1", "package-0"; nothing for a log of one device with no key. */
static void name_device(ws_buffer *name, const ws_layout *layout, const ws_candidate *candidate) {
    const ws_log_group *group = candidate->group;
    const ws_traits *key = &candidate->key;
    const char *text = group->parts[WS_DEVICE_KEY];
    bool gpu = key->kind == WS_CHANNEL_GPU ||
               (candidate->reading->traits.kind == WS_CHANNEL_GPU && !key->kind);
    if (*group->parts[WS_HOST_KEY])
        ws_buffer_printf(name, "%s ", group->parts[WS_HOST_KEY]);
    if (key->index >= 0 &&
        (layout->interleaving.count > 1 || is_index(text) || (gpu && !key->rest)))
        ws_buffer_printf(name, "%s%d ", gpu ? "gpu" : "device", key->index);
    else if (*text)
        ws_buffer_printf(name, "%s ", text);
    if (*group->parts[WS_TILE_KEY])
        ws_buffer_printf(name, "tile %s ", group->parts[WS_TILE_KEY]);
}

static char *name_channel(const ws_layout *layout, const ws_candidate *candidate) {
    const ws_log_reading *reading = candidate->reading;
    ws_buffer name = {0};
    name_device(&name, layout, candidate);
    if (name.size && layout->reading_count == 1)
        name.size--;
    else if (*candidate->column)
        ws_buffer_text(&name, candidate->column);
    else if (layout->format->column_per_gpu)
        ws_buffer_printf(&name, "gpu%d", reading->traits.index);
    else
        ws_buffer_printf(&name, "column %zu", reading->column + 1);
    return ws_buffer_take(&name);
}

/* Numbers a name that an earlier channel has. */
static char *make_unique(ws_names *taken, char *name) {
    char *unique = name;
    for (size_t n = 2; unique && ws_names_find(taken, unique) != WS_NO_NAME; n++) {
        if (unique != name)
            free(unique);
        if (asprintf(&unique, "%s #%zu", name, n) < 0)
            unique = NULL;
    }
    if (unique != name)
        free(name);
    if (unique && ws_names_add(taken, unique) == WS_NO_NAME) {
        free(unique);
        return NULL;
    }
    return unique;
}

static bool describe_channel(const ws_layout *layout, ws_candidate *candidate, ws_names *taken,
                             int64_t shift) {
    const ws_traits *traits = &candidate->reading->traits;
    const ws_traits *key = &candidate->key;
    const char *uuid = candidate->group->uuid;
    bool of_the_key =
        !traits->kind || traits->kind == key->kind || !key->kind || layout->format->one_per_row;
    bool numbered = traits->index >= 0 && !traits->part && !traits->rest;
    candidate->channel = (ws_log_channel){
        .name = make_unique(taken, name_channel(layout, candidate)),
        .kind = traits->kind                  ? traits->kind
                : traits->total && !key->kind ? WS_CHANNEL_PLATFORM
                                              : key->kind,
        .index = of_the_key && key->index >= 0 ? key->index
                 : numbered                    ? traits->index
                                               : -1,
        .uuid = *uuid && of_the_key ? strdup(uuid) : NULL,
        .counted = true,
        .counter = traits->quantity != WS_POWER,
        .resolution = WS_MAX(candidate->sum.usual_step,
                             traits->average ? layout->format->averaging_window : 0),
        .first = candidate->series->first + shift,
        .last = candidate->series->last + shift,
        .samples = candidate->series->last_sample.samples,
        .seconds = candidate->sum.seconds,
        .joules = candidate->sum.joules,
    };
    return candidate->channel.name && (candidate->channel.uuid || !*uuid || !of_the_key);
}

static bool gather(candidates *all, ws_devices *devices) {
    const ws_layout *layout = all->layout;
    ws_log *log = all->diagnostics->log;
    ws_names taken = {0};
    bool ok = true;
    size_t each = layout->interleaving.count * layout->reading_count;
    for (size_t i = 0; ok && i < devices->group_count * each; i++) {
        const ws_log_group *group = devices->groups[i / each];
        const ws_log_reading *reading = &layout->readings[i % layout->reading_count];
        ws_log_series *series = &group->series[i % each];
        ws_candidate *candidate = &all->items[all->count++];
        *candidate =
            (ws_candidate){.reading = reading,
                           .column = layout->names[reading->column],
                           .group = group,
                           .device = i / layout->reading_count,
                           .key = key_traits(layout, group, i % each / layout->reading_count),
                           .series = series};
        ok = (ws_log_series_finish(series, log, &candidate->sum) ||
              ws_fail_errno(all->diagnostics->error, "cannot keep the samples of %s in %s",
                            log->path, ws_temporary_folder())) &&
             (describe_channel(layout, candidate, &taken, log->spill->shift) ||
              ws_fail_memory(all->diagnostics->error));
    }
    ws_names_free(&taken);
    return ok;
}

static bool is_asked_for(const candidates *all, const ws_candidate *candidate, ws_cell wanted) {
    const ws_log_channel *channel = &candidate->channel;
    ws_traits asked = ws_describe(wanted);
    bool by_number = asked.index >= 0 && !asked.rest && !asked.quantity && !asked.part;
    bool alone =
        all->items[all->count - 1].device == 0 && all->layout->gpu_rows && channel->index < 0;
    bool other_kind = asked.kind ? channel->kind && asked.kind != channel->kind
                                 : channel->kind == WS_CHANNEL_MEMORY;
    return ws_name_matches(ws_cell_of(channel->name), wanted) ||
           ws_name_matches(ws_cell_of(candidate->group->parts[WS_DEVICE_KEY]), wanted) ||
           ws_name_matches(ws_cell_of(candidate->group->parts[WS_HOST_KEY]), wanted) ||
           (channel->uuid && ws_cell_is(wanted, channel->uuid)) ||
           (by_number && !other_kind && asked.index == (alone ? 0 : channel->index));
}

static bool keep_the_asked(const candidates *all, const char *wanted) {
    ws_buffer list = {0};
    bool any = false;
    for (size_t i = 0; i < all->count; i++) {
        bool asked = is_asked_for(all, &all->items[i], ws_cell_of(wanted));
        for (const char *p = wanted, *end; !asked && p; p = *end ? end + 1 : NULL)
            asked = is_asked_for(all, &all->items[i],
                                 ws_cell_trim((ws_cell){p, end = strchrnul(p, ',')}));
        any |= asked;
        ws_list_name(&list, all->items[i].channel.name);
        if (!asked)
            ws_leave_out(&all->items[i], "not chosen", NULL, all->diagnostics);
    }
    if (!any)
        ws_log_set_error(all->diagnostics, 0, "no channel is named '%s'; --channel takes one of %s",
                         wanted, ws_buffer_string(&list));
    ws_buffer_free(&list);
    return any;
}

static bool refuse_for_no_energy(const candidates *all) {
    uint64_t samples = 0;
    uint64_t steps_back = 0;
    for (size_t i = 0; i < all->count; i++) {
        samples = WS_MAX(samples, all->items[i].series->last_sample.samples);
        steps_back += all->items[i].series->steps_back.count + all->items[i].series->falls.count;
    }
    if (!samples)
        return ws_log_refuse(all->diagnostics, 0,
                             "no readings: every value is missing, failed or negative");
    if (samples == 1)
        return ws_log_refuse(
            all->diagnostics, 0, "fewer than two samples%s, so no time passes between them",
            all->diagnostics->options->rule == WS_RULE_ZEUS ? " before the last row" : "");
    return ws_log_refuse(
        all->diagnostics, 0,
        steps_back ? "its times, or its counter, never go forward; rows are not sorted"
                   : "all rows have the same time: give the seconds between samples with --period");
}

static void warn_of_gaps(const candidates *all, const ws_candidate *worst) {
    const ws_log_series_sum *sum = &worst->sum;
    char what[160];
    snprintf(what, sizeof what, "%" PRIu64 " gap%s of %.0f s%s, %s%.0f s into the log", sum->gaps,
             sum->gaps > 1 ? "s" : "", sum->gap_seconds, sum->gaps > 1 ? " in all" : "",
             sum->gaps > 1 ? "the first " : "", ws_seconds(sum->first_gap - worst->channel.first));
    if (worst->series->quantity == WS_COUNTER)
        ws_log_warn(all->diagnostics, "%s: the counter ran on, and its %s J there are included",
                    what, ws_show_figure(sum->gap_joules).text);
    else if (all->diagnostics->options->rule == WS_RULE_ZEUS)
        ws_log_warn(all->diagnostics,
                    "%s: Zeus's rule bridges that with %s J, which were not measured", what,
                    ws_show_figure(sum->gap_joules).text);
    else
        ws_log_warn(all->diagnostics, "%s: that time holds no energy", what);
}

static void warn_of_energy_kind(const candidates *all, const ws_log_reading *reading,
                                const char *name) {
    bool intervals = all->layout->intervals.present;
    if (reading->per_row && !intervals)
        ws_log_warn(all->diagnostics,
                    "'%s' falls too often for a counter, and was read as the energy since the row "
                    "before, which leaves out the first row; --energy per-row adds every row, and "
                    "--energy counter reads a counter",
                    name);
    else if (reading->per_row)
        ws_log_warn(all->diagnostics,
                    "'%s' could be a counter, and was read as the energy of each row; --energy "
                    "counter takes its last value less its first, and --energy cumulative its last",
                    name);
    else
        ws_log_warn(all->diagnostics,
                    "'%s' could be the energy of each row, and was read as %s; --energy per-row "
                    "adds the rows",
                    name, intervals && reading->from_zero ? "the energy so far" : "a counter");
}

static void warn_of_assumptions(const candidates *all, const ws_candidate *candidate) {
    const ws_log_reading *reading = candidate->reading;
    const char *unit = reading->traits.quantity != WS_POWER
                           ? (reading->scale == 1 ? "joules" : "microjoules")
                       : reading->scale == 1    ? "watts"
                       : reading->scale == 1e-3 ? "milliwatts"
                                                : "microwatts";
    char numbered[32];
    snprintf(numbered, sizeof numbered, "column %zu", reading->column + 1);
    const char *name = *candidate->column ? candidate->column : numbered;
    if (reading->unit_assumed)
        ws_log_warn(all->diagnostics,
                    "'%s' names no unit, so %s were assumed%s; --unit sets another", name, unit,
                    reading->scale == 1 ? "" : " from the size of its values");
    if (reading->mark_assumed)
        ws_log_warn(all->diagnostics,
                    "in '%s', a mark before three digits could group thousands or start decimals: "
                    "the %s was taken as the decimal mark",
                    name, reading->decimal_mark == ',' ? "comma" : "point");
    if (reading->kind_assumed)
        warn_of_energy_kind(all, reading, name);
    if (reading->traits.quantity == WS_COUNTER && candidate->sum.joules == 0 &&
        reading->traits.kind != WS_CHANNEL_MEMORY)
        ws_log_warn(all->diagnostics,
                    "the counter '%s' never rises; --energy per-row adds the rows instead", name);
}

static bool may_be_several_gpus(const candidates *all) {
    return all->layout->format->row_per_gpu && all->layout->interleaving.count == 1 &&
           all->layout->keys[WS_DEVICE_KEY] == WS_NO_COLUMN && !all->diagnostics->options->devices;
}

static void warn_of_incidents(const candidates *all) {
    ws_log_series seen = {0};
    const ws_candidate *worst = NULL;
    uint64_t overlaps = 0;
    for (const ws_candidate *each = all->items; each != WS_END(all->items, all->count); each++) {
        if (!each->channel.counted)
            continue;
        warn_of_assumptions(all, each);
        ws_incidents_add(&seen.failed, each->series->failed);
        ws_incidents_add(&seen.steps_back, each->series->steps_back);
        ws_incidents_add(&seen.falls, each->series->falls);
        if (each->series->same_time.count > 1 + each->series->last_sample.samples / 10)
            ws_incidents_add(&seen.same_time, each->series->same_time);
        overlaps = WS_MAX(overlaps, each->sum.overlaps);
        if (each->sum.gaps && (!worst || each->sum.gap_seconds > worst->sum.gap_seconds))
            worst = each;
        if (each->sum.in_bursts && may_be_several_gpus(all))
            ws_log_warn(all->diagnostics,
                        "the rows were read as one GPU's, but come in uneven bursts: "
                        "if several GPUs take turns, give --devices, and cut the file "
                        "wherever their number changes");
        if (each->group->odd_rounds.count * 10 > each->group->rounds)
            ws_log_warn_of(
                all->diagnostics, each->group->odd_rounds,
                "a round of turns has another number of rows, so the total may be wrong");
    }
    if (worst)
        warn_of_gaps(all, worst);
    if (overlaps)
        ws_log_warn(all->diagnostics,
                    all->layout->intervals.overlaps_add
                        ? "rows overlap in time (%" PRIu64
                          " of them), and were added: if they measured the same device, that time "
                          "counts twice"
                        : "windows nest or overlap (%" PRIu64
                          " of them), and the time that they share was counted once",
                    overlaps);
    ws_log_warn_of(
        all->diagnostics, seen.failed,
        all->layout->intervals.present
            ? "a missing, failed or negative reading was left out"
            : "a missing, failed or negative reading was left out, and its neighbours joined");
    ws_log_warn_of(all->diagnostics, seen.steps_back,
                   "the time steps back, and that step holds no energy");
    ws_log_warn_of(all->diagnostics, seen.falls,
                   "a counter falls, so the energy of that step is unknown and left out");
    ws_log_warn_of(
        all->diagnostics, seen.same_time,
        all->layout->keys[WS_DEVICE_KEY] != WS_NO_COLUMN
            ? "a row has the same time as its device's row before; if they are different hosts', "
              "give each host's log on its own"
            : "a row has the same time as the one before; if they are different devices', "
              "give --devices");
}

static void drop_empty(const candidates *all) {
    for (size_t i = 0; i < all->count; i++) {
        ws_candidate *candidate = &all->items[i];
        if (candidate->sum.seconds > 0 || !candidate->channel.counted)
            continue;
        ws_leave_out(candidate, "too few readings", NULL, all->diagnostics);
        bool replaced = false;
        for (size_t j = i - i % all->layout->reading_count;
             j < all->count && all->items[j].device == candidate->device; j++)
            replaced |= all->items[j].sum.seconds > 0 &&
                        all->items[j].reading->traits.index == candidate->reading->traits.index &&
                        (all->items[j].reading->traits.kind == candidate->reading->traits.kind ||
                         all->layout->format->one_per_row);
        if (!replaced)
            ws_log_warn(all->diagnostics, "'%s' has too few readings, and is not counted",
                        candidate->channel.name);
    }
}

/* Hands the candidates' texts to the log, or frees them. */
static bool publish(const candidates *all, bool ok) {
    ws_log *log = all->diagnostics->log;
    log->channels = calloc(all->count + 1, sizeof *log->channels);
    log->spill->chains = calloc(all->count + 1, sizeof *log->spill->chains);
    ok = ok && ((log->channels && log->spill->chains) || ws_fail_memory(all->diagnostics->error));
    log->first = INT64_MAX;
    log->last = INT64_MIN;
    for (const ws_candidate *each = all->items; each != WS_END(all->items, all->count); each++) {
        if (!ok || !each->channel.samples) {
            ws_log_channel_free(&each->channel);
            continue;
        }
        log->spill->chains[log->channel_count] = each->sum.chain;
        log->channels[log->channel_count++] = each->channel;
        if (each->channel.counted) {
            log->first = WS_MIN(log->first, each->channel.first);
            log->last = WS_MAX(log->last, each->channel.last);
        }
    }
    return ok;
}

void ws_log_channel_free(const ws_log_channel *channel) {
    free((char *)channel->name);
    free((char *)channel->uuid);
    free((char *)channel->reason);
}

static bool choose(const candidates *all) {
    const char *wanted = all->diagnostics->options->channel;
    if (wanted && !keep_the_asked(all, wanted))
        return false;
    drop_empty(all);
    if (!ws_count_once(all->items, all->count, all->layout, all->diagnostics))
        return false;
    warn_of_incidents(all);
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].channel.counted)
            return true;
    return refuse_for_no_energy(all);
}

bool ws_finish_channels(ws_devices *devices, ws_log_diagnostics *diagnostics) {
    const ws_layout *layout = devices->layout;
    size_t count = devices->group_count * layout->interleaving.count * layout->reading_count;
    if (!count)
        return ws_log_refuse(diagnostics, 0, "no row has both a time and a reading");
    candidates all = {calloc(count, sizeof *all.items), 0, layout, diagnostics};
    if (!all.items)
        return ws_fail_memory(diagnostics->error);
    bool ok = publish(&all, gather(&all, devices) && choose(&all));
    free(all.items);
    return ok;
}
