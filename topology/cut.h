/* The arithmetic of one split: which part of a buffer each index gets.
 *
 *   10 units, 4 parts      CEIL   0 0 0 1 1 1 2 2 2 3      BALANCED   0 0 0 1 1 1 2 2 3 3
 *    2 units, 4 parts      replicate_short: parts 0 and 1 get the first, 2 and 3 the second
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "topology/span.h"

typedef struct {
    uint32_t dim;
    uint32_t parts;
    uint64_t granule;
    bool balanced; /* else as CEIL, which EVEN is too where it is allowed */
    bool even;
    bool replicate_short;
    uint32_t weight;       /* with a device_group: the entries from one part to the next */
    const topo_span *span; /* without one: a rank's index on it is its part */
    /* Not NULL: these lengths, none of them 0, are cut one by one. Only a dimension's first cut. */
    const uint64_t *sections;
    const uint64_t *granules; /* not NULL: that of each section */
    uint32_t section_count;
    /* Not 0: the sections repeat every so many elements, and each repeat has `parts` parts of its
     * own. An index on the span then counts the parts of all repeats. */
    uint64_t group_length;
} topo_cut;

typedef struct {
    uint64_t start;
    uint64_t length;
} topo_interval;

/* The cut of one of the sections. */
static inline topo_cut topo_cut_of_section(const topo_cut *cut, uint32_t section) {
    topo_cut one = *cut;
    if (cut->granules)
        one.granule = cut->granules[section];
    return one;
}

/* Whether `cut` can cut a buffer or section of this length. The rest need that. */
bool topo_cut_allows(const topo_cut *cut, uint64_t length);

/* What part `index` gets. */
topo_interval topo_cut_part(const topo_cut *cut, uint64_t length, uint32_t index);

/* The first part that gets `position`. `copies` is set to how many do; they are consecutive. */
uint32_t topo_cut_owner(const topo_cut *cut, uint64_t length, uint64_t position, uint32_t *copies);
