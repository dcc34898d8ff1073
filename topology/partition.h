/* Which layers a pipeline stage holds, and which experts an ep index holds.
 *
 * Both deal `count` items to `holders`, in runs or in turn:
 *
 *   7 items, 3 holders      in runs   0 0 0 1 1 2 2      in turn, chunks of 1   0 1 2 0 1 2 0
 *
 * Runs of listed lengths are dealt in turn too, and the list repeats in rounds until all are dealt:
 *
 *   10 items, 3 holders     runs of 1, 2, 2   0 1 1 2 2 0 1 1 2 2
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "topod/v1/tensor.pb-c.h"
#include "topology/layout.h"
#include "topology/report.h"

typedef struct {
    uint32_t count;
    uint32_t holders;
    uint32_t chunk;         /* not 0: chunks of this many are dealt in turn */
    uint32_t runs;          /* in a round: a multiple of `holders` */
    const uint32_t *starts; /* not NULL: where each run starts, and then the length of a round */
    uint32_t first_long;    /* otherwise the count % holders runs from this one on have one more */
} topo_partition;

/* Deals a model's layers to the stages. The result may point into `arena`. */
topo_partition topo_partition_layers(const Topod__V1__Model *model, const topo_layout *layout,
                                     topo_arena *arena, topo_report *report);

/* Deals a model's experts to the ep indexes. */
topo_partition topo_partition_experts(const Topod__V1__Model *model, const topo_layout *layout,
                                      topo_report *report);

/* How many runs or chunks the first holder is dealt, empty ones included: the virtual stages. */
uint32_t topo_partition_turns(const topo_partition *partition);

/* How many items `holder` has. */
uint32_t topo_partition_size(const topo_partition *partition, uint32_t holder);

/* The first item of `holder` that is at least `from`, or partition->count. */
uint32_t topo_partition_next(const topo_partition *partition, uint32_t holder, uint32_t from);

/* Writes the topo_partition_size items of `holder`, ascending. */
void topo_partition_list(const topo_partition *partition, uint32_t holder, uint32_t *items);

uint32_t topo_partition_holder(const topo_partition *partition, uint32_t item);

/* The end of the run or chunk that `item` lies in. */
uint32_t topo_partition_run_end(const topo_partition *partition, uint32_t item);
