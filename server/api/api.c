#include "server/api/api.h"

const srv_service *const srv_services[] = {
    &srv_health_service,
    &srv_topology_service,
    &srv_admin_service,
    &srv_membership_service,
    &srv_reflection_service,
    &srv_reflection_alpha_service,
    NULL,
};
