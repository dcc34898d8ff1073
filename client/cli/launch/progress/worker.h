/* One worker's progress, from its samples. Times are the tracker's. */
#pragma once

#include "base/arena.h"
#include "client/cli/launch/progress/share.h"
#include "topology/progress.h"

/* All zeros, but for `rank`, is a worker that started at time 0. */
typedef struct {
    uint32_t rank;
    bool watched, exited, has_step;
    uint64_t moves, step;
    uint64_t moved_ms, heard_ms;
    uint64_t stepping_since_ms; /* with no stall between its steps */
    uint64_t own_timeout_ms;    /* the shortest of its groups', or 0 */
    cli_share waiting;

    /* As last seen, at looked_ms. NULL if it has moved since. */
    Topod__V1__Collectives *collectives;
    topo_arena arena;
    uint64_t looked_ms, expires_ms;
    /* A time-out ends the wait that it is evidence of. So `collectives` is kept as it was, until
     * the worker has clearly got over it. */
    bool timed_out;
    uint32_t moves_since_time_out;
} cli_worker_progress;

void cli_worker_progress_fini(cli_worker_progress *self);

/* The sample has been checked. `stall_ms` is how long a worker is still before it has stalled. */
void cli_worker_progress_take(cli_worker_progress *self, const Topod__V1__ProgressSample *sample,
                              uint64_t stall_ms, uint64_t now_ms);

void cli_worker_progress_tick(cli_worker_progress *self, uint64_t now_ms);

/* Returns whether it has stalled, and if so fills in `stall`, which points into the worker. */
bool cli_worker_progress_stall(const cli_worker_progress *self, uint64_t stall_ms, uint64_t now_ms,
                               Topod__V1__Stall *stall);
