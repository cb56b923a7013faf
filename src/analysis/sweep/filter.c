#include "analysis/sweep/filter.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

static char *trim(char *text) {
    text += strspn(text, " ");
    for (size_t length = strlen(text); length && text[length - 1] == ' '; length--)
        text[length - 1] = 0;
    return text;
}

bool ws_split_keys(const char *list, ws_names *keys) {
    char *copy = strdup(list);
    bool ok = copy;
    for (char *rest = copy; ok && rest;) {
        const char *key = trim(strsep(&rest, ","));
        ok = !*key || ws_names_add(keys, key) != WS_NO_NAME;
    }
    free(copy);
    return ok;
}

static bool parse_date(ws_value *operand) {
    static const char *const formats[] = {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M",
                                          "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S"};
    for (size_t i = 0; i < WS_COUNT(formats); i++) {
        struct tm parts = {0};
        const char *end = strptime(operand->text, formats[i], &parts);
        if (end && !*end) {
            operand->number = (double)timegm(&parts);
            return true;
        }
    }
    return false;
}

bool ws_filter_parse(ws_filter *filter, const char *text, wattspan_error *error) {
    *filter = (ws_filter){.key = strdup(text + strspn(text, " "))};
    if (!filter->key)
        return ws_fail_memory(error);
    char *sign = filter->key + strcspn(filter->key, "=<>");
    sign -= *sign == '=' && sign > filter->key && sign[-1] == '!';
    if (!*sign || sign == filter->key)
        return ws_fail(error, WATTSPAN_BAD_ARGUMENT,
                       "a filter is KEY=VALUE, KEY!=VALUE, KEY<NUMBER or KEY>NUMBER, not '%s'; "
                       "in a shell, put one with < or > in quotes",
                       text);
    filter->less = *sign == '<' || *sign == '!';
    filter->greater = *sign == '>' || *sign == '!';
    filter->equal = *sign == '=' || (*sign != '!' && sign[1] == '=');
    filter->operand = ws_value_parse(trim(sign + 1 + (sign[1] == '=')));
    *sign = 0;
    trim(filter->key);
    if (filter->less == filter->greater || filter->operand.kind == WS_VALUE_NUMBER)
        return true;
    bool is_start = strcmp(filter->key, "start") == 0;
    filter->is_date = is_start && parse_date(&filter->operand);
    return filter->is_date ||
           ws_fail(error, WATTSPAN_BAD_ARGUMENT, "in '%s', < and > take %s, not '%s'", text,
                   is_start ? "a date such as 2026-01-31" : "a number", filter->operand.text);
}

void ws_filter_free(ws_filter *filter) {
    free(filter->key);
    *filter = (ws_filter){0};
}

/* YAML readers leave a number such as 1e-3 as a string. */
static ws_value as_number(ws_value value) {
    return value.kind == WS_VALUE_TEXT ? ws_value_parse(value.text) : value;
}

static bool same_but_for_spaces(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

bool ws_value_is(ws_value value, ws_value typed) {
    if (value.kind == WS_VALUE_ABSENT || typed.kind == WS_VALUE_ABSENT)
        return value.kind == typed.kind || (typed.text && !*typed.text);
    if (value.kind != WS_VALUE_OTHER || !typed.text)
        return ws_value_compare(as_number(value), typed) == 0;
    if (*value.text == '[')
        return same_but_for_spaces(value.text, typed.text);
    return strcasecmp(value.text, strcasecmp(typed.text, "none") == 0 ? "null" : typed.text) == 0;
}

bool ws_filter_matches(const ws_filter *filter, ws_value value, int64_t utc_offset) {
    if (filter->less == filter->greater)
        return ws_value_is(value, filter->operand) == filter->equal;
    value = as_number(value);
    if (value.kind != WS_VALUE_NUMBER)
        return false;
    double limit = filter->operand.number - (filter->is_date ? (double)utc_offset : 0);
    return value.number < limit ? filter->less
                                : (value.number > limit ? filter->greater : filter->equal);
}
