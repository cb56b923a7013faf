#include "support/config.h"

#include "support/text.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_NESTING = 200 };
#define DIGITS "0123456789"

ws_value ws_value_parse(const char *text) {
    ws_value value = {WS_VALUE_TEXT, text, NAN};
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return value;
    char *end;
    double number = strtod_l(text, &end, plain);
    freelocale(plain);
    bool decimal = !text[strspn(text, DIGITS "+-.eE")];
    if (end != text && !*end && decimal && isfinite(number))
        value = (ws_value){WS_VALUE_NUMBER, text, number};
    return value;
}

static bool is_long_integer(ws_value value) {
    return value.text && fabs(value.number) >= 0x1p53 &&
           !value.text[strspn(value.text, "-" DIGITS)];
}

int ws_value_compare(ws_value a, ws_value b) {
    if (a.kind != b.kind || a.kind == WS_VALUE_ABSENT)
        return (a.kind > b.kind) - (a.kind < b.kind);
    if (a.kind != WS_VALUE_NUMBER)
        return strverscmp(a.text, b.text);
    if (a.number != b.number)
        return a.number < b.number ? -1 : 1;
    /* Seeds of 64 bits may differ in digits that a double does not hold. */
    return strverscmp(is_long_integer(a) ? a.text : "", is_long_integer(b) ? b.text : "");
}

bool ws_config_set(ws_config *config, const char *key, ws_value value) {
    if (value.text) {
        uint32_t text = ws_names_add(&config->texts, value.text);
        if (text == WS_NO_NAME)
            return false;
        value.text = config->texts.texts[text];
    }
    if (!WS_RESERVE(config->values, config->capacity, config->keys.count + 1))
        return false;
    uint32_t number = ws_names_add(&config->keys, key);
    if (number != WS_NO_NAME)
        config->values[number] = value;
    return number != WS_NO_NAME;
}

ws_value ws_config_get(const ws_config *config, const char *key) {
    uint32_t number = ws_names_find(&config->keys, key);
    return number == WS_NO_NAME ? (ws_value){0} : config->values[number];
}

bool ws_config_differences(const ws_config *const *configs, size_t count, ws_names *keys) {
    ws_names seen = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        for (size_t at = 0; ok && at < configs[i]->keys.count; at++) {
            const char *key = configs[i]->keys.texts[at];
            if (ws_names_find(&seen, key) != WS_NO_NAME)
                continue;
            bool differs = i > 0;
            for (size_t other = 1; !differs && other < count; other++)
                differs = ws_value_compare(configs[0]->values[at],
                                           ws_config_get(configs[other], key)) != 0;
            ok = ws_names_add(&seen, key) != WS_NO_NAME &&
                 (!differs || ws_names_add(keys, key) != WS_NO_NAME);
        }
    }
    ws_names_free(&seen);
    return ok;
}

void ws_config_free(ws_config *config) {
    ws_names_free(&config->keys);
    ws_names_free(&config->texts);
    free(config->values);
    free(config->json);
    *config = (ws_config){0};
}

/* The functions that read return false at text that is not JSON. */
typedef struct parser {
    const char *at;
    ws_config *config;
    ws_buffer json; /* what was read, without its spaces */
    ws_buffer key;
    ws_buffer text; /* of the last string */
    bool out_of_memory;
} parser;

static char peek(parser *p) {
    p->at += strspn(p->at, " \t\r\n");
    return *p->at;
}

static bool take(parser *p, const char *word) {
    size_t length = strlen(word);
    if (!peek(p) || strncmp(p->at, word, length) != 0)
        return false;
    ws_buffer_text(&p->json, word);
    p->at += length;
    return true;
}

static void put_character(ws_buffer *out, uint32_t character) {
    static const uint8_t first[] = {0, 0xc0, 0xe0, 0xf0};
    if (character == 0 || (character >= 0xd800 && character < 0xe000))
        character = WS_REPLACEMENT_CHARACTER;
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    ws_buffer_byte(out, (uint8_t)(first[more] | character >> 6 * more));
    while (more--)
        ws_buffer_byte(out, (uint8_t)(0x80 | (character >> 6 * more & 0x3f)));
}

/* The value of a \uXXXX escape, or -1. */
static long code_unit(const char *text) {
    char digits[5] = {0};
    if (text[0] != '\\' || text[1] != 'u' || strspn(text + 2, DIGITS "abcdefABCDEF") < 4)
        return -1;
    memcpy(digits, text + 2, 4);
    return strtol(digits, NULL, 16);
}

static bool read_escape(parser *p, uint32_t *character) {
    static const char letters[] = "\"\\/bfnrt";
    const char *letter = p->at[1] ? strchr(letters, p->at[1]) : NULL;
    if (letter) {
        *character = (uint8_t) "\"\\/\b\f\n\r\t"[letter - letters];
        p->at += 2;
        return true;
    }
    long unit = code_unit(p->at);
    if (unit < 0)
        return false;
    p->at += 6;
    long low = unit >> 10 == 0x36 ? code_unit(p->at) : -1;
    if (low >= 0xdc00 && low < 0xe000) {
        unit = 0x10000 + ((unit & 0x3ff) << 10) + (low & 0x3ff);
        p->at += 6;
    }
    *character = (uint32_t)unit;
    return true;
}

static bool read_string(parser *p) {
    if (!take(p, "\""))
        return false;
    p->text.size = 0;
    while (*p->at != '"') {
        uint32_t character;
        if (*p->at && *p->at != '\\')
            character = ws_utf8_next(&p->at);
        else if (!*p->at || !read_escape(p, &character))
            return false;
        put_character(&p->text, character);
        if (character == '"' || character == '\\')
            ws_buffer_byte(&p->json, '\\');
        if (ws_is_control(character))
            ws_buffer_printf(&p->json, "\\u%04x", (unsigned)character);
        else
            put_character(&p->json, character);
    }
    return take(p, "\"");
}

static bool skip_digits(const char **at) {
    size_t count = strspn(*at, DIGITS);
    *at += count;
    return count > 0;
}

static bool read_number(parser *p) {
    const char *end = p->at + (*p->at == '-');
    if (*end == '0')
        end++;
    else if (!skip_digits(&end))
        return false;
    if (*end == '.') {
        end++;
        if (!skip_digits(&end))
            return false;
    }
    if (*end == 'e' || *end == 'E') {
        end += 1 + (end[1] == '+' || end[1] == '-');
        if (!skip_digits(&end))
            return false;
    }
    ws_buffer_append(&p->json, p->at, (size_t)(end - p->at));
    p->at = end;
    return true;
}

static bool read_nonfinite(parser *p) {
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < WS_COUNT(words); i++) {
        if (strncmp(p->at, words[i], strlen(words[i])) != 0)
            continue;
        p->at += strlen(words[i]);
        p->text.size = 0;
        ws_buffer_text(&p->text, words[i]);
        ws_buffer_printf(&p->json, "\"%s\"", words[i]);
        return true;
    }
    return false;
}

/* With `keep`, values become entries of the config. Those inside a list do not. */
static bool read_value(parser *p, int depth, bool keep);

static bool read_members(parser *p, int depth, bool keep) {
    size_t prefix = p->key.size;
    do {
        if (!read_string(p) || !take(p, ":"))
            return false;
        ws_buffer_printf(&p->key, "%s%s", depth ? "." : "", ws_buffer_string(&p->text));
        if (!read_value(p, depth + 1, keep))
            return false;
        p->key.size = prefix;
    } while (take(p, ","));
    return take(p, "}");
}

static bool read_items(parser *p, int depth) {
    if (take(p, "]"))
        return true;
    do {
        if (!read_value(p, depth + 1, false))
            return false;
    } while (take(p, ","));
    return take(p, "]");
}

static bool read_value(parser *p, int depth, bool keep) {
    size_t start = p->json.size;
    ws_value value = {WS_VALUE_OTHER, NULL, NAN};
    bool ok = true;
    if (depth > DEEPEST_NESTING)
        return false;
    if (take(p, "{")) {
        if (!take(p, "}"))
            return read_members(p, depth, keep);
    } else if (take(p, "[")) {
        ok = read_items(p, depth);
    } else if (*p->at == '"' ? (ok = read_string(p)) : read_nonfinite(p)) {
        value = (ws_value){WS_VALUE_TEXT, ws_buffer_string(&p->text), NAN};
    } else if (ok && !take(p, "true") && !take(p, "false") && !take(p, "null")) {
        ok = read_number(p);
        value.kind = WS_VALUE_NUMBER;
    }
    if (!ok || !keep || depth == 0 || p->json.failed)
        return ok;
    if (!value.text)
        value.text = ws_buffer_string(&p->json) + start;
    if (value.kind == WS_VALUE_NUMBER && !p->json.failed)
        value = ws_value_parse(value.text);
    p->out_of_memory |=
        !p->json.failed && !ws_config_set(p->config, ws_buffer_string(&p->key), value);
    return true;
}

bool ws_config_parse(ws_config *config, const char *json) {
    *config = (ws_config){0};
    parser p = {json, config};
    if (peek(&p) == '{' && read_value(&p, 0, true) && !peek(&p)) {
        config->json = ws_buffer_take(&p.json);
        p.out_of_memory |= !config->json;
    } else {
        ws_config_free(config);
    }
    bool ok = !p.out_of_memory && !p.key.failed && !p.text.failed;
    ws_buffer_free(&p.json);
    ws_buffer_free(&p.key);
    ws_buffer_free(&p.text);
    return ok;
}
