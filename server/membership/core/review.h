/* The review: one pass over all claims and hosts, which works out afresh where everyone stands. */
#pragma once

#include "server/membership/core/state.h"

/* Needs a job. Fails only for want of memory, and stays stale. */
TOPO_MUST_USE bool srv_review(srv_members *members);

void srv_findings_free(srv_findings *found);

/* Whether a report about world 0, which is a spare's, is about the job's latest run. */
bool srv_report_is_of_job(const srv_members *members, const srv_report *report);

/* Whether a spare could take ranks. */
bool srv_spare_is_fit(const srv_members *members, const srv_claim *spare);
