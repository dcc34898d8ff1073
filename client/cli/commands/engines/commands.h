/* Commands for programs that number their own ranks. */
#pragma once

#include "client/cli/engines/engine.h"
#include "client/cli/framework/context.h"

extern const cli_command cli_flags_command, cli_verify_command;

/* The job that the first argument names, at --revision, with the devices that it has there. */
typedef struct {
    cli_engine_job job;
    topo_devices devices;
    uint64_t revision;
    uint32_t stated_local_replicas; /* the spec's data_parallel_size_local */
} cli_placed_job;

TOPO_MUST_USE bool cli_get_placed_job(cli_context *cli, cli_placed_job *out);

/* The host of this name, which must have ranks. */
TOPO_MUST_USE bool cli_find_node(cli_context *cli, const cli_placed_job *placed, const char *name,
                                 uint32_t *host);
