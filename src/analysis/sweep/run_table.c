#include "analysis/sweep/run_table.h"

#include "analysis/open_run.h"
#include "analysis/scalars.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A config key hides the columns from FIRST_WEAK_COLUMN on. The others hide it. */
static const char *const column_names[] = {"seconds", "joules", "status", "name",
                                           "project", "start",  "id",     "ranks"};
enum { FIRST_WEAK_COLUMN = 6 };

static size_t column_of(const char *key) {
    size_t column = 0;
    while (column < WS_COUNT(column_names) && strcmp(column_names[column], key) != 0)
        column++;
    return column;
}

bool ws_is_run_column(const char *key) { return column_of(key) < FIRST_WEAK_COLUMN; }

static const char *without_config_prefix(const char *key) {
    size_t length = strlen(WS_CONFIG_PREFIX);
    return strncmp(key, WS_CONFIG_PREFIX, length) == 0 ? key + length : key;
}

ws_value ws_run_row_get(const ws_run_row *row, const char *key) {
    if (ws_is_run_column(key) && row->columns.keys.count)
        return ws_config_get(&row->columns, key);
    ws_value value = ws_config_get(&row->config, key);
    value = value.kind ? value : ws_config_get(&row->config, without_config_prefix(key));
    value = value.kind ? value : ws_config_get(&row->scalars, key);
    return value.kind ? value : ws_config_get(&row->columns, key);
}

void ws_run_row_free(ws_run_row *row) {
    ws_config_free(&row->columns);
    ws_config_free(&row->config);
    ws_config_free(&row->scalars);
}

static ws_value number_value(double number) {
    return (ws_value){isnan(number) ? WS_VALUE_ABSENT : WS_VALUE_NUMBER, NULL, number};
}

static ws_value text_value(const char *text) {
    return *text ? (ws_value){WS_VALUE_TEXT, text, NAN} : (ws_value){0};
}

static bool set_columns(ws_run_row *row, const ws_run *run) {
    const ws_value values[WS_COUNT(column_names)] = {number_value(run->seconds),
                                                     number_value(run->joules),
                                                     text_value(ws_status_name(run->status)),
                                                     text_value(run->header.run_name),
                                                     text_value(run->header.project),
                                                     number_value((double)run->start_wall / 1e9),
                                                     text_value(run->header.run_id),
                                                     number_value((double)run->rank_count)};
    bool ok = true;
    for (size_t i = 0; ok && i < WS_COUNT(values); i++)
        ok = ws_config_set(&row->columns, column_names[i], values[i]);
    return ok;
}

static bool note_keys(ws_run_table *table, const ws_run_row *row, const ws_run *run) {
    bool ok = ws_names_add_all(&table->known, &row->columns.keys);
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_file *file = run->processes[i]->file;
        for (size_t id = 0; ok && id < file->key_capacity; id++)
            ok = !file->keys[id].name ||
                 ws_names_add(&table->known, file->keys[id].name) != WS_NO_NAME;
    }
    return ok && ws_names_add_all(&table->known, &row->config.keys) &&
           ws_names_add_all(&table->known, &row->scalars.keys);
}

static bool is_under(const char *key, const char *prefix) {
    size_t length = strlen(prefix);
    return strncmp(key, prefix, length) == 0 && key[length] == '/';
}

/* The kinds of point that the key may have, and the lowest rank that has them. An outline knows. */
static unsigned find_scalar(const ws_run *run, const char *key, int64_t *rank) {
    for (size_t i = 0; i < run->process_count; i++) {
        const ws_file *file = run->processes[i]->file;
        *rank = run->processes[i]->rank;
        for (size_t id = 0; id < file->key_capacity; id++)
            if (file->keys[id].name && strcmp(file->keys[id].name, key) == 0)
                return WS_POINT_LOGGED;
    }
    *rank = (int64_t)run->header.rank;
    bool automatic =
        is_under(key, run->header.timing_prefix) || is_under(key, run->header.system_prefix);
    return automatic ? WS_ALL_POINTS : 0;
}

/* Opens the run again if that takes more than an outline. */
static bool read_scalars(ws_run_row *row, ws_run **run, const char *folder, const ws_names *keys,
                         wattspan_error *error) {
    for (size_t i = 0; i < keys->count; i++) {
        const char *key = keys->texts[i];
        int64_t rank;
        unsigned kinds = find_scalar(*run, key, &rank);
        if (!kinds || ws_is_run_column(key) || ws_config_get(&row->config, key).kind)
            continue;
        if ((*run)->options.depth == WS_OUTLINE) {
            ws_run_close(*run);
            if (!(*run = ws_run_open(folder, WS_INDEXED, error)))
                return false;
        }
        ws_last_scalar last;
        if (!ws_find_last_scalar(*run, rank, key, kinds, &last, error))
            return false;
        ws_value value =
            isnan(last.value) ? (ws_value){WS_VALUE_OTHER, "null", NAN} : number_value(last.value);
        if (last.found && !ws_config_set(&row->scalars, key, value))
            return ws_fail_memory(error);
    }
    return true;
}

typedef struct reading {
    ws_run_table *table;
    const ws_run_query *query;
    ws_filter *filters;
    ws_names keys; /* of the filters and of the query */
    ws_names runs; /* what tells each run from the others */
} reading;

static bool note_repeat(reading *work, ws_run_row *row, const ws_run *run) {
    ws_buffer identity = {0};
    ws_buffer_printf(&identity, "%" PRId64 " %" PRIu64 " %s %s", run->start_wall, run->header.pid,
                     run->header.host, run->header.run_id);
    size_t before = work->runs.count;
    uint32_t number = ws_names_add(&work->runs, ws_buffer_string(&identity));
    bool ok = number != WS_NO_NAME && !identity.failed;
    row->repeat = number < before;
    ws_buffer_free(&identity);
    return ok;
}

static bool matches(const reading *work, const ws_run_row *row, const ws_run *run) {
    for (size_t i = 0; i < work->query->where_count; i++) {
        const ws_filter *filter = &work->filters[i];
        if (!ws_filter_matches(filter, ws_run_row_get(row, filter->key), run->header.utc_offset))
            return false;
    }
    return true;
}

static bool read_run(reading *work, const char *folder, size_t input, wattspan_error *error) {
    ws_run_table *table = work->table;
    const ws_run_query *query = work->query;
    ws_run_row row = {.input = input};
    ws_run *run = ws_run_open(folder, query->depth, error);
    bool ok = run &&
              (ws_config_parse(&row.config, run->header.config_json) || ws_fail_memory(error)) &&
              read_scalars(&row, &run, folder, &work->keys, error);
    if (ok &&
        !(set_columns(&row, run) && note_keys(table, &row, run) && note_repeat(work, &row, run) &&
          WS_RESERVE(table->rows, table->capacity, table->count + 1)))
        ok = ws_fail_memory(error);
    bool wanted = ok && matches(work, &row, run);
    if (wanted && query->visit)
        ok = query->visit(query->context, &row, run, error);
    if (ok && wanted)
        table->rows[table->count++] = row;
    else
        ws_run_row_free(&row);
    table->readable_count += ok;
    ws_run_close(run);
    return ok;
}

static bool read_runs(reading *work, const ws_paths *folders, wattspan_error *error) {
    ws_run_table *table = work->table;
    for (size_t i = 0; i < folders->count; i++) {
        ws_unreadable_run failure = {.input = i};
        if (read_run(work, folders->items[i], i, &failure.error))
            continue;
        if (!WS_RESERVE(table->unreadable, table->unreadable_capacity, table->unreadable_count + 1))
            return ws_fail_memory(error);
        table->unreadable[table->unreadable_count++] = failure;
    }
    return true;
}

bool ws_run_table_read(ws_run_table *table, const ws_paths *folders, const ws_run_query *query,
                       wattspan_error *error) {
    *table = (ws_run_table){0};
    reading work = {table, query, calloc(query->where_count + 1, sizeof *work.filters)};
    if (!work.filters)
        return ws_fail_memory(error);
    ws_names filtered = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < query->where_count; i++)
        ok = ws_filter_parse(&work.filters[i], query->where[i], error) &&
             (ws_names_add(&filtered, work.filters[i].key) != WS_NO_NAME || ws_fail_memory(error));
    if (ok && !(ws_names_add_all(&work.keys, &filtered) &&
                (!query->keys || ws_names_add_all(&work.keys, query->keys))))
        ok = ws_fail_memory(error);
    ok = ok && read_runs(&work, folders, error) && ws_run_table_check_keys(table, &filtered, error);
    for (size_t i = 0; i < query->where_count; i++)
        ws_filter_free(&work.filters[i]);
    free(work.filters);
    ws_names_free(&filtered);
    ws_names_free(&work.keys);
    ws_names_free(&work.runs);
    return ok;
}

void ws_run_table_free(ws_run_table *table) {
    for (size_t i = 0; i < table->count; i++)
        ws_run_row_free(&table->rows[i]);
    free(table->rows);
    free(table->unreadable);
    ws_names_free(&table->known);
    *table = (ws_run_table){0};
}

/* A Trainer's config has more keys than a message holds, so those like the unknown one go first. */
static bool fail_unknown(const ws_names *known, const char *key, wattspan_error *error) {
    ws_buffer text = {0};
    ws_buffer_printf(&text, "no run has the key '%.60s'; the keys are ", key);
    size_t listed = 0;
    for (int alike = 1; alike >= 0; alike--) {
        for (size_t i = 0; i < known->count; i++) {
            const char *other = known->texts[i];
            if ((strcasestr(other, key) || strcasestr(key, other)) == alike &&
                text.size + strlen(other) + 64 < sizeof error->message)
                ws_buffer_printf(&text, "%s%s", listed++ ? ", " : "", other);
        }
    }
    if (listed < known->count)
        ws_buffer_printf(&text, " and %zu more; see 'wattspan ls --json'", known->count - listed);
    ws_error_set(error, WATTSPAN_BAD_ARGUMENT, "%s", ws_buffer_string(&text));
    ws_buffer_free(&text);
    return false;
}

bool ws_run_table_check_keys(const ws_run_table *table, const ws_names *keys,
                             wattspan_error *error) {
    for (size_t i = 0; table->known.count && i < keys->count; i++) {
        const char *key = keys->texts[i];
        if (ws_names_find(&table->known, key) == WS_NO_NAME &&
            ws_names_find(&table->known, without_config_prefix(key)) == WS_NO_NAME)
            return fail_unknown(&table->known, key, error);
    }
    return true;
}

bool ws_run_rows_differences(const ws_run_row *const *rows, size_t count, ws_names *keys) {
    const ws_config **configs = calloc(count + 1, sizeof *configs);
    for (size_t i = 0; configs && i < count; i++)
        configs[i] = &rows[i]->config;
    ws_names found = {0};
    ws_buffer key = {0};
    bool ok = configs && ws_config_differences(configs, count, &found);
    for (size_t i = 0; ok && i < found.count; i++) {
        ws_buffer_truncate(&key, 0);
        ws_buffer_text(&key, ws_is_run_column(found.texts[i]) ? WS_CONFIG_PREFIX : "");
        ws_buffer_text(&key, found.texts[i]);
        ok = ws_names_add(keys, ws_buffer_string(&key)) != WS_NO_NAME && !key.failed;
    }
    ws_buffer_free(&key);
    ws_names_free(&found);
    free(configs);
    return ok;
}

void ws_put_no_match(ws_buffer *out, const ws_run_table *table, const ws_run_query *query) {
    ws_buffer_text(out, "No run matches");
    for (size_t i = 0; i < query->where_count; i++)
        ws_buffer_printf(out, "%s %s", i ? " and" : "", query->where[i]);
    ws_buffer_printf(out, " (of %zu).", table->readable_count);
}
