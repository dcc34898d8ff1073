/* Which TensorSpecs a rank may hold something of, so that listing its shards skips the others.
 *
 * Each is filed under its audiences: the ranks of its device_group, the stages of its `layers` or
 * `stage`, or else everybody. A rank belongs to three audiences, and its walk merges their lists.
 */
#pragma once

#include "topology/model.h"

#define TOPO_AUDIENCES_OF_A_RANK 3

typedef struct {
    uint32_t audience;
    uint32_t position; /* of a tensor in the model */
} topo_shortlist_entry;

typedef struct {
    const topo_shortlist_entry *entries; /* by audience, and then by position */
    size_t count;
} topo_shortlists;

/* For a model whose report is clean. False if out of memory. */
TOPO_MUST_USE bool topo_shortlists_init(topo_shortlists *lists, const topo_model *model,
                                        topo_arena *arena);

/* What is left of one rank's lists. */
typedef struct {
    topo_shortlists lists[TOPO_AUDIENCES_OF_A_RANK];
    size_t count; /* in all of them, at the start */
} topo_shortlist;

/* That of a rank on a stage, from the tensor at position `from` on. */
topo_shortlist topo_shortlist_of(const topo_shortlists *all, uint32_t rank, uint32_t stage,
                                 uint32_t from);

/* Takes the position of the next tensor, in the model's order. */
TOPO_MUST_USE bool topo_shortlist_next(topo_shortlist *shortlist, uint32_t *position);
