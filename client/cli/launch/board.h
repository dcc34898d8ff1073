/* What exec says on stderr: events, and a live line about what it is waiting for.
 *
 * On a terminal the live line is redrawn in place. Elsewhere it is a line of the log whenever it
 * has changed, but at most once a second. All zeros is a board that shows nothing.
 *
 * Nothing here waits for the reader: see base/stderr.h.
 */
#pragma once

#include <stdint.h>

#include "base/macros.h"

#define CLI_BOARD_MAX 1024

typedef struct {
    char wanted[CLI_BOARD_MAX], shown[CLI_BOARD_MAX];
    uint64_t quiet_until_ms;
} cli_board;

/* Prints an event, above the live line. */
void cli_board_say(cli_board *board, const char *format, ...) TOPO_PRINTF(2, 3);

/* The same where there is no live line, from any thread. */
#define cli_say(...) cli_board_say(&(cli_board){0}, __VA_ARGS__)

/* For topo_stderr_on_drops(). */
void cli_tell_of_dropped_lines(uint64_t count);

/* Sets the live line; "" takes it away. */
void cli_board_set(cli_board *board, const char *format, ...) TOPO_PRINTF(2, 3);

/* Shows the live line if it is due. Returns when to call again, or UINT64_MAX. */
uint64_t cli_board_draw(cli_board *board, uint64_t now_ms);
