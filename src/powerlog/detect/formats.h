/* What only a tool's format can tell about its table. Everything else is read from the table. */
#pragma once

#include "powerlog/detect/column_names.h"
#include "powerlog/text/timestamp.h"

typedef enum ws_column_place {
    WS_AS_NAMED,
    WS_THE_DEVICE, /* the one device of its row, whatever its name suggests */
    WS_WHOLE,      /* contains all other columns */
    WS_SUMMAND,    /* overlaps with nothing but the whole */
    WS_INSIDE,     /* contained in another column */
    WS_IGNORED
} ws_column_place;

/* Patterns are the shell's, in lower case, with | between alternatives. */
typedef struct ws_column_rule {
    const char *pattern;
    const char *unit; /* unless the log names one */
    ws_column_place place;
    bool per_step; /* energy since the row before, not so far */
} ws_column_rule;

typedef struct ws_format {
    const char *name;
    const char *signature[3]; /* each matches some column's name */
    ws_column_rule rules[6];  /* for each column, the first that matches */
    ws_channel_kind kind;     /* of columns that name no device */
    ws_date_order date_order;
    int64_t averaging_window; /* of the columns that are named as averages */
    bool utc;
    bool ragged;        /* rows may have more or fewer cells than the header */
    bool summary_rows;  /* each block of rows starts with their sum */
    bool many_sensors;  /* columns that are not known to be whole devices are parts of them */
    bool one_per_row;   /* columns of the same name are the same device */
    bool true_counters; /* its energy columns are counters, however they behave */
} ws_format;

extern const ws_format ws_plain_table, ws_zeus_format, ws_zeus_columns, ws_nvidia_smi_format;

/* Never NULL. */
const ws_format *ws_find_format(char *const *names, size_t count);

/* What the name says, corrected by the format. */
ws_traits ws_column_traits(const ws_format *format, const char *name);
