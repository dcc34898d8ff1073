/* The flags that say where ranks may go, and how a run may change its size. */
#pragma once

#include "client/cli/spec/import.h"

/* --min-dp, --keep-together and --independent-replicas. */
TOPO_MUST_USE bool cli_apply_placement_flags(cli_context *cli, Topod__V1__JobSpec *spec);

/* Warns if vLLM's own launch would give the listed hosts other ranks than the spec does. */
void cli_review_shares(cli_context *cli, const Topod__V1__JobSpec *spec, cli_warnings *warnings);
