/* Who holds what: the instances that a rank holds, and the ranks that hold an instance. Both are
 * walked in ascending order, from any point, without a visit to the others. */
#pragma once

#include "topology/job.h"
#include "topology/tensor.h"

/* A rank, with the two indexes that decide what it holds. */
typedef struct {
    const topo_model *model;
    uint32_t rank;
    uint32_t stage;
    uint32_t ep_index;
} topo_holder;

topo_holder topo_holder_of(const topo_job *job, uint32_t rank);

bool topo_holds(const topo_holder *holder, topo_instance instance);

/* These two find the first layer or expert of `tensor` that the holder has, from the given one on.
 * Without the placeholder there is just 0. The rank holds the instances that have both. */
TOPO_MUST_USE bool topo_held_layer(const topo_holder *holder, const topo_tensor *tensor,
                                   uint32_t *layer);
TOPO_MUST_USE bool topo_held_expert(const topo_holder *holder, const topo_tensor *tensor,
                                    uint32_t *expert);

/* Moves `instance` on to the first of its tensor that the holder has, by layer and then expert. It
 * stays if it is held itself. */
TOPO_MUST_USE bool topo_held_instance(const topo_holder *holder, topo_instance *instance);

/* How many instances of `tensor` the holder has. */
uint64_t topo_held_count(const topo_holder *holder, const topo_tensor *tensor);

/* The stages and the ep index of an instance that is placed by axes, as what they add to a rank.
 * Returns how many of `offsets` it has set: two for an instance on the first and the last stage. */
uint32_t topo_instance_offsets(const topo_job *job, topo_instance instance, uint32_t offsets[2]);

/* The ranks that hold an instance. */
typedef struct {
    const topo_tensor *tensor;
    topo_span free; /* the digits that make no difference to holding it */
    uint32_t offsets[2];
    uint32_t offset_count;
} topo_holders;

void topo_holders_init(topo_holders *holders, const topo_job *job, topo_instance instance);

/* Moves `rank` on to the first holder that is not below it. */
TOPO_MUST_USE bool topo_holders_next(const topo_holders *holders, uint32_t *rank);
