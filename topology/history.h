/* The replacements that an assignment records.
 *
 * An operator's bars the old host until another has it as the new one. An automatic one bars
 * nobody: it says that the old host no longer holds what it held in earlier revisions, and that
 * the new one stands in for it. Those are numbered, and in time forgotten.
 */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "topod/store/v1/records.pb-c.h"
#include "topology/devices.h"
#include "topology/index.h"

typedef Topod__Store__V1__Assignment topo_assignment;
typedef Topod__Store__V1__Assignment__Replacement topo_replacement;

/* The automatic replacements that are remembered, beyond the last change's and the stand-ins'. */
#define TOPO_REMEMBERED_REPLACEMENTS 1024u

typedef struct {
    uint64_t vacated; /* the serial of the last automatic replacement that took its ranks, or 0 */
    bool stand_in;
} topo_host_history;

/* An assignment's replacements, arranged for lookups. All zeros is an empty one. */
typedef struct {
    const topo_replacement **barred; /* one for each host that is refused */
    size_t barred_count;
    topo_index barred_index;
    uint64_t seed;
    uint64_t serial;          /* of the last automatic replacement, or 0 */
    topo_host_history *hosts; /* for each host; NULL while `serial` is 0 */
} topo_history;

/* `assignment` may be NULL. The history points into it and into `arena`. */
TOPO_MUST_USE bool topo_history_init(topo_history *history, const topo_assignment *assignment,
                                     const topo_devices *devices, topo_arena *arena);

/* Fills the empty `map` with the hosts that `assignment` (or NULL) refuses, each with the
 * replacement that took its ranks. */
TOPO_MUST_USE bool topo_history_barred(topo_map *map, const topo_assignment *assignment,
                                       topo_arena *arena);

/* The serial of the last automatic replacement of `assignment` (or NULL), or 0. */
uint64_t topo_history_serial(const topo_assignment *assignment);

/* Drops the automatic replacements that later ones make needless, and the oldest of the rest. Those
 * after serial `since` stay, and so do those of the stand-ins among `hosts`, a map by name. It
 * rewrites the array of `assignment`. */
TOPO_MUST_USE bool topo_history_trim(topo_assignment *assignment, uint64_t since,
                                     const topo_map *hosts, topo_arena *arena);
