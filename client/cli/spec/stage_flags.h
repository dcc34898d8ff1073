/* The SPEC flags that deal a model's layers to the pipeline stages. */
#pragma once

#include "client/cli/spec/import.h"

/* Applies those that say all by themselves. A model that is imported next keeps them. */
TOPO_MUST_USE bool cli_apply_stage_flags(cli_context *cli, Topod__V1__JobSpec *spec);

/* Applies those that depend on how many layers the model has, once that is known. */
TOPO_MUST_USE bool cli_finish_stages(cli_context *cli, Topod__V1__JobSpec *spec);
