/* The part of a tensor that one rank holds.
 *
 * Each dimension is a list of runs, and the shard's boxes are all their combinations:
 *
 *   sections 4 2 2, 2 parts      global   q q q q k k v v
 *   part 1 has three runs        local        0 1   2   3
 */
#pragma once

#include "topology/tensor.h"

typedef struct {
    uint64_t offset; /* in the tensor */
    uint64_t length;
    uint64_t local; /* in the shard */
} topo_run;

typedef struct {
    uint64_t length; /* of the buffer, padding included */
    uint32_t run_count;
    const topo_run *runs; /* ascending, not empty, neighbours merged */
} topo_extent;

typedef struct {
    topo_extent dims[TOPO_MAX_DIMS];
    uint32_t dim_count;
    uint32_t box_count;
} topo_shard;

/* The shard of a rank that holds `tensor`; it is the same for all of a template's instances. The
 * runs go to `runs`, which has room for tensor->max_runs. With NULL, only the lengths are of use.
 */
void topo_shard_of(const topo_tensor *tensor, uint32_t rank, topo_run *runs, topo_shard *out);

/* The elements of a shard with its runs, without padding. */
uint64_t topo_shard_elements(const topo_shard *shard);

/* The elements that two shards of one shape have in common. */
uint64_t topo_shard_overlap(const topo_shard *a, const topo_shard *b);

/* How much part `index` of a cut gets of its first `section_count` sections. */
uint64_t topo_sections_length(const topo_cut *cut, uint32_t index, uint32_t section_count);
