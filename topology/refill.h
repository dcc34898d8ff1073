/* Filling the gaps in a list of hosts, with as few other moves as keep groups together. Private to
 * assign*.c. A gap is an entry without a name, whose `devices` are the ranks that it stands for. */
#pragma once

#include "topology/arrange.h"

/* Gives each gap of `hosts` the nearest of `spares` that has devices enough, the largest gaps first
 * and of those the nearest pairs. `spares` is left with the rest, in another order. */
TOPO_MUST_USE bool topo_refill_nearest(topo_candidates hosts, topo_candidates *spares,
                                       topo_arena *arena);

typedef struct {
    topo_candidates hosts; /* for all ranks of the layout, in their order */
    topo_candidates spares;
    topo_score enough; /* no more hosts move once this is reached */
    bool pair;         /* the gaps were hosts, and have their locations */
    bool one_for_one;  /* nothing is done unless each gap has a spare that is large enough */
    bool keep_order;   /* all hosts move only where nothing else serves */
    bool only_gaps;    /* no host moves at all */
} topo_refill_request;

/* Tries the nearest spares; then new hosts for the groups that those would cut; then a new order
 * for all. `out` is empty if none of them meets keep_together. False only without memory. */
TOPO_MUST_USE bool topo_refill(const topo_goals *goals, const topo_refill_request *request,
                               topo_arena *arena, topo_candidates *out);
