/* The gRPC services. Each has a file, with its table of methods. */
#pragma once

#include "server/api/health.h"
#include "server/calls/service.h"
#include "server/membership/membership.h"

/* The `context` of every call: what the services need besides the jobs. */
typedef struct {
    srv_health health;
    srv_membership *membership;
} srv_api;

extern const srv_service srv_admin_service, srv_health_service, srv_membership_service,
    srv_reflection_service, srv_reflection_alpha_service, srv_topology_service;

/* All of them, health first, ending with NULL. */
extern const srv_service *const srv_services[];
