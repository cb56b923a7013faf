/* Many runs as rows of keys and values. A key is a column of `wattspan ls`, else a key of the
 * config, else a scalar, which stands for its last value. */
#pragma once

#include "analysis/sweep/filter.h"
#include "reader/stored_run.h"
#include "store/folder.h"

/* Before a config's key, it names that key even where a column has the same name. */
#define WS_CONFIG_PREFIX "config."

typedef struct ws_run_row {
    size_t input; /* the number of its folder */
    bool repeat;  /* an earlier row is of the same run, or of a copy of it */
    ws_config columns;
    ws_config config;
    ws_config scalars; /* only those that the query names */
} ws_run_row;

ws_value ws_run_row_get(const ws_run_row *row, const char *key);
void ws_run_row_free(ws_run_row *row);

/* Whether the key is one of the columns that every run has. */
bool ws_is_run_column(const char *key);

typedef struct ws_run_query {
    const char *const *where; /* filters, which must all match */
    size_t where_count;
    const ws_names *keys; /* others that will be asked of the rows; may be NULL */
    ws_depth depth;
    /* Called with each run that matches, which is closed afterwards. False makes the run count as
     * unreadable, and has set `error`. May be NULL. */
    bool (*visit)(void *context, const ws_run_row *row, const ws_run *run, wattspan_error *error);
    void *context;
} ws_run_query;

typedef struct ws_unreadable_run {
    size_t input;
    wattspan_error error;
} ws_unreadable_run;

/* Zeroed is empty. */
typedef struct ws_run_table {
    ws_run_row *rows; /* the runs that match, in the order of the folders */
    size_t count;
    size_t capacity;
    ws_unreadable_run *unreadable;
    size_t unreadable_count;
    size_t unreadable_capacity;
    size_t readable_count;
    ws_names known; /* the keys of all readable runs, whether they match or not */
} ws_run_table;

/* A run that cannot be read is noted, and is no failure. A filter that is malformed, or whose key
 * no run has, is one. Free the table even then. */
bool ws_run_table_read(ws_run_table *table, const ws_paths *folders, const ws_run_query *query,
                       wattspan_error *error);
void ws_run_table_free(ws_run_table *table);

/* Fails, naming the keys that exist, unless each of `keys` is known or nothing is. */
bool ws_run_table_check_keys(const ws_run_table *table, const ws_names *keys,
                             wattspan_error *error);

/* Adds the config keys that differ among the rows, spelled so that ws_run_row_get finds them. False
 * if out of memory. */
bool ws_run_rows_differences(const ws_run_row *const *rows, size_t count, ws_names *keys);

/* Appends a sentence that says that no run matched. */
void ws_put_no_match(ws_buffer *out, const ws_run_table *table, const ws_run_query *query);
