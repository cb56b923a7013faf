/* Recognises JSON and XML documents, to say why one could not be read as a table. */
#include "powerlog/detect/layout.h"
#include "powerlog/text/json_records.h"

/* Whether an object or a list stands inside another. */
static bool is_nested(ws_head head) {
    size_t depth = 0;
    for (size_t i = 0; i < head.count; i++)
        for (ws_cell text = head.lines[i].text;
             (text.start = ws_find_in_json(text, "{[}]")) < text.end; text.start++) {
            if (!ws_is_one_of(*text.start, "{["))
                depth -= depth > 0;
            else if (++depth > 1)
                return true;
        }
    return false;
}

const char *ws_why_no_table(ws_head head) {
    if (!head.count)
        return NULL;
    ws_cell first = ws_cell_trim(head.lines[0].text);
    if (ws_cell_size(first) > 5 && memcmp(first.start, "<?xml", 5) == 0)
        return "this is XML or a property list, which is not read: have the tool write text or "
               "CSV";
    bool json =
        *first.start == '{' || (ws_cell_size(first) > 1 && memcmp(first.start, "[[", 2) == 0);
    if (json && is_nested(head))
        return "this is nested JSON, whose structure is not read: flatten it to CSV, or to one "
               "flat object on each line, with a time and a power or energy whose name has its "
               "unit";
    return NULL;
}
