/* A hash index of numbered things, which is filled once and then only read.
 *
 * Unlike topo_map it holds no keys, so it can index names that are made on demand. A search yields
 * the things whose hash matches, and the caller compares them:
 *
 *   topo_probe probe = topo_index_probe(&index, hash);
 *   for (uint32_t thing; topo_index_next(&index, &probe, &thing);) ...
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef struct {
    uint32_t tag; /* the high half of the hash */
    uint32_t thing_plus_1;
} topo_index_slot;

/* All zeros is an index that finds nothing. */
typedef struct {
    topo_index_slot *slots;
    uint32_t mask;
} topo_index;

typedef struct {
    uint32_t at;
    uint32_t tag;
} topo_probe;

/* Makes room for `capacity` things, in `arena`. */
TOPO_MUST_USE bool topo_index_init(topo_index *index, size_t capacity, topo_arena *arena);

void topo_index_add(topo_index *index, uint64_t hash, uint32_t thing);

static inline topo_probe topo_index_probe(const topo_index *index, uint64_t hash) {
    return (topo_probe){(uint32_t)hash & index->mask, (uint32_t)(hash >> 32)};
}

TOPO_MUST_USE bool topo_index_next(const topo_index *index, topo_probe *probe, uint32_t *thing);

/* A seed that differs between runs, so that names cannot be chosen to collide. */
uint64_t topo_index_seed(const void *allocation);
