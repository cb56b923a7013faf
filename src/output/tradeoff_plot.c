#include "output/tradeoff.h"
#include "support/units.h"

#include <math.h>

enum { ROWS = 13, MOST_COLUMNS = 60, LEAST_COLUMNS = 24, LABEL_COLUMNS = 9, OFF_FRONT = '.' };

typedef struct axis {
    double low;
    double high;
} axis;

typedef struct plot {
    axis seconds;
    axis joules;
    size_t columns;
    size_t beyond;                  /* points outside the axes */
    char cells[ROWS][MOST_COLUMNS]; /* from the bottom left */
} plot;

/* Poor settings can be a hundred times the front's size, which would shrink it to one cell. */
static axis axis_over(double low, double front_high, double highest) {
    double high = fmin(highest, front_high + fmax(front_high - low, 0.1 * low));
    return (axis){low, high > low ? high : low * 1.1 + 1e-9};
}

static void set_axes(plot *drawing, const ws_tradeoff *tradeoff) {
    double most_joules = 0;
    for (size_t i = 0; i < tradeoff->reached_count; i++)
        most_joules = fmax(most_joules, tradeoff->by_time[i]->joules);
    drawing->seconds = axis_over(tradeoff->fastest->seconds, tradeoff->least_energy->seconds,
                                 tradeoff->by_time[tradeoff->reached_count - 1]->seconds);
    drawing->joules =
        axis_over(tradeoff->least_energy->joules, tradeoff->fastest->joules, most_joules);
}

static size_t cell_on(axis range, double value, size_t cells) {
    return (size_t)lround((value - range.low) / (range.high - range.low) * (double)(cells - 1));
}

static bool is_taken(char cell) { return cell && cell != OFF_FRONT; }

static void mark(plot *drawing, const ws_tradeoff_point *point, char symbol) {
    if (point->seconds > drawing->seconds.high || point->joules > drawing->joules.high) {
        drawing->beyond++;
        return;
    }
    char *row = drawing->cells[cell_on(drawing->joules, point->joules, ROWS)];
    size_t column = cell_on(drawing->seconds, point->seconds, drawing->columns);
    while (is_taken(symbol) && is_taken(row[column]) && column + 1 < drawing->columns)
        column++;
    if (!is_taken(row[column]))
        row[column] = symbol;
}

static void print_row(ws_terminal *terminal, const plot *drawing, size_t row) {
    bool labelled = row % (ROWS / 2) == 0;
    axis range = drawing->joules;
    ws_shown joules =
        ws_show_joules(range.low + (range.high - range.low) * (double)row / (ROWS - 1));
    const char *label = labelled ? joules.text : "";
    ws_terminal_pad(terminal, LABEL_COLUMNS - WS_MIN(ws_terminal_columns(label), LABEL_COLUMNS));
    ws_terminal_printf(terminal, WS_DIM, "%s %s", label, labelled ? "┤" : "│");
    for (size_t column = 0; column < drawing->columns; column++) {
        char cell = drawing->cells[row][column];
        if (is_taken(cell))
            ws_terminal_printf(terminal, WS_CYAN, "%c", cell);
        else
            ws_terminal_put(terminal, cell ? WS_DIM : WS_PLAIN, cell ? "·" : " ");
    }
    ws_terminal_line(terminal);
}

static void print_time_axis(ws_terminal *terminal, const plot *drawing) {
    ws_buffer rule = {0};
    for (size_t column = 0; column < drawing->columns; column++)
        ws_buffer_text(&rule, column == 0 || column + 1 == drawing->columns ? "┬" : "─");
    ws_terminal_pad(terminal, LABEL_COLUMNS);
    ws_terminal_printf(terminal, WS_DIM, " └%s", ws_string_for(terminal->out, &rule));
    ws_terminal_line(terminal);
    ws_buffer_free(&rule);

    ws_shown low = ws_show_seconds(drawing->seconds.low);
    ws_shown high = ws_show_seconds(drawing->seconds.high);
    size_t used = ws_terminal_columns(low.text) + ws_terminal_columns(high.text);
    ws_terminal_pad(terminal, LABEL_COLUMNS + 2);
    ws_terminal_put(terminal, WS_DIM, low.text);
    ws_terminal_pad(terminal, drawing->columns - WS_MIN(used, drawing->columns - 1));
    ws_terminal_put(terminal, WS_DIM, high.text);
    ws_terminal_line(terminal);
    if (drawing->beyond) {
        ws_terminal_pad(terminal, LABEL_COLUMNS + 2);
        ws_terminal_printf(terminal, WS_DIM, "%zu more beyond these axes", drawing->beyond);
        ws_terminal_line(terminal);
    }
}

void ws_tradeoff_plot(ws_terminal *terminal, const ws_tradeoff *tradeoff) {
    plot drawing = {.columns = MOST_COLUMNS};
    size_t margin = LABEL_COLUMNS + 3;
    if (terminal->width && terminal->width < MOST_COLUMNS + margin)
        drawing.columns = WS_MAX(terminal->width, LEAST_COLUMNS + margin) - margin;
    set_axes(&drawing, tradeoff);
    size_t on_front = 0;
    for (size_t i = 0; i < tradeoff->reached_count; i++) {
        const ws_tradeoff_point *point = tradeoff->by_time[i];
        if (point->on_front)
            mark(&drawing, point, ws_front_letter(on_front++));
        else
            mark(&drawing, point, point == tradeoff->baseline ? '#' : OFF_FRONT);
    }
    for (size_t row = ROWS; row-- > 0;)
        print_row(terminal, &drawing, row);
    print_time_axis(terminal, &drawing);
}
