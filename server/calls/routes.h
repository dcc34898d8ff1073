/* Every service's methods, as the one table that rpc/ and the metrics index. */
#pragma once

#include "server/calls/service.h"

#define SRV_QUERY_MAX ((size_t)256 << 10)
#define SRV_JOB_FIELD_DEPTH 2

/* The `user` of an rpc_method. */
typedef struct {
    const srv_method *method;
    const srv_handler *handler; /* NULL for a `.request` method */
    size_t index;
    /* The way to the job's name: the offsets of sub-messages, and last of the string. */
    unsigned job_offsets[SRV_JOB_FIELD_DEPTH];
    size_t job_depth; /* 0 for SRV_NO_JOB */
} srv_route;

typedef struct {
    rpc_method *methods;
    const char **paths;
    size_t count;
    size_t health_count; /* the first so many are the health service's */
    topo_arena arena;
} srv_routes;

/* `services` has health first, and ends with NULL. It fails for a row whose `job_field` is not in
 * its input, as access could not be checked. Call fini even then. */
TOPO_MUST_USE bool srv_routes_init(srv_routes *routes, const srv_service *const *services,
                                   topo_error *error);
void srv_routes_fini(srv_routes *routes);

/* The job that `request` names: perhaps "", and NULL for SRV_NO_JOB. */
const char *srv_route_job(const srv_route *route, const ProtobufCMessage *request);
