#include "cli/html_report.h"

#include "cli/command.h"
#include "output/views_json.h"

#include <stdio.h>
#include <unistd.h>

static bool become_standard_input(const ws_buffer *data, wattspan_error *error) {
    FILE *file = tmpfile();
    if (!file)
        return ws_fail_errno(error, "cannot make a temporary file");
    bool done = (fwrite(data->data, data->size, 1, file) == 1 && fseek(file, 0, SEEK_SET) == 0 &&
                 dup2(fileno(file), STDIN_FILENO) >= 0) ||
                ws_fail_errno(error, "cannot write a temporary file");
    if (fileno(file) != STDIN_FILENO)
        fclose(file);
    return done;
}

int ws_cli_write_html(const char *file, const ws_report *report, const ws_tariff *tariff) {
    wattspan_error error = {0};
    ws_buffer data = {0};
    bool ready = ws_json_saved_page(&(ws_json){.out = &data}, report, tariff, &error) &&
                 become_standard_input(&data, &error);
    ws_buffer_free(&data);
    if (!ready)
        return ws_cli_error(&error);
    fflush(stdout);
    char command[] = "report";
    return ws_cli_run_python(2, (char *[]){command, (char *)file});
}
