#include "client/cli/framework/table.h"

#include <string.h>

#include "base/text.h"

enum {
    GAP = 2
};

TOPO_PRINTF(3, 0)
static void add_cell(cli_table *table, cli_style style, const char *format, va_list args) {
    topo_buf raw = {0};
    topo_buf_vprintf(&raw, format, args);
    topo_buf_putc(&table->cells, (char)style);
    size_t start = table->cells.size;
    topo_append_printable(&table->cells, topo_buf_text(&raw));
    topo_buf_putc(&table->cells, '\0');
    const char *text =
        cli_need(raw.failed || table->cells.failed ? NULL : table->cells.data + start);
    topo_buf_fini(&raw);

    size_t column = table->cell_count % table->column_count, width = cli_text_width(text);
    table->widths[column] = TOPO_MAX(table->widths[column], width);
    if (*text && (!table->headed || table->cell_count >= table->column_count))
        table->used[column] = true;
    table->cell_count++;
}

void cli_styled_cell(cli_table *table, cli_style style, const char *format, ...) {
    va_list args;
    va_start(args, format);
    add_cell(table, style, format, args);
    va_end(args);
}

cli_table cli_table_start(const char *headings) {
    cli_table table = {.column_count = 1, .headed = true};
    for (const char *at = headings; *at && table.column_count < CLI_TABLE_COLUMNS; at++)
        table.column_count += *at == '\t';
    for (size_t i = 0; i < table.column_count; i++) {
        table.right[i] = *headings == '>';
        headings += table.right[i];
        size_t length = strcspn(headings, "\t");
        cli_styled_cell(&table, CLI_BOLD, "%.*s", (int)length, headings);
        headings += length + 1;
    }
    return table;
}

cli_table cli_facts_start(void) {
    return (cli_table){.column_count = 2};
}

void cli_fact(cli_table *facts, const char *label, const char *format, ...) {
    cli_styled_cell(facts, CLI_DIM, "%s", label);
    va_list args;
    va_start(args, format);
    add_cell(facts, CLI_PLAIN, format, args);
    va_end(args);
}

/* Returns the next row. Padding waits for text to follow it, so no line ends in spaces. */
static const char *print_row(const cli_table *table, const char *cell) {
    bool no_rows = table->headed && table->cell_count == table->column_count;
    size_t padding = 0;
    for (size_t column = 0; column < table->column_count; column++) {
        cli_style style = (cli_style)*cell;
        const char *text = cell + 1;
        cell = text + strlen(text) + 1;
        if (!table->used[column] && !no_rows)
            continue;
        size_t spare = table->widths[column] - cli_text_width(text);
        padding += table->right[column] ? spare : 0;
        if (*text) {
            printf("%*s", (int)padding, "");
            cli_put(stdout, style, "%s", text);
            padding = 0;
        }
        padding += (table->right[column] ? 0 : spare) + GAP;
    }
    putchar('\n');
    return cell;
}

void cli_table_print(cli_table *table) {
    const char *row = table->cells.data;
    for (size_t rows = table->cell_count / table->column_count; rows; rows--)
        row = print_row(table, row);
    topo_buf_fini(&table->cells);
}
