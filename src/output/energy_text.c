#include "output/energy.h"
#include "output/table.h"
#include "support/clock.h"
#include "support/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { CURVE_ROWS = 4, AXIS_COLUMNS = 9 };

static ws_shown show_mean_watts(double joules, double seconds) {
    return ws_show_watts(seconds > 0 ? joules / seconds : NAN);
}

static void put_headline(ws_terminal *terminal, const ws_energy *energy) {
    ws_terminal_put(terminal, WS_BOLD, ws_show_joules(energy->joules).text);
    ws_terminal_printf(terminal, WS_PLAIN, " over %s, %s on average",
                       ws_show_seconds(energy->seconds).text,
                       show_mean_watts(energy->joules, energy->seconds).text);
    ws_terminal_printf(terminal, WS_DIM, "  (%s, %s rule)",
                       energy->log_count > 1 ? "several logs" : energy->logs[0]->format,
                       energy->logs[0]->rule == WS_RULE_ZEUS ? "zeus" : "exact");
    ws_terminal_line(terminal);
}

static void put_curve_row(ws_terminal *terminal, const ws_energy *energy, double peak, int row) {
    static const char *const eighths[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    ws_shown label = row == CURVE_ROWS - 1 ? ws_show_watts(peak)
                     : row == 0            ? ws_show_watts(0)
                                           : (ws_shown){""};
    ws_terminal_pad(terminal,
                    AXIS_COLUMNS - 1 - WS_MIN(ws_terminal_columns(label.text), AXIS_COLUMNS - 1));
    ws_terminal_printf(terminal, WS_DIM, "%s│", label.text);
    ws_buffer cells = {0};
    size_t filled = 0;
    for (size_t i = 0; i < WS_CURVE_POINTS; i++) {
        /* A reading shows, however low; only time with none is blank. */
        long height =
            isnan(energy->curve[i]) ? 0 : lround(fmax(1, energy->curve[i] / peak * 8 * CURVE_ROWS));
        ws_buffer_text(&cells, eighths[WS_MAX(0, WS_MIN(8, height - 8 * row))]);
        filled = height > 8 * row ? cells.size : filled;
    }
    ws_buffer_truncate(&cells, filled);
    ws_terminal_put(terminal, WS_CYAN, ws_string_for(terminal->out, &cells));
    ws_terminal_line(terminal);
    ws_buffer_free(&cells);
}

static void put_curve(ws_terminal *terminal, const ws_energy *energy) {
    double peak = 0;
    for (size_t i = 0; i < WS_CURVE_POINTS; i++)
        peak = fmax(peak, energy->curve[i]);
    if (peak == 0 || (terminal->width && terminal->width < AXIS_COLUMNS + WS_CURVE_POINTS))
        return;
    ws_terminal_line(terminal);
    for (int row = CURVE_ROWS - 1; row >= 0; row--)
        put_curve_row(terminal, energy, peak, row);
    ws_shown from = ws_show_seconds(((double)energy->from - (double)energy->first) / 1e9);
    ws_shown to = ws_show_seconds(((double)energy->to - (double)energy->first) / 1e9);
    ws_terminal_pad(terminal, AXIS_COLUMNS);
    ws_terminal_put(terminal, WS_DIM, from.text);
    ws_terminal_pad(terminal, WS_CURVE_POINTS - ws_terminal_columns(from.text) -
                                  ws_terminal_columns(to.text));
    ws_terminal_put(terminal, WS_DIM, to.text);
    ws_terminal_line(terminal);
}

static void put_channels(ws_terminal *terminal, const ws_energy *energy) {
    static const ws_column columns[] = {{"log"},           {"channel"},      {"samples", true, 2},
                                        {"time", true, 1}, {"energy", true}, {"power", true},
                                        {"counted"}};
    ws_table table = {.columns = columns, .column_count = WS_COUNT(columns)};
    for (const ws_channel_energy *sum = energy->channels;
         sum != WS_END(energy->channels, energy->channel_count); sum++) {
        ws_style style = sum->channel->counted ? WS_PLAIN : WS_DIM;
        char verdict[256] = "yes";
        if (!sum->channel->counted)
            snprintf(verdict, sizeof verdict, "no: %s", sum->channel->reason);
        ws_table_cell(&table, style, energy->log_count > 1 ? sum->log->path : "");
        ws_table_cell(&table, style, sum->channel->name);
        ws_table_cell(&table, style, ws_show_count(sum->samples).text);
        ws_table_cell(&table, style, ws_show_seconds(sum->seconds).text);
        ws_table_cell(&table, style, ws_show_joules(sum->joules).text);
        ws_table_cell(&table, style, show_mean_watts(sum->joules, sum->seconds).text);
        ws_table_cell(&table, style, verdict);
    }
    ws_terminal_line(terminal);
    ws_table_finish(&table, terminal);
}

static void put_warnings(ws_terminal *terminal, const ws_energy *energy) {
    bool any = false;
    for (size_t i = 0; i < energy->log_count; i++)
        for (size_t j = 0; j < energy->logs[i]->warning_count; j++) {
            ws_buffer text = {0};
            ws_put_log_warning(&text, energy, i, j);
            if (!any)
                ws_terminal_line(terminal);
            any = true;
            ws_terminal_paragraph(terminal, WS_YELLOW,
                                  "warning: ", ws_string_for(terminal->out, &text));
            ws_buffer_free(&text);
        }
}

void ws_put_energy_text(ws_terminal *terminal, const ws_energy *energy) {
    put_headline(terminal, energy);
    put_curve(terminal, energy);
    put_channels(terminal, energy);
    put_warnings(terminal, energy);
}
