#include "client/cli/formats/huggingface/architectures.h"

#define LAYER "model.layers.{layer}."
#define ATTENTION LAYER "self_attn."
#define EXPERT LAYER "mlp.experts.{expert}."
#define SHARED LAYER "mlp.shared_experts."
#define MIXTRAL LAYER "block_sparse_moe."

#define ANY_BIAS (CLI_HAS_QKV_BIAS | CLI_HAS_OUTPUT_BIAS | CLI_HAS_MLP_BIAS)
#define SHARING (CLI_HAS_EXPERTS | CLI_HAS_SHARED_EXPERTS)

const cli_module cli_embedding_module = {"model.embed_tokens", CLI_WEIGHT, CLI_VOCABULARY,
                                         CLI_HIDDEN};

const cli_module cli_last_modules[] = {
    {"model.norm", CLI_WEIGHT, CLI_HIDDEN},
    {"lm_head", CLI_WEIGHT, CLI_VOCABULARY, CLI_HIDDEN, CLI_HAS_OWN_HEAD},
    {0},
};

const cli_module cli_norm_modules[] = {
    {LAYER "input_layernorm", CLI_WEIGHT, CLI_HIDDEN},
    {LAYER "post_attention_layernorm", CLI_WEIGHT, CLI_HIDDEN},
    {0},
};

static const cli_module attention[] = {
    {ATTENTION "q_proj", CLI_PROJECTION, CLI_QUERIES, CLI_HIDDEN, .bias = CLI_HAS_QKV_BIAS},
    {ATTENTION "k_proj", CLI_PROJECTION, CLI_KEYS, CLI_HIDDEN, .bias = CLI_HAS_QKV_BIAS},
    {ATTENTION "v_proj", CLI_PROJECTION, CLI_KEYS, CLI_HIDDEN, .bias = CLI_HAS_QKV_BIAS},
    {ATTENTION "o_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_QUERIES, .bias = CLI_HAS_OUTPUT_BIAS},
    {0},
};

static const cli_module head_norms[] = {
    {ATTENTION "q_norm", CLI_WEIGHT, CLI_ONE_HEAD},
    {ATTENTION "k_norm", CLI_WEIGHT, CLI_ONE_HEAD},
    {0},
};

static const cli_module latent_attention[] = {
    {ATTENTION "q_proj", CLI_PROJECTION, CLI_LATENT_QUERIES, CLI_HIDDEN, CLI_HAS_FULL_Q},
    {ATTENTION "q_a_proj", CLI_PROJECTION, CLI_Q_RANK, CLI_HIDDEN, CLI_HAS_Q_RANK,
     .bias = CLI_HAS_QKV_BIAS},
    {ATTENTION "q_a_layernorm", CLI_WEIGHT, CLI_Q_RANK, .needs = CLI_HAS_Q_RANK},
    {ATTENTION "q_b_proj", CLI_PROJECTION, CLI_LATENT_QUERIES, CLI_Q_RANK, CLI_HAS_Q_RANK},
    {ATTENTION "kv_a_proj_with_mqa", CLI_PROJECTION, CLI_KV_RANK_AND_ROPE, CLI_HIDDEN,
     .bias = CLI_HAS_QKV_BIAS},
    {ATTENTION "kv_a_layernorm", CLI_WEIGHT, CLI_KV_RANK},
    {ATTENTION "kv_b_proj", CLI_PROJECTION, CLI_LATENT_KEYS_AND_VALUES, CLI_KV_RANK},
    {ATTENTION "o_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_LATENT_VALUES,
     .bias = CLI_HAS_OUTPUT_BIAS},
    {0},
};

static const cli_module mlp[] = {
    {LAYER "mlp.gate_proj", CLI_PROJECTION, CLI_MLP, CLI_HIDDEN, CLI_HAS_DENSE_MLP,
     .bias = CLI_HAS_MLP_BIAS},
    {LAYER "mlp.up_proj", CLI_PROJECTION, CLI_MLP, CLI_HIDDEN, CLI_HAS_DENSE_MLP,
     .bias = CLI_HAS_MLP_BIAS},
    {LAYER "mlp.down_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_MLP, CLI_HAS_DENSE_MLP,
     .bias = CLI_HAS_MLP_BIAS},
    {0},
};

static const cli_module fused_layer[] = {
    {ATTENTION "qkv_proj", CLI_PROJECTION, CLI_FUSED_QKV, CLI_HIDDEN},
    {ATTENTION "o_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_QUERIES},
    {LAYER "mlp.gate_up_proj", CLI_PROJECTION, CLI_FUSED_MLP, CLI_HIDDEN},
    {LAYER "mlp.down_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_MLP},
    {0},
};

static const cli_module experts[] = {
    {LAYER "mlp.gate", CLI_WEIGHT, CLI_EXPERT_COUNT, CLI_HIDDEN, CLI_HAS_EXPERTS},
    {LAYER "mlp.gate.e_score_correction_bias", CLI_CORRECTION, CLI_EXPERT_COUNT,
     .needs = CLI_HAS_EXPERTS | CLI_HAS_ROUTER_BIAS},
    {EXPERT "gate_proj", CLI_PROJECTION, CLI_EXPERT_MLP, CLI_HIDDEN, CLI_HAS_EXPERTS},
    {EXPERT "up_proj", CLI_PROJECTION, CLI_EXPERT_MLP, CLI_HIDDEN, CLI_HAS_EXPERTS},
    {EXPERT "down_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_EXPERT_MLP, CLI_HAS_EXPERTS},
    {SHARED "gate_proj", CLI_PROJECTION, CLI_SHARED_MLP, CLI_HIDDEN, SHARING},
    {SHARED "up_proj", CLI_PROJECTION, CLI_SHARED_MLP, CLI_HIDDEN, SHARING},
    {SHARED "down_proj", CLI_PROJECTION, CLI_HIDDEN, CLI_SHARED_MLP, SHARING},
    {0},
};

static const cli_module mixtral_experts[] = {
    {MIXTRAL "gate", CLI_WEIGHT, CLI_EXPERT_COUNT, CLI_HIDDEN},
    {MIXTRAL "experts.{expert}.w1", CLI_PROJECTION, CLI_EXPERT_MLP, CLI_HIDDEN},
    {MIXTRAL "experts.{expert}.w3", CLI_PROJECTION, CLI_EXPERT_MLP, CLI_HIDDEN},
    {MIXTRAL "experts.{expert}.w2", CLI_PROJECTION, CLI_HIDDEN, CLI_EXPERT_MLP},
    {0},
};

const cli_architecture cli_architectures[] = {
    {"llama", "LlamaForCausalLM", {attention, mlp}},
    {"mistral", "MistralForCausalLM", {attention, mlp}, .default_kv_heads = 8},
    {"qwen2",
     "Qwen2ForCausalLM",
     {attention, mlp},
     .always = CLI_HAS_QKV_BIAS,
     .ignored = ANY_BIAS,
     .default_kv_heads = 32},
    {"qwen3",
     "Qwen3ForCausalLM",
     {attention, head_norms, mlp},
     .ignored = CLI_HAS_MLP_BIAS,
     .default_kv_heads = 32,
     .default_head_dim = 128},
    {"phi3", "Phi3ForCausalLM", {fused_layer}},
    {"mixtral",
     "MixtralForCausalLM",
     {attention, mixtral_experts},
     .ignored = ANY_BIAS,
     .expert_layers = CLI_EVERY_LAYER,
     .default_kv_heads = 8},
    {"qwen3_moe",
     "Qwen3MoeForCausalLM",
     {attention, head_norms, mlp, experts},
     .ignored = CLI_HAS_MLP_BIAS,
     .expert_layers = CLI_BY_SPARSE_STEP,
     .default_kv_heads = 4},
    {"deepseek_v3",
     "DeepseekV3ForCausalLM",
     {latent_attention, mlp, experts},
     .always = CLI_HAS_ROUTER_BIAS,
     .ignored = CLI_HAS_MLP_BIAS,
     .expert_layers = CLI_AFTER_DENSE_LAYERS,
     .latent_attention = true,
     .default_draft_layers = 1},
    {0},
};
