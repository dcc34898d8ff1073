/* The operators of expressions. */
#include <math.h>

#include "client/cli/formats/rules/value.h"

static bool are_equal(cli_value a, cli_value b) {
    if (a.kind != b.kind)
        return false;
    if (a.kind == CLI_STRING)
        return strcmp(a.text, b.text) == 0;
    return a.kind == CLI_COLLECTION ? a.json == b.json
                                    : a.number == b.number && a.extent == b.extent;
}

static bool is_in(cli_scope *scope, cli_value wanted, const cli_expression *where) {
    if (where->op == CLI_OP_LIST) {
        const cli_expression *item = where->first;
        while (item && !are_equal(wanted, cli_evaluate(scope, item)))
            item = item->next;
        return item;
    }
    cli_value list = cli_evaluate(scope, where);
    if (list.kind == CLI_STRING && wanted.kind == CLI_STRING)
        return strstr(list.text, wanted.text);
    if (list.kind != CLI_NULL && !json_is_array(list.json))
        cli_scope_reject(scope, list, "must be a list");
    for (size_t i = 0; i < json_array_size(list.json) && cli_scope_step(scope); i++) {
        cli_value item = cli_json_value(json_array_get(list.json, i), NULL);
        if (item.kind != wanted.kind)
            cli_scope_reject(scope, list, "has an item of the wrong kind");
        if (are_equal(wanted, item))
            return true;
    }
    return false;
}

/* Every key and item of null is null, so that a part of a config may be absent. */
static cli_value item_of(cli_scope *scope, cli_value whole, cli_value index) {
    if (index.kind == CLI_STRING) {
        if (whole.kind != CLI_NULL && !json_is_object(whole.json) && !json_is_false(whole.json))
            return cli_scope_reject(scope, whole, "must be an object");
        return cli_json_value(json_object_get(whole.json, index.text), index.text);
    }
    size_t at = cli_as_size(scope, index, 0);
    if (whole.kind == CLI_NULL)
        return whole;
    if (whole.kind == CLI_STRING && at < strnlen(whole.text, at + 1))
        return cli_text_value(cli_arena_printf(scope->arena, "%c", whole.text[at]));
    if (at < json_array_size(whole.json))
        return cli_json_value(json_array_get(whole.json, at), whole.key);
    return cli_scope_reject(scope, whole,
                            cli_arena_printf(scope->arena, "must have at least %zu items", at + 1));
}

static cli_value combine_extents(cli_scope *scope, cli_operator op, cli_value left,
                                 cli_value right) {
    cli_extent result = cli_as_extent(scope, left);
    if (op == CLI_OP_DIVIDE) {
        cli_extent_divide(&result, cli_as_size(scope, right, 1));
        return cli_extent_value(scope, result);
    }
    cli_extent more = cli_as_extent(scope, right);
    if (!cli_extent_fuse(&result, &more))
        return cli_scope_fail(scope, "+ fuses up to %d extents, which must be cut alike",
                              CLI_MAX_SECTIONS);
    return cli_extent_value(scope, result);
}

static cli_value calculate(cli_scope *scope, cli_operator op, cli_value left, cli_value right) {
    bool extents = left.kind == CLI_EXTENT || right.kind == CLI_EXTENT;
    if (extents && (op == CLI_OP_ADD || op == CLI_OP_DIVIDE))
        return combine_extents(scope, op, left, right);
    if (extents && (op == CLI_OP_MULTIPLY || op == CLI_OP_SUBTRACT))
        return cli_scope_fail(scope, "* and - would lose an extent's cut; use them inside tp()");
    double a = cli_as_number(scope, left), b = cli_as_number(scope, right);
    if (b == 0 && (op == CLI_OP_DIVIDE || op == CLI_OP_REMAINDER))
        return cli_scope_reject(scope, right, "cannot be a divisor");
    switch (op) {
    case CLI_OP_LESS:
        return cli_boolean_value(a < b);
    case CLI_OP_AT_MOST:
        return cli_boolean_value(a <= b);
    case CLI_OP_MORE:
        return cli_boolean_value(a > b);
    case CLI_OP_AT_LEAST:
        return cli_boolean_value(a >= b);
    case CLI_OP_ADD:
        return cli_number_value(a + b);
    case CLI_OP_SUBTRACT:
        return cli_number_value(a - b);
    case CLI_OP_MULTIPLY:
        return cli_number_value(a * b);
    case CLI_OP_DIVIDE:
        return cli_number_value(a / b);
    default:
        return cli_number_value(fmod(a, b));
    }
}

/* These work out their later operands only if they need them. */
static cli_value operate(cli_scope *scope, cli_operator op, cli_value left,
                         const cli_expression *right) {
    switch (op) {
    case CLI_OP_CHOOSE:
        return cli_evaluate(scope, cli_as_truth(scope, left) ? right : right->next);
    case CLI_OP_OR:
    case CLI_OP_AND:
        if (cli_as_truth(scope, left) != (op == CLI_OP_OR))
            left = cli_evaluate(scope, right);
        return cli_boolean_value(cli_as_truth(scope, left));
    case CLI_OP_NOT:
        return cli_boolean_value(!cli_as_truth(scope, left));
    case CLI_OP_OTHERWISE:
        return left.kind == CLI_NULL ? cli_evaluate(scope, right) : left;
    case CLI_OP_IN:
        return cli_boolean_value(is_in(scope, left, right));
    case CLI_OP_EQUAL:
    case CLI_OP_UNEQUAL:
        return cli_boolean_value(are_equal(left, cli_evaluate(scope, right)) ==
                                 (op == CLI_OP_EQUAL));
    case CLI_OP_INDEX:
        return item_of(scope, left, cli_evaluate(scope, right));
    default:
        return calculate(scope, op, left, cli_evaluate(scope, right));
    }
}

static cli_value evaluate(cli_scope *scope, const cli_expression *e) {
    switch (e->op) {
    case CLI_OP_NUMBER:
        return cli_number_value(e->number);
    case CLI_OP_TEXT:
        return cli_text_value(cli_scope_fill(scope, e->text, false));
    case CLI_OP_NAME:
        return cli_scope_find(scope, e->text);
    case CLI_OP_CALL:
        return cli_call_function(scope, e);
    case CLI_OP_LIST:
        return cli_scope_fail(scope, "a list may stand only as a shape, or after `in`");
    default:
        return operate(scope, e->op, cli_evaluate(scope, e->first), e->first->next);
    }
}

cli_value cli_evaluate(cli_scope *scope, const cli_expression *expression) {
    if (!expression || !cli_scope_step(scope))
        return (cli_value){0};
    if (scope->depth >= CLI_MAX_NESTING)
        return cli_scope_fail(scope, "a value is nested more than %d deep", CLI_MAX_NESTING);
    scope->depth++;
    cli_value value = evaluate(scope, expression);
    scope->depth--;
    return scope->failed ? (cli_value){0} : value;
}
