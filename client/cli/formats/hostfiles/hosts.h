/* Hosts one by one, as files list them, on their way to the short form that a spec holds. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "topod/v1/job.pb-c.h"

typedef struct {
    const char *name;
    uint32_t devices;
    char **location;
    size_t location_count;
} cli_listed_host;

/* Makes `hosts` the spec's, in this order, in place of any hosts or devices that it had.
 * Neighbours that are alike become one group. */
void cli_set_hosts(topo_arena *arena, Topod__V1__JobSpec *spec, const cli_listed_host *hosts,
                   size_t count);

/* A map by the first `size` bytes of a host's name, in any letter case. `size` is at most
 * TOPO_MAX_HOST_NAME. The keys lie in the arena. */
void *cli_host_map_get(const topo_map *map, const char *name, size_t size);
void cli_host_map_put(topo_arena *arena, topo_map *map, const char *name, size_t size, void *value);
