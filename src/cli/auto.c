#include "cli/auto.h"

#include "cli/command.h"
#include "store/folder.h"
#include "support/system.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Where pip usually puts it. Asking Python would run the user's sitecustomize once more. */
static bool find_boot_folder(ws_buffer *folder) {
    char program[PATH_MAX] = {0};
    char pattern[PATH_MAX + 64];
    char *slash =
        readlink("/proc/self/exe", program, PATH_MAX - 1) > 0 ? strrchr(program, '/') : NULL;
    snprintf(pattern, sizeof pattern, "%.*s/../lib/python3.*/*-packages/wattspan/_auto/boot",
             slash ? (int)(slash - program) : 0, program);
    glob_t found;
    bool is_one = glob(pattern, 0, NULL, &found) == 0 && found.gl_pathc == 1 &&
                  realpath(found.gl_pathv[0], program) && !strchr(program, ':');
    globfree(&found);
    if (is_one)
        ws_buffer_text(folder, program);
    return is_one;
}

static void read_all(int descriptor, ws_buffer *bytes) {
    char block[BUFSIZ];
    for (ssize_t size; (size = read(descriptor, block, sizeof block)) > 0;)
        ws_buffer_append(bytes, block, (size_t)size);
    close(descriptor);
}

/* The answer stands between two NULs, apart from whatever Python prints as it starts and ends. */
static bool ask_for_boot_folder(ws_buffer *folder) {
    int ends[2];
    if (pipe(ends) != 0)
        return false;
    pid_t helper = fork();
    if (helper == 0) {
        dup2(ends[1], STDOUT_FILENO);
        _exit(ws_cli_run_python(1, (char *[]){"boot", NULL}));
    }
    close(ends[1]);
    ws_buffer output = {0};
    read_all(ends[0], &output);
    if (helper > 0)
        waitpid(helper, NULL, 0);
    const char *text = ws_buffer_string(&output);
    if (!output.failed && strlen(text) < output.size)
        ws_buffer_text(folder, text + strlen(text) + 1);
    ws_buffer_free(&output);
    return folder->size > 0;
}

static bool set_or_unset(const char *name, const char *value) {
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

bool ws_auto_prepare(const char *project, const char *name) {
    ws_buffer path = {0};
    if (!find_boot_folder(&path) && !ask_for_boot_folder(&path)) {
        ws_cli_fail("--auto cannot find the hooks that it loads into Python");
        return false;
    }
    if (ws_env("PYTHONPATH"))
        ws_buffer_printf(&path, ":%s", ws_env("PYTHONPATH"));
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
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ws_buffer bytes = {0};
    if (descriptor >= 0)
        read_all(descriptor, &bytes);
    if (bytes.size) {
        ws_cursor records = {.at = bytes.data, .end = bytes.data + bytes.size};
        for (ws_record record; ws_record_next(&records, &record) == WS_DECODED;)
            if (record.kind == WS_RECORD_SITE)
                ws_run_put(wrapper, &record);
    }
    ws_buffer_free(&bytes);
    unlink(path);
}

void ws_auto_gather_sites(wattspan_run *wrapper) {
    ws_paths spools = {0};
    ws_list_folder(wattspan_run_path(wrapper), ".sites", &spools, NULL);
    for (size_t i = 0; i < spools.count; i++)
        take_spool(wrapper, spools.items[i]);
    ws_paths_free(&spools);
}
