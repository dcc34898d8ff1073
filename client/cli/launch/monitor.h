/* Watches one set of workers for hangs: gives them the reporter and a socket, and feeds what they
 * send to a tracker. */
#pragma once

#include "base/buf.h"
#include "client/cli/launch/board.h"
#include "topology/progress.h"

typedef struct cli_monitor cli_monitor;

typedef struct {
    uint32_t rank;       /* in the job */
    uint32_t world_rank; /* its RANK */
} cli_watched;

/* Puts its socket and files in `folder`, which is private and which the caller removes. */
TOPO_MUST_USE cli_monitor *cli_monitor_new(const char *folder, const cli_watched *workers,
                                           size_t count, uint64_t timeout_ms, cli_board *board,
                                           topo_error *error);

/* Harmless for NULL. */
void cli_monitor_free(cli_monitor *self);

/* Appends what a worker needs, as "NAME=VALUE" strings that each end with a NUL. */
void cli_monitor_append_variables(const cli_monitor *self, size_t index, topo_buf *out);

/* Readable while cli_monitor_next() has something to do. That never waits, and returns whether the
 * daemon should hear cli_monitor_progress() again. */
int cli_monitor_fd(const cli_monitor *self);
bool cli_monitor_next(cli_monitor *self);

void cli_monitor_exited(cli_monitor *self, size_t index);

/* Lasts until the next call of any of these functions. */
Topod__V1__Progress *cli_monitor_progress(cli_monitor *self);

/* Call it just before the workers are stopped for a failure. From then on the progress stays as it
 * is. It takes the stacks of those that have stalled, as any may turn out to be at fault. */
void cli_monitor_freeze(cli_monitor *self);

/* Freezes, and prints the stack of a rank of the job, once, if that is here and has one. */
void cli_monitor_show_stack(cli_monitor *self, uint32_t rank);
