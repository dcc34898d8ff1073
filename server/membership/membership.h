/* Membership: which hosts are present, which ranks they have, and the runs that they share.
 *
 * Every rule is in core/. This folder connects that to streams, timers and the store. This header
 * is what the rest of the daemon calls, on the coordinator.
 */
#pragma once

#include "server/jobs/jobs.h"
#include "server/membership/core/members.h"

typedef struct srv_membership srv_membership;

typedef struct {
    uint64_t host_timeout_ms; /* a host that is silent for so long is lost */
    uint64_t grace_period_ms; /* a lost host that returns within this has its ranks back */
    uint64_t lease_ms;        /* a dead replica's hosts stay present for this long */
} srv_membership_options;

/* Call it before the store's first batch, and before the worker loops serve. */
TOPO_MUST_USE srv_membership *
srv_membership_new(srv_jobs *jobs, const srv_membership_options *options, topo_error *error);

/* Decides and publishes nothing further, so that hosts that are sent away do not count as lost. */
void srv_membership_drain(srv_membership *membership);

/* Once the store has closed and the worker loops have stopped. The coordinator's loop must run
 * once more, to close the timers. */
void srv_membership_free(srv_membership *membership);

/* Takes every batch, after the registry has. Keys other than its own are ignored. */
TOPO_MUST_USE bool srv_membership_feed(srv_membership *membership, const store_batch *batch,
                                       topo_error *error);

void srv_membership_store_health(srv_membership *membership, const store_health *health);

/* What the jobs tell it and ask of it. */
srv_job_hooks srv_membership_hooks(srv_membership *membership);

/* All zeros for an unknown job. */
srv_host_counts srv_membership_counts(srv_membership *membership, const char *job);

/* What GetStatus and ListRuns answer, wholly in `arena`. */
TOPO_MUST_USE Topod__V1__GetStatusResponse *srv_membership_status(srv_membership *membership,
                                                                  const char *job,
                                                                  topo_arena *arena,
                                                                  topo_error *error);
TOPO_MUST_USE Topod__V1__ListRunsResponse *srv_membership_runs(srv_membership *membership,
                                                               const char *job, topo_arena *arena,
                                                               topo_error *error);
