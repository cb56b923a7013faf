#include "cli/command.h"

#include "output/terminal.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PYTHON_HELPER "wattspan-python"

WS_PRINTF(3, 0)
static void tell(ws_style style, const char *label, const char *format, va_list arguments) {
    ws_buffer message = {0};
    ws_buffer out = {0};
    ws_buffer_vprintf(&message, format, arguments);
    ws_terminal terminal = ws_terminal_for(STDERR_FILENO, &out);
    ws_terminal_put(&terminal, style, label);
    ws_terminal_put(&terminal, WS_PLAIN, ws_buffer_string(&message));
    fprintf(stderr, "%s\n", ws_buffer_string(&out));
    ws_buffer_free(&message);
    ws_buffer_free(&out);
}

int ws_cli_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(WS_RED, "wattspan: ", format, arguments);
    va_end(arguments);
    return WS_EXIT_BAD_INPUT;
}

int ws_cli_error(const wattspan_error *error) { return ws_cli_fail("%s", error->message); }

void ws_cli_warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(WS_YELLOW, "wattspan: warning: ", format, arguments);
    va_end(arguments);
}

void ws_cli_note(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    tell(WS_CYAN, "wattspan: ", format, arguments);
    va_end(arguments);
}

int ws_cli_print(ws_buffer *text) {
    int status = WS_EXIT_DONE;
    if (text->failed)
        status = ws_cli_fail("out of memory");
    else if ((text->size && fwrite(text->data, text->size, 1, stdout) != 1) || fflush(stdout) != 0)
        status = ws_cli_fail("cannot write the output: %s", strerror(errno));
    ws_buffer_free(text);
    return status;
}

int ws_cli_run_python(int argc, char **argv) {
    char **words = calloc((size_t)argc + 2, sizeof *words);
    if (!words)
        return ws_cli_fail("out of memory");
    memcpy(words + 1, argv, (size_t)argc * sizeof *words);
    char helper[PATH_MAX + sizeof PYTHON_HELPER] = {0};
    words[0] = helper;
    char *slash = readlink("/proc/self/exe", helper, PATH_MAX) > 0 ? strrchr(helper, '/') : NULL;
    if (slash) {
        memcpy(slash + 1, PYTHON_HELPER, sizeof PYTHON_HELPER);
        execv(helper, words);
    }
    memcpy(helper, PYTHON_HELPER, sizeof PYTHON_HELPER);
    execvp(helper, words);
    free(words);
    return ws_cli_fail("this needs wattspan's Python package, and " PYTHON_HELPER " was not found: "
                       "run pip install \".[all]\" in wattspan's source folder");
}
