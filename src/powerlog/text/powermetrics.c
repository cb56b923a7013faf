#include "powerlog/text/powermetrics.h"

static const char *find(ws_cell text, const char *wanted) {
    return memmem(text.start, ws_cell_size(text), wanted, strlen(wanted));
}

/* Takes the text from after `before` up to `after`. */
static bool take_between(ws_cell *rest, const char *before, const char *after, ws_cell *value) {
    const char *start = find(*rest, before);
    if (!start)
        return false;
    start += strlen(before);
    *value = (ws_cell){start, find((ws_cell){start, rest->end}, after)};
    rest->start = value->end ? value->end : rest->end;
    return value->end;
}

bool ws_next_powermetrics_pair(ws_cell *rest, bool line_start, ws_labelled_value *pair) {
    pair->marked = true;
    pair->label = ws_cell_of(line_start ? "time" : "elapsed");
    if (!line_start)
        return take_between(rest, ") (", " elapsed", &pair->value);
    if (take_between(rest, WS_POWERMETRICS_HEADING, ")", &pair->value))
        return true;
    const char *colon = find(*rest, ":");
    if (!colon)
        return false;
    pair->label = ws_cell_trim((ws_cell){rest->start, colon});
    pair->value = ws_cell_trim((ws_cell){colon + 1, rest->end});
    rest->start = rest->end;
    return find(pair->label, " Power") || find(pair->label, "package power");
}
