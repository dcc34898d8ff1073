/* --model: a config becomes a Model by the rules of its architecture and its quantisation, and is
 * held against the checkpoint.
 *
 * The config decides names and shapes; the checkpoint, where there is one, decides dtypes and the
 * form in which a module is stored. The two must account for each other: a tensor that either lacks
 * is refused, unless the rules skip it. No code here knows an architecture: see families/, methods/
 * and the parts/ that they share.
 */
#pragma once

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "client/cli/formats/huggingface/config.h"
#include "client/cli/formats/rules/book.h"
#include "client/cli/support/warnings.h"
#include "topod/v1/job.pb-c.h"

typedef struct {
    const cli_rule_source *rules; /* the user's own */
    size_t rule_count;
    const char *dtype; /* that weights are served in, as torch spells it. NULL or "auto": vLLM's */
} cli_model_choices;

/* Sets all of the spec's model but how its layers and experts are dealt. */
TOPO_MUST_USE bool cli_import_model(const cli_reader *reader, const char *path,
                                    const cli_model_choices *choices, Topod__V1__JobSpec *spec,
                                    cli_warnings *warnings);

/* The same, from what has been read. */
TOPO_MUST_USE bool cli_build_model(const cli_reader *reader, const cli_config *config,
                                   const cli_checkpoint *checkpoint,
                                   const cli_model_choices *choices, Topod__V1__JobSpec *spec,
                                   cli_warnings *warnings);
