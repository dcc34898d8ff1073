#include "client/cli/formats/huggingface/model.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "client/cli/formats/huggingface/audit.h"
#include "client/cli/formats/huggingface/cuts.h"

#define MAX_CONFIG ((size_t)16 << 20)

typedef struct {
    cli_context *cli;
    const cli_config *config;
    const Topod__V1__JobSpec *spec;
    cli_audit audit;
    bool has_weights;
    char *dtype;          /* of a plain tensor, where there are no weights to say */
    topo_map unquantised; /* the config's list */
    topo_buf tensors;     /* an array of pointers to the TensorSpecs so far */
} builder;

static Topod__V1__TensorSpec **tensors_of(const builder *b, size_t *count) {
    *count = b->tensors.size / sizeof(Topod__V1__TensorSpec *);
    return (Topod__V1__TensorSpec **)b->tensors.data;
}

static void append(builder *b, Topod__V1__TensorSpec *tensor) {
    *(Topod__V1__TensorSpec **)cli_need(topo_buf_extend(&b->tensors, sizeof tensor)) = tensor;
}

/* An entry of the list covers a module if it is a run of the parts of its name: "lm_head",
 * "model.layers.0", "self_attn.o_proj". */
static bool is_listed_unquantised(const builder *b, const char *name) {
    const char *last = name + strlen(name);
    for (const char *start = name; start < last; start += strcspn(start, ".") + 1)
        for (const char *end = start + 1; end <= last; end++)
            if ((*end == '.' || !*end) &&
                topo_map_get(&b->unquantised, start, (size_t)(end - start)))
                return true;
    return false;
}

static bool is_quantised(const builder *b, const cli_module *module,
                         const Topod__V1__TensorSpec *scales, uint64_t layer) {
    char name[CLI_NAME_SIZE], scales_name[CLI_NAME_SIZE];
    cli_fill_name(module->name, layer, 0, name);
    cli_fill_name(scales->name, layer, 0, scales_name);
    return cli_checkpoint_find(b->audit.checkpoint, scales_name) || !is_listed_unquantised(b, name);
}

/* vLLM goes by the config, so it would run such a weight with scales that were never loaded. */
static bool check_has_scales(const builder *b, const cli_stored_tensor *stored) {
    char scales[CLI_NAME_SIZE];
    snprintf(scales, sizeof scales, "%s_scale_inv", stored->name);
    if (cli_checkpoint_find(b->audit.checkpoint, scales))
        return true;
    if (strncmp(stored->dtype, "F8", 2) == 0)
        return cli_fail(b->cli, "%s: %s is %s, but the checkpoint has no %s for it",
                        stored->file->path, stored->name, stored->dtype, scales);
    return cli_fail(b->cli,
                    "%s: %s is %s and there is no %s, but %s says FP8; remove its "
                    "quantization_config, or list the module in modules_to_not_convert",
                    stored->file->path, stored->name, stored->dtype, scales, b->config->path);
}

/* The dtype of `tensor` in `layer`, or NULL if the checkpoint's tensor does not fit. */
static char *find_dtype(builder *b, const cli_module *module, cli_tensor_role role,
                        const Topod__V1__TensorSpec *tensor, uint64_t layer) {
    if (!b->has_weights) {
        if (role == CLI_FP8_SCALES || (module->kind == CLI_CORRECTION && b->config->block[0]))
            return "F32";
        return role == CLI_FP8_WEIGHT ? "F8_E4M3" : b->dtype;
    }
    const cli_stored_tensor *stored = cli_audit_claim(&b->audit, tensor, layer);
    if (!stored)
        return NULL;
    bool is_fp8 = role == CLI_FP8_WEIGHT || (role == CLI_PLAIN_WEIGHT && b->config->block[0] &&
                                             strncmp(stored->dtype, "F8", 2) == 0);
    return !is_fp8 || check_has_scales(b, stored) ? stored->dtype : NULL;
}

/* Adds `layer` to the template, from index `first` on, that has this dtype; or to a new one. */
static void add_layer(builder *b, const Topod__V1__TensorSpec *pattern, size_t first, char *dtype,
                      uint64_t layer) {
    size_t count;
    Topod__V1__TensorSpec **tensors = tensors_of(b, &count), *tensor = NULL;
    for (size_t i = first; i < count && !tensor; i++)
        if (strcmp(tensors[i]->dtype, dtype) == 0)
            tensor = tensors[i];
    if (!tensor) {
        tensor = CLI_NEW(b->cli, Topod__V1__TensorSpec, 1);
        *tensor = *pattern;
        tensor->dtype = dtype;
        tensor->layers = CLI_NEW(b->cli, uint32_t, b->config->layers);
        append(b, tensor);
    }
    tensor->layers[tensor->n_layers++] = (uint32_t)layer;
    if (tensor->n_layers == b->config->layers)
        tensor->n_layers = 0; /* which means all */
}

/* Adds one tensor of a module, for the layers that have it. `scales` is NULL if none has any. */
static bool add_template(builder *b, const cli_module *module, cli_tensor_role role,
                         const Topod__V1__TensorSpec *scales) {
    const Topod__V1__TensorSpec *pattern = cli_module_tensor(b->cli, b->config, module, role);
    unsigned needs = module->needs | (role == CLI_BIAS ? module->bias : 0);
    size_t first;
    tensors_of(b, &first);
    for (uint64_t layer = 0; layer < b->config->layers; layer++) {
        if ((b->config->layer_has[layer] & needs) != needs)
            continue;
        if (scales && is_quantised(b, module, scales, layer) == (role == CLI_PLAIN_WEIGHT))
            continue;
        char *dtype = find_dtype(b, module, role, pattern, layer);
        if (!dtype)
            return false;
        add_layer(b, pattern, first, dtype, layer);
    }
    return true;
}

static bool add_layer_module(builder *b, const cli_module *module) {
    const Topod__V1__TensorSpec *scales = NULL;
    if (module->kind == CLI_PROJECTION && b->config->block[0])
        scales = cli_module_tensor(b->cli, b->config, module, CLI_FP8_SCALES);
    return add_template(b, module, CLI_PLAIN_WEIGHT, scales) &&
           (!scales || (add_template(b, module, CLI_FP8_WEIGHT, scales) &&
                        add_template(b, module, CLI_FP8_SCALES, scales))) &&
           (!module->bias || add_template(b, module, CLI_BIAS, NULL));
}

static bool add_layer_modules(builder *b, const cli_module *table) {
    for (const cli_module *module = table; module && module->name; module++)
        if (!add_layer_module(b, module))
            return false;
    return true;
}

static bool add_outer_module(builder *b, const cli_module *module, Topod__V1__Stage stage) {
    if ((b->config->has & module->needs) != module->needs)
        return true;
    Topod__V1__TensorSpec *tensor = cli_module_tensor(b->cli, b->config, module, CLI_PLAIN_WEIGHT);
    tensor->stage = stage;
    if (module->rows == CLI_VOCABULARY)
        cli_pad_vocabulary(tensor->splits[0], b->spec);
    tensor->dtype = find_dtype(b, module, CLI_PLAIN_WEIGHT, tensor, 0);
    append(b, tensor);
    return tensor->dtype;
}

static bool add_modules(builder *b) {
    bool tied = !(b->config->has & CLI_HAS_OWN_HEAD);
    if (!add_outer_module(b, &cli_embedding_module,
                          tied ? TOPOD__V1__STAGE__STAGE_FIRST_AND_LAST
                               : TOPOD__V1__STAGE__STAGE_FIRST) ||
        !add_layer_modules(b, cli_norm_modules))
        return false;
    for (size_t i = 0; i < CLI_MODULE_TABLES; i++)
        if (!add_layer_modules(b, b->config->architecture->modules[i]))
            return false;
    for (const cli_module *module = cli_last_modules; module->name; module++)
        if (!add_outer_module(b, module, TOPOD__V1__STAGE__STAGE_LAST))
            return false;
    return true;
}

static void set_model(const builder *b, Topod__V1__JobSpec *spec) {
    Topod__V1__Model *model = CLI_NEW(b->cli, Topod__V1__Model, 1);
    topod__v1__model__init(model);
    if (spec->model)
        *model = *spec->model;
    model->layers = (uint32_t)b->config->layers;
    model->experts = (uint32_t)b->config->experts;
    Topod__V1__TensorSpec **tensors = tensors_of(b, &model->n_tensors);
    model->tensors = cli_need(topo_arena_copy(&b->cli->arena, tensors, b->tensors.size));
    spec->model = model;
}

/* The ranks of a dcp group share out a KV cache of which each would otherwise hold a copy. This is
 * no refusal, as the weights are cut rightly all the same and a later `update` could not check it.
 */
static void warn_of_dcp(const builder *b, cli_warnings *warnings) {
    const Topod__V1__ParallelismInfo *sizes = b->spec->parallelism;
    if (!sizes || sizes->decode_context_parallel_size <= 1 ||
        b->config->architecture->latent_attention)
        return;
    uint64_t least = b->config->kv_heads * sizes->decode_context_parallel_size;
    if (sizes->tensor_parallel_size < least)
        cli_warnings_add(b->cli, warnings,
                         "with %" PRIu64
                         " KV heads, vLLM refuses dcp=%u unless tp is at least %" PRIu64,
                         b->config->kv_heads, sizes->decode_context_parallel_size, least);
}

bool cli_build_model(cli_context *cli, const cli_config *config, const cli_checkpoint *checkpoint,
                     Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    builder b = {cli, config, spec, {cli, config, checkpoint}, checkpoint->file_count > 0};
    b.dtype = config->dtype ? config->dtype : "F32";
    if (!config->dtype && !b.has_weights)
        cli_warnings_add(cli, warnings,
                         "%s gives no dtype and there are no weights beside it; sizes are for "
                         "float32, which transformers takes in that case",
                         config->path);
    for (size_t i = 0; i < config->unquantised_count; i++)
        if (!topo_map_puts(&b.unquantised, config->unquantised[i], &b))
            cli_need(NULL);
    bool ok = add_modules(&b) && cli_audit_rest(&b.audit, warnings);
    warn_of_dcp(&b, warnings);
    if (ok)
        set_model(&b, spec);
    cli_audit_fini(&b.audit);
    topo_map_fini(&b.unquantised);
    topo_buf_fini(&b.tensors);
    return ok;
}

bool cli_import_model(cli_context *cli, const char *path, Topod__V1__JobSpec *spec,
                      cli_warnings *warnings) {
    cli_checkpoint checkpoint;
    cli_config config;
    topo_buf text = {0};
    bool ok = cli_checkpoint_init(&(cli_reader){&cli->arena, &cli->error}, &checkpoint, path,
                                  CLI_EVERY_FILE) &&
              topo_read_text(checkpoint.config, MAX_CONFIG, &text, &cli->error) &&
              cli_config_parse(cli, checkpoint.config, &text, &config) &&
              cli_build_model(cli, &config, &checkpoint, spec, warnings);
    topo_buf_fini(&text);
    cli_checkpoint_fini(&checkpoint);
    return ok;
}

bool cli_model_suits_layout(cli_context *cli, const Topod__V1__JobSpec *spec) {
    const char *name = cli_sprintf(cli, "%s.weight", cli_embedding_module.name);
    Topod__V1__Split wanted;
    cli_pad_vocabulary(&wanted, spec);
    for (size_t i = 0; spec->model && i < spec->model->n_tensors; i++) {
        const Topod__V1__TensorSpec *tensor = spec->model->tensors[i];
        if (strcmp(tensor->name, name) != 0 || tensor->n_splits == 0)
            continue;
        const Topod__V1__Split *split = tensor->splits[0];
        if ((wanted.pad_to && split->pad_parts_to) || (wanted.pad_parts_to && split->pad_to))
            return cli_fail(cli,
                            "the job's model has its vocabulary padded for the old layout, and "
                            "Megatron pads it differently from vLLM; give --model again");
    }
    return true;
}
