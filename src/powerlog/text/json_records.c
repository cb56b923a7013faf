#include "powerlog/text/json_records.h"

const char *ws_find_in_json(ws_cell text, const char *characters) {
    bool quoted = false;
    for (const char *p = text.start; p < text.end; p++) {
        if (!quoted && ws_is_one_of(*p, characters))
            return p;
        quoted ^= *p == '"';
        p += quoted && *p == '\\' && p + 1 < text.end;
    }
    return text.end;
}

static bool give_record(ws_json_records *records, bool ended) {
    if (records->record.failed)
        return ws_fail_memory(records->diagnostics->error);
    size_t size = records->record.size;
    const char *text = (const char *)records->record.data;
    records->record.size = 0;
    return !size || records->take(records->context,
                                  &(ws_line){{text, text + size}, records->record_line, ended});
}

static bool take_list_line(ws_json_records *records, ws_cell text, const ws_line *line) {
    while (text.start < text.end) {
        bool open = records->record.size;
        if (!open) {
            if ((text.start = ws_find_in_json(text, "{")) == text.end)
                break;
            records->record_line = line->number;
        }
        const char *stop = ws_find_in_json((ws_cell){text.start + !open, text.end}, "{[}");
        bool closes = stop < text.end && *stop == '}';
        const char *end = closes ? stop + 1 : text.end;
        ws_buffer_append(&records->record, text.start, (size_t)(end - text.start));
        text.start = end;
        if ((stop < text.end && !closes) || records->record.size > WS_LONGEST_LINE)
            records->state = WS_IN_OTHER_TEXT;
        if ((closes || records->state == WS_IN_OTHER_TEXT || records->record.failed) &&
            !give_record(records, true))
            return false;
    }
    return true;
}

bool ws_json_records_take(void *context, const ws_line *line) {
    ws_json_records *records = context;
    if (records->state == WS_IN_OTHER_TEXT)
        return records->take(records->context, line);
    ws_cell text = ws_cell_trim(line->text);
    if (records->state == WS_BEFORE_TEXT) {
        ws_cell rest = ws_cell_trim((ws_cell){text.start + 1, text.end});
        bool list = *text.start == '[' && (!ws_cell_size(rest) || *rest.start == '{');
        records->state = list ? WS_IN_JSON_LIST : WS_IN_OTHER_TEXT;
        if (!list)
            return records->take(records->context, line);
    }
    return take_list_line(records, text, line);
}

bool ws_json_records_finish(ws_json_records *records) { return give_record(records, false); }
