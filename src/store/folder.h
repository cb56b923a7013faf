/* Where runs live, and which files make one. */
#pragma once

#include "format/records.h"

#define WS_RUN_FILE_SUFFIX ".wsp"
/* In the folder of a `wattspan run`, such a file holds the path of another run of its command. */
#define WS_SIBLING_SUFFIX ".sibling"

/* `dir`, else $WATTSPAN_DIR, else "wattspan-runs". */
const char *ws_runs_dir(const char *dir);

typedef struct ws_paths {
    char **items;
    size_t count;
    size_t capacity;
} ws_paths;

/* The paths of a folder's entries that end in `suffix`, sorted; hidden ones are left out. */
bool ws_list_folder(const char *folder, const char *suffix, ws_paths *paths, wattspan_error *error);
void ws_paths_free(ws_paths *paths);

/* A run file's first sound process record, to free. NULL if it has none, or a newer one. */
ws_record *ws_read_process(const char *path, wattspan_error *error);

/* A run file's last sound pulse, found from its end. */
bool ws_read_last_pulse(const char *path, ws_pulse_record *pulse);
