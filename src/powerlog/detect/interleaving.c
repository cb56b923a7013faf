/* Reads the head's rows once, for what only their sequence shows: devices that take turns, energy
 * that is not cumulative, and summaries that nothing marks. */
#include "powerlog/detect/sniffer.h"
#include "powerlog/integrate/rows.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_TURNS = 64, MOST_TURNS_ON_THIN_EVIDENCE = 16, MOST_VALUES = 256 * 1024 };

typedef struct trial_rows {
    size_t count;
    size_t readings;
    int64_t *times;
    double *values; /* `readings` for each row */
    bool *after_header;
    bool borrowed_times; /* some row has none of its own, but its round's */
} trial_rows;

static uint64_t key_hash(const ws_rows *rows) {
    uint64_t hash = 0;
    for (size_t role = 0; role < WS_COUNT(rows->layout->keys); role++)
        if (rows->layout->keys[role] != WS_NO_COLUMN) {
            ws_cell cell = rows->cells[rows->layout->keys[role]];
            hash = hash * 31 + ws_hash(cell.start, ws_cell_size(cell));
        }
    return hash;
}

/* Keeps the rows of the first key that have the first reading's column. */
static bool read_trial_rows(ws_sniffer *sniffer, trial_rows *seen) {
    ws_rows rows;
    bool ok = ws_rows_init(&rows, sniffer->layout, sniffer->diagnostics);
    uint64_t key = 0;
    bool header = false;
    for (size_t i = 0;
         ok && i < sniffer->head.count && (seen->count + 1) * seen->readings <= MOST_VALUES; i++) {
        ws_line_kind kind = ws_rows_read(&rows, &sniffer->head.lines[i]);
        ok = kind != WS_REFUSED;
        header |= kind == WS_HEADER;
        if (kind != WS_ROW || rows.values[0] == WS_ABSENT ||
            (seen->count && key_hash(&rows) != key))
            continue;
        key = key_hash(&rows);
        memcpy(&seen->values[seen->count * seen->readings], rows.values,
               seen->readings * sizeof(double));
        size_t time = sniffer->layout->time.column;
        seen->borrowed_times |= time == WS_NO_COLUMN || !rows.cells[time].start;
        seen->times[seen->count] = rows.time;
        seen->after_header[seen->count++] = header;
        header = false;
    }
    ws_rows_free(&rows);
    return ok;
}

static double value_at(const trial_rows *seen, size_t row, size_t reading) {
    return seen->values[row * seen->readings + reading];
}

/* The first block's first row is the sum of its others, and the header comes again. */
static bool starts_with_summary(const trial_rows *seen) {
    double sum = 0;
    size_t row = 1;
    for (; row < seen->count && !seen->after_header[row]; row++)
        sum += value_at(seen, row, 0) > 0 ? value_at(seen, row, 0) : 0;
    return row > 1 && row < seen->count && fabs(sum - value_at(seen, 0, 0)) <= 0.02 * sum + 0.05;
}

/* Whether the rows come in bursts of `count`, with steps of over `pause` between them. */
static bool comes_in_bursts(const trial_rows *seen, size_t count, int64_t pause,
                            ws_interleaving *interleaving) {
    size_t first = 0;
    size_t bursts = 0;
    size_t whole = 0;
    size_t size = 1;
    for (size_t row = 1; row <= seen->count; row++, size++) {
        if (row < seen->count && llabs(seen->times[row] - seen->times[row - 1]) <= pause)
            continue;
        bool at_edge = !first || row == seen->count;
        first = first ? first : size;
        whole += size == count;
        bursts += !at_edge || size >= count;
        size = 0;
    }
    *interleaving = (ws_interleaving){count, first < count ? count - first : 0, pause};
    return whole >= 2 && whole * 5 >= bursts * 4;
}

static double mean_change(const trial_rows *seen, size_t lag) {
    double sum = 0;
    size_t count = 0;
    for (size_t row = lag; row < seen->count; row++)
        if (value_at(seen, row, 0) >= 0 && value_at(seen, row - lag, 0) >= 0) {
            sum += fabs(value_at(seen, row, 0) - value_at(seen, row - lag, 0));
            count++;
        }
    return count ? sum / (double)count : 0;
}

static bool values_go_round(const trial_rows *seen, size_t count) {
    return 3 * mean_change(seen, count) < mean_change(seen, 1);
}

/* Separate recordings of equal length also look like bursts, but few, slow and far apart. */
static bool is_plausible(const ws_layout *layout, const trial_rows *seen, size_t count,
                         double within, double between) {
    size_t rounds = seen->count / count;
    if (count > MOST_TURNS_ON_THIN_EVIDENCE && (rounds < 8 || within == 0))
        return false;
    /* A GPU that is not in persistence mode is slow to answer. */
    bool slow_devices = within <= 0.7e9 && count <= 8 &&
                        (layout->format == &ws_nvidia_smi_format || values_go_round(seen, count));
    if (within > 0.05e9)
        return rounds >= 4 && (slow_devices || (within <= 0.3e9 && between <= 11e9));
    return rounds >= 4 || between <= 60e9;
}

static bool find_bursts(const ws_sniffer *sniffer, const trial_rows *seen,
                        ws_interleaving *interleaving) {
    size_t count = seen->count ? seen->count - 1 : 0;
    double *steps = sniffer->scratch;
    for (size_t i = 0; i < count; i++)
        steps[i] = fabs((double)(seen->times[i + 1] - seen->times[i]));
    ws_median(steps, count);
    for (size_t n = 2; n <= MOST_TURNS && 2 * n <= seen->count; n++) {
        size_t pauses = count / n;
        double between = steps[count - 1 - pauses / 2];
        double within = steps[(count - pauses - 1) * 3 / 4];
        if (between > 2.5 * within && is_plausible(sniffer->layout, seen, n, within, between) &&
            comes_in_bursts(seen, n, (int64_t)(within / 2 + fmin(between / 2, 1e18)), interleaving))
            return true;
    }
    return false;
}

/* nvidia-smi in a shell loop writes its header before every round. */
static bool find_headed_rounds(const trial_rows *seen, ws_interleaving *interleaving) {
    size_t count = 1;
    while (count < seen->count && !seen->after_header[count])
        count++;
    for (size_t row = 0; row < seen->count; row++)
        if (seen->after_header[row] != (row % count == 0))
            return false;
    *interleaving = (ws_interleaving){count, 0, INT64_MAX};
    return count > 1 && count <= MOST_TURNS_ON_THIN_EVIDENCE && seen->count > 2 * count;
}

/* One device that is read four times in each whole second also repeats its times. It skips no
 * second, and its neighbouring rows are more alike than those a round apart, or as alike if the log
 * starts within a round. */
static bool is_one_device_on_a_coarse_clock(const ws_layout *layout, const trial_rows *seen,
                                            const ws_interleaving *interleaving) {
    size_t skips = 0;
    for (size_t row = 0; row < seen->count; row++) {
        int64_t step = row ? seen->times[row] - seen->times[row - 1] : 0;
        if (seen->times[row] % WS_SECOND)
            return false;
        skips += step > WS_SECOND && (step != WS_MINUTE || seen->times[row] % WS_MINUTE);
    }
    return layout->format != &ws_nvidia_smi_format && !seen->borrowed_times &&
           skips * 20 <= seen->count / interleaving->count &&
           mean_change(seen, 1) <
               (interleaving->first ? 1.2 : 0.7) * mean_change(seen, interleaving->count);
}

/* A sampler that stops for a moment every few rows spends more time in its bursts than between
 * them, and its neighbouring rows are more alike than those a round apart. */
static bool is_one_sampler_that_stalls(const ws_layout *layout, const trial_rows *seen,
                                       const ws_interleaving *interleaving) {
    double within = 0;
    double between = 0;
    for (size_t row = 1; row < seen->count; row++) {
        int64_t step = llabs(seen->times[row] - seen->times[row - 1]);
        *(step > interleaving->pause ? &between : &within) += (double)step;
    }
    return layout->format != &ws_nvidia_smi_format && within > between &&
           mean_change(seen, 1) < 0.9 * mean_change(seen, interleaving->count);
}

static bool has_a_column_for_each_gpu(const ws_layout *layout) {
    for (size_t i = 0; i < layout->reading_count; i++)
        if (layout->readings[i].traits.kind == WS_CHANNEL_GPU &&
            layout->readings[i].traits.index > 0)
            return true;
    return false;
}

/* A column of words that goes round with the turns names the devices. */
static bool find_naming_column(ws_sniffer *sniffer, size_t count) {
    ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++)
        if (!ws_column_is_taken(layout, column) && !sniffer->facts[column].numbers &&
            layout->format != &ws_nvidia_smi_format && ws_column_cycle(sniffer, column) == count) {
            layout->keys[WS_DEVICE_KEY] = column;
            return true;
        }
    return false;
}

/* Where the times show no rounds, devices' names that go round still do. A bare "name" may be a
 * phase's. */
static bool find_named_rounds(const ws_sniffer *sniffer, ws_interleaving *interleaving) {
    const ws_layout *layout = sniffer->layout;
    for (size_t column = 0; column < layout->width; column++) {
        bool bare = layout->format != &ws_nvidia_smi_format &&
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
    return layout->format == &ws_nvidia_smi_format;
}

static void warn_of_hidden_interleaving(const ws_sniffer *sniffer, const trial_rows *seen) {
    for (size_t count = 2; count <= MOST_TURNS_ON_THIN_EVIDENCE && 8 * count <= seen->count;
         count++)
        if (values_go_round(seen, count) && may_hide_interleaving(sniffer, count)) {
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

static bool find_rounds(const ws_sniffer *sniffer, const trial_rows *seen,
                        ws_interleaving *interleaving) {
    const ws_layout *layout = sniffer->layout;
    if (layout->format->summary_rows || has_a_column_for_each_gpu(layout))
        return false;
    return (layout->time.kind ? find_bursts(sniffer, seen, interleaving)
                              : layout->format == &ws_nvidia_smi_format &&
                                    find_headed_rounds(seen, interleaving)) ||
           find_named_rounds(sniffer, interleaving);
}

static bool settle_rounds(ws_sniffer *sniffer, const trial_rows *seen,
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
    bool coarse = by_time && is_one_device_on_a_coarse_clock(layout, seen, interleaving);
    if (coarse || (by_time && is_one_sampler_that_stalls(layout, seen, interleaving))) {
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

static bool find_interleaving(ws_sniffer *sniffer, const trial_rows *seen) {
    size_t given = (size_t)sniffer->diagnostics->options->devices;
    if (key_names_devices(sniffer)) {
        if (given)
            ws_log_warn(sniffer->diagnostics,
                        "the log names its devices, so --devices was ignored");
        return true;
    }
    ws_interleaving interleaving;
    bool rounds = find_rounds(sniffer, seen, &interleaving);
    if (given)
        sniffer->layout->interleaving = rounds && interleaving.count == given
                                            ? interleaving
                                            : (ws_interleaving){given, 0, INT64_MAX};
    else if (!rounds)
        warn_of_hidden_interleaving(sniffer, seen);
    else if (!find_naming_column(sniffer, interleaving.count))
        return settle_rounds(sniffer, seen, &interleaving);
    return true;
}

/* A counter seldom falls. */
static void find_step_energy(ws_sniffer *sniffer, const trial_rows *seen, size_t index) {
    ws_layout *layout = sniffer->layout;
    size_t rises = 0;
    size_t falls = 0;
    for (size_t row = layout->interleaving.count; row < seen->count; row++) {
        double before = value_at(seen, row - layout->interleaving.count, index);
        rises += before >= 0 && value_at(seen, row, index) > before;
        falls += value_at(seen, row, index) >= 0 && value_at(seen, row, index) < before;
    }
    if (falls >= 3 && falls * 2 >= rises) {
        layout->readings[index].traits.quantity = WS_STEP_ENERGY;
        layout->readings[index].steps_assumed = true;
    }
}

bool ws_detect_interleaving(ws_sniffer *sniffer) {
    ws_layout *layout = sniffer->layout;
    size_t lines = sniffer->head.count;
    trial_rows seen = {
        .readings = layout->reading_count,
        .times = calloc(lines, sizeof *seen.times),
        .values = calloc(WS_MIN(lines * layout->reading_count, MOST_VALUES), sizeof *seen.values),
        .after_header = calloc(lines, sizeof *seen.after_header)};
    bool ok = ((seen.times && seen.values && seen.after_header) ||
               ws_fail_memory(sniffer->diagnostics->error)) &&
              read_trial_rows(sniffer, &seen);
    if (ok) {
        layout->summary_by_header = layout->format->summary_rows && starts_with_summary(&seen);
        ok = find_interleaving(sniffer, &seen);
    }
    for (size_t i = 0; ok && i < layout->reading_count && !layout->format->true_counters; i++)
        if (layout->readings[i].traits.quantity == WS_COUNTER)
            find_step_energy(sniffer, &seen, i);
    free(seen.times);
    free(seen.values);
    free(seen.after_header);
    return ok;
}
