/* A relay copies what a process prints to one of exec's own streams, in whole lines.
 *
 * Each has a thread that takes no signals. When the stream is full, that thread waits and so, in
 * the end, does the process. No line is dropped, and exec's own thread is never held up.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define CLI_RELAY_TAIL 8192

typedef struct cli_relay cli_relay;

/* Starts a relay to the descriptor `to`, with `tag` before each line. Unless `log_path` is NULL,
 * the lines are also appended to that file, untagged; if that fails, it says so and carries on.
 * `*input` is what the process writes to, and the caller closes it. */
TOPO_MUST_USE cli_relay *cli_relay_new(int to, const char *tag, const char *log_path, int *input,
                                       topo_error *error);

/* Appends the last CLI_RELAY_TAIL bytes that the process has written, passed on yet or not. */
void cli_relay_tail(cli_relay *relay, topo_buf *out);

/* The process has gone. The relay frees itself when it has passed on the rest. Harmless for NULL.
 */
void cli_relay_release(cli_relay *relay);

/* Waits until all relays have done so, or a signal to stop comes. */
void cli_relays_wait(void);
