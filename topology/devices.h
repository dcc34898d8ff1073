/* A job's devices and hosts. Rank r runs on device r; further devices are spares.
 *
 *   6 ranks on gpu[1-3], 4 devices each      host 0   gpu1   ranks 0 1 2 3
 *                                            host 1   gpu2   ranks 4 5, two spare devices
 *                                            host 2   gpu3   a spare host
 *
 * Hosts are numbered by their first device, so a host's number is its node_rank, and the spare
 * hosts come last. Nothing is stored for each device of a host group, and no host list is expanded.
 */
#pragma once

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "topod/v1/job.pb-c.h"
#include "topology/bounds.h"
#include "topology/report.h"

typedef struct topo_device_tables topo_device_tables;

typedef struct {
    const char *name;    /* of the configuration */
    uint32_t count;      /* spares included */
    uint32_t rank_count; /* the devices that are not spares */
    bool named;          /* false: the devices have no names, and so no hosts */
    uint32_t host_count; /* spares included; 0 where hosts are not known */
    uint32_t node_count; /* the hosts that have a rank */
    topo_device_tables *tables;
} topo_devices;

typedef struct {
    char name[TOPO_MAX_HOST_NAME + 1];
    uint32_t device_count;
    uint32_t rank_count;   /* its first so many devices have ranks; 0 for a spare host */
    char *const *location; /* outermost first */
    size_t location_count;
} topo_host;

/* Where a device is. */
typedef struct {
    uint32_t host;
    uint32_t local; /* its position among the devices of the host: a rank's local_rank */
} topo_seat;

/* Fills in `devices` from a spec's fields of these names; `config` may be NULL. It points into them
 * and into `arena`. A `rank_count` of 0 is not checked against the devices. */
void topo_devices_init(topo_devices *devices, const Topod__V1__DeviceConfigurationProto *config,
                       Topod__V1__HostGroup *const *groups, size_t group_count, uint32_t rank_count,
                       topo_arena *arena, topo_report *report);

/* Writes the name of a device, which is empty if it has none, and returns its length. */
size_t topo_devices_name(const topo_devices *devices, uint32_t device,
                         char name[TOPO_MAX_NAME + 1]);

/* Finds a device, spare or not, by the rules of Worker.device: NOT_FOUND, or INVALID_ARGUMENT for
 * several matches. */
TOPO_MUST_USE bool topo_devices_find(const topo_devices *devices, const char *name,
                                     uint32_t *device, topo_error *error);

/* The same for a host. Where hosts are not known, every name is NOT_FOUND. */
TOPO_MUST_USE bool topo_devices_find_host(const topo_devices *devices, const char *name,
                                          uint32_t *host, topo_error *error);

/* The rest need hosts to be known, and `host` to be below host_count. */

void topo_devices_host(const topo_devices *devices, uint32_t host, topo_host *out);

topo_seat topo_devices_seat(const topo_devices *devices, uint32_t device);

/* The device at a seat, which is its rank if it has one. It grows with seat.local, but where the
 * spec lists devices by name, a host's need not be consecutive. */
uint32_t topo_devices_at(const topo_devices *devices, topo_seat seat);

/* A host's rank_count, without the cost of its name. */
uint32_t topo_devices_ranks_on(const topo_devices *devices, uint32_t host);

/* Given the name of one of a host's devices, returns one that starts with the host's own name.
 * Listed devices may differ in its letter case, and then the first of them counts. */
const char *topo_devices_host_spelling(const topo_devices *devices, uint32_t host,
                                       const char *device_name);
