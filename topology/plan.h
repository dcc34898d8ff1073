/* What the sums and the transfers of a reshard share: the two revisions, and which tensor and which
 * ranks of the old one are of use. Private to reshard.c and plan.c. */
#pragma once

#include "topology/pieces.h"
#include "topology/reshard.h"

/* What the old revision has of a tensor of the new one. */
typedef struct {
    const topo_tensor *tensor; /* NULL: nothing of the same name, shape and dtype */
    bool uniform;              /* that holds for every instance, with the same layer and expert */
    bool sought;               /* the other two are set */
} topo_twin;

typedef struct {
    const topo_job *from;
    const topo_job *to;
    topo_scope lost;
    topo_scope live;
    topo_pieces pieces;
    topo_run *new_runs; /* room for any shard of each revision */
    topo_run *old_runs;
    topo_twin *twins; /* for each tensor of `to` */
    topo_arena arena;
    topo_error *error;
} topo_plan;

typedef struct {
    uint64_t moved;
    uint64_t kept;
    uint64_t checkpoint;
    uint32_t moved_ranks;
} topo_plan_sums;

/* Call topo_plan_fini whether or not this succeeds. Later failures go to `error` too. */
TOPO_MUST_USE bool topo_plan_init(topo_plan *plan, const topo_reshard_origin *origin,
                                  const topo_job *to, topo_error *error);
void topo_plan_fini(topo_plan *plan);

/* The old revision's instance of the same name, shape and dtype. Its tensor is NULL if there is
 * none. */
topo_instance topo_plan_before(topo_plan *plan, topo_instance instance);

/* The bytes of a rank of the new revision, whose device had `old_rank`. Fails with
 * RESOURCE_EXHAUSTED if memory runs out, or once the plan has taken a few seconds of work. */
TOPO_MUST_USE bool topo_plan_sum_rank(topo_plan *plan, uint32_t rank, uint32_t old_rank,
                                      topo_plan_sums *out);

/* The same for all ranks. After it, the plan has its whole allowance of work again. */
TOPO_MUST_USE bool topo_plan_sum_job(topo_plan *plan, topo_plan_sums *out);
