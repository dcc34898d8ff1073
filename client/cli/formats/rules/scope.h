/* The values of rules, and the names that lead to them.
 *
 * A name is the first of: a binding, such as `layer`; its last `let`; a key of the config; its last
 * `default`; null. Definitions are worked out when they are first needed, so a file can change a
 * name that the files which it uses rely on.
 *
 * The first error stands, and after it every value is null, so callers need check only at the end.
 */
#pragma once

#include <jansson.h>

#include "client/cli/formats/rules/extent.h"
#include "client/cli/formats/rules/syntax.h"

#define CLI_MAX_SIZE ((1u << 31) - 1)
#define CLI_MAX_NESTING 256 /* of expressions and the definitions that they need */

typedef enum {
    CLI_NULL,
    CLI_BOOLEAN,
    CLI_NUMERIC,
    CLI_STRING,
    CLI_COLLECTION, /* a list or an object of the config */
    CLI_EXTENT,
} cli_value_kind;

typedef struct {
    cli_value_kind kind;
    double number; /* also of a boolean */
    const char *text;
    const cli_extent *extent;
    const json_t *json; /* what it was read from, if anything */
    const char *key;    /* its name there, even if that is absent */
} cli_value;

typedef struct {
    const char *name;
    cli_value value;
} cli_binding;

typedef struct cli_scope cli_scope;

/* What the language leaves to its user. */
typedef struct {
    /* Whether the config has `key`, if only as null. */
    const json_t *(*key)(cli_scope *scope, const char *key);
    /* "config.json: line 5: hidden_size, which is -1," for a value that has a key. */
    const char *(*describe)(cli_scope *scope, cli_value value);
    cli_value (*stored)(cli_scope *scope, const char *name);
    cli_value (*listed)(cli_scope *scope, const json_t *collection);
} cli_scope_host;

struct cli_scope {
    const cli_scope_host *host;
    topo_arena *arena; /* for values */
    topo_error *error;
    bool failed;
    const cli_statement *statement; /* the one to blame */

    topo_map lets, defaults;
    cli_binding bindings[8];
    size_t binding_count;
    uint64_t generation; /* of the bindings */
    bool varies;         /* the value being worked out has read one */
    const struct cli_definition *defining;
    unsigned depth;
    uint64_t steps;
    size_t used_before; /* of the arena */
};

void cli_scope_init(cli_scope *scope, const cli_reader *reader, const cli_scope_host *host);
void cli_scope_fini(cli_scope *scope);

/* Takes in a `let` or a `default`. */
void cli_scope_define(cli_scope *scope, const cli_statement *statement);
void cli_scope_constant(cli_scope *scope, const char *name, cli_value value);

/* Bindings are a stack: unbinding keeps the first `count`. */
void cli_scope_bind(cli_scope *scope, const char *name, cli_value value);
void cli_scope_unbind(cli_scope *scope, size_t count);

cli_value cli_scope_find(cli_scope *scope, const char *name);

/* Counts a step, and returns false after an error or once the rules have taken too many. */
bool cli_scope_step(cli_scope *scope);

/* Both return null. The second goes on from what `value` is: "must be a number". */
cli_value cli_scope_fail(cli_scope *scope, const char *format, ...) TOPO_PRINTF(2, 3);
cli_value cli_scope_reject(cli_scope *scope, cli_value value, const char *complaint);

/* `text` with each {name} filled in. {layer}, {expert} and {block} stay unless `numbered`, and
 * then {expert} is the first. */
const char *cli_scope_fill(cli_scope *scope, const char *text, bool numbered);

/* NULL is null. */
cli_value cli_evaluate(cli_scope *scope, const cli_expression *expression);

/* For evaluate.c. */
cli_value cli_call_function(cli_scope *scope, const cli_expression *call);
