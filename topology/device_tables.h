/* What lies behind a topo_devices. devices_init.c fills it in, and devices.c reads it. */
#pragma once

#include "topology/devices.h"
#include "topology/hostlist.h"
#include "topology/index.h"

typedef struct {
    topo_hostlist list;
    const Topod__V1__HostGroup *spec;
} topo_host_group;

/* A spec has host groups or lists its devices; the other half is zero. */
struct topo_device_tables {
    uint64_t seed;
    topo_index hosts;       /* by name */
    topo_index short_hosts; /* dotted names by their first label, at most two for each */

    uint32_t group_count;
    topo_host_group *groups;
    uint32_t *first_hosts; /* of each group */
    uint32_t *first_devices;

    char *const *listed;
    topo_index by_name;    /* by host and the text after it, or by the whole name */
    topo_seat *seats;      /* of each device */
    uint32_t *host_starts; /* where each host's devices start in by_host, and then their count */
    uint32_t *by_host;
};

#define TOPO_NO_HOST UINT32_MAX

/* Finds the hosts in `index` whose name, or whose short name, is the `size` bytes at `name`.
 * Returns how many of the two in `found` it has set. */
size_t topo_devices_search_hosts(const topo_devices *devices, const topo_index *index,
                                 const char *name, size_t size, uint32_t found[2]);

/* The key in by_name of the device that is called `label` on `host`, or on TOPO_NO_HOST. */
uint64_t topo_devices_label_hash(const topo_devices *devices, uint32_t host, const char *label);

TOPO_MUST_USE bool topo_devices_search_listed(const topo_devices *devices, uint32_t host,
                                              const char *label, uint32_t *device);

/* The length of the host in a device's name; 0 if it has none. */
size_t topo_device_host_length(const char *name);
