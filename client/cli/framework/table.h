/* Tables for people, on stdout. Cells are escaped, and added row by row:
 *
 *   cli_table table = cli_table_start("HOST\t>RANKS");     ">" aligns a column to the right
 *   cli_cell(&table, "%s", host);
 *   cli_cell(&table, "%u", ranks);
 *   cli_table_print(&table);
 */
#pragma once

#include "client/cli/framework/print.h"

#define CLI_TABLE_COLUMNS 16

typedef struct {
    topo_buf cells; /* for each: a byte of style, the escaped text, a NUL */
    size_t cell_count;
    size_t column_count;
    size_t widths[CLI_TABLE_COLUMNS];
    bool right[CLI_TABLE_COLUMNS];
    bool used[CLI_TABLE_COLUMNS];
    bool headed;
} cli_table;

/* `headings` has tabs between the columns. A column whose cells are all empty is left out. */
cli_table cli_table_start(const char *headings);

/* A table of "label  value" lines, with no headings. */
cli_table cli_facts_start(void);
void cli_fact(cli_table *facts, const char *label, const char *format, ...) TOPO_PRINTF(3, 4);

void cli_styled_cell(cli_table *table, cli_style style, const char *format, ...) TOPO_PRINTF(3, 4);
#define cli_cell(table, ...) cli_styled_cell(table, CLI_PLAIN, __VA_ARGS__)

/* Prints the table and frees it. */
void cli_table_print(cli_table *table);
