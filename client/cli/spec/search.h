/* `topoctl plan --devices N`: the layouts that hold a model on so many devices. */
#pragma once

#include "client/cli/spec/import.h"

/* Prints those that fit in --device-memory, best first, and fails if there is none. `spec` need
 * not be valid: the sizes that it leaves at 0 are the ones searched. */
TOPO_MUST_USE bool cli_plan_search(cli_context *cli, const Topod__V1__JobSpec *spec,
                                   const cli_warnings *warnings);
