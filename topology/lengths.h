/* The lengths that one dimension of a shard can have, over all ranks.
 *
 * A later split of a dimension must suit every buffer that the earlier ones leave, and an uneven
 * cut leaves several. Following the few different lengths spares a visit to each rank.
 */
#pragma once

#include "topology/cut.h"
#include "topology/report.h"

#define TOPO_MAX_LENGTHS 256

typedef struct {
    uint64_t values[TOPO_MAX_LENGTHS]; /* ascending */
    uint32_t count;
    uint64_t divisor; /* the greatest that they have in common */
    bool too_many;    /* there were more, so the rest of this is of no use */
} topo_lengths;

void topo_lengths_init(topo_lengths *lengths, uint64_t length);

/* Replaces the lengths with those of their parts. `cut` allows all of them, or its sections. The
 * report only hears of a failed allocation. */
void topo_lengths_cut(topo_lengths *lengths, const topo_cut *cut, topo_report *report);
