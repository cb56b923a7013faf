#include "cli/arguments.h"

#include "cli/command.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool ws_parse_number(const char *what, const char *word, double *number) {
    char *end;
    *number = strtod(word, &end);
    if (end != word && !*end && isfinite(*number))
        return true;
    ws_cli_fail("%s takes a number, not '%s'", what, word);
    return false;
}

bool ws_parse_integer(const char *what, const char *word, int64_t *integer) {
    char *end;
    errno = 0;
    *integer = strtoll(word, &end, 10);
    if (end != word && !*end && errno == 0)
        return true;
    ws_cli_fail("%s takes a whole number, not '%s'", what, word);
    return false;
}

static const ws_option *find_option(const ws_option *options, const char *name, size_t length) {
    for (; options->name || options->group; options++) {
        const ws_option *found = options->group ? find_option(options->group, name, length) : NULL;
        if (found)
            return found;
        if (options->name && strncmp(options->name, name, length) == 0 && !options->name[length])
            return options;
    }
    return NULL;
}

static bool add_word(ws_words *words, size_t most, const char *command, const char *word) {
    if (!words || words->count >= WS_MIN(most, WS_MAX_WORDS)) {
        ws_cli_fail("one argument too many: '%s'; see 'wattspan %s --help'", word, command);
        return false;
    }
    words->items[words->count++] = word;
    return true;
}

static bool set_value(const ws_option *option, const char *command, const char *value) {
    if (option->number)
        return ws_parse_number(option->name, value, option->number);
    if (option->integer)
        return ws_parse_integer(option->name, value, option->integer);
    if (option->list)
        return add_word(option->list, WS_MAX_WORDS, command, value);
    *option->text = value;
    return true;
}

static bool is_option(const char *word) {
    return word[0] == '-' && word[1] && !strchr("0123456789.", word[1]);
}

static bool take_option(const ws_option *options, int argc, char **argv, int *index) {
    const char *word = argv[*index];
    size_t length = strcspn(word, "=");
    const ws_option *option = find_option(options, word, length);
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!option) {
        ws_cli_fail("unknown option %.*s; see 'wattspan %s --help'", (int)length, word, argv[0]);
        return false;
    }
    if (option->flag && !value) {
        *option->flag = true;
        return true;
    }
    if (option->flag || (!value && *index + 1 == argc)) {
        ws_cli_fail("%s takes %s value", option->name, option->flag ? "no" : "a");
        return false;
    }
    return set_value(option, argv[0], value ? value : argv[++*index]);
}

bool ws_parse_arguments(int argc, char **argv, const ws_option *options, ws_words *words,
                        size_t most_words) {
    bool options_ended = false;
    for (int i = 1; i < argc; i++) {
        if (!options_ended && strcmp(argv[i], "--") == 0)
            options_ended = true;
        else if (!options_ended && is_option(argv[i])
                     ? !take_option(options, argc, argv, &i)
                     : !add_word(words, most_words, argv[0], argv[i]))
            return false;
    }
    return true;
}
