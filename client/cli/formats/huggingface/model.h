/* --model: a config's modules become a Model, and are held against the checkpoint.
 *
 * The config decides names and shapes; the checkpoint, where there is one, decides dtypes and which
 * modules are quantised. The two must account for each other: a tensor that either lacks is
 * refused, apart from the few kinds that vLLM also leaves out.
 */
#pragma once

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "client/cli/formats/huggingface/config.h"
#include "client/cli/spec/import.h"

/* Sets the tensors, layers and experts of the spec's model, and keeps its other settings. */
TOPO_MUST_USE bool cli_import_model(cli_context *cli, const char *path, Topod__V1__JobSpec *spec,
                                    cli_warnings *warnings);

/* The same, from what has been read. */
TOPO_MUST_USE bool cli_build_model(cli_context *cli, const cli_config *config,
                                   const cli_checkpoint *checkpoint, Topod__V1__JobSpec *spec,
                                   cli_warnings *warnings);
