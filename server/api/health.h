/* grpc.health.v1. Every name is NOT_SERVING while the daemon starts or drains. Otherwise:
 *
 *   "", topod.v1.TopologyService, topod.v1.MembershipService    SERVING
 *   topod.v1.AdminService, topod.store                          SERVING while the store answers
 *
 * So a probe of "" does not take every replica away from the workers when etcd is down.
 */
#pragma once

#include "server/runtime/loop.h"

/* On the loop: sends each Watch its status, if that has changed. */
void srv_health_tell_watchers(srv_loop *loop);
