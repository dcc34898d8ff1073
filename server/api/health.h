/* grpc.health.v1. Every name is NOT_SERVING while the daemon starts or drains. Otherwise:
 *
 *   "", topod.v1.TopologyService, topod.v1.MembershipService    SERVING
 *   topod.v1.AdminService, topod.store                          SERVING while the store answers
 *
 * So a probe of "" does not take every replica away from the workers when etcd is down.
 */
#pragma once

#include "server/jobs/storage.h"
#include "server/runtime/broadcast.h"

typedef struct {
    srv_runtime *runtime;
    const srv_storage *storage;
    topo_list *watches; /* one list for each loop, and that loop's alone */
    srv_broadcast announcement;
    unsigned announcements; /* asked for since it set out */
} srv_health;

TOPO_MUST_USE bool srv_health_init(srv_health *health, srv_runtime *runtime,
                                   const srv_storage *storage, topo_error *error);
void srv_health_fini(srv_health *health);

/* On the coordinator, after a change of the phase or of the store's health: has each Watch sent its
 * status, if that has changed. */
void srv_health_announce(srv_health *health);
