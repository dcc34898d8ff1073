#include "client/cli/formats/rules/value.h"

#include <inttypes.h>

#include "base/text.h"

cli_value cli_extent_value(cli_scope *scope, cli_extent extent) {
    return (cli_value){CLI_EXTENT,
                       .extent = cli_need(topo_arena_copy(scope->arena, &extent, sizeof extent))};
}

cli_value cli_json_value(const json_t *json, const char *key) {
    cli_value value = {0};
    if (json_is_boolean(json))
        value = cli_boolean_value(json_is_true(json));
    else if (json_is_number(json))
        value = cli_number_value(json_number_value(json));
    else if (json_is_string(json))
        value = cli_text_value(json_string_value(json));
    else if (json_is_array(json) || json_is_object(json))
        value.kind = CLI_COLLECTION;
    value.json = json;
    value.key = key;
    return value;
}

bool cli_as_truth(cli_scope *scope, cli_value value) {
    if (value.kind == CLI_STRING)
        cli_scope_reject(scope, value, "must be true or false, without quotes");
    if (value.kind == CLI_COLLECTION)
        return json_array_size(value.json) || json_object_size(value.json);
    return value.kind == CLI_EXTENT || value.number != 0;
}

static bool is_number(cli_value *value) {
    uint64_t quoted;
    if (value->kind != CLI_STRING)
        return value->kind == CLI_NUMERIC;
    if (!topo_parse_u64(value->text, strlen(value->text), &quoted))
        return false;
    value->number = (double)quoted;
    return true;
}

double cli_as_number(cli_scope *scope, cli_value value) {
    if (value.kind == CLI_EXTENT)
        return (double)cli_extent_length(value.extent);
    if (is_number(&value))
        return value.number;
    cli_scope_reject(scope, value, "must be a number");
    return 1;
}

uint32_t cli_as_size(cli_scope *scope, cli_value value, uint32_t least) {
    if (value.kind == CLI_NULL && !least)
        return 0;
    if (value.kind == CLI_EXTENT)
        value = cli_number_value(cli_as_number(scope, value));
    if (is_number(&value) && value.number >= least && value.number <= CLI_MAX_SIZE &&
        value.number == (uint32_t)value.number)
        return (uint32_t)value.number;
    cli_scope_reject(scope, value,
                     cli_arena_printf(scope->arena, "must be a whole number from %u to %u", least,
                                      CLI_MAX_SIZE));
    return least;
}

const char *cli_as_text(cli_scope *scope, cli_value value) {
    if (value.kind == CLI_STRING)
        return value.text;
    cli_scope_reject(scope, value, "must be a text in quotes");
    return "";
}

cli_extent cli_as_extent(cli_scope *scope, cli_value value) {
    return value.kind == CLI_EXTENT ? *value.extent
                                    : cli_extent_of(NULL, cli_as_size(scope, value, 1), 1);
}

const char *cli_value_show(cli_scope *scope, cli_value value) {
    switch (value.kind) {
    case CLI_NULL:
        return "null";
    case CLI_BOOLEAN:
        return value.number != 0 ? "true" : "false";
    case CLI_STRING:
        return cli_arena_printf(scope->arena, "\"%.100s\"", value.text);
    case CLI_COLLECTION:
        return json_is_array(value.json) ? "a list" : "an object";
    default:
        return cli_arena_printf(scope->arena, "%.15g", cli_as_number(scope, value));
    }
}
