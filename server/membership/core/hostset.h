/* Sets of hosts, as Slurm host lists of a bounded length. They lie in `arena`, and mean nothing if
 * that has failed. */
#pragma once

#include "base/arena.h"
#include "server/membership/core/types.h"
#include "topology/devices.h"

/* Sorts `names`. */
Topod__V1__HostSet *srv_hostset_of_names(const char **names, size_t count, topo_arena *arena);

/* The hosts of these numbers, with their ranks. */
Topod__V1__HostSet *srv_hostset_of_hosts(const topo_devices *devices, const uint32_t *hosts,
                                         size_t count, topo_arena *arena);

/* A list of names or ranks, cut short to fit a line. */
const char *srv_hostset_abridge(const char *list, topo_arena *arena);

const char *srv_host_name(const topo_devices *devices, uint32_t number, topo_arena *arena);
