/* Typed reads of a config's keys. Each failure quotes the value and names its line. */
#pragma once

#include <jansson.h>

#include "client/cli/framework/context.h"

typedef struct {
    cli_context *cli;
    const char *text; /* the file, for line numbers */
    json_t *object;   /* parsed with JSON_DECODE_INT_AS_REAL */
} cli_keys;

#define CLI_MAX_SIZE ((1 << 24) - 1)

/* The value of `key`; NULL if it is absent or null. */
json_t *cli_key(const cli_keys *keys, const char *key);

/* Fails with "line 7: KEY, which is VALUE," and then the formatted text. */
bool cli_key_fail(const cli_keys *keys, const char *key, const char *format, ...) TOPO_PRINTF(3, 4);

/* Whether `value` is a whole number from 0 to CLI_MAX_SIZE, in quotes or not. */
bool cli_json_size(const json_t *value, uint64_t *out);

/* A size of at least 1 that must be given. */
TOPO_MUST_USE bool cli_key_size(const cli_keys *keys, const char *key, uint64_t *out);

/* A size of at least `least`. If it is absent or null, `*out` stays as it is. */
TOPO_MUST_USE bool cli_key_optional(const cli_keys *keys, const char *key, uint64_t least,
                                    uint64_t *out);

/* Adds `bits` to `*out` if the key is true. */
TOPO_MUST_USE bool cli_key_flag(const cli_keys *keys, const char *key, unsigned bits,
                                unsigned *out);
