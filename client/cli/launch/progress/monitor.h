/* Watches one set of workers for hangs: gives them the reporter and a socket, and feeds what they
 * send to a tracker. */
#pragma once

#include "base/buf.h"
#include "client/cli/launch/board.h"
#include "topology/progress.h"

typedef struct cli_monitor cli_monitor;

/* Puts its socket and files in `folder`, which is private and which the caller removes. `ranks` are
 * the workers' values of RANK. */
TOPO_MUST_USE cli_monitor *cli_monitor_new(const char *folder, const uint32_t *ranks, size_t count,
                                           uint64_t timeout_ms, cli_board *board,
                                           topo_error *error);

/* Harmless for NULL. */
void cli_monitor_free(cli_monitor *monitor);

/* Appends what a worker needs, as "NAME=VALUE" strings that each end with a NUL. */
void cli_monitor_append_variables(const cli_monitor *monitor, size_t index, topo_buf *out);

/* Readable while cli_monitor_next() has something to do. That never waits, and returns whether the
 * daemon should hear cli_monitor_progress() again. */
int cli_monitor_fd(const cli_monitor *monitor);
bool cli_monitor_next(cli_monitor *monitor);

void cli_monitor_exited(cli_monitor *monitor, size_t index);

/* Lasts until the next call of any of these functions. */
Topod__V1__Progress *cli_monitor_progress(cli_monitor *monitor);

/* Call it just before the workers are stopped for a failure. From then on the progress stays as it
 * is. It takes the stacks of those that have stalled, as any may turn out to be at fault. */
void cli_monitor_freeze(cli_monitor *monitor);

/* Freezes, and prints a worker's stack, once, if it has one. `rank` is what to call it. */
void cli_monitor_show_stack(cli_monitor *monitor, size_t index, uint32_t rank);
