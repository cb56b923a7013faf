#include "launch/wrapper.h"

#include "launch/rank_files.h"
#include "store/create.h"
#include "store/folder.h"
#include "support/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

const char *ws_wrapper_folder(void) {
    const char *folder = ws_env(WS_WRAPPER_VARIABLE);
    return folder && folder[0] == '/' ? folder : NULL;
}

int ws_wrapper_energy(void) {
    ws_rank_file file;
    if (!ws_wrapper_folder() || !ws_any_rank_file(ws_wrapper_folder(), "wrapper", &file))
        return WATTSPAN_ENERGY_AUTO;
    int energy = (int)file.header->process.energy;
    free(file.header);
    return energy;
}

void ws_wrapper_add_sibling(const char *folder) {
    const char *wrapper = ws_wrapper_folder();
    struct stat theirs;
    struct stat ours;
    if (!wrapper || stat(wrapper, &theirs) != 0 || stat(folder, &ours) != 0 ||
        (ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino))
        return;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s%s" WS_SIBLING_SUFFIX, wrapper, strrchr(folder, '/'));
    int file = ws_create_file(path); /* fails for all but the first of that run's ranks */
    if (file >= 0) {
        dprintf(file, "%s\n", folder);
        close(file);
    }
}
