#include "client/cli/launch/board.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "base/clock.h"
#include "base/stderr.h"
#include "base/text.h"
#include "client/cli/framework/print.h"

#define LOG_INTERVAL_MS 1000
/* A wait that is shorter than this is not worth a line of the log. */
#define LOG_DELAY_MS 100

static void erase(cli_board *board) {
    if (!*board->shown || !cli_is_terminal(stderr))
        return;
    static const char clear[] = "\r\033[K";
    topo_stderr_write(clear, sizeof clear - 1);
    *board->shown = '\0';
}

/* In one write, since workers and other hosts may share the log. */
static void print(const char *text, size_t most, const char *end) {
    topo_buf line = {0};
    topo_buf_puts(&line, "topoctl: ");
    topo_append_printable(&line, text);
    if (line.size > most)
        topo_buf_truncate(&line, topo_utf8_trim(line.data, most));
    topo_buf_puts(&line, end);
    topo_stderr_write(topo_buf_text(&line), line.size);
    topo_buf_fini(&line);
}

void cli_tell_of_dropped_lines(uint64_t count) {
    cli_say("standard error was full, so %" PRIu64 " of topoctl's own lines were dropped", count);
}

void cli_board_say(cli_board *board, const char *format, ...) {
    topo_buf text = {0};
    va_list args;
    va_start(args, format);
    topo_buf_vprintf(&text, format, args);
    va_end(args);
    erase(board);
    print(topo_buf_text(&text), SIZE_MAX, "\n");
    topo_buf_fini(&text);
}

void cli_board_set(cli_board *board, const char *format, ...) {
    if (!*board->wanted)
        board->quiet_until_ms = topo_monotonic_ms() + LOG_DELAY_MS;
    va_list args;
    va_start(args, format);
    vsnprintf(board->wanted, sizeof board->wanted, format, args);
    va_end(args);
    if (!*board->wanted) {
        erase(board);
        *board->shown = '\0';
    }
}

uint64_t cli_board_draw(cli_board *board, uint64_t now_ms) {
    if (strcmp(board->wanted, board->shown) == 0)
        return UINT64_MAX;
    if (cli_is_terminal(stderr)) {
        erase(board);
        /* A line that wraps cannot be erased. */
        print(board->wanted, cli_terminal_width(stderr) - 1, "");
    } else if (now_ms >= board->quiet_until_ms) {
        print(board->wanted, SIZE_MAX, "\n");
        board->quiet_until_ms = now_ms + LOG_INTERVAL_MS;
    } else {
        return board->quiet_until_ms;
    }
    memcpy(board->shown, board->wanted, sizeof board->shown);
    return UINT64_MAX;
}
