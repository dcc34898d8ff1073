#include "client/cli/formats/huggingface/model.h"

#include "base/file.h"
#include "client/cli/formats/huggingface/build.h"
#include "topology/bounds.h"

#define MAX_CONFIG ((size_t)16 << 20)
#define WRITE_RULES "For another, write rules and give them with --rules: see docs/rules.md"

static const cli_rule_source BUILT_IN[] = {
#include "client/cli/formats/huggingface/built_in_rules.h"
};

static bool fill_book(cli_rule_book *book, const cli_model_choices *choices) {
    static const char *const read_here[] = {"layers",         "experts",     "blocks",
                                            "context_length", "cache_dtype", "expert_groups"};
    for (size_t i = 0; i < TOPO_COUNT(read_here); i++)
        cli_build_note(&book->mentioned, read_here[i], strlen(read_here[i]), book);
    for (size_t i = 0; i < TOPO_COUNT(BUILT_IN); i++)
        if (!cli_rule_book_add(book, BUILT_IN[i], true))
            return false;
    for (size_t i = 0; i < choices->rule_count; i++)
        if (!cli_rule_book_add(book, choices->rules[i], false))
            return false;
    return true;
}

/* vLLM goes by `architectures` and transformers by `model_type`. So a class must be known, and a
 * type may not be another family's. */
static cli_rule_file *find_family(cli_build *b, const cli_rule_book *book) {
    const char *type = b->config->type, *class_name = b->config->class_name;
    cli_rule_file *of_type = cli_rule_book_find(book, CLI_VERB_MODEL, type);
    cli_rule_file *of_class = cli_rule_book_find(book, CLI_VERB_MODEL, class_name);
    if (of_type && (!class_name || !of_type->built_in))
        return of_type;
    if (of_class && (!of_type || of_type == of_class || !of_class->built_in))
        return of_class;
    cli_build_refuse(
        b, "%s: unknown architecture: %.100s%s%.100s. The nearest known family is %s. " WRITE_RULES,
        b->config->main.path, class_name ? class_name : "",
        class_name && type ? " with model_type " : "", type ? type : "",
        cli_rule_book_nearest(book, CLI_VERB_MODEL, type ? type : class_name));
    return NULL;
}

static cli_rule_file *find_method(cli_build *b, const cli_rule_book *book) {
    const cli_config *config = b->config;
    const char *name = config->method ? config->method : "unquantised";
    cli_rule_file *file = cli_rule_book_find(book, CLI_VERB_METHOD, name);
    if (!file)
        cli_build_refuse(
            b, "%s: unknown quant_method: %.100s. The nearest known one is %s. " WRITE_RULES,
            config->main.path, name, cli_rule_book_nearest(book, CLI_VERB_METHOD, name));
    return file;
}

/* The architecture's definitions come last, so it can change a quantisation's. */
static void open_rules(cli_build *b, cli_rule_book *book) {
    cli_rule_file *family = find_family(b, book), *method = find_method(b, book);
    if (!family || !method)
        return;
    b->model->architecture = (char *)cli_rule_file_title(family, CLI_VERB_MODEL);
    b->method = cli_rule_book_open(book, method, &b->scope);
    b->family = cli_rule_book_open(book, family, &b->scope);
    b->scope.statement = family->statements;
    for (const cli_rule_file *file = book->last; !file->built_in; file = file->earlier)
        if (!file->used)
            cli_build_refuse(b, "%s: these rules are not for %s; start them with `model %.100s`",
                             file->path, b->config->main.path,
                             b->config->type ? b->config->type : b->config->class_name);
}

/* vLLM serves float32 in 16 bits unless it is told otherwise. */
static void choose_dtypes(cli_build *b, const char *asked) {
    const char *stored = b->config->dtype;
    if (!stored && !b->checkpoint->file_count)
        cli_arena_warn(b->scope.arena, b->warnings,
                       "%s gives no dtype and there are no weights beside it; they are taken to be "
                       "stored as float32, as transformers does",
                       b->config->main.path);
    b->stored_dtype = stored ? stored : "F32";
    b->served_dtype = cli_torch_dtype(asked);
    if (!b->served_dtype)
        b->served_dtype = strcmp(b->stored_dtype, "F16") == 0 ? "F16" : "BF16";
}

static uint32_t read_count(cli_build *b, const char *name, uint32_t least, uint32_t most) {
    cli_value value = cli_scope_find(&b->scope, name);
    uint32_t count = cli_as_size(&b->scope, value, least);
    if (count > most)
        cli_scope_reject(&b->scope, value,
                         cli_arena_printf(b->scope.arena, "may be at most %u", most));
    return count;
}

static void read_figures(cli_build *b) {
    Topod__V1__Model *model = b->model;
    model->layers = read_count(b, "layers", 1, TOPO_MAX_LAYERS);
    model->experts = read_count(b, "experts", 0, TOPO_MAX_EXPERTS);
    model->context_length = read_count(b, "context_length", 0, CLI_MAX_SIZE);
    cli_value dtype = cli_scope_find(&b->scope, "cache_dtype");
    model->cache_dtype =
        (char *)(dtype.kind == CLI_NULL ? b->served_dtype : cli_as_text(&b->scope, dtype));
}

static bool has_stacked_experts(const Topod__V1__Model *model) {
    for (size_t i = 0; i < model->n_tensors; i++)
        for (size_t j = 0; j < model->tensors[i]->n_splits; j++)
            if (strcmp(model->tensors[i]->splits[j]->axes[0], "ep") == 0)
                return true;
    return false;
}

static void check_round_robin(cli_build *b, const Topod__V1__JobSpec *spec) {
    Topod__V1__Model *model = b->model;
    bool in_vllm = !b->megatron && spec->layout_case != TOPOD__V1__JOB_SPEC__LAYOUT_MESH;
    if (model->expert_placement != TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN)
        return;
    if (in_vllm && read_count(b, "expert_groups", 0, CLI_MAX_SIZE) <= 1) {
        model->expert_placement = TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_LINEAR;
        cli_arena_warn(
            b->scope.arena, b->warnings,
            "expert_placement is linear, not round_robin: vLLM falls back to that unless "
            "the config's n_group is above 1");
    } else if (has_stacked_experts(model)) {
        cli_build_refuse(b,
                         "%s: its experts are stacked in one tensor, which cannot be cut for "
                         "expert_placement round_robin; use linear",
                         b->checkpoint->folder);
    }
}

/* A list of all layers is the same as none. */
static void shorten(Topod__V1__Model *model) {
    for (size_t i = 0; i < model->n_tensors; i++)
        model->tensors[i]->n_layers %= model->layers;
    for (size_t i = 0; i < model->n_caches; i++)
        model->caches[i]->n_layers %= model->layers;
}

static void carry_out(cli_build *b, const Topod__V1__JobSpec *spec) {
    cli_scope *scope = &b->scope;
    const cli_statement *title = scope->statement;
    read_figures(b);
    for (const cli_rule *rule = b->family; rule; rule = rule->next) {
        for (uint32_t layer = 0; layer < b->model->layers && cli_scope_step(scope); layer++) {
            cli_scope_bind(scope, "layer", cli_number_value(layer));
            cli_build_condition(b, rule, layer);
            cli_scope_unbind(scope, 0);
        }
    }
    for (const cli_rule *rule = b->family; rule && !scope->failed; rule = rule->next)
        if (rule->statement->verb == CLI_VERB_TENSOR || rule->statement->verb == CLI_VERB_LINEAR)
            cli_build_tensors(b, rule);
    cli_audit_rest(b);
    scope->statement = title;
    if (!b->model->n_tensors)
        cli_scope_fail(scope, "the rules make no tensor");
    check_round_robin(b, spec);
    shorten(b->model);
}

static Topod__V1__Model *new_model(topo_arena *arena, const Topod__V1__Model *earlier) {
    Topod__V1__Model *model = cli_arena_message(arena, &topod__v1__model__descriptor);
    if (earlier)
        *model = *earlier;
    model->n_tensors = model->n_limits = model->n_caches = 0;
    model->unloaded_parameters = 0;
    return model;
}

bool cli_build_model(const cli_reader *reader, const cli_config *config,
                     const cli_checkpoint *checkpoint, const cli_model_choices *choices,
                     Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    cli_rule_book book = {reader};
    cli_build b = {.reader = reader, config, checkpoint, warnings};
    b.megatron = spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    b.model = new_model(reader->arena, spec->model);
    b.headers = cli_need(json_object());
    cli_scope_init(&b.scope, reader, &cli_build_host);
    cli_scope_constant(&b.scope, "config", cli_json_value(config->main.object, NULL));
    cli_scope_constant(&b.scope, "quantisation", cli_json_value(config->quantisation, NULL));
    cli_scope_constant(&b.scope, "megatron", cli_boolean_value(b.megatron));
    choose_dtypes(&b, choices->dtype);
    b.scope.failed = !fill_book(&book, choices);
    if (!b.scope.failed)
        open_rules(&b, &book);
    if (!b.scope.failed)
        carry_out(&b, spec);
    if (!b.scope.failed)
        spec->model = b.model;
    topo_map *maps[] = {&b.merged, &b.made, &b.fusions, &b.claimed, &b.warned};
    for (size_t i = 0; i < TOPO_COUNT(maps); i++)
        topo_map_fini(maps[i]);
    json_decref(b.headers);
    cli_module_lists_fini(&b.lists);
    cli_scope_fini(&b.scope);
    cli_rule_book_fini(&book);
    return !b.scope.failed;
}

static bool read_file(const cli_reader *reader, const char *path, cli_config_file *file) {
    topo_buf text = {0};
    if (!topo_read_text(path, MAX_CONFIG, &text, reader->error))
        return false;
    *file = (cli_config_file){path, cli_arena_keep(reader->arena, &text)};
    return true;
}

bool cli_import_model(const cli_reader *reader, const char *path, const cli_model_choices *choices,
                      Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    cli_checkpoint checkpoint;
    cli_config config = {0};
    bool ok =
        cli_checkpoint_init(reader, &checkpoint, path, CLI_EVERY_FILE) &&
        read_file(reader, checkpoint.config, &config.main) &&
        (!checkpoint.quant_config || read_file(reader, checkpoint.quant_config, &config.beside)) &&
        cli_config_parse(reader, &config) &&
        cli_build_model(reader, &config, &checkpoint, choices, spec, warnings);
    cli_config_fini(&config);
    cli_checkpoint_fini(&checkpoint);
    return ok;
}
