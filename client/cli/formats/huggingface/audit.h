/* Holds a checkpoint against the tensors that its config calls for, in both directions. */
#pragma once

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "client/cli/formats/huggingface/config.h"
#include "client/cli/spec/import.h"

/* Set the first three and zero the rest. */
typedef struct {
    cli_context *cli;
    const cli_config *config;
    const cli_checkpoint *checkpoint;
    topo_map claimed; /* the stored tensors that the config has called for */
} cli_audit;

void cli_audit_fini(cli_audit *audit);

#define CLI_NAME_SIZE 128 /* holds any of the architectures' names, filled in */

/* `pattern` with {layer} and {expert} filled in. */
void cli_fill_name(const char *pattern, uint64_t layer, uint64_t expert, char out[CLI_NAME_SIZE]);

/* Finds `tensor` in `layer`, for each expert if it names them, and returns one of those stored; or
 * NULL if one is missing, has another shape, or differs from the others in its dtype. */
TOPO_MUST_USE const cli_stored_tensor *
cli_audit_claim(cli_audit *audit, const Topod__V1__TensorSpec *tensor, uint64_t layer);

/* Warns of the unclaimed tensors that loaders leave out, and fails on any other. */
TOPO_MUST_USE bool cli_audit_rest(const cli_audit *audit, cli_warnings *warnings);
