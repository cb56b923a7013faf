/* Command-line options, from a table. */
#pragma once

#include "support/buffer.h"

enum { WS_MAX_WORDS = 4096 };

typedef struct ws_words {
    const char *items[WS_MAX_WORDS];
    size_t count;
} ws_words;

/* Set one destination. It keeps its value where the option is not given. */
typedef struct ws_option {
    const char *name; /* "--json", or "-o" */
    bool *flag;
    const char **text;
    double *number; /* finite */
    int64_t *integer;
    ws_words *list;                /* may be given many times */
    const struct ws_option *group; /* with no name: a shared table of further options */
} ws_option;

/* `options` ends with a zeroed entry. Takes `--name value` and `--name=value`, before or after the
 * other words, of which at most `most_words` go to `words`. False has printed the mistake. */
bool ws_parse_arguments(int argc, char **argv, const ws_option *options, ws_words *words,
                        size_t most_words);

/* For a word that must be a number. False has printed the mistake, naming `what`. */
bool ws_parse_number(const char *what, const char *word, double *number);
bool ws_parse_integer(const char *what, const char *word, int64_t *integer);
