/* Sets of ranks of the old revision, in which a reshard looks for a holder, nearest first:
 *
 *   the device itself, its host, its leaf switch, its spine, ..., the whole job
 *
 * All but the first leave out the ranks of replaced hosts.
 */
#pragma once

#include "topology/job.h"

#define TOPO_NO_RANK UINT32_MAX

typedef struct {
    uint32_t first;
    uint32_t end;
} topo_rank_range;

typedef struct {
    topo_rank_range *ranges; /* ascending, and apart */
    uint32_t count;
} topo_scope;

/* The ranks of `from` on the hosts that either of the two later revisions (or NULL) has replaced.
 */
TOPO_MUST_USE bool topo_scope_lost(topo_scope *lost, const topo_job *from,
                                   const topo_job *const later[2], topo_arena *arena);

/* All other ranks. */
TOPO_MUST_USE bool topo_scope_live(topo_scope *live, const topo_job *from, const topo_scope *lost,
                                   topo_arena *arena);

/* The scopes between a device and the whole job: its host, and each level of its location. */
typedef struct {
    topo_scope scopes[1 + TOPO_MAX_LOCATION];
    uint32_t count;
} topo_surroundings;

/* The surroundings in `from` of the device that has `rank` in `to`. */
TOPO_MUST_USE bool topo_scope_around(topo_surroundings *out, const topo_job *from,
                                     const topo_job *to, uint32_t rank, const topo_scope *lost,
                                     topo_arena *arena);

/* The rank in `from` of the device that has `rank` in `to`. TOPO_NO_RANK if it had none, or if its
 * host was lost in between. */
uint32_t topo_rank_before(const topo_job *from, const topo_job *to, uint32_t rank);

/* The first range that ends after `rank`; one past the last if none does. */
const topo_rank_range *topo_scope_from(const topo_scope *scope, uint32_t rank);
