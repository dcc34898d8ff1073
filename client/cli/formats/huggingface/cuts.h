/* The shapes of a module's tensors, and how vLLM's loaders cut them.
 *
 * Every cut is even. Attention is cut between heads, and key and value heads are replicated once
 * there are fewer of them than ranks. An FP8 weight is also cut between blocks, so that each rank
 * gets whole scales:
 *
 *   weight [1536, 4096], blocks of 128     tp=4: 384 rows each     tp=8: 192 would cut a block
 *   scales [  12,   32]                            3 rows each
 */
#pragma once

#include "client/cli/formats/huggingface/config.h"
#include "topod/v1/job.pb-c.h"

typedef enum {
    CLI_PLAIN_WEIGHT,
    CLI_FP8_WEIGHT,
    CLI_FP8_SCALES,
    CLI_BIAS,
} cli_tensor_role;

/* One tensor of `module`, with its name, shape and splits, in the context's arena. */
Topod__V1__TensorSpec *cli_module_tensor(cli_context *cli, const cli_config *config,
                                         const cli_module *module, cli_tensor_role role);

/* Sets the padding of a cut of the vocabulary, the way that the layout of `spec` has it. */
void cli_pad_vocabulary(Topod__V1__Split *split, const Topod__V1__JobSpec *spec);
