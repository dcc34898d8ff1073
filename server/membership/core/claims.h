/* Claims, as they come and go in the store's presence records, and the losses that they leave. */
#pragma once

#include "server/membership/core/state.h"

/* Takes a presence record, or its absence. A malformed one is DATA_LOSS. */
TOPO_MUST_USE bool srv_claims_take(srv_members *members, const srv_record *record,
                                   topo_error *error);

/* Finds the hosts of the claims and losses in a new job. */
void srv_claims_relocate(srv_members *members);

/* The job is deleted. Its claims and losses mean nothing to the next of its name. */
void srv_claims_void(srv_members *members);

void srv_claims_free(srv_members *members);

void srv_host_forget_loss(srv_host *host);
