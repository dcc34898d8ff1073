#include "client/cli/formats/huggingface/cuts.h"

#include <assert.h>

#define VLLM_VOCABULARY_PADDING 64
#define MEGATRON_VOCABULARY_PADDING 128

typedef struct {
    uint64_t pieces[3]; /* their sum is the length; several if it is fused */
    char *axis;         /* NULL if it is never cut */
    uint64_t granule;   /* 0 for 1 */
    bool replicate;
} extent;

static extent heads(uint64_t count, uint64_t size) {
    return (extent){{count * size}, "tp", size};
}

static extent extent_of(const cli_config *c, cli_extent_kind kind) {
    uint64_t queries = c->heads * c->head_dim, keys = c->kv_heads * c->head_dim;
    const extent extents[] = {
        [CLI_HIDDEN] = {{c->hidden}},
        [CLI_ONE_HEAD] = {{c->head_dim}},
        [CLI_EXPERT_COUNT] = {{c->experts}},
        [CLI_Q_RANK] = {{c->q_rank}},
        [CLI_KV_RANK] = {{c->kv_rank}},
        [CLI_KV_RANK_AND_ROPE] = {{c->kv_rank + c->rope_dim}},
        [CLI_VOCABULARY] = {{c->vocabulary}, "tp"},
        [CLI_QUERIES] = heads(c->heads, c->head_dim),
        [CLI_KEYS] = {{keys}, "tp", c->head_dim, .replicate = true},
        /* This would replicate query heads too, but o_proj refuses such a tp. */
        [CLI_FUSED_QKV] = {{queries, keys, keys}, "tp", c->head_dim, .replicate = true},
        [CLI_LATENT_QUERIES] = heads(c->heads, c->nope_dim + c->rope_dim),
        [CLI_LATENT_KEYS_AND_VALUES] = heads(c->heads, c->nope_dim + c->value_dim),
        [CLI_LATENT_VALUES] = heads(c->heads, c->value_dim),
        [CLI_MLP] = {{c->mlp}, "tp"},
        [CLI_FUSED_MLP] = {{c->mlp, c->mlp}, "tp"},
        [CLI_SHARED_MLP] = {{c->expert_mlp * c->shared_experts}, "tp"},
        [CLI_EXPERT_MLP] = {{c->expert_mlp}, "etp"},
    };
    return extents[kind];
}

static uint64_t length_of(const extent *e) {
    return e->pieces[0] + e->pieces[1] + e->pieces[2];
}

static uint64_t least_common_multiple(uint64_t a, uint64_t b) {
    uint64_t divisor = a;
    for (uint64_t rest = b; rest;) {
        uint64_t next = divisor % rest;
        divisor = rest;
        rest = next;
    }
    return a / divisor * b;
}

/* Allows only the cuts that also fall between blocks. */
static extent between_blocks(extent e, uint64_t block) {
    uint64_t granule = least_common_multiple(TOPO_MAX(e.granule, 1), block);
    assert(granule > 0);
    for (size_t i = 0; i < TOPO_COUNT(e.pieces); i++)
        if (e.pieces[i] % granule != 0)
            return (extent){{length_of(&e)}, e.axis, length_of(&e)}; /* there is no such cut */
    /* A replica is one head, which must then be whole blocks. */
    e.replicate &= granule == e.granule;
    e.granule = granule;
    return e;
}

static extent in_blocks(extent e, uint64_t block) {
    for (size_t i = 0; i < TOPO_COUNT(e.pieces); i++)
        e.pieces[i] = (e.pieces[i] + block - 1) / block;
    e.granule = (e.granule + block - 1) / block;
    return e;
}

static Topod__V1__Split *split_of(cli_context *cli, const extent *e, size_t dim) {
    Topod__V1__Split *split = CLI_NEW(cli, Topod__V1__Split, 1);
    topod__v1__split__init(split);
    split->dim = (int32_t)dim;
    split->axes = CLI_NEW(cli, char *, 1);
    split->axes[split->n_axes++] = e->axis;
    split->rule = TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN;
    split->granule = e->granule;
    split->replicate_short = e->replicate;
    if (e->pieces[1]) {
        split->n_sections = e->pieces[2] ? 3 : 2;
        split->sections = cli_need(topo_arena_copy(&cli->arena, e->pieces, sizeof e->pieces));
    }
    return split;
}

Topod__V1__TensorSpec *cli_module_tensor(cli_context *cli, const cli_config *config,
                                         const cli_module *module, cli_tensor_role role) {
    static const char *const suffixes[] = {[CLI_PLAIN_WEIGHT] = ".weight",
                                           [CLI_FP8_WEIGHT] = ".weight",
                                           [CLI_FP8_SCALES] = ".weight_scale_inv",
                                           [CLI_BIAS] = ".bias"};
    Topod__V1__TensorSpec *tensor = CLI_NEW(cli, Topod__V1__TensorSpec, 1);
    topod__v1__tensor_spec__init(tensor);
    tensor->name = cli_sprintf(cli, "%s%s", module->name,
                               module->kind == CLI_CORRECTION ? "" : suffixes[role]);
    tensor->n_shape = module->columns && role != CLI_BIAS ? 2 : 1;
    tensor->shape = CLI_NEW(cli, uint64_t, 2);
    tensor->splits = CLI_NEW(cli, Topod__V1__Split *, 2);
    for (size_t dim = 0; dim < tensor->n_shape; dim++) {
        extent e = extent_of(config, dim == 0 ? module->rows : module->columns);
        if (role == CLI_FP8_WEIGHT || role == CLI_FP8_SCALES)
            e = between_blocks(e, config->block[dim]);
        if (role == CLI_FP8_SCALES)
            e = in_blocks(e, config->block[dim]);
        tensor->shape[dim] = length_of(&e);
        if (e.axis)
            tensor->splits[tensor->n_splits++] = split_of(cli, &e, dim);
    }
    return tensor;
}

void cli_pad_vocabulary(Topod__V1__Split *split, const Topod__V1__JobSpec *spec) {
    bool megatron = spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    split->pad_to = megatron ? 0 : VLLM_VOCABULARY_PADDING;
    split->pad_parts_to = megatron ? MEGATRON_VOCABULARY_PADDING : 0;
}
