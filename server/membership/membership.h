/* Membership: which hosts are present, which ranks they have, and the run that they share.
 *
 *   Join streams --> sessions --> presence records --> store --> feed --> roster
 *                        ^                                                  |
 *                        '-- replies <-- feed <-- store <-- decisions <-----'
 *
 * Every replica sees the same roster and may take any decision. Each is a compare-and-swap, so one
 * of them wins. A daemon on SQLite is the only replica, and runs the same path.
 *
 * This header is what the rest of the daemon calls: on the coordinator, but for
 * srv_assignment_carry in seating.h.
 */
#pragma once

#include "base/arena.h"
#include "base/buf.h"
#include "server/jobs/jobs.h"
#include "server/membership/seating.h"

typedef struct srv_membership srv_membership;

typedef struct {
    uint64_t host_timeout_ms; /* a host that is silent for so long is lost */
    uint64_t grace_period_ms; /* a lost host that returns within this has its ranks back */
} srv_membership_options;

/* Call it before the store's first batch, and before the worker loops serve. */
TOPO_MUST_USE srv_membership *
srv_membership_new(srv_jobs *jobs, const srv_membership_options *options, topo_error *error);

/* Decides and publishes nothing further, so that hosts that are sent away do not count as lost. */
void srv_membership_drain(srv_membership *membership);

/* Once the store has closed and the worker loops have stopped. The coordinator's loop must run
 * once more, to close a timer. */
void srv_membership_free(srv_membership *membership);

/* Takes every batch, after the registry has. Keys other than its own are ignored. */
TOPO_MUST_USE bool srv_membership_feed(srv_membership *membership, const store_batch *batch,
                                       topo_error *error);

void srv_membership_store_health(srv_membership *membership, const store_health *health);

/* What the jobs tell it and ask of it. */
srv_job_hooks srv_membership_hooks(srv_membership *membership);

/* A job's hosts, as GetStatus counts them, and its runs. Those are borrowed until the next call. */
typedef struct {
    uint32_t present, missing, unknown, done, spare;
    bool ready;
    const Topod__V1__Run *run;
    Topod__V1__Run *const *replicas;
    size_t replica_count;
} srv_host_counts;

/* All zeros for an unknown job. */
srv_host_counts srv_membership_counts(srv_membership *membership, const char *job);

/* What GetStatus answers, wholly in `arena`. */
TOPO_MUST_USE Topod__V1__GetStatusResponse *srv_membership_status(srv_membership *membership,
                                                                  const char *job,
                                                                  topo_arena *arena,
                                                                  topo_error *error);
