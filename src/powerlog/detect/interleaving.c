/* Finds devices that take turns in a log that does not name them, and summary rows that nothing
 * marks. Only the order of the rows shows either. */
#include "powerlog/detect/trial_rows.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_TURNS = 64, MOST_TURNS_ON_THIN_EVIDENCE = 16 };

/* Whether the first row is the sum of the others up to the next header. */
static bool starts_with_summary(const ws_trial_rows *trial) {
    double sum = 0;
    size_t row = 1;
    for (; row < trial->count && !trial->rows[row].after_header; row++)
        sum += ws_trial_value(trial, row, 0) > 0 ? ws_trial_value(trial, row, 0) : 0;
    return row > 1 && row < trial->count &&
           fabs(sum - ws_trial_value(trial, 0, 0)) <= 0.02 * sum + 0.05;
}

/* Whether the rows come in bursts of `count`, with steps of over `pause` between them. */
static bool comes_in_bursts(const ws_trial_rows *trial, size_t count, int64_t pause,
                            ws_interleaving *interleaving) {
    size_t first = 0;
    size_t bursts = 0;
    size_t whole = 0;
    size_t size = 1;
    for (size_t row = 1; row <= trial->count; row++, size++) {
        if (row < trial->count && llabs(trial->rows[row].time - trial->rows[row - 1].time) <= pause)
            continue;
        bool at_edge = !first || row == trial->count;
        first = first ? first : size;
        whole += size == count;
        bursts += !at_edge || size >= count;
        size = 0;
    }
    *interleaving = (ws_interleaving){count, first < count ? count - first : 0, pause};
    return whole >= 2 && whole * 5 >= bursts * 4;
}

static double mean_change(const ws_trial_rows *trial, size_t lag) {
    double sum = 0;
    size_t count = 0;
    for (size_t row = lag; row < trial->count; row++)
        if (ws_trial_value(trial, row, 0) >= 0 && ws_trial_value(trial, row - lag, 0) >= 0) {
            sum += fabs(ws_trial_value(trial, row, 0) - ws_trial_value(trial, row - lag, 0));
            count++;
        }
    return count ? sum / (double)count : 0;
}

static bool values_go_round(const ws_trial_rows *trial, size_t count) {
    return 3 * mean_change(trial, count) < mean_change(trial, 1);
}

/* Separate recordings of equal length also look like bursts, but few, slow and far apart. */
static bool is_plausible(const ws_layout *layout, const ws_trial_rows *trial, size_t count,
                         double within, double between) {
    size_t rounds = trial->count / count;
    if (count > MOST_TURNS_ON_THIN_EVIDENCE && (rounds < 8 || within == 0))
        return false;
    /* A GPU that is not in persistence mode is slow to answer. */
    bool slow_devices = within <= 0.7e9 && count <= 8 &&
                        (layout->format->row_per_gpu || values_go_round(trial, count));
    if (within > 0.05e9)
        return rounds >= 4 && (slow_devices || (within <= 0.3e9 && between <= 11e9));
    return rounds >= 4 || between <= 60e9;
}

/* A log of changes has rows on both sides of each change, so they come in bursts too. But each
 * pause then ends at the level at which it began, and those levels differ. */
static bool is_log_of_changes(const ws_trial_rows *trial, int64_t pause) {
    size_t pauses = 0;
    size_t new_levels = 0;
    double level = NAN;
    for (size_t row = 1; row < trial->count; row++) {
        if (llabs(trial->rows[row].time - trial->rows[row - 1].time) <= pause)
            continue;
        if (ws_trial_value(trial, row, 0) != ws_trial_value(trial, row - 1, 0))
            return false;
        new_levels += pauses++ && ws_trial_value(trial, row, 0) != level;
        level = ws_trial_value(trial, row, 0);
    }
    return new_levels >= 3 && 2 * new_levels >= pauses;
}

static bool find_bursts(const ws_sniffer *sniffer, const ws_trial_rows *trial,
                        ws_interleaving *interleaving) {
    size_t count = trial->count ? trial->count - 1 : 0;
    double *steps = sniffer->scratch;
    for (size_t i = 0; i < count; i++)
        steps[i] = fabs((double)(trial->rows[i + 1].time - trial->rows[i].time));
    ws_median(steps, count);
    for (size_t n = 2; n <= MOST_TURNS && 2 * n <= trial->count; n++) {
        size_t pauses = count / n;
        double between = steps[count - 1 - pauses / 2];
        double within = steps[(count - pauses - 1) * 3 / 4];
        if (between > 2.5 * within && is_plausible(sniffer->layout, trial, n, within, between) &&
            comes_in_bursts(trial, n, (int64_t)(within / 2 + fmin(between / 2, 1e18)),
                            interleaving))
            return !is_log_of_changes(trial, interleaving->pause);
    }
    return false;
}

/* nvidia-smi in a shell loop writes its header before every round. */
static bool find_headed_rounds(const ws_trial_rows *trial, ws_interleaving *interleaving) {
    size_t count = 1;
    while (count < trial->count && !trial->rows[count].after_header)
        count++;
    for (size_t row = 0; row < trial->count; row++)
        if (trial->rows[row].after_header != (row % count == 0))
            return false;
    *interleaving = (ws_interleaving){count, 0, INT64_MAX};
    return count > 1 && count <= MOST_TURNS_ON_THIN_EVIDENCE && trial->count > 2 * count;
}

/* One device that is read four times in each whole second also repeats its times. It skips no
 * second, and its neighbouring rows are more alike than those a round apart, or as alike if the log
 * starts within a round. */
static bool is_one_device_on_a_coarse_clock(const ws_layout *layout, const ws_trial_rows *trial,
                                            const ws_interleaving *interleaving) {
    size_t skips = 0;
    for (size_t row = 0; row < trial->count; row++) {
        int64_t step = row ? trial->rows[row].time - trial->rows[row - 1].time : 0;
        if (trial->rows[row].time % WS_SECOND)
            return false;
        skips += step > WS_SECOND && (step != WS_MINUTE || trial->rows[row].time % WS_MINUTE);
    }
    return !layout->format->row_per_gpu && !trial->borrowed_times &&
           skips * 20 <= trial->count / interleaving->count &&
           mean_change(trial, 1) <
               (interleaving->first ? 1.2 : 0.7) * mean_change(trial, interleaving->count);
}

/* A sampler that stops for a moment every few rows spends more time in its bursts than between
 * them, and its neighbouring rows are more alike than those a round apart. */
static bool is_one_sampler_that_stalls(const ws_layout *layout, const ws_trial_rows *trial,
                                       const ws_interleaving *interleaving) {
    double within = 0;
    double between = 0;
    for (size_t row = 1; row < trial->count; row++) {
        int64_t step = llabs(trial->rows[row].time - trial->rows[row - 1].time);
        *(step > interleaving->pause ? &between : &within) += (double)step;
    }
    return !layout->format->row_per_gpu && within > between &&
           mean_change(trial, 1) < 0.9 * mean_change(trial, interleaving->count);
}

static bool has_a_column_for_each_gpu(const ws_layout *layout) {
    for (size_t i = 0; i < layout->reading_count; i++)
        if (layout->readings[i].traits.kind == WS_CHANNEL_GPU &&
            layout->readings[i].traits.index > 0)
            return true;
    return false;
}

/* Takes a column of words that repeats every `count` rows as the devices' names. */
static bool find_naming_column(ws_sniffer *sniffer, size_t count) {
    ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++)
        if (!ws_column_is_taken(layout, column) && !sniffer->facts[column].numbers &&
            !layout->format->row_per_gpu && ws_column_cycle(sniffer, column) == count) {
            layout->keys[WS_DEVICE_KEY] = column;
            return true;
        }
    return false;
}

/* Finds rounds from a column of names that repeats in a cycle. One called just "name" is not used,
 * as it may name phases. */
static bool find_named_rounds(const ws_sniffer *sniffer, ws_interleaving *interleaving) {
    const ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++) {
        bool bare = !layout->format->row_per_gpu &&
                    ws_cell_among(ws_cell_of(layout->names[column]), "name label");
        size_t count = layout->traits[column].label && !bare ? ws_column_cycle(sniffer, column) : 0;
        *interleaving = (ws_interleaving){count, 0, INT64_MAX};
        if (count)
            return true;
    }
    return false;
}

/* nvidia-smi writes a row for each GPU. Other logs are suspect if some column repeats in step. */
static bool may_hide_interleaving(const ws_sniffer *sniffer, size_t count) {
    const ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++)
        if (!ws_is_reading(&layout->traits[column]) && *layout->names[column] &&
            !sniffer->facts[column].fractional && ws_column_cycle(sniffer, column) == count)
            return true;
    return layout->format->row_per_gpu;
}

static void warn_of_hidden_interleaving(const ws_sniffer *sniffer, const ws_trial_rows *trial) {
    for (size_t count = 2; count <= MOST_TURNS_ON_THIN_EVIDENCE && 8 * count <= trial->count;
         count++)
        if (values_go_round(trial, count) && may_hide_interleaving(sniffer, count)) {
            ws_log_warn(sniffer->diagnostics,
                        "the rows were read as one device's, but their values go round in %zu "
                        "rows: if that many devices take turns, give --devices %zu",
                        count, count);
            return;
        }
}

/* "gpu" may hold a model's name, which several GPUs share. */
static bool key_names_devices(const ws_sniffer *sniffer) {
    const ws_layout *layout = sniffer->layout;
    size_t key = layout->keys[WS_DEVICE_KEY];
    if (key == WS_NO_COLUMN || sniffer->facts[key].changes || layout->format->kind)
        return key != WS_NO_COLUMN;
    bool model = layout->traits[key].kind == WS_CHANNEL_GPU && key != layout->uuid_column &&
                 ws_describe(ws_sampled_cell(sniffer, 0, key)).rest;
    return !model && !sniffer->diagnostics->options->devices && !layout->labelled;
}

static bool find_rounds(const ws_sniffer *sniffer, const ws_trial_rows *trial,
                        ws_interleaving *interleaving) {
    const ws_layout *layout = sniffer->layout;
    if (layout->format->summary_rows || has_a_column_for_each_gpu(layout))
        return false;
    return (layout->time.kind
                ? find_bursts(sniffer, trial, interleaving)
                : layout->format->row_per_gpu && find_headed_rounds(trial, interleaving)) ||
           find_named_rounds(sniffer, interleaving);
}

static bool settle_rounds(ws_sniffer *sniffer, const ws_trial_rows *trial,
                          const ws_interleaving *interleaving) {
    ws_layout *layout = sniffer->layout;
    ws_log_diagnostics *diagnostics = sniffer->diagnostics;
    size_t count = interleaving->count;
    bool by_time = interleaving->pause != INT64_MAX;
    if (by_time && layout->time.example.no_seconds)
        return diagnostics->options->period > 0 ||
               ws_log_refuse(diagnostics, 0,
                             "the times are cut to minutes, as a spreadsheet saves them, and %zu "
                             "rows share each: give --period if they are one device's, and "
                             "--devices if not",
                             count);
    bool coarse = by_time && is_one_device_on_a_coarse_clock(layout, trial, interleaving);
    if (coarse || (by_time && is_one_sampler_that_stalls(layout, trial, interleaving))) {
        ws_log_warn(diagnostics,
                    "%zu rows %s, and were read as one device's; if they are several devices', "
                    "give --devices %zu",
                    count, coarse ? "share each time" : "come before each pause", count);
    } else {
        layout->interleaving = *interleaving;
        ws_log_warn(diagnostics,
                    "no column names the device, and rows come in rounds of %zu: they "
                    "were read as %zu devices taking turns; --devices overrides that",
                    count, count);
    }
    return true;
}

static bool find_interleaving(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    size_t given = (size_t)sniffer->diagnostics->options->devices;
    if (key_names_devices(sniffer)) {
        if (given)
            ws_log_warn(sniffer->diagnostics,
                        "the log names its devices, so --devices was ignored");
        return true;
    }
    ws_interleaving interleaving;
    bool rounds = find_rounds(sniffer, trial, &interleaving);
    if (given)
        sniffer->layout->interleaving = rounds && interleaving.count == given
                                            ? interleaving
                                            : (ws_interleaving){given, 0, INT64_MAX};
    else if (!rounds)
        warn_of_hidden_interleaving(sniffer, trial);
    else if (!find_naming_column(sniffer, interleaving.count))
        return settle_rounds(sniffer, trial, &interleaving);
    return true;
}

bool ws_detect_interleaving(ws_sniffer *sniffer, const ws_trial_rows *trial) {
    ws_layout *layout = sniffer->layout;
    layout->summary_by_header = layout->format->summary_rows && starts_with_summary(trial);
    bool one_device = layout->intervals.present || layout->format->sparse;
    return (one_device && !sniffer->diagnostics->options->devices) ||
           find_interleaving(sniffer, trial);
}
