/* The part of /metrics that is about jobs: their hosts, their runs and what failures have cost. */
#pragma once

#include "server/http/route.h"

typedef struct srv_job_metrics srv_job_metrics;

/* On the coordinator: copies the figures of the jobs that the caller may read, into the request's
 * arena. NULL on failure, with the request's error set. */
TOPO_MUST_USE srv_job_metrics *srv_job_metrics_gather(srv_http_request *request);

/* On any thread. */
void srv_job_metrics_write(const srv_job_metrics *metrics, topo_buf *out);
