/* Packs runs of consecutive ranks into the tree of switches, domains and hosts. Private to
 * arrange.c.
 *
 * If every node at some depth gets a multiple of a block's size, no block is cut at that depth. So
 * a node can take what its children can, rounded down; that is one pass over the hosts, and exact.
 */
#pragma once

#include "topology/arrange.h"

/* Sizes of aligned blocks of ranks to keep whole, in order of importance. Each divides the count of
 * ranks; 1 asks for nothing. */
typedef struct {
    uint32_t required;         /* in a domain */
    uint32_t tensors, experts; /* as deep in the tree as they fit */
} topo_blocks;

/* As topo_arrange. */
TOPO_MUST_USE bool topo_pack(topo_blocks blocks, topo_candidates pool, uint32_t rank_count,
                             topo_arena *arena, topo_candidates *out);
