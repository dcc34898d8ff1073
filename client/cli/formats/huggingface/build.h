/* A model while its rules are carried out. Private to this folder.
 *
 * A statement is carried out once for each layer, and layers with equal results share one message.
 * So the rules need not say what is a template, and the spec stays small.
 */
#pragma once

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "client/cli/formats/huggingface/config.h"
#include "client/cli/formats/huggingface/module_lists.h"
#include "client/cli/formats/rules/book.h"
#include "client/cli/formats/rules/value.h"
#include "client/cli/support/warnings.h"
#include "topod/v1/tensor.pb-c.h"

typedef struct {
    cli_scope scope; /* first, so that its host finds the rest */
    const cli_reader *reader;
    const cli_config *config;
    const cli_checkpoint *checkpoint;
    cli_warnings *warnings;
    const cli_rule *family; /* the architecture's rules */
    const cli_rule *method; /* the quantisation's, for each linear layer */
    const char *stored_dtype, *served_dtype;
    bool megatron;
    Topod__V1__Model *model;

    const char *module_names[2]; /* of the linear layer at hand, and of what vLLM fuses it into */
    cli_module_lists lists;
    json_t *headers;  /* what stored() has given out */
    topo_map merged;  /* messages, by their encoding without layers */
    topo_map made;    /* the statement that made each tensor, by its name in a layer */
    topo_map fusions; /* the first part of each fused module, by its name in a layer */
    topo_map claimed; /* the stored tensors that the rules have called for */
    topo_map warned;  /* statements */
} cli_build;

/* Adds room for an item to an array in the arena, and gives its address. */
#define CLI_BUILD_ADD(b, array, count)                                                             \
    ((array) = cli_build_grow(b, array, count, sizeof *(array)), &(array)[(count)++])
void *cli_build_grow(cli_build *b, void *array, size_t count, size_t size);

/* The first message that was equal to `message` and had the same `origin`, which may be NULL. */
void *cli_build_merge(cli_build *b, ProtobufCMessage *message, const cli_statement *origin);

/* Adds `value` under `key` unless that is there, and returns what was there, or NULL. */
const void *cli_build_note(topo_map *map, const void *key, size_t size, const void *value);

/* The value of a clause of the statement at hand; null if it has none. */
cli_value cli_build_clause(cli_build *b, cli_clause clause);

/* Its `because`, with numbers in place of placeholders. */
const char *cli_build_reason(cli_build *b);

/* Its `type`, or NULL. */
const char *cli_build_dtype(cli_build *b);

/* A failure that is the config's or the checkpoint's, and so blames no rule. */
void cli_build_refuse(cli_build *b, const char *format, ...) TOPO_PRINTF(2, 3);

/* conditions.c: `require`, `warn`, `limit` and `cache`, for the layer that is bound. */
void cli_build_condition(cli_build *b, const cli_rule *rule, uint32_t layer);
void cli_build_limit(cli_build *b, Topod__V1__Limit *limit);

/* tensors.c: `tensor` and `linear`, for all layers. */
void cli_build_tensors(cli_build *b, const cli_rule *rule);

/* audit.c: finds `tensor`, whose name is filled in but for {expert}, in the checkpoint. Returns one
 * of those stored; or NULL if one is missing, has another shape, or differs from the others. */
const cli_stored_tensor *cli_audit_claim(cli_build *b, const Topod__V1__TensorSpec *tensor,
                                         const char *name);

/* Warns of the unclaimed tensors that the rules skip, and fails on any other. */
void cli_audit_rest(cli_build *b);

extern const cli_scope_host cli_build_host;
