#include "cli/find_run.h"

#include "cli/command.h"

char *ws_cli_find_run(const char *name, const char *dir, wattspan_error *error) {
    ws_buffer notice = {0};
    char *folder = ws_pick_run(name, dir, &notice, error);
    if (folder && notice.size)
        ws_cli_note("%s", ws_buffer_string(&notice));
    ws_buffer_free(&notice);
    return folder;
}
