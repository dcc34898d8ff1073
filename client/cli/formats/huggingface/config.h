/* A Hugging Face config.json, reduced to what decides the names and shapes of tensors.
 *
 * Keys are read as transformers reads them, in old and new spellings. One that the architecture
 * does not use may hold anything.
 */
#pragma once

#include "client/cli/formats/huggingface/architectures.h"
#include "client/cli/framework/context.h"

/* All of it lies in the context's arena. Sizes are below 2^24, so their products are safe. */
typedef struct {
    const char *path;
    const cli_architecture *architecture;
    char *dtype;         /* as safetensors spells it; NULL if not given */
    unsigned has;        /* CLI_HAS_* of the whole model */
    unsigned *layer_has; /* and of each layer, the former included */

    uint64_t layers, draft_layers; /* the latter predict further tokens, after the model proper */
    uint64_t hidden, vocabulary, mlp;
    uint64_t heads, kv_heads, head_dim;
    uint64_t q_rank, kv_rank, nope_dim, rope_dim, value_dim; /* latent attention */
    uint64_t experts, expert_mlp, shared_experts;

    uint64_t block[2];  /* FP8: the rows and columns that share a scale; 0 if not quantised */
    char **unquantised; /* modules, or parts of their names, that stay as they were */
    size_t unquantised_count;
} cli_config;

/* Parses `text`, which it may change. Errors name `path` and, for a value, its line. */
TOPO_MUST_USE bool cli_config_parse(cli_context *cli, const char *path, topo_buf *text,
                                    cli_config *config);
