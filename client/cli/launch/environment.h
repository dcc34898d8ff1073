/* The variables that exec gives its workers: torchrun's, and those that start with TOPOD_. */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/membership_service.pb-c.h"

/* Puts what all workers of all attempts share into this process's own environment, for them to
 * inherit: the job and the way to the daemon. Call it before any thread starts. */
void cli_export_job(cli_context *cli, const char *job, const char *server);

/* The same for an engine, on a host that was told its `address`. */
void cli_export_engine(const char *address);

/* A worker's RANK. `replicas` is its data-parallel group if its replica is a world of its own, and
 * otherwise NULL. */
uint32_t cli_world_rank(const Topod__V1__GetRankResponse *worker, const Topod__V1__Group *replicas);

/* Appends the rest for one worker, as "NAME=VALUE" strings that each end with a NUL. */
void cli_append_worker_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 size_t local_rank, const Topod__V1__GetRankResponse *worker,
                                 const Topod__V1__Group *replicas);

/* The same for an engine's process, whose first replica is `replica`. */
void cli_append_engine_variables(topo_buf *out, const Topod__V1__ReplicaOrder *order,
                                 uint32_t replica);
