#include "topology/cut.h"

static bool replicates(const topo_cut *cut, uint64_t units) {
    return cut->replicate_short && units && units < cut->parts;
}

bool topo_cut_allows(const topo_cut *cut, uint64_t length) {
    uint64_t units = length / cut->granule;
    if (length % cut->granule)
        return false;
    if (replicates(cut, units))
        return cut->parts % units == 0;
    return !cut->even || units % cut->parts == 0;
}

topo_interval topo_cut_part(const topo_cut *cut, uint64_t length, uint32_t index) {
    uint64_t units = length / cut->granule;
    uint64_t each = units / cut->parts, spare = units % cut->parts;
    topo_interval part;
    if (replicates(cut, units)) {
        part = (topo_interval){index / (cut->parts / units), 1};
    } else if (cut->balanced) {
        part = (topo_interval){index * each + TOPO_MIN(index, spare), each + (index < spare)};
    } else {
        each += spare > 0;
        part.start = TOPO_MIN(index * each, units);
        part.length = TOPO_MIN(each, units - part.start);
    }
    return (topo_interval){part.start * cut->granule, part.length * cut->granule};
}

uint32_t topo_cut_owner(const topo_cut *cut, uint64_t length, uint64_t position, uint32_t *copies) {
    uint64_t units = length / cut->granule, unit = position / cut->granule;
    uint64_t each = units / cut->parts, spare = units % cut->parts;
    *copies = 1;
    if (replicates(cut, units)) {
        *copies = cut->parts / (uint32_t)units;
        return (uint32_t)unit * *copies;
    }
    if (!each || (cut->balanced ? unit < spare * (each + 1) : spare > 0))
        return (uint32_t)(unit / (each + 1));
    return (uint32_t)((unit - spare) / each);
}
