/* exec --engine: a process for each host instead of each rank, with the engine's own flags. */
#pragma once

#include "client/cli/engines/engine.h"
#include "client/cli/launch/workers.h"

/* The places in WorkerReport.ports and Run.ports. Routers rely on the first. */
enum {
    CLI_ENGINE_HTTP_PORT,
    CLI_ENGINE_RPC_PORT,
    CLI_ENGINE_PORTS,
};

/* Before joining: fails if the job, as it is now, or the user's flags could not work on any host.
 * A job that cannot be read now passes, and is checked when it starts. */
TOPO_MUST_USE bool cli_engine_precheck(const cli_workers_options *options, topo_error *error);

/* The processes for an order. Errors are as for cli_workers_start(). */
TOPO_MUST_USE bool cli_engine_plan(const cli_workers_options *options, const char *host,
                                   const Topod__V1__ReplicaOrder *order, cli_engine_job *job,
                                   cli_engine_processes *out, topo_arena *arena, topo_error *error);
