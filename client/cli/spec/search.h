/* `topoctl plan --devices N`: the layouts that hold a model on so many devices. */
#pragma once

#include "client/cli/codec/writer.h"
#include "client/cli/spec/import.h"
#include "client/cli/spec/memory.h"

/* Prints those that fit in --device-memory, best first, and fails if there is none. `spec` need
 * not be valid: the sizes that it leaves at 0 are the ones searched. */
TOPO_MUST_USE bool cli_plan_search(cli_context *cli, const Topod__V1__JobSpec *spec,
                                   cli_workload workload, const cli_warnings *warnings);

/* The fields that a plan and each of the layouts have in common. */
void cli_write_footprint(topo_writer *writer, const cli_workload *workload,
                         const cli_footprint *memory);
