/* `tensor` and `linear`. A linear layer is whatever tensors the quantisation's rules make of it. */
#include <fnmatch.h>
#include <inttypes.h>

#include "client/cli/formats/huggingface/build.h"
#include "topology/dtype.h"
#include "topology/numbers.h"
#include "topology/tensor.h"

#define NO_STAGE (-1) /* no rank loads it */

/* Where a statement's tensors go. */
typedef struct {
    int stage;
    uint32_t layer;
} place;

static int stage_of(cli_build *b, bool by_layer) {
    static const char *const names[] = {"all", "first", "last", "ends"}; /* as in Stage */
    cli_value value = cli_build_clause(b, CLI_CLAUSE_ON);
    const char *name =
        value.kind == CLI_NULL ? names[b->megatron && !by_layer] : cli_as_text(&b->scope, value);
    for (size_t i = 0; i < TOPO_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return (int)i;
    if (strcmp(name, "none") != 0)
        cli_scope_reject(&b->scope, value,
                         "must be \"first\", \"last\", \"ends\", \"all\" or \"none\"");
    return NO_STAGE;
}

static void forbid_cut(cli_build *b, const char *name, const cli_extent *extent) {
    const char *dot = strrchr(name, '.');
    Topod__V1__Limit *limit = cli_arena_message(b->scope.arena, &topod__v1__limit__descriptor);
    *CLI_BUILD_ADD(b, limit->axes, limit->n_axes) = (char *)extent->axis;
    limit->at_most = 1;
    limit->reason = cli_arena_printf(b->scope.arena,
                                     "%.*s cannot be cut, as %" PRIu64
                                     " is not a whole number of blocks of %" PRIu64,
                                     (int)(dot ? (size_t)(dot - name) : strlen(name)), name,
                                     extent->odd_length, extent->odd_block);
    cli_build_limit(b, limit);
}

static void set_shape(cli_build *b, Topod__V1__TensorSpec *tensor) {
    cli_scope *scope = &b->scope;
    for (const cli_expression *item = scope->statement->value->first; item; item = item->next) {
        cli_extent extent = cli_as_extent(scope, cli_evaluate(scope, item));
        if (extent.axis && extent.odd_block)
            forbid_cut(b, tensor->name, &extent);
        else if (extent.axis)
            *CLI_BUILD_ADD(b, tensor->splits, tensor->n_splits) =
                cli_extent_split(&extent, tensor->n_shape, scope->arena);
        *CLI_BUILD_ADD(b, tensor->shape, tensor->n_shape) = cli_extent_length(&extent);
    }
    if (tensor->n_shape > TOPO_MAX_DIMS)
        cli_scope_fail(scope, "a shape has at most %u dimensions", TOPO_MAX_DIMS);
}

static bool is_wide_float(const char *dtype) {
    return strchr("BF", dtype[0]) && topo_dtype_bits(dtype) >= 16;
}

/* Bytes of another width would be cut in the wrong places, or run without their scales. */
static void check_dtype(cli_build *b, const Topod__V1__TensorSpec *tensor, const char *declared,
                        const cli_stored_tensor *stored) {
    if (declared && !is_wide_float(declared)) {
        if (!tensor->auxiliary && topo_dtype_bits(declared) != topo_dtype_bits(stored->dtype))
            cli_build_refuse(b, "%s: %s is %s, but %s makes it %s", stored->file->path,
                             stored->name, stored->dtype, b->config->main.path, declared);
    } else if (!tensor->auxiliary && !is_wide_float(stored->dtype)) {
        cli_build_refuse(b, "%s: %s is %s, but %s does not say that it is quantised, or how",
                         stored->file->path, stored->name, stored->dtype, b->config->main.path);
    }
}

/* A tensor without a `type` has the config's, and is converted when it is loaded. */
static void set_dtypes(cli_build *b, Topod__V1__TensorSpec *tensor, const char *own_name) {
    const char *declared = cli_build_dtype(b);
    tensor->dtype = (char *)(declared ? declared : b->stored_dtype);
    const cli_stored_tensor *stored =
        b->checkpoint->file_count && !b->scope.failed ? cli_audit_claim(b, tensor, own_name) : NULL;
    if (stored) {
        check_dtype(b, tensor, declared, stored);
        tensor->dtype = stored->dtype;
        tensor->shape = stored->shape;
        tensor->n_shape = stored->dim_count;
    }
    if (!declared && is_wide_float(tensor->dtype) && strcmp(tensor->dtype, b->served_dtype) != 0)
        tensor->served_dtype = (char *)b->served_dtype;
}

static const char *with_number(cli_build *b, const char *name, const char *mark, uint32_t number) {
    const char *at = strstr(name, mark);
    return at ? cli_arena_printf(b->scope.arena, "%.*s%u%s", (int)(at - name), name, number,
                                 at + strlen(mark))
              : name;
}

static void count_unloaded(cli_build *b, const Topod__V1__TensorSpec *tensor) {
    uint64_t count = tensor->auxiliary ? 0 : TOPO_MAX(tensor->packing, 1);
    for (size_t dim = 0; dim < tensor->n_shape; dim++)
        count = topo_capped_product(count, tensor->shape[dim]);
    b->model->unloaded_parameters = topo_capped_sum(b->model->unloaded_parameters, count);
}

static void add_tensor(cli_build *b, const char *name, place where) {
    cli_scope *scope = &b->scope;
    const cli_statement *statement = scope->statement;
    const char *own_name = with_number(b, name, TOPO_LAYER_MARK, where.layer);
    if (statement->clauses[CLI_CLAUSE_OPTIONAL] &&
        !cli_checkpoint_find(b->checkpoint, with_number(b, own_name, TOPO_EXPERT_MARK, 0)))
        return;
    const cli_statement *other = cli_build_note(&b->made, own_name, strlen(own_name), statement);
    if (other)
        cli_scope_fail(scope, "%s is made twice, first by %s, line %u; `drop` that one", own_name,
                       other->path, other->line);
    Topod__V1__TensorSpec *tensor =
        cli_arena_message(scope->arena, &topod__v1__tensor_spec__descriptor);
    tensor->name = (char *)name;
    tensor->auxiliary = statement->clauses[CLI_CLAUSE_AUXILIARY] != NULL;
    tensor->packing = cli_as_size(scope, cli_build_clause(b, CLI_CLAUSE_PACKS), 0);
    set_shape(b, tensor);
    set_dtypes(b, tensor, own_name);
    if (where.stage == NO_STAGE) {
        count_unloaded(b, tensor);
        return;
    }
    tensor->stage = (Topod__V1__Stage)where.stage;
    Topod__V1__TensorSpec *first = cli_build_merge(b, &tensor->base, NULL);
    if (first == tensor)
        *CLI_BUILD_ADD(b, b->model->tensors, b->model->n_tensors) = tensor;
    if (own_name != name)
        *CLI_BUILD_ADD(b, first->layers, first->n_layers) = where.layer;
}

/* vLLM makes one module of q, k and v, which has one precision. */
static void check_fusion(cli_build *b) {
    const char *name = b->module_names[0], *whole = b->module_names[1];
    bool quantised = cli_as_truth(&b->scope, cli_scope_find(&b->scope, "quantised"));
    cli_value *part = CLI_ARENA_NEW(b->scope.arena, cli_value, 1);
    *part = (cli_value){CLI_BOOLEAN, quantised, name};
    const cli_value *first = cli_build_note(&b->fusions, whole, strlen(whole), part);
    if (first && first->number != part->number && !cli_build_note(&b->warned, "", 0, b))
        cli_arena_warn(b->scope.arena, b->warnings,
                       "%s is quantised and %s is not; vLLM fuses them, and refuses two precisions",
                       quantised ? name : first->text, quantised ? first->text : name);
}

static void name_module(cli_build *b, const char *name) {
    const char *own = cli_scope_fill(&b->scope, name, true), *dot = strrchr(own, '.');
    cli_value fused = cli_build_clause(b, CLI_CLAUSE_FUSED);
    b->module_names[0] = own;
    b->module_names[1] = NULL;
    if (fused.kind != CLI_NULL)
        b->module_names[1] =
            cli_arena_printf(b->scope.arena, "%.*s%s", dot ? (int)(dot + 1 - own) : 0, own,
                             cli_as_text(&b->scope, fused));
}

static void add_linear(cli_build *b, const char *name, place where) {
    cli_scope *scope = &b->scope;
    const cli_expression *rows = scope->statement->value->first;
    if (!rows || !rows->next || rows->next->next) {
        cli_scope_fail(scope, "the shape of a linear layer is [outputs, inputs]");
        return;
    }
    const cli_binding bindings[] = {
        {"module", cli_text_value(name)},
        {"outputs", cli_extent_value(scope, cli_as_extent(scope, cli_evaluate(scope, rows)))},
        {"inputs", cli_extent_value(scope, cli_as_extent(scope, cli_evaluate(scope, rows->next)))},
        {"biased", cli_boolean_value(cli_as_truth(scope, cli_build_clause(b, CLI_CLAUSE_BIAS)))},
        {"spared", cli_boolean_value(scope->statement->clauses[CLI_CLAUSE_PLAIN])},
        {"routed", cli_boolean_value(strstr(name, TOPO_EXPERT_MARK))},
    };
    name_module(b, name);
    for (size_t i = 0; i < TOPO_COUNT(bindings); i++)
        cli_scope_bind(scope, bindings[i].name, bindings[i].value);
    if (b->module_names[1])
        check_fusion(b);
    for (const cli_rule *rule = b->method; rule && !scope->failed; rule = rule->next)
        cli_build_condition(b, rule, where.layer);
    for (const cli_rule *rule = b->method; rule && !scope->failed; rule = rule->next)
        if (rule->statement->verb == CLI_VERB_TENSOR && cli_rule_applies(scope, rule))
            add_tensor(b, cli_scope_fill(scope, rule->statement->word, false), where);
}

static bool is_dropped(cli_build *b, const cli_rule *rule, const char *name) {
    cli_scope *scope = &b->scope;
    while ((rule = rule->next) && cli_scope_step(scope)) {
        if (rule->statement->verb != CLI_VERB_DROP)
            continue;
        scope->statement = rule->statement;
        if (fnmatch(cli_scope_fill(scope, rule->statement->word, false), name, 0) == 0 &&
            cli_rule_applies(scope, rule))
            return true;
    }
    return false;
}

/* Blocks, such as a vision tower's, are on no stage of their own. So they get no template. */
void cli_build_tensors(cli_build *b, const cli_rule *rule) {
    cli_scope *scope = &b->scope;
    const cli_statement *statement = scope->statement = rule->statement;
    const char *name = cli_scope_fill(scope, statement->word, false);
    bool by_layer = strstr(name, TOPO_LAYER_MARK), by_block = strstr(name, "{block}");
    if (by_layer && (by_block || statement->clauses[CLI_CLAUSE_ON]))
        cli_scope_fail(scope, "a name with {layer} is on that layer's stage, so it takes neither "
                              "`on` nor {block}");
    uint32_t count = by_layer   ? b->model->layers
                     : by_block ? cli_as_size(scope, cli_scope_find(scope, "blocks"), 1)
                                : 1;
    for (uint32_t i = 0; i < count && cli_scope_step(scope); i++) {
        if (by_layer || by_block)
            cli_scope_bind(scope, by_layer ? "layer" : "block", cli_number_value(i));
        if (!is_dropped(b, rule, name) && cli_rule_applies(scope, rule)) {
            if (strstr(name, TOPO_EXPERT_MARK) && !b->model->experts)
                cli_scope_fail(scope, "the name has {expert}, but `experts` is 0");
            (statement->verb == CLI_VERB_LINEAR ? add_linear : add_tensor)(
                b, with_number(b, name, "{block}", i), (place){stage_of(b, by_layer), i});
        }
        cli_scope_unbind(scope, 0);
    }
}
