#include "analysis/tradeoff/trials.h"

#include "analysis/tradeoff/outcome.h"
#include "support/units.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct ws_candidate {
    const ws_run_row *row;
    ws_run_row own_row; /* of a given trial */
    const char *input;
    bool usable;
    ws_trial trial;
    /* The rest is of a run. */
    ws_status status;
    unsigned sources;
    double coverage;
    double mark; /* its last value of WS_REACHED_KEY, or NAN */
} candidate;

static const char *keep(ws_trials *trials, const char *text) {
    uint32_t number = ws_names_add(&trials->texts, text);
    return number == WS_NO_NAME ? NULL : trials->texts.texts[number];
}

static double number_in(const ws_run_row *row, const char *key) {
    ws_value value = ws_config_get(&row->config, key);
    value = value.kind == WS_VALUE_TEXT ? ws_value_parse(value.text) : value;
    return value.kind == WS_VALUE_NUMBER && value.number >= 0 ? value.number : NAN;
}

static bool add_run(void *context, const ws_run_row *row, const ws_run *run,
                    wattspan_error *error) {
    ws_trials *trials = context;
    ws_outcome outcome;
    if (!ws_outcome_read(run, &outcome, error))
        return false;
    const char *id = keep(trials, run->header.run_id);
    if (!id)
        return ws_fail_memory(error);
    double size = number_in(row, WS_BATCH_SIZE_KEY);
    ws_setting setting = {size < 0x1p53 && size == floor(size) ? (int64_t)size : 0,
                          isnan(outcome.limit_watts) ? number_in(row, WS_POWER_LIMIT_KEY)
                                                     : outcome.limit_watts};
    trials->candidates[trials->candidate_count++] =
        (candidate){.input = id,
                    .usable = !row->repeat,
                    .trial = {setting, run->joules, run->seconds, outcome.gpus, .run_id = id},
                    .status = run->status,
                    .sources = run->sources,
                    .coverage = run->coverage,
                    .mark = outcome.reached};
    return true;
}

static bool add_given(ws_trials *trials, const ws_given_trial *given) {
    candidate *added = &trials->candidates[trials->candidate_count++];
    *added = (candidate){&added->own_row, .input = keep(trials, given->place), .usable = true,
                         .trial = given->trial};
    return added->input && ws_config_parse(&added->own_row.config, given->config_json) &&
           ws_names_add_all(&trials->table.known, &added->own_row.config.keys);
}

/* A recorded power limit wins over the config's. */
static ws_value value_of(const candidate *from, const char *key) {
    double limit = from->trial.setting.limit_watts;
    if (strcmp(key, WS_POWER_LIMIT_KEY) == 0)
        return (ws_value){isnan(limit) ? WS_VALUE_ABSENT : WS_VALUE_NUMBER, NULL, limit};
    return ws_run_row_get(from->row, key);
}

static bool leave_out(ws_trials *trials, const char *input, const char *reason) {
    ws_left_out item = {keep(trials, input), keep(trials, reason)};
    trials->left_out[trials->left_out_count++] = item;
    return item.input && item.reason;
}

static bool leave_out_unmeasured(ws_trials *trials, const ws_paths *folders) {
    bool ok = true;
    for (size_t i = 0; ok && i < trials->table.unreadable_count; i++) {
        const ws_unreadable_run *run = &trials->table.unreadable[i];
        const char *folder = folders->items[run->input];
        const char *slash = strrchr(folder, '/');
        ok = leave_out(trials, slash && slash[1] ? slash + 1 : folder, run->error.message);
    }
    for (size_t i = 0; ok && i < trials->table.count; i++) {
        candidate *run = &trials->candidates[i];
        run->row = &trials->table.rows[i];
        if (!run->usable || (run->status != WS_STATUS_RUNNING && run->sources))
            continue;
        run->usable = false;
        ok = leave_out(trials, run->input,
                       run->status == WS_STATUS_RUNNING
                           ? "it is still running"
                           : "it has no energy; see 'wattspan sensors', or attach a power log");
    }
    return ok;
}

static bool leave_out_keyless(ws_trials *trials) {
    ws_buffer reason = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < trials->candidate_count; i++) {
        candidate *next = &trials->candidates[i];
        ws_buffer_truncate(&reason, 0);
        if (!trials->by.count && !next->trial.setting.batch_size)
            ws_buffer_text(&reason, "its config has no whole number as \"" WS_BATCH_SIZE_KEY
                                    "\"; pass one to init(config=...), or give --by");
        for (size_t at = 0; !reason.size && at < trials->by.count; at++) {
            const char *key = trials->by.texts[at];
            if (!value_of(next, key).kind && strcmp(key, WS_POWER_LIMIT_KEY) != 0)
                ws_buffer_printf(&reason, "it has no value of '%s'", key);
        }
        if (next->usable && reason.size) {
            next->usable = false;
            ok = leave_out(trials, next->input, ws_buffer_string(&reason));
        }
    }
    ws_buffer_free(&reason);
    return ok;
}

/* Among the usable runs; with `like`, among those of that batch size and power limit. */
static bool find_differences(const ws_trials *trials, const ws_setting *like, ws_names *keys) {
    static const char *const beside_config[] = {"project", WS_POWER_LIMIT_KEY};
    const ws_run_row **rows = calloc(trials->table.count + 1, sizeof *rows);
    const candidate *first = NULL;
    size_t count = 0;
    bool ok = rows;
    for (size_t i = 0; ok && i < trials->table.count; i++) {
        const candidate *run = &trials->candidates[i];
        if (!run->usable || (like && ws_setting_compare(like, &run->trial.setting) != 0))
            continue;
        first = first ? first : run;
        rows[count++] = run->row;
        for (size_t at = 0; ok && at < WS_COUNT(beside_config); at++)
            if (ws_value_compare(value_of(first, beside_config[at]),
                                 value_of(run, beside_config[at])) != 0)
                ok = ws_names_add(keys, beside_config[at]) != WS_NO_NAME;
    }
    ok = ok && ws_run_rows_differences(rows, count, keys);
    free(rows);
    return ok;
}

static bool choose_keys(ws_trials *trials) {
    for (size_t i = 0; i < trials->candidate_count; i++)
        if (trials->candidates[i].usable && trials->candidates[i].trial.setting.batch_size)
            return true;
    if (!trials->differing.count)
        return true;
    ws_buffer keys = {0};
    ws_put_names(&keys, &trials->differing, 0, ",");
    bool ok = ws_names_add_all(&trials->by, &trials->differing) &&
              ws_names_printf(&trials->warnings,
                              "no run has \"" WS_BATCH_SIZE_KEY "\" in its config, so this goes by "
                              "the settings that differ, as with --by %s",
                              ws_buffer_string(&keys));
    ws_buffer_free(&keys);
    return ok;
}

static bool warn_of_averaging(ws_trials *trials) {
    ws_names keys = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < trials->table.count; i++) {
        const candidate *run = &trials->candidates[i];
        const candidate *first = trials->candidates;
        while (first < run && !(first->usable && ws_setting_compare(&first->trial.setting,
                                                                    &run->trial.setting) == 0))
            first++;
        ok = !run->usable || first < run || find_differences(trials, &run->trial.setting, &keys);
    }
    if (ok && keys.count) {
        ws_buffer listed = {0};
        ws_buffer flag = {0};
        ws_put_names(&listed, &keys, 0, ", ");
        ws_put_names(&flag, &trials->differing, 0, ",");
        ok = ws_names_printf(&trials->warnings,
                             "runs that differ in %s are averaged into one point; to keep them "
                             "apart, give --by %s",
                             ws_buffer_string(&listed), ws_buffer_string(&flag));
        ws_buffer_free(&listed);
        ws_buffer_free(&flag);
    }
    ws_names_free(&keys);
    return ok;
}

static bool mark_reached(ws_trials *trials) {
    bool any = false;
    bool any_marked = false;
    for (size_t i = 0; i < trials->table.count; i++) {
        any |= trials->candidates[i].usable;
        any_marked |= trials->candidates[i].usable && !isnan(trials->candidates[i].mark);
    }
    for (size_t i = 0; i < trials->table.count; i++) {
        candidate *run = &trials->candidates[i];
        run->trial.reached = any_marked ? run->mark > 0 : run->status == WS_STATUS_FINISHED;
    }
    return !any || any_marked ||
           ws_names_printf(&trials->warnings,
                           "no run logs the scalar \"" WS_REACHED_KEY "\", so each that finished "
                           "is taken to have reached its target");
}

static bool warn_of_energies(ws_trials *trials) {
    ws_names *warnings = &trials->warnings;
    ws_names sources = {0};
    const candidate *first = NULL;
    bool gpus_differ = false;
    bool ok = true;
    for (size_t i = 0; ok && i < trials->table.count; i++) {
        const candidate *run = &trials->candidates[i];
        if (!run->usable)
            continue;
        first = first ? first : run;
        gpus_differ |= run->trial.gpus != first->trial.gpus;
        ok = ws_names_add(&sources, ws_source_name(run->sources)) != WS_NO_NAME &&
             (run->coverage >= 0.9 || !run->trial.reached ||
              ws_names_printf(warnings, "run %s has energy for only %s of its time", run->input,
                              ws_show_percent(run->coverage).text));
    }
    ws_buffer listed = {0};
    ws_put_names(&listed, &sources, 0, ", ");
    if (ok && sources.count > 1)
        ok = ws_names_printf(warnings, "the runs' energies are from different sources: %s",
                             ws_buffer_string(&listed));
    else if (ok && first && first->sources == WS_ESTIMATED)
        ok = ws_names_printf(warnings, "the runs' energies are estimated, not measured");
    if (ok && gpus_differ && !trials->by.count)
        ok = ws_names_printf(
            warnings, "the runs differ in their number of GPUs, which a configuration ignores");
    ws_buffer_free(&listed);
    ws_names_free(&sources);
    return ok;
}

static bool make_trials(ws_trials *trials) {
    size_t width = trials->by.count;
    trials->items = calloc(trials->candidate_count + 1, sizeof *trials->items);
    trials->values = calloc(trials->candidate_count * width + 1, sizeof *trials->values);
    if (!trials->items || !trials->values)
        return false;
    for (size_t i = 0; i < trials->candidate_count; i++) {
        const candidate *next = &trials->candidates[i];
        if (!next->usable)
            continue;
        ws_value *values = trials->values + trials->count * width;
        for (size_t at = 0; at < width; at++)
            values[at] = value_of(next, trials->by.texts[at]);
        ws_trial *trial = &trials->items[trials->count++];
        *trial = next->trial;
        trial->setting.values = values;
        trial->setting.value_count = width;
    }
    return true;
}

bool ws_trials_gather(ws_trials *trials, const ws_paths *folders, const ws_given_trial *given,
                      size_t given_count, const ws_names *by, wattspan_error *error) {
    size_t most = folders->count + given_count + 1;
    *trials = (ws_trials){.candidates = calloc(most, sizeof *trials->candidates),
                          .left_out = calloc(most, sizeof *trials->left_out)};
    if (!trials->candidates || !trials->left_out || !ws_names_add_all(&trials->by, by))
        return ws_fail_memory(error);
    ws_run_query query = {.keys = by, .depth = WS_INDEXED, .visit = add_run, .context = trials};
    if (!ws_run_table_read(&trials->table, folders, &query, error))
        return false;
    bool ok = leave_out_unmeasured(trials, folders);
    for (size_t i = 0; ok && i < given_count; i++)
        ok = add_given(trials, &given[i]);
    if (ok && trials->candidate_count)
        ok = ws_names_add(&trials->table.known, WS_POWER_LIMIT_KEY) != WS_NO_NAME;
    if (ok && !ws_run_table_check_keys(&trials->table, by, error))
        return false;
    return (ok && find_differences(trials, NULL, &trials->differing) &&
            (by->count || choose_keys(trials)) && leave_out_keyless(trials) &&
            mark_reached(trials) && warn_of_energies(trials) &&
            (trials->by.count || warn_of_averaging(trials)) && make_trials(trials)) ||
           ws_fail_memory(error);
}

void ws_trials_free(ws_trials *trials) {
    for (size_t i = 0; i < trials->candidate_count; i++)
        ws_run_row_free(&trials->candidates[i].own_row);
    free(trials->candidates);
    free(trials->items);
    free(trials->values);
    free(trials->left_out);
    ws_run_table_free(&trials->table);
    ws_names_free(&trials->by);
    ws_names_free(&trials->differing);
    ws_names_free(&trials->warnings);
    ws_names_free(&trials->texts);
    *trials = (ws_trials){0};
}
