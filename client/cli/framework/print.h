/* Text for people.
 *
 * Everything printed here is escaped after formatting, newlines too, so users' text can be passed
 * as it is and never steers the terminal. Styles show only on a terminal, and not under NO_COLOR.
 */
#pragma once

#include <stdio.h>

#include "client/cli/framework/context.h"

typedef enum {
    CLI_PLAIN,
    CLI_BOLD,
    CLI_DIM,
    CLI_RED,
    CLI_GREEN,
    CLI_YELLOW,
    CLI_BLUE,
    CLI_MAGENTA,
    CLI_CYAN,
} cli_style;

/* A piece of a line, and the piece that ends one. */
void cli_put(FILE *out, cli_style style, const char *format, ...) TOPO_PRINTF(3, 4);
void cli_line(FILE *out, cli_style style, const char *format, ...) TOPO_PRINTF(3, 4);

/* A line on stderr, after "warning: ". */
void cli_warn(const char *format, ...) TOPO_PRINTF(1, 2);

/* The message on stderr, after "topoctl: ". Its further lines are indented. */
void cli_report(const char *message);

/* Whether `out` is a terminal that can redraw a line. */
bool cli_is_terminal(FILE *out);

/* The columns of the terminal at `out`; else COLUMNS, or 100. */
size_t cli_terminal_width(FILE *out);

/* The columns that escaped text takes up. */
size_t cli_text_width(const char *text);

/* "1.5 GiB"; "1,048,576"; "1 rank" or "8 ranks"; "0-7,12". The results lie in the arena. */
const char *cli_show_bytes(cli_context *cli, uint64_t bytes);
const char *cli_show_number(cli_context *cli, uint64_t number);
const char *cli_show_count(cli_context *cli, uint64_t count, const char *noun);
const char *cli_show_ranges(cli_context *cli, const uint32_t *numbers, size_t count);

/* "[4096, 128]" */
const char *cli_show_shape(cli_context *cli, const uint64_t *lengths, size_t count);

/* "2026-01-31 23:59:59Z" */
const char *cli_show_time(cli_context *cli, int64_t unix_ms);
