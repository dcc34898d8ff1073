/* The architectures that --model knows, as rows of data.
 *
 * A row names a module and gives its shape in extents, such as "all query heads". How an extent is
 * cut belongs to the extent, so a row says nothing of parallelism:
 *
 *   q_proj   [QUERIES, HIDDEN]    rows over tp, by whole heads    (vLLM's ColumnParallelLinear)
 *   o_proj   [HIDDEN, QUERIES]    columns over tp, likewise       (RowParallelLinear)
 *   q_a_proj [Q_RANK, HIDDEN]     neither extent is cut           (ReplicatedLinear)
 *
 * A new architecture is a line in cli_architectures, and rows for any modules that are new.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    CLI_NO_EXTENT,
    /* Never cut. */
    CLI_HIDDEN,
    CLI_ONE_HEAD,
    CLI_EXPERT_COUNT,
    CLI_Q_RANK,
    CLI_KV_RANK,
    CLI_KV_RANK_AND_ROPE,
    /* Cut over tp. */
    CLI_VOCABULARY,
    CLI_QUERIES,
    CLI_KEYS, /* or values */
    CLI_FUSED_QKV,
    CLI_LATENT_QUERIES,
    CLI_LATENT_KEYS_AND_VALUES,
    CLI_LATENT_VALUES,
    CLI_MLP,
    CLI_FUSED_MLP,
    CLI_SHARED_MLP,
    /* Cut over etp. */
    CLI_EXPERT_MLP,
} cli_extent_kind;

/* What a model, or one of its layers, may have. */
enum {
    CLI_HAS_QKV_BIAS = 1 << 0,
    CLI_HAS_OUTPUT_BIAS = 1 << 1,
    CLI_HAS_MLP_BIAS = 1 << 2,
    CLI_HAS_OWN_HEAD = 1 << 3, /* the embeddings are not tied */
    CLI_HAS_Q_RANK = 1 << 4,
    CLI_HAS_FULL_Q = 1 << 5,
    CLI_HAS_SHARED_EXPERTS = 1 << 6,
    CLI_HAS_ROUTER_BIAS = 1 << 7,
    /* These two vary by layer. */
    CLI_HAS_DENSE_MLP = 1 << 8,
    CLI_HAS_EXPERTS = 1 << 9,
};

typedef enum {
    CLI_WEIGHT,     /* NAME.weight, never quantised */
    CLI_PROJECTION, /* NAME.weight, and in FP8 NAME.weight_scale_inv */
    CLI_CORRECTION, /* NAME itself; float32 beside FP8 weights */
} cli_module_kind;

/* A table of these ends with {0}. */
typedef struct {
    const char *name; /* with {layer} and {expert} */
    cli_module_kind kind;
    cli_extent_kind rows, columns;
    unsigned needs; /* it exists where all of these hold */
    unsigned bias;  /* NAME.bias exists where this holds; 0 for never */
} cli_module;

/* Which layers have experts. */
typedef enum {
    CLI_NO_LAYER,
    CLI_EVERY_LAYER,        /* as wide as intermediate_size */
    CLI_BY_SPARSE_STEP,     /* decoder_sparse_step and mlp_only_layers */
    CLI_AFTER_DENSE_LAYERS, /* first_k_dense_replace and moe_layer_freq */
} cli_expert_layers;

#define CLI_MODULE_TABLES 4

typedef struct {
    const char *model_type;
    const char *class_name;
    const cli_module *modules[CLI_MODULE_TABLES]; /* of a layer */
    unsigned always;                              /* CLI_HAS_*, whatever the config says */
    unsigned ignored;                             /* those that the config cannot turn on */
    cli_expert_layers expert_layers;
    bool latent_attention;
    /* What transformers takes for a key that is absent. 0: it follows from the heads. */
    uint32_t default_kv_heads, default_head_dim;
    uint32_t default_draft_layers;
} cli_architecture;

/* Ends with {0}. */
extern const cli_architecture cli_architectures[];

/* What all architectures share: before the layers, in each, and after them. */
extern const cli_module cli_embedding_module;
extern const cli_module cli_norm_modules[];
extern const cli_module cli_last_modules[];
