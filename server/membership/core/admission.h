/* Admission: judging claims against the job, and against one another.
 *
 *   - Of two processes that claim one host, or bring different fingerprints, the claim that reached
 *     the store first stands. One that is in a running attempt goes before any that is not.
 *   - Of two claims of one process, the later stands.
 *   - A host that runs an attempt which the store had forgotten need not fit the job, since the
 *     store may have forgotten its revision too.
 */
#pragma once

#include "server/membership/core/state.h"

/* The number that `job` has for a host, or SRV_NO_HOST. `why` may be NULL. */
uint32_t srv_find_host(const topo_job *job, const Topod__V1__Host *host, topo_error *why);

/* Finds the claim's host, and whether it fits the job. */
void srv_claim_resolve(const srv_members *members, srv_claim *claim);

/* Gives every claim its verdict, and every host its claim. Fails for want of memory. */
TOPO_MUST_USE bool srv_admit(srv_members *members);

/* Whether a claim that is not in the store yet might be refused. The machine may be stale. */
bool srv_claim_is_doubtful(const srv_members *members, const srv_claim_record *record);

/* Such a claim, with the verdict that it would get. */
srv_claim srv_claim_foresee(const srv_members *members, const srv_claim_record *record);

/* Why a claim does not stand, as its stream is told. Returns whether that is because an operator
 * has taken its host out of the job. */
bool srv_claim_explain(const srv_members *members, const srv_claim *claim, topo_error *error);
