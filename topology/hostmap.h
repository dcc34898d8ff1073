/* Maps whose keys are host names, in which letter case makes no difference. */
#pragma once

#include "base/arena.h"
#include "base/map.h"

/* The value of `name`, or NULL. */
void *topo_hostmap_get(const topo_map *map, const char *name);
void *topo_hostmap_remove(topo_map *map, const char *name);

/* As topo_map_put, with the key copied into `arena`. */
TOPO_MUST_USE bool topo_hostmap_put(topo_map *map, const char *name, void *value,
                                    topo_arena *arena);
