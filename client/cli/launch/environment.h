/* The variables that exec gives its workers: torchrun's, and those that start with TOPOD_. */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/membership_service.pb-c.h"

/* Puts what all workers of all attempts share into this process's own environment, for them to
 * inherit: the job and the way to the daemon. Call it before any thread starts. */
void cli_export_job(cli_context *cli, const char *job, const char *server);

/* Appends the rest for one worker, as "NAME=VALUE" strings that each end with a NUL. */
void cli_append_worker_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 size_t local_rank, const Topod__V1__GetRankResponse *worker);
