#include "output/markdown.h"

#include "output/terminal.h"

#include <string.h>

/* Forges find links, mentions and references after escapes are undone, but not across this. */
#define BREAK "<!---->"

static bool is_letter_or_digit(char byte) {
    return (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z');
}

static bool may_link(const char *start, const char *at) {
    bool before_word = at[1] && at[1] != ' ';
    return before_word && (strchr("@#!:", *at) ||
                           (*at == '.' && at - start >= 3 && strncasecmp(at - 3, "www", 3) == 0));
}

void ws_put_markdown_text(ws_buffer *out, const char *text) {
    ws_buffer shown = {0};
    ws_terminal_put(&(ws_terminal){.out = &shown}, WS_PLAIN, text);
    const char *start = ws_string_for(out, &shown);
    for (const char *at = start; *at; at++) {
        bool within_word = at > start && is_letter_or_digit(at[-1]) && is_letter_or_digit(at[1]);
        if (*at == '<' || *at == '>' || *at == '&')
            ws_buffer_text(out, *at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;");
        else if (strchr("\\`*[]|~$", *at) || (*at == '_' && !within_word))
            ws_buffer_printf(out, "\\%c", *at);
        else
            ws_buffer_printf(out, "%c%s", *at, may_link(start, at) ? BREAK : "");
    }
    ws_buffer_free(&shown);
}
