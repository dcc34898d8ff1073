/* What a host knows of its workers' progress, and when that is news for the daemon. It has no I/O.
 *
 *   still for   0 ............ T/2 ............ T ...... T + 3 s
 *   the daemon  hears nothing  hears of a stall  again    and again
 *
 * T is the time-out. A stall is also told at half of the collectives' own time-out, so that the
 * daemon knows who was behind should that fire first. Time in which this process did not run, as
 * when the job is suspended, does not count.
 */
#pragma once

#include "base/arena.h"
#include "topology/progress.h"

/* How often cli_tracker_tick() is to be called. */
#define CLI_TRACKER_TICK_MS 250

typedef struct cli_tracker cli_tracker;

/* `ranks` are the workers' values of RANK. A sample's `worker` is an index into them. */
cli_tracker *cli_tracker_new(const uint32_t *ranks, size_t count, uint64_t timeout_ms,
                             uint64_t now_ms);
void cli_tracker_free(cli_tracker *self);

/* Takes a datagram, and returns it decoded in `arena`. NULL if it is not a valid sample. */
const Topod__V1__ProgressSample *cli_tracker_take(cli_tracker *self, const void *bytes, size_t size,
                                                  uint64_t now_ms, topo_arena *arena,
                                                  topo_error *error);

void cli_tracker_exited(cli_tracker *self, size_t index);

/* Returns whether the daemon should hear cli_tracker_progress() again. */
bool cli_tracker_tick(cli_tracker *self, uint64_t now_ms);

bool cli_tracker_is_stalled(const cli_tracker *self, size_t index);

/* It passes topo_progress_check(), and lasts until the next call of any of these functions. */
Topod__V1__Progress *cli_tracker_progress(cli_tracker *self);
