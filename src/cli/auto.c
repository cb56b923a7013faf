#include "cli/auto.h"

#include "cli/command.h"
#include "store/folder.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only Python knows where the package is installed. */
static bool ask_for_boot_folder(char *folder, size_t size) {
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    pid_t helper = fork();
    if (helper == 0) {
        dup2(ends[1], STDOUT_FILENO);
        _exit(ws_cli_run_python(1, (char *[]){"boot", NULL}));
    }
    close(ends[1]);
    size_t length = 0;
    for (ssize_t more; (more = read(ends[0], folder + length, size - 1 - length)) > 0;)
        length += (size_t)more;
    close(ends[0]);
    folder[length] = 0;
    if (helper > 0)
        waitpid(helper, NULL, 0);
    return length > 0;
}

static bool set_or_unset(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

bool ws_auto_prepare(const char *project, const char *name) {
    char folder[PATH_MAX];
    if (!ask_for_boot_folder(folder, sizeof folder)) {
        ws_cli_fail("--auto cannot find the hooks that it loads into Python");
        return false;
    }
    const char *others = getenv("PYTHONPATH");
    ws_buffer path = {0};
    ws_buffer_printf(&path, "%s%s%s", folder, others && *others ? ":" : "", others ? others : "");
    bool ok = !path.failed && set_or_unset("PYTHONPATH", ws_buffer_string(&path)) &&
              set_or_unset("WATTSPAN_AUTO_PROJECT", project) &&
              set_or_unset("WATTSPAN_AUTO_NAME", name) && set_or_unset("WATTSPAN_AUTO_SPOOL", NULL);
    ws_buffer_free(&path);
    if (!ok)
        ws_cli_fail("out of memory");
    return ok;
}

static const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash && slash[1] ? slash + 1 : path;
}

static char *script_named(char *const *command, const char *suffix) {
    for (; *command; command++) {
        const char *name = base_name(*command);
        const char *dot = strrchr(name, '.');
        if (dot && dot > name && strcmp(dot, suffix) == 0 && !strchr(name, ' '))
            return strndup(name, (size_t)(dot - name));
    }
    return NULL;
}

char *ws_program_name(char *const *command, bool of_script) {
    if (!of_script)
        return strdup(base_name(command[0]));
    char *name = script_named(command, ".py");
    if (!name && command[1] && strcmp(command[1], "-m") == 0 && command[2] && *command[2])
        name = strdup(command[2]);
    if (!name)
        name = script_named(command, ".sh");
    return name ? name : strdup(base_name(command[0]));
}

static void take_spool(wattspan_run *wrapper, const char *path) {
    FILE *file = fopen(path, "rbe");
    ws_buffer bytes = {0};
    char block[BUFSIZ];
    for (size_t size = sizeof block; file && size == sizeof block;) {
        size = fread(block, 1, sizeof block, file);
        ws_buffer_append(&bytes, block, size);
    }
    if (bytes.size) {
        ws_cursor records = {.at = bytes.data, .end = bytes.data + bytes.size};
        for (ws_record record; ws_record_next(&records, &record) == WS_DECODED;)
            if (record.kind == WS_RECORD_SITE)
                ws_run_put(wrapper, &record);
    }
    ws_buffer_free(&bytes);
    if (file)
        fclose(file);
    unlink(path);
}

void ws_auto_gather_sites(wattspan_run *wrapper) {
    ws_paths spools = {0};
    ws_list_folder(wattspan_run_path(wrapper), ".sites", &spools, NULL);
    for (size_t i = 0; i < spools.count; i++)
        take_spool(wrapper, spools.items[i]);
    ws_paths_free(&spools);
}
