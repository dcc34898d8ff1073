/* A run: one launch of all of a job's workers, and the restarts of that.
 *
 *          all hosts READY            all hosts done
 *    ---------------------> RUNNING ----------------> SUCCEEDED
 *                           |  ^  '-----------------> FAILED
 *        a failure, with    v  | all hosts READY        ^     a failure, with no restart left
 *        a restart left   RESTARTING -------------------'
 *                                    nobody comes back
 *
 * Attempts are numbered across runs, and a host says READY for a number. So a report that is old,
 * or that a lagging replica passes on, can never start or fail the wrong attempt.
 *
 * Both functions take a roster that is not stale, and do no I/O.
 */
#pragma once

#include "server/membership/roster.h"

typedef struct {
    uint64_t revision;   /* of the roster's job */
    const char *comment; /* that revision's */
    const char *new_id;  /* for a run that starts now */
    int64_t unix_ms;
} srv_run_context;

/* The record that should follow the roster's, or NULL if that should stand. It lies in `arena`,
 * which is `failed` if memory ran out, and points into the other arguments. */
srv_run_record *srv_run_advance(srv_roster *roster, const srv_run_context *context,
                                topo_arena *arena);

typedef struct {
    Topod__V1__Step step;
    uint64_t attempt;
} srv_order;

/* What the host of a standing claim should do. The step is UNSPECIFIED while the run has yet to
 * follow a change of the job: it is about to. */
srv_order srv_run_order(srv_roster *roster, const srv_claim *claim);
