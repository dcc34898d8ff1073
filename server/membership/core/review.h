/* The review: one pass over all claims and hosts, which works out afresh where everyone stands. */
#pragma once

#include "server/membership/core/state.h"

/* Needs a job. Fails only for want of memory, and stays stale. */
TOPO_MUST_USE bool srv_review(srv_members *members);

void srv_findings_free(srv_findings *found);
