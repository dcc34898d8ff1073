/* How a job is, in one word, for the page and the metrics. */
#pragma once

#include "server/membership/membership.h"

/* "idle", "waiting", "ready", "running", "restarting", "hung", "failed" or "succeeded". A run whose
 * last attempt hung is "hung" until another starts. */
const char *srv_job_state(const srv_host_counts *job, int64_t now_unix_ms);

/* How many of its independent replicas have a run in this state. */
size_t srv_replicas_in(const srv_host_counts *job, Topod__V1__RunState state);
