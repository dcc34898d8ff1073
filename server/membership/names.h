/* Maps whose keys are host names, in which letter case makes no difference. */
#pragma once

#include "server/membership/types.h"

/* The value of `name`, or NULL. */
void *srv_names_get(const topo_map *map, const char *name);
void *srv_names_remove(topo_map *map, const char *name);

/* As topo_map_put, with the key copied into `arena`. */
TOPO_MUST_USE bool srv_names_put(topo_map *map, const char *name, void *value, topo_arena *arena);

/* Fills the empty `map` with the hosts that `assignment` (or NULL) refuses, each with the
 * srv_replacement that took its ranks. */
TOPO_MUST_USE bool srv_names_of_barred(topo_map *map, const srv_assignment *assignment,
                                       topo_arena *arena);
