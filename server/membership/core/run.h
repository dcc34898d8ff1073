/* A run: one launch of all of a world's workers, and the restarts of that.
 *
 *          all hosts READY            all hosts done
 *    ---------------------> RUNNING ----------------> SUCCEEDED
 *                           |  ^  '-----------------> FAILED
 *      a change, or a       v  | all hosts READY        ^     a failure, with no restart left
 *      failure with a     RESTARTING -------------------'
 *      restart left                  nobody comes back
 *
 * Running hosts are evidence. From any state, a ticket for an attempt that the store does not know
 * leads to RUNNING, and so does the return of a host of an attempt that was given up as abandoned.
 */
#pragma once

#include "server/membership/core/state.h"

/* The record that should follow the world's, or NULL if that should stand. No attempt starts unless
 * `may_start`. It lies in `arena`, which may have failed, and points into the machine. */
srv_run_record *srv_run_advance(srv_members *members, srv_world *world, bool may_start,
                                topo_arena *arena);
