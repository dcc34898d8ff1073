/* The answers of TopologyService, for the daemon and for offline plans alike.
 *
 * Each function initialises `reply` and fills it in, or fails as the .proto file says. A reply
 * points into `arena`, the job and the request, and its parts may be shared, so it is read-only.
 * Nothing else is allocated. `revision` is the number that the job has; the caller has used the
 * request's job, revision, wait and freshness to choose it (see topo_page_revision).
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "topod/v1/topology_service.pb-c.h"
#include "topology/job.h"

typedef struct {
    const topo_job *job;
    uint64_t revision;
    topo_arena *arena;
    topo_error *error;
    /* Not NULL: rather than take more than about a millisecond, set this and fail with no error. */
    bool *too_slow;
} topo_query;

/* The rank of `worker`. NULL or an empty one is INVALID_ARGUMENT. */
TOPO_MUST_USE bool topo_query_worker(const topo_query *query, const Topod__V1__Worker *worker,
                                     uint32_t *rank);

TOPO_MUST_USE bool topo_query_rank(const topo_query *query,
                                   const Topod__V1__GetRankRequest *request,
                                   Topod__V1__GetRankResponse *reply);

TOPO_MUST_USE bool topo_query_groups(const topo_query *query,
                                     const Topod__V1__GetGroupsRequest *request,
                                     Topod__V1__GetGroupsResponse *reply);

TOPO_MUST_USE bool topo_query_shards(const topo_query *query,
                                     const Topod__V1__GetShardsRequest *request,
                                     Topod__V1__GetShardsResponse *reply);

TOPO_MUST_USE bool topo_query_tensor(const topo_query *query,
                                     const Topod__V1__GetTensorRequest *request,
                                     Topod__V1__GetTensorResponse *reply);

TOPO_MUST_USE bool topo_query_devices(const topo_query *query,
                                      const Topod__V1__GetDevicesRequest *request,
                                      Topod__V1__GetDevicesResponse *reply);
