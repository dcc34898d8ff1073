/* The functions of expressions. */
#include <ctype.h>
#include <math.h>

#include "client/cli/formats/rules/value.h"
#include "cmdline/nearest.h"

typedef struct {
    cli_scope *scope;
    const char *name;
    cli_value first, second;
    size_t count;
} call;

/* ---- Extents ---- */

static cli_value over_axis(const call *c) {
    uint32_t size = c->count > 1 ? cli_as_size(c->scope, c->second, 1) : 1;
    cli_extent extent = cli_extent_of(c->name, cli_as_size(c->scope, c->first, 1), size);
    if (strcmp(c->name, "ep") == 0)
        extent.rule = TOPOD__V1__SPLIT_RULE__SPLIT_RULE_BALANCED;
    return cli_extent_value(c->scope, extent);
}

static void repeat(cli_extent *extent, uint32_t unused) {
    (void)unused;
    for (size_t i = 0; i < extent->section_count; i++)
        extent->sections[i].repeats = true;
}

static void make_uneven(cli_extent *extent, uint32_t unused) {
    (void)unused;
    extent->rule = TOPOD__V1__SPLIT_RULE__SPLIT_RULE_CEIL;
}

static void make_whole(cli_extent *extent, uint32_t unused) {
    (void)unused;
    *extent = cli_extent_of(NULL, cli_extent_length(extent), 1);
}

static void follow_sequence(cli_extent *extent, uint32_t unused) {
    (void)unused;
    extent->whole_if_sequence_parallel = true;
}

static void align(cli_extent *extent, uint32_t block) {
    cli_extent_align(extent, block);
}

static void group(cli_extent *extent, uint32_t groups) {
    extent->groups = groups;
}

static void pad(cli_extent *extent, uint32_t multiple) {
    extent->pad_to = multiple;
}

static void pad_parts(cli_extent *extent, uint32_t multiple) {
    extent->pad_parts_to = multiple;
}

/* ---- The rest ---- */

static cli_value size_of(const call *c) {
    cli_value size = c->first;
    size.number = cli_as_size(c->scope, c->first, 1);
    size.kind = CLI_NUMERIC;
    return size;
}

static cli_value floor_of(const call *c) {
    return cli_number_value(floor(cli_as_number(c->scope, c->first)));
}

static cli_value length_of(const call *c) {
    if (c->first.kind == CLI_STRING)
        return cli_number_value((double)strlen(c->first.text));
    if (c->first.kind != CLI_NULL && !json_is_array(c->first.json))
        return cli_scope_reject(c->scope, c->first, "must be a list");
    return cli_number_value((double)json_array_size(c->first.json));
}

static cli_value lower_case(const call *c) {
    if (c->first.kind == CLI_NULL)
        return c->first;
    cli_value lower = c->first;
    char *text = cli_arena_printf(c->scope->arena, "%s", cli_as_text(c->scope, c->first));
    for (char *at = text; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    lower.text = text;
    return lower;
}

static cli_value is_cut(const call *c) {
    return cli_boolean_value(cli_as_extent(c->scope, c->first).axis);
}

static cli_value stored(const call *c) {
    const char *name = cli_scope_fill(c->scope, cli_as_text(c->scope, c->first), true);
    return c->scope->host->stored(c->scope, name);
}

static cli_value listed(const call *c) {
    if (c->first.kind == CLI_NULL)
        return c->first;
    if (c->first.kind != CLI_COLLECTION)
        return cli_scope_reject(c->scope, c->first, "must be a list of module names");
    return c->scope->host->listed(c->scope, c->first.json);
}

typedef struct {
    const char *name;
    size_t least, most; /* arguments */
    /* Either this, or a change to the extent that is its first argument. */
    cli_value (*run)(const call *);
    void (*change)(cli_extent *, uint32_t);
} function;

static const function FUNCTIONS[] = {
    {"tp", 1, 2, over_axis},
    {"etp", 1, 2, over_axis},
    {"ep", 1, 1, over_axis},
    {"repeated", 1, 1, NULL, repeat},
    {"uneven", 1, 1, NULL, make_uneven},
    {"whole", 1, 1, NULL, make_whole},
    {"whole_if_sequence_parallel", 1, 1, NULL, follow_sequence},
    {"aligned", 2, 2, NULL, align},
    {"grouped", 2, 2, NULL, group},
    {"padded", 2, 2, NULL, pad},
    {"padded_parts", 2, 2, NULL, pad_parts},
    {"is_cut", 1, 1, is_cut},
    {"size", 1, 1, size_of},
    {"floor", 1, 1, floor_of},
    {"length", 1, 1, length_of},
    {"lower", 1, 1, lower_case},
    {"stored", 1, 1, stored},
    {"listed", 1, 1, listed},
};

static cli_value run(cli_scope *scope, const function *f, const cli_expression *first) {
    call c = {scope, f->name};
    for (const cli_expression *argument = first; argument; argument = argument->next)
        c.count++;
    if (!first || c.count < f->least || c.count > f->most)
        return cli_scope_fail(scope, "%s() takes %s", f->name,
                              f->most == 1    ? "one value"
                              : f->least == 2 ? "two values"
                                              : "one value or two");
    c.first = cli_evaluate(scope, first);
    c.second = cli_evaluate(scope, first->next);
    if (f->run)
        return f->run(&c);
    cli_extent extent = cli_as_extent(scope, c.first);
    f->change(&extent, c.count > 1 ? cli_as_size(scope, c.second, 1) : 1);
    return cli_extent_value(scope, extent);
}

cli_value cli_call_function(cli_scope *scope, const cli_expression *call_of) {
    for (const function *f = FUNCTIONS; f < FUNCTIONS + TOPO_COUNT(FUNCTIONS); f++)
        if (strcmp(call_of->text, f->name) == 0)
            return run(scope, f, call_of->first);
    cli_nearest nearest = {.typed = call_of->text};
    for (size_t i = 0; i < TOPO_COUNT(FUNCTIONS); i++)
        cli_nearest_offer(&nearest, FUNCTIONS[i].name);
    return cli_scope_fail(scope, "there is no function %.40s(); the nearest is %s()", call_of->text,
                          nearest.name);
}
