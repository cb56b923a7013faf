/* What only a tool's format can tell about its table. Everything else is read from the table. */
#pragma once

#include "powerlog/detect/column_names.h"
#include "powerlog/text/labels.h"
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
    const char *unit; /* of power, energy or time, unless the log names one */
    ws_column_place place;
    bool per_step; /* energy since the row before, not so far */
    ws_column_role role;
    bool fallback; /* it repeats another column of its device, which is better if it is there */
} ws_column_rule;

typedef enum ws_row_meaning {
    WS_SAMPLE_ROWS,    /* readings at a moment, unless a generic table shows otherwise */
    WS_INTERVAL_ROWS,  /* the energy or mean power of the row's duration */
    WS_CUMULATIVE_ROWS /* the energy and duration of the row's run so far */
} ws_row_meaning;

typedef struct ws_format {
    const char *name;
    const char *signature[3]; /* each matches some column's name */
    ws_column_rule rules[9];  /* for each column, the first that matches */
    ws_channel_kind kind;     /* of columns that name no device */
    ws_date_order date_order;
    int64_t averaging_window; /* of the columns that are named as averages */
    ws_row_meaning rows;
    /* For labelled lines that need a reader of their own: text that only this tool prints. */
    const char *marker;
    ws_pair_reader *next_pair;
    /* A column's name may have its run's name in front, up to the first of these, and its host's
     * behind, from the second. */
    const char *name_between[2];
    bool generic;     /* no tool's own: the table alone says what its rows mean */
    bool unconfirmed; /* others write this header too, so the values must confirm it */
    bool utc;
    bool exact_times; /* not rounded, however few digits they have */
    bool sparse;     /* an empty cell is no failed reading: each row has only some of the columns */
    bool short_rows; /* rows may lack some of the cells that come after the readings */
    bool row_per_gpu; /* each round has a row for every GPU, even if no column tells them apart */
    bool column_per_gpu; /* with no header, the readings are GPUs 0, 1 and so on */
    bool ragged;         /* rows may have more or fewer cells than the header */
    bool summary_rows;   /* each block of rows starts with their sum */
    bool many_sensors;   /* columns that are not known to be whole devices are parts of them */
    bool one_per_row;    /* columns of the same name are the same device */
    bool true_counters;  /* its energy columns are counters, however they behave */
} ws_format;

extern const ws_format ws_plain_table, ws_epoch_table, ws_zeus_columns, ws_nvidia_smi_format;

/* The format whose marker is in the line, or NULL. */
const ws_format *ws_find_marked_format(ws_cell line);

/* Whether two columns' names have the same run in front and the same host behind. */
bool ws_same_run_and_host(const ws_format *format, const char *a, const char *b);

/* The format whose signature the names have; else ws_plain_table. */
const ws_format *ws_find_format(char *const *names, size_t count);

/* What the name says, corrected by the format. */
ws_traits ws_column_traits(const ws_format *format, const char *name);
