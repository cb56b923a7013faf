/* A condition on one key of a run, as `--where` takes it: lr=0.1, status!=crashed, loss<2. */
#pragma once

#include "support/config.h"

typedef struct ws_filter {
    char *key;
    ws_value operand; /* its text is in the memory of `key` */
    bool less;        /* these three say which results of a comparison match */
    bool equal;
    bool greater;
    bool is_date; /* the operand's number is a local time, in seconds as if it were UTC */
} ws_filter;

/* Free the filter even on failure. */
bool ws_filter_parse(ws_filter *filter, const char *text, wattspan_error *error);
void ws_filter_free(ws_filter *filter);

/* A date is read in the zone that is `utc_offset` seconds east. */
bool ws_filter_matches(const ws_filter *filter, ws_value value, int64_t utc_offset);

/* Whether the user means `value` by `typed`: 1e-3 is 0.001, True is true, and None is null. */
bool ws_value_is(ws_value value, ws_value typed);

/* Adds the keys of a list such as "lr, model". False if out of memory. */
bool ws_split_keys(const char *list, ws_names *keys);
