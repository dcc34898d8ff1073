/* Making values, and taking them as what a rule needs. One of another kind fails the scope, naming
 * the key that it came from, and gives something harmless. */
#pragma once

#include "client/cli/formats/rules/scope.h"

static inline cli_value cli_boolean_value(bool truth) {
    return (cli_value){CLI_BOOLEAN, truth};
}

static inline cli_value cli_number_value(double number) {
    return (cli_value){CLI_NUMERIC, number};
}

static inline cli_value cli_text_value(const char *text) {
    return (cli_value){CLI_STRING, .text = text};
}

cli_value cli_extent_value(cli_scope *scope, cli_extent extent);

/* `json` and `key` may be NULL. */
cli_value cli_json_value(const json_t *json, const char *key);

/* Null, 0 and an empty list are false. */
bool cli_as_truth(cli_scope *scope, cli_value value);

/* A config may have a whole number in quotes. */
double cli_as_number(cli_scope *scope, cli_value value);

/* A whole number from `least` to CLI_MAX_SIZE. Where `least` is 0, so is null. */
uint32_t cli_as_size(cli_scope *scope, cli_value value, uint32_t least);

const char *cli_as_text(cli_scope *scope, cli_value value);

/* A size is an extent that is never cut. */
cli_extent cli_as_extent(cli_scope *scope, cli_value value);

/* For messages. */
const char *cli_value_show(cli_scope *scope, cli_value value);
