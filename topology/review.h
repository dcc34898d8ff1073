/* What is worked out of a job that has passed its checks: how its groups lie on its hosts, and what
 * is legal but probably unwanted. Private to job.c. */
#pragma once

#include "topology/job.h"

/* Sets the job's local_replicas and warnings. False if out of memory. */
TOPO_MUST_USE bool topo_job_review(topo_job *job);
