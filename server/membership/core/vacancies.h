/* When hosts get ranks and give them up. Which spare goes where is for topology/assign.h.
 *
 * No host gives way while its attempt runs. The attempt ends first, for its own cause, so a loss
 * and its replacement cost one restart between them.
 */
#pragma once

#include "server/membership/core/state.h"
#include "topology/assign.h"

typedef struct {
    topo_assign_result change; /* it has no assignment if none is called for */
    bool wait;                 /* none is yet, but no attempt should start */
} srv_plan;

/* After a review. The plan lies in `arena`, which may have failed, and points into the machine. */
srv_plan srv_plan_assignment(srv_members *members, topo_arena *arena);

/* A standing claim's host as a candidate for ranks. Its name lies in `arena`. */
topo_candidate srv_candidate_of(const srv_members *members, const srv_claim *claim,
                                topo_arena *arena);

/* A host with ranks as one that gives them up. */
topo_vacancy srv_vacancy_of(const srv_members *members, uint32_t number, const char *why);
