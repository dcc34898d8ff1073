/* The statements that make no tensor: what the config and the layout must be, and the caches. */
#include "client/cli/formats/huggingface/build.h"

static bool holds(cli_build *b) {
    return cli_as_truth(&b->scope, cli_evaluate(&b->scope, b->scope.statement->value));
}

static uint32_t size_clause(cli_build *b, cli_clause clause) {
    return cli_as_size(&b->scope, cli_build_clause(b, clause), 0);
}

static void add_cache(cli_build *b, uint32_t layer) {
    cli_scope *scope = &b->scope;
    const cli_statement *statement = scope->statement;
    cli_extent entry = cli_as_extent(scope, cli_evaluate(scope, statement->value));
    if (entry.section_count > 1 || (entry.axis && strcmp(entry.axis, "tp") != 0))
        cli_scope_fail(scope, "a cache is a size, or tp(heads, size)");
    const char *dtype = cli_build_dtype(b);
    Topod__V1__Cache *cache = cli_arena_message(scope->arena, &topod__v1__cache__descriptor);
    cache->head_size = entry.axis ? entry.sections[0].granule : cli_extent_length(&entry);
    cache->heads = entry.axis ? (uint32_t)(cli_extent_length(&entry) / cache->head_size) : 0;
    cache->window = size_clause(b, CLI_CLAUSE_WINDOW);
    cache->stride = size_clause(b, CLI_CLAUSE_STRIDE);
    cache->state = statement->clauses[CLI_CLAUSE_STATE] != NULL;
    if (dtype || cache->state)
        cache->dtype = (char *)(dtype ? dtype : b->served_dtype);
    if (cache->heads && !cache->state)
        cache->query_heads = cli_as_size(scope, cli_scope_find(scope, "heads"), 0);
    cache = cli_build_merge(b, &cache->base, statement);
    if (!cache->n_layers)
        *CLI_BUILD_ADD(b, b->model->caches, b->model->n_caches) = cache;
    *CLI_BUILD_ADD(b, cache->layers, cache->n_layers) = layer;
}

void cli_build_limit(cli_build *b, Topod__V1__Limit *limit) {
    if (cli_build_merge(b, &limit->base, NULL) == limit)
        *CLI_BUILD_ADD(b, b->model->limits, b->model->n_limits) = limit;
}

static void add_limit(cli_build *b, uint32_t layer) {
    const cli_statement *statement = b->scope.statement;
    bool of_stages = strcmp(statement->word, "stages") == 0;
    Topod__V1__Limit *limit = cli_arena_message(b->scope.arena, &topod__v1__limit__descriptor);
    limit->reason = (char *)cli_build_reason(b);
    limit->divides = size_clause(b, CLI_CLAUSE_DIVIDES);
    limit->at_most = size_clause(b, CLI_CLAUSE_AT_MOST);
    if (of_stages != (statement->clauses[CLI_CLAUSE_HOLD] != NULL))
        cli_scope_fail(&b->scope, "`stages` goes with `hold`, and an axis with a number");
    if (!of_stages) {
        if (strcmp(statement->word, "ranks") != 0)
            *CLI_BUILD_ADD(b, limit->axes, limit->n_axes) = (char *)statement->word;
        cli_build_limit(b, limit);
    } else if (cli_as_truth(&b->scope, cli_build_clause(b, CLI_CLAUSE_HOLD))) {
        limit = cli_build_merge(b, &limit->base, statement);
        if (!limit->n_layers)
            *CLI_BUILD_ADD(b, b->model->limits, b->model->n_limits) = limit;
        *CLI_BUILD_ADD(b, limit->layers, limit->n_layers) = layer;
    }
}

void cli_build_condition(cli_build *b, const cli_rule *rule, uint32_t layer) {
    const cli_statement *statement = rule->statement;
    cli_verb verb = statement->verb;
    if (verb < CLI_VERB_CACHE || !cli_rule_applies(&b->scope, rule))
        return;
    if (verb == CLI_VERB_CACHE)
        add_cache(b, layer);
    else if (verb == CLI_VERB_LIMIT && !b->megatron) /* limits are vLLM's */
        add_limit(b, layer);
    else if (verb == CLI_VERB_REQUIRE && !holds(b))
        cli_build_refuse(b, "%s: %s", b->config->main.path, cli_build_reason(b));
    else if (verb == CLI_VERB_WARN && holds(b) &&
             !cli_build_note(&b->warned, statement, sizeof *statement, statement))
        cli_arena_warn(b->scope.arena, b->warnings, "%s", cli_build_reason(b));
}
