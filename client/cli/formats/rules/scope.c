#include "client/cli/formats/rules/scope.h"

#include "client/cli/formats/rules/value.h"
#include "topology/bounds.h"

#define MAX_STEPS 20000000
#define MAX_MEMORY ((size_t)256 << 20)

typedef struct cli_definition {
    const cli_statement *statement; /* NULL for a constant */
    struct cli_definition *earlier; /* what the name means inside this definition */
    cli_value value;
    bool known, busy;
    bool varies; /* then `value` holds only for this generation of the bindings */
    uint64_t generation;
} definition;

void cli_scope_init(cli_scope *scope, const cli_reader *reader, const cli_scope_host *host) {
    *scope = (cli_scope){host, reader->arena, reader->error, .used_before = reader->arena->used};
    cli_scope_constant(scope, "null", (cli_value){0});
    cli_scope_constant(scope, "true", cli_boolean_value(true));
    cli_scope_constant(scope, "false", cli_boolean_value(false));
}

void cli_scope_fini(cli_scope *scope) {
    topo_map_fini(&scope->lets);
    topo_map_fini(&scope->defaults);
}

static definition *add(cli_scope *scope, topo_map *map, const char *name) {
    definition *made = CLI_ARENA_NEW(scope->arena, definition, 1);
    made->earlier = topo_map_gets(map, name);
    if (!topo_map_puts(map, name, made))
        cli_need(NULL);
    return made;
}

void cli_scope_define(cli_scope *scope, const cli_statement *statement) {
    topo_map *map = statement->verb == CLI_VERB_LET ? &scope->lets : &scope->defaults;
    add(scope, map, statement->word)->statement = statement;
}

void cli_scope_constant(cli_scope *scope, const char *name, cli_value value) {
    definition *made = add(scope, &scope->lets, name);
    made->value = value;
    made->known = true;
}

void cli_scope_bind(cli_scope *scope, const char *name, cli_value value) {
    scope->bindings[scope->binding_count++] = (cli_binding){name, value};
    scope->generation++;
}

void cli_scope_unbind(cli_scope *scope, size_t count) {
    scope->binding_count = count;
    scope->generation++;
}

cli_value cli_scope_fail(cli_scope *scope, const char *format, ...) {
    if (scope->failed)
        return (cli_value){0};
    va_list args;
    va_start(args, format);
    topo_error_setv(scope->error, TOPO_INVALID_ARGUMENT, format, args);
    va_end(args);
    if (scope->statement)
        topo_error_prefix(scope->error, "%s: line %u", scope->statement->path,
                          scope->statement->line);
    scope->failed = true;
    return (cli_value){0};
}

cli_value cli_scope_reject(cli_scope *scope, cli_value value, const char *complaint) {
    const cli_statement *rule = scope->statement;
    if (scope->failed || !value.key || !rule)
        return cli_scope_fail(scope, "%.200s %s",
                              value.key ? value.key : cli_value_show(scope, value), complaint);
    topo_error_set(scope->error, TOPO_INVALID_ARGUMENT, "%s %s (for %s, line %u)",
                   scope->host->describe(scope, value),
                   value.kind == CLI_NULL ? "must be given" : complaint, rule->path, rule->line);
    scope->failed = true;
    return (cli_value){0};
}

bool cli_scope_step(cli_scope *scope) {
    if (++scope->steps > MAX_STEPS || scope->arena->used - scope->used_before > MAX_MEMORY)
        cli_scope_fail(scope, "with this config, the rules take more than %d steps or %zu MiB",
                       MAX_STEPS, MAX_MEMORY >> 20);
    return !scope->failed;
}

static cli_value value_of(cli_scope *scope, definition *d) {
    if (d->busy) {
        scope->statement = d->statement;
        return cli_scope_fail(scope, "%s is defined in terms of itself", d->statement->word);
    }
    if (!d->known || (d->varies && d->generation != scope->generation)) {
        const cli_statement *statement = scope->statement;
        const definition *defining = scope->defining;
        bool varies = scope->varies;
        scope->statement = d->statement;
        scope->defining = d;
        scope->varies = false;
        d->busy = true;
        cli_value value = cli_evaluate(scope, d->statement->value);
        *d = (definition){d->statement,
                          d->earlier,
                          value,
                          .known = true,
                          .varies = scope->varies,
                          .generation = scope->generation};
        scope->statement = statement;
        scope->defining = defining;
        scope->varies = varies;
    }
    scope->varies |= d->varies;
    return d->value;
}

static const cli_value *find_binding(cli_scope *scope, const char *name) {
    for (size_t i = 0; i < scope->binding_count; i++) {
        if (strcmp(scope->bindings[i].name, name) == 0) {
            scope->varies = true;
            return &scope->bindings[i].value;
        }
    }
    return NULL;
}

static bool is_placeholder(const char *name) {
    return strcmp(name, "layer") == 0 || strcmp(name, "expert") == 0 || strcmp(name, "block") == 0;
}

/* These are never taken for anything else, so a value that does not vary can be kept. */
static bool is_for_binding(const char *name) {
    static const char *const names[] = {"module", "outputs", "inputs",
                                        "biased", "spared",  "routed"};
    for (size_t i = 0; i < TOPO_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return is_placeholder(name);
}

cli_value cli_scope_find(cli_scope *scope, const char *name) {
    const cli_value *bound = find_binding(scope, name);
    if (bound)
        return *bound;
    if (is_for_binding(name))
        return cli_scope_fail(scope, "`%s` has no value in this statement", name);
    const definition *own = scope->defining;
    bool itself =
        own && own->statement->verb == CLI_VERB_LET && !strcmp(own->statement->word, name);
    definition *let = itself ? own->earlier : topo_map_gets(&scope->lets, name);
    if (let)
        return value_of(scope, let);
    const json_t *json = scope->host->key(scope, name);
    definition *fallback = json ? NULL : topo_map_gets(&scope->defaults, name);
    return fallback ? value_of(scope, fallback) : cli_json_value(json, name);
}

static const char *fill_one(cli_scope *scope, const char *name, bool numbered) {
    if (is_placeholder(name) && !numbered)
        return cli_arena_printf(scope->arena, "{%s}", name);
    if (strcmp(name, "expert") == 0)
        return "0";
    cli_value value = cli_scope_find(scope, name);
    if (value.kind == CLI_NULL && !numbered)
        cli_scope_reject(scope, value, "cannot be part of a name");
    /* A text that `let` has made may still have placeholders. */
    if (value.kind == CLI_STRING && !value.json && numbered)
        return cli_scope_fill(scope, value.text, true);
    return value.kind == CLI_STRING ? value.text : cli_value_show(scope, value);
}

const char *cli_scope_fill(cli_scope *scope, const char *text, bool numbered) {
    if (!strchr(text, '{'))
        return text;
    topo_buf out = {0};
    if (++scope->depth > CLI_MAX_NESTING)
        cli_scope_fail(scope, "a text is made of itself");
    for (const char *at = text; *at && cli_scope_step(scope);) {
        size_t length = strcspn(at, *at == '{' ? "}" : "{");
        if (*at == '{' && at[length]) {
            const char *name = cli_need(topo_arena_copy(scope->arena, at + 1, length++ - 1));
            topo_buf_puts(&out, fill_one(scope, name, numbered));
        } else {
            topo_buf_append(&out, at, length);
        }
        at += length;
        if (out.size > TOPO_MAX_NAME)
            cli_scope_fail(scope, "a text has more than %u bytes", TOPO_MAX_NAME);
    }
    scope->depth--;
    return cli_arena_keep(scope->arena, &out);
}
