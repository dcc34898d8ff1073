/* How much of a model there is, and how much of it a rank holds. Templates are counted, not
 * expanded. A figure past 64 bits is UINT64_MAX. */
#pragma once

#include <stdint.h>

#include "topology/job.h"

typedef struct {
    uint64_t tensors; /* with templates expanded */
    uint64_t parameters;
    uint64_t expert_parameters; /* those of them that are in routed experts */
    uint64_t bytes;             /* as served; a tensor without a dtype has none */
} topo_weights;

/* The whole model: each element once, and no padding. */
topo_weights topo_weights_total(const topo_job *job);

/* The buffers that `rank` allocates, padding included. */
topo_weights topo_weights_of_rank(const topo_job *job, uint32_t rank);

/* The rank of a pipeline stage that has the most bytes; the lowest of them if several do. There are
 * job->layout.kinds[TOPO_KIND_PIPELINE].size stages. */
uint32_t topo_weights_heaviest(const topo_job *job, uint32_t stage);
