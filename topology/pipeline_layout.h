/* Megatron's layout strings, which say what each chunk of a pipeline holds.
 *
 *   Et*2|(t|)*2mL    unrolls to    Ett|t|t|mL    four chunks, of 2, 1, 1 and 0 layers
 *
 * E is the embedding, t a layer, m a multi-token prediction layer and L the loss.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "topology/report.h"

typedef struct {
    uint32_t chunks;
    const uint32_t *starts;    /* the first layer of each chunk, and then the count of all */
    uint32_t prediction_chunk; /* the one that has the m's; UINT32_MAX if none has */
} topo_pipeline_layout;

/* False if `text` is not one that Megatron takes, and the report says why. `out` points into
 * `arena`. */
TOPO_MUST_USE bool topo_pipeline_layout_parse(const char *text, topo_pipeline_layout *out,
                                              topo_arena *arena, topo_report *report);
