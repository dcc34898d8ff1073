/* A Hugging Face config.json, and the quantisation that it or hf_quant_config.json declares. Which
 * keys matter is for the rules to say; one that they do not read may hold anything. */
#pragma once

#include <jansson.h>

#include "client/cli/formats/reader.h"

typedef struct {
    const char *path;
    const char *text; /* NULL if there is no such file */
    json_t *object;
} cli_config_file;

typedef struct {
    cli_config_file main, beside;  /* the latter is hf_quant_config.json */
    const char *type, *class_name; /* either may be NULL */
    const char *dtype;             /* as safetensors spells it; NULL if not given */
    const json_t *quantisation;    /* NULL if there is none */
    const char *method;
} cli_config;

/* Parses the files, whose paths and texts are set. Call fini whatever the result. */
TOPO_MUST_USE bool cli_config_parse(const cli_reader *reader, cli_config *config);
void cli_config_fini(cli_config *config);

/* The key of the language model, which may be nested in text_config. NULL if it is absent. */
const json_t *cli_config_key(const cli_config *config, const char *key);

/* "config.json: line 7: KEY, which is VALUE,", for the start of a complaint. */
const char *cli_config_describe(const cli_config *config, topo_arena *arena, const char *key,
                                const json_t *value);

/* "BF16" for torch's "bfloat16", and so on for the other wide floats; otherwise NULL. */
const char *cli_torch_dtype(const char *name);
