/* A host that could be given ranks, and its location: where it is in the network, as a path from
 * the outermost level, such as spine1, leaf3. Hosts with the same path share a domain. A host that
 * has no location shares one with nobody. Letter case makes no difference. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* All of it is borrowed. */
typedef struct {
    const char *name;
    uint32_t devices; /* 0 if that is not known */
    char *const *location;
    size_t location_count;
    uint32_t ordinal; /* its number among its scheduler's hosts, from 1; or 0 */
} topo_candidate;

/* How many levels, from the outermost, two hosts have in common. */
size_t topo_shared_levels(const topo_candidate *a, const topo_candidate *b);

bool topo_same_domain(const topo_candidate *a, const topo_candidate *b);

/* Sorts by location; then by ordinal, if each host has one of its own; then by natural name order.
 * A host with no location, or a shorter one, comes after those that have more to say. */
void topo_candidates_sort(topo_candidate *hosts, size_t count);
