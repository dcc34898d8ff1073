#include "client/cli/formats/huggingface/config.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "client/cli/formats/huggingface/keys.h"
#include "client/cli/formats/json.h"
#include "topology/bounds.h"

static bool refuse_architecture(const cli_keys *keys, const char *what) {
    topo_buf known = {0};
    for (const cli_architecture *row = cli_architectures; row->model_type; row++)
        topo_buf_printf(&known, "%s%s", known.size ? ", " : "", row->class_name);
    return cli_fail(keys->cli,
                    "unknown architecture: %s. Known: %s. For another, list its tensors in a spec "
                    "file",
                    what, cli_keep(keys->cli, &known));
}

/* vLLM goes by `architectures` and transformers by `model_type`, so each that is given must fit. */
static bool read_architecture(const cli_keys *keys, cli_config *config) {
    const json_t *classes = cli_key(keys, "architectures");
    const char *class_name = json_string_value(json_array_get(classes, 0));
    const char *type = json_string_value(cli_key(keys, "model_type"));
    if (classes && !class_name && !(json_is_array(classes) && json_array_size(classes) == 0))
        return cli_key_fail(keys, "architectures", "must be a list of names");
    if (!class_name && !type)
        return refuse_architecture(keys, "it has neither model_type nor architectures");
    for (const cli_architecture *row = cli_architectures; row->model_type; row++) {
        if ((!type || strcmp(type, row->model_type) == 0) &&
            (!class_name || strcasecmp(class_name, row->class_name) == 0)) {
            config->architecture = row;
            return true;
        }
    }
    if (class_name && type)
        return refuse_architecture(
            keys, cli_sprintf(keys->cli, "%.100s with model_type %.100s", class_name, type));
    return refuse_architecture(keys, cli_sprintf(keys->cli, "%.100s", type ? type : class_name));
}

static bool read_dtype(const cli_keys *keys, cli_config *config) {
    static const struct {
        const char *torch;
        char *stored;
    } dtypes[] = {
        {"bfloat16", "BF16"}, {"float16", "F16"}, {"half", "F16"},
        {"float32", "F32"},   {"float", "F32"},   {"float64", "F64"},
    };
    const char *key = cli_key(keys, "dtype") ? "dtype" : "torch_dtype";
    if (!cli_key(keys, key))
        return true;
    const char *name = json_string_value(cli_key(keys, key));
    if (name && strncmp(name, "torch.", strlen("torch.")) == 0)
        name += strlen("torch.");
    if (name && strcmp(name, "auto") == 0)
        return true;
    for (size_t i = 0; name && i < TOPO_COUNT(dtypes); i++)
        if (strcmp(name, dtypes[i].torch) == 0)
            config->dtype = dtypes[i].stored;
    return config->dtype ||
           cli_key_fail(keys, key, "must be bfloat16, float16, float32 or float64");
}

static bool read_features(const cli_keys *keys, cli_config *config) {
    unsigned attention = CLI_HAS_QKV_BIAS | CLI_HAS_OUTPUT_BIAS, has = 0, tied = 0;
    if (!cli_key_flag(keys, "attention_bias", attention, &has) ||
        !cli_key_flag(keys, "bias", attention, &has) ||
        !cli_key_flag(keys, "mlp_bias", CLI_HAS_MLP_BIAS, &has) ||
        !cli_key_flag(keys, "tie_word_embeddings", 1, &tied))
        return false;
    config->has = (has & ~config->architecture->ignored) | config->architecture->always;
    if (!tied)
        config->has |= CLI_HAS_OWN_HEAD;
    return true;
}

static bool read_sizes(const cli_keys *keys, cli_config *config) {
    if (!cli_key_size(keys, "num_hidden_layers", &config->layers) ||
        !cli_key_size(keys, "hidden_size", &config->hidden) ||
        !cli_key_size(keys, "vocab_size", &config->vocabulary) ||
        !cli_key_size(keys, "num_attention_heads", &config->heads))
        return false;
    if (config->layers > TOPO_MAX_LAYERS)
        return cli_key_fail(keys, "num_hidden_layers", "may be at most %u", TOPO_MAX_LAYERS);
    config->draft_layers = config->architecture->default_draft_layers;
    return cli_key_optional(keys, "num_nextn_predict_layers", 0, &config->draft_layers);
}

/* An absent key takes the architecture's default, but null always means "from the heads". */
static bool read_attention(const cli_keys *keys, cli_config *config) {
    if (!json_object_get(keys->object, "num_key_value_heads"))
        config->kv_heads = config->architecture->default_kv_heads;
    if (!json_object_get(keys->object, "head_dim"))
        config->head_dim = config->architecture->default_head_dim;
    if (!cli_key_optional(keys, "num_key_value_heads", 1, &config->kv_heads) ||
        !cli_key_optional(keys, "head_dim", 1, &config->head_dim))
        return false;
    if (!config->kv_heads)
        config->kv_heads = config->heads;
    if (config->heads % config->kv_heads != 0)
        return cli_key_fail(keys, "num_key_value_heads",
                            "must be a divisor of num_attention_heads, %" PRIu64, config->heads);
    if (config->head_dim)
        return true;
    if (config->hidden % config->heads != 0)
        return cli_key_fail(keys, "num_attention_heads",
                            "does not divide hidden_size, %" PRIu64 "; give head_dim",
                            config->hidden);
    config->head_dim = config->hidden / config->heads;
    return true;
}

static bool read_latent_attention(const cli_keys *keys, cli_config *config) {
    bool full_q = json_is_null(json_object_get(keys->object, "q_lora_rank"));
    config->has |= full_q ? CLI_HAS_FULL_Q : CLI_HAS_Q_RANK;
    return (full_q || cli_key_size(keys, "q_lora_rank", &config->q_rank)) &&
           cli_key_size(keys, "kv_lora_rank", &config->kv_rank) &&
           cli_key_size(keys, "qk_nope_head_dim", &config->nope_dim) &&
           cli_key_size(keys, "qk_rope_head_dim", &config->rope_dim) &&
           cli_key_size(keys, "v_head_dim", &config->value_dim);
}

static bool read_expert_count(const cli_keys *keys, cli_config *config) {
    static const char *const names[] = {"num_local_experts", "num_experts", "n_routed_experts"};
    const char *source = NULL;
    for (size_t i = 0; i < TOPO_COUNT(names); i++) {
        uint64_t count = 0;
        if (!cli_key(keys, names[i]))
            continue;
        if (!cli_key_size(keys, names[i], &count))
            return false;
        if (count > TOPO_MAX_EXPERTS)
            return cli_key_fail(keys, names[i], "may be at most %u", TOPO_MAX_EXPERTS);
        if (source && count != config->experts)
            return cli_key_fail(keys, names[i], "contradicts %s, %" PRIu64, source,
                                config->experts);
        source = names[i];
        config->experts = count;
    }
    return source || cli_fail(keys->cli, "one of %s, %s and %s must count the experts", names[0],
                              names[1], names[2]);
}

/* Every `step`th layer from `first` on has experts. */
static void mark_expert_layers(cli_config *config, uint64_t first, uint64_t step) {
    for (uint64_t layer = first; layer < config->layers; layer += step)
        config->layer_has[layer] = CLI_HAS_EXPERTS;
}

static bool read_sparse_step(const cli_keys *keys, cli_config *config) {
    uint64_t step = 1, layer = 0;
    if (!cli_key_optional(keys, "decoder_sparse_step", 1, &step))
        return false;
    mark_expert_layers(config, step - 1, step);
    const json_t *dense = cli_key(keys, "mlp_only_layers");
    bool ok = !dense || json_is_array(dense);
    for (size_t i = 0; ok && i < json_array_size(dense); i++) {
        ok = cli_json_size(json_array_get(dense, i), &layer);
        if (ok && layer < config->layers)
            config->layer_has[layer] = 0;
    }
    return ok || cli_key_fail(keys, "mlp_only_layers", "must be a list of layer numbers");
}

static bool read_dense_layers(const cli_keys *keys, cli_config *config) {
    uint64_t dense = 0, step = 1;
    if (!json_object_get(keys->object, "n_shared_experts"))
        config->shared_experts = 1; /* as in transformers; null means none */
    if (!cli_key(keys, "first_k_dense_replace"))
        return cli_key_size(keys, "first_k_dense_replace", &dense);
    if (!cli_key_optional(keys, "first_k_dense_replace", 0, &dense) ||
        !cli_key_optional(keys, "moe_layer_freq", 1, &step) ||
        !cli_key_optional(keys, "n_shared_experts", 0, &config->shared_experts))
        return false;
    mark_expert_layers(config, (dense + step - 1) / step * step, step);
    if (config->shared_experts)
        config->has |= CLI_HAS_SHARED_EXPERTS;
    return true;
}

static bool read_experts(const cli_keys *keys, cli_config *config) {
    cli_expert_layers rule = config->architecture->expert_layers;
    if (rule == CLI_NO_LAYER)
        return true;
    const char *width = rule == CLI_EVERY_LAYER ? "intermediate_size" : "moe_intermediate_size";
    if (!read_expert_count(keys, config) || !cli_key_size(keys, width, &config->expert_mlp))
        return false;
    if (rule == CLI_BY_SPARSE_STEP)
        return read_sparse_step(keys, config);
    if (rule == CLI_AFTER_DENSE_LAYERS)
        return read_dense_layers(keys, config);
    mark_expert_layers(config, 0, 1);
    return true;
}

static bool read_layers(const cli_keys *keys, cli_config *config) {
    config->layer_has = CLI_NEW(keys->cli, unsigned, config->layers);
    if (!read_experts(keys, config))
        return false;
    bool any_dense = false;
    for (uint64_t layer = 0; layer < config->layers; layer++) {
        unsigned *has = &config->layer_has[layer];
        any_dense |= !*has;
        *has = config->has | (*has ? *has : CLI_HAS_DENSE_MLP);
    }
    return !any_dense || cli_key_size(keys, "intermediate_size", &config->mlp);
}

static bool read_unquantised(const cli_keys *keys, cli_config *config) {
    const char *key = cli_key(keys, "ignored_layers") ? "ignored_layers" : "modules_to_not_convert";
    const json_t *names = cli_key(keys, key);
    config->unquantised_count = json_array_size(names);
    config->unquantised = CLI_NEW(keys->cli, char *, config->unquantised_count);
    bool ok = !names || json_is_array(names);
    for (size_t i = 0; ok && i < config->unquantised_count; i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if ((ok = name))
            config->unquantised[i] = cli_sprintf(keys->cli, "%s", name);
    }
    return ok || cli_key_fail(keys, key, "must be a list of module names");
}

static bool absent_or_equal(const cli_keys *keys, const char *key, const char *expected) {
    const char *text = json_string_value(cli_key(keys, key));
    return !cli_key(keys, key) || (text && strcasecmp(text, expected) == 0);
}

static bool read_quantisation(const cli_keys *outer, cli_config *config) {
    static const char only[] = "only FP8 with block scales and dynamic activations is supported";
    cli_keys keys = {outer->cli, outer->text, cli_key(outer, "quantization_config")};
    if (cli_key(outer, "compression_config"))
        return cli_key_fail(outer, "compression_config", "is refused: %s", only);
    if (!keys.object)
        return true;
    if (!absent_or_equal(&keys, "quant_method", "fp8"))
        return cli_key_fail(&keys, "quant_method", "is refused: %s", only);
    if (!absent_or_equal(&keys, "activation_scheme", "dynamic"))
        return cli_key_fail(&keys, "activation_scheme", "is refused: %s", only);
    const json_t *block = cli_key(&keys, "weight_block_size");
    if (!block)
        return cli_fail(keys.cli, "quantization_config has no weight_block_size: %s", only);
    for (size_t i = 0; i < 2; i++)
        if (json_array_size(block) != 2 ||
            !cli_json_size(json_array_get(block, i), &config->block[i]) || !config->block[i])
            return cli_key_fail(&keys, "weight_block_size", "must be two sizes, as in [128, 128]");
    return read_unquantised(&keys, config);
}

static bool read_keys(const cli_keys *keys, cli_config *config) {
    return read_architecture(keys, config) && read_dtype(keys, config) &&
           read_features(keys, config) && read_sizes(keys, config) &&
           (config->architecture->latent_attention ? read_latent_attention(keys, config)
                                                   : read_attention(keys, config)) &&
           read_layers(keys, config) && read_quantisation(keys, config);
}

bool cli_config_parse(cli_context *cli, const char *path, topo_buf *text, cli_config *config) {
    *config = (cli_config){.path = path};
    cli_keys keys = {cli, cli_sprintf(cli, "%s", topo_buf_text(text))};
    keys.object = cli_json_object(text->data, text->size, JSON_DECODE_INT_AS_REAL, &cli->error);
    bool ok = keys.object && read_keys(&keys, config);
    json_decref(keys.object);
    if (!ok)
        topo_error_prefix(&cli->error, "%s", path);
    return ok;
}
