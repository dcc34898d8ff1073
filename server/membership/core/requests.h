/* What a Join request must be like. What passes is small enough to go into a presence record.
 * Any thread may call these. */
#pragma once

#include "base/error.h"
#include "server/membership/core/types.h"

/* Checks a host's name, and names `field` if it will not do. */
TOPO_MUST_USE bool srv_check_name(const char *field, const char *name, topo_error *error);

/* Checks a request, which is the `first` of its stream or not. It drops from the request what this
 * daemon does not know or keep. */
TOPO_MUST_USE bool srv_check_join(Topod__V1__JoinRequest *request, bool first, topo_error *error);

static inline bool srv_has_reports(const Topod__V1__JoinRequest *request) {
    return request->report || request->n_replicas;
}

/* A request with only the reports of one that has passed, for rpc_copy_free. NULL without memory.
 */
TOPO_MUST_USE Topod__V1__JoinRequest *srv_copy_reports(const Topod__V1__JoinRequest *request);

/* Whether a claim from the store is one that a request could have made. */
bool srv_check_claim(const srv_claim_record *claim);

/* As much of a run as its ticket has. It points into `run`. */
srv_run srv_ticket_run(const srv_run *run);
