#include "output/table.h"

#include <string.h>

enum { MAX_COLUMNS = 32, GAP = 2 };

void ws_table_cell(ws_table *table, ws_style style, const char *text) {
    ws_buffer_byte(&table->cells, (uint8_t)style);
    ws_buffer_append(&table->cells, text, strlen(text) + 1);
}

static const char *cell_text(const ws_table *table, size_t offset) {
    return (const char *)table->cells.data + offset + 1;
}

static size_t next_cell(const ws_table *table, size_t offset) {
    return offset + strlen(cell_text(table, offset)) + 2;
}

static void measure(const ws_table *table, size_t *widths) {
    size_t index = 0;
    for (size_t at = 0; at < table->cells.size; at = next_cell(table, at), index++) {
        size_t *width = &widths[index % table->column_count];
        *width = WS_MAX(*width, ws_terminal_columns(cell_text(table, at)));
    }
    for (size_t column = 0; column < table->column_count; column++)
        if (widths[column])
            widths[column] =
                WS_MAX(widths[column], ws_terminal_columns(table->columns[column].title));
}

static void drop_to_fit(const ws_table *table, size_t *widths, size_t room) {
    for (;;) {
        size_t used = 0;
        size_t victim = 0;
        unsigned most_optional = 0;
        for (size_t column = 0; column < table->column_count; column++) {
            used += widths[column] ? widths[column] + GAP : 0;
            if (widths[column] && table->columns[column].optional > most_optional) {
                most_optional = table->columns[column].optional;
                victim = column;
            }
        }
        if (used <= room + GAP || most_optional == 0)
            return;
        widths[victim] = 0;
    }
}

static void print_cell(const ws_table *table, ws_terminal *terminal, const size_t *widths,
                       size_t column, ws_style style, const char *text) {
    if (widths[column]) {
        size_t spare = widths[column] - ws_terminal_columns(text);
        size_t before = table->columns[column].right ? spare : 0;
        ws_terminal_pad(terminal, before);
        ws_terminal_put(terminal, style, text);
        ws_terminal_pad(terminal, spare - before + GAP);
    }
    if (column + 1 == table->column_count)
        ws_terminal_line(terminal);
}

void ws_table_finish(ws_table *table, ws_terminal *terminal) {
    terminal->out->failed |= table->cells.failed || table->column_count > MAX_COLUMNS;
    if (!terminal->out->failed && table->cells.size > 0 && table->column_count > 0) {
        size_t widths[MAX_COLUMNS] = {0};
        measure(table, widths);
        if (terminal->width)
            drop_to_fit(table, widths, terminal->width);
        for (size_t column = 0; column < table->column_count; column++)
            print_cell(table, terminal, widths, column, WS_DIM, table->columns[column].title);
        size_t index = 0;
        for (size_t at = 0; at < table->cells.size; at = next_cell(table, at), index++)
            print_cell(table, terminal, widths, index % table->column_count,
                       (ws_style)table->cells.data[at], cell_text(table, at));
    }
    ws_buffer_free(&table->cells);
}
