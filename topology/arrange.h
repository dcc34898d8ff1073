/* Choosing hosts, and their order, so that groups stay together. In order of importance:
 *
 *   each group of keep_together in one domain
 *   each tensor group in one host, else in one domain, else under one switch above that, and so on
 *   the same for each expert group
 *
 * Hosts that are not needed for that are left over, each in its domain. If nothing is gained, the
 * hosts keep their order.
 *
 *   tp=16, 4 devices a host      rack1   [ 4 hosts ][ 4 ][ 4 ][ 4 ]  2 left over
 *                                rack2   [ 4 hosts ][ 4 ][ 4 ][ 4 ]  2 left over
 */
#pragma once

#include "base/arena.h"
#include "topology/candidate.h"
#include "topology/locality.h"

/* Hosts in rank order, or hosts to choose from. */
typedef struct {
    topo_candidate *at;
    size_t count;
} topo_candidates;

typedef struct {
    const Topod__V1__JobSpec *spec; /* a valid one */
    const topo_layout *layout;      /* its own, or a smaller */
    /* Each of these has the groups of the one before inside its own. */
    topo_span required; /* the axes of keep_together */
    topo_span tensors;  /* and tp */
    topo_span experts;  /* and ep */
} topo_goals;

topo_goals topo_goals_of(const Topod__V1__JobSpec *spec, const topo_layout *layout);

/* How many groups are cut, for each goal in order of importance. All zeros is the best. */
typedef struct {
    uint32_t required, tensor_hosts, tensor_domains, expert_hosts, expert_domains;
} topo_score;

topo_score topo_score_of(const topo_goals *goals, const topo_placement *placement);
bool topo_score_better(const topo_score *a, const topo_score *b);

/* Chooses hosts for `rank_count` ranks, which are the whole layout or whole blocks of it. In `pool`
 * the hosts under one switch are next to each other. Each host of `out` has its ranks as `devices`,
 * but for the last, which keeps its own. `out` is empty if the pool has too few devices, and may
 * cut groups of keep_together. Returns false only without memory. */
TOPO_MUST_USE bool topo_arrange(const topo_goals *goals, topo_candidates pool, uint32_t rank_count,
                                topo_arena *arena, topo_candidates *out);

/* Appends which domains lack how many hosts, if `pool` cannot keep the groups of keep_together
 * whole: "rack2 lacks 2 hosts". Returns whether it has. `out` may be NULL. */
bool topo_arrange_shortfall(const topo_goals *goals, topo_candidates pool, topo_buf *out);
