#include "topology/index.h"

#include "base/map.h"

bool topo_index_init(topo_index *index, size_t capacity, topo_arena *arena) {
    size_t size = 2;
    while (size < 2 * capacity)
        size *= 2;
    index->slots = TOPO_ARENA_NEW(arena, topo_index_slot, size);
    index->mask = (uint32_t)size - 1;
    return index->slots;
}

void topo_index_add(topo_index *index, uint64_t hash, uint32_t thing) {
    topo_probe probe = topo_index_probe(index, hash);
    while (index->slots[probe.at].thing_plus_1)
        probe.at = (probe.at + 1) & index->mask;
    index->slots[probe.at] = (topo_index_slot){probe.tag, thing + 1};
}

bool topo_index_next(const topo_index *index, topo_probe *probe, uint32_t *thing) {
    while (index->slots && index->slots[probe->at].thing_plus_1) {
        topo_index_slot slot = index->slots[probe->at];
        probe->at = (probe->at + 1) & index->mask;
        if (slot.tag == probe->tag) {
            *thing = slot.thing_plus_1 - 1;
            return true;
        }
    }
    return false;
}

/* Addresses are randomised by the kernel. */
uint64_t topo_index_seed(const void *allocation) {
    return topo_hash(0, (const void *)&allocation, sizeof allocation);
}
