/* TopologyService. Each method names the revision that it is about, and topology/ answers. */
#include "server/api/api.h"
#include "server/api/rank_reply.h"
#include "server/calls/query.h"
#include "topology/page.h"
#include "topology/reshard.h"

#define PATH "/topod.v1.TopologyService/"

static topo_query query_of(srv_query *query, topo_error *error) {
    return (topo_query){query->snapshot->job, query->snapshot->number, query->arena, error,
                        query->slow ? NULL : &query->slow};
}

static void *new_reply(const srv_query *query, size_t size, topo_error *error) {
    void *reply = topo_arena_alloc(query->arena, size);
    return reply || topo_fail_memory(error) ? reply : NULL;
}

/* Later pages keep the first page's revision. */
static bool paged_target(const char *job, uint64_t revision, const char *page_token,
                         const Topod__V1__Freshness *freshness, srv_target *target,
                         topo_error *error) {
    target->job = job;
    target->freshness = freshness;
    return topo_page_revision(job, revision, page_token, &target->revision, error);
}

static bool rank_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__GetRankRequest *request = message;
    target->wait = request->wait;
    return paged_target(request->job, request->revision, "", request->freshness, target, error);
}

static const ProtobufCMessage *get_rank(srv_query *query, topo_error *error) {
    topo_query asked = query_of(query, error);
    Topod__V1__GetRankResponse *reply = new_reply(query, sizeof *reply, error);
    if (!reply)
        return NULL;
    if (topo_query_rank(&asked, query->request, reply))
        return &reply->base;
    query->needs_hosts = !query->slow && error->code == TOPO_NOT_FOUND && !asked.job->devices.named;
    return NULL;
}

static bool groups_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__GetGroupsRequest *request = message;
    return paged_target(request->job, request->revision, "", request->freshness, target, error);
}

static const ProtobufCMessage *get_groups(srv_query *query, topo_error *error) {
    topo_query asked = query_of(query, error);
    Topod__V1__GetGroupsResponse *reply = new_reply(query, sizeof *reply, error);
    return reply && topo_query_groups(&asked, query->request, reply) ? &reply->base : NULL;
}

static bool shards_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__GetShardsRequest *request = message;
    return paged_target(request->job, request->revision, request->page_token, request->freshness,
                        target, error);
}

static const ProtobufCMessage *get_shards(srv_query *query, topo_error *error) {
    topo_query asked = query_of(query, error);
    Topod__V1__GetShardsResponse *reply = new_reply(query, sizeof *reply, error);
    return reply && topo_query_shards(&asked, query->request, reply) ? &reply->base : NULL;
}

static bool tensor_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__GetTensorRequest *request = message;
    return paged_target(request->job, request->revision, request->page_token, request->freshness,
                        target, error);
}

static const ProtobufCMessage *get_tensor(srv_query *query, topo_error *error) {
    topo_query asked = query_of(query, error);
    Topod__V1__GetTensorResponse *reply = new_reply(query, sizeof *reply, error);
    return reply && topo_query_tensor(&asked, query->request, reply) ? &reply->base : NULL;
}

static bool devices_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__GetDevicesRequest *request = message;
    return paged_target(request->job, request->revision, request->page_token, request->freshness,
                        target, error);
}

static const ProtobufCMessage *get_devices(srv_query *query, topo_error *error) {
    topo_query asked = query_of(query, error);
    Topod__V1__GetDevicesResponse *reply = new_reply(query, sizeof *reply, error);
    return reply && topo_query_devices(&asked, query->request, reply) ? &reply->base : NULL;
}

static bool reshard_target(const void *message, srv_target *target, topo_error *error) {
    const Topod__V1__PlanReshardRequest *request = message;
    if (!request->from_revision)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "from_revision is required: the revision whose shards the devices hold");
    target->base_revision = request->from_revision;
    target->slow = !request->worker;
    return paged_target(request->job, request->revision, request->page_token, request->freshness,
                        target, error);
}

static const ProtobufCMessage *plan_reshard(srv_query *query, topo_error *error) {
    /* One worker's plan is also too slow for the loop, but need not queue behind whole jobs'. */
    if (!query->slow) {
        query->slow = true;
        return NULL;
    }
    topo_query asked = query_of(query, error);
    topo_reshard_origin origin = {query->base->job, query->newest ? query->newest->job : NULL};
    Topod__V1__PlanReshardResponse *reply = new_reply(query, sizeof *reply, error);
    return reply && topo_query_reshard(&asked, &origin, query->request, reply) ? &reply->base
                                                                               : NULL;
}

static const srv_method methods[] = {
    {
        .path = PATH "GetRank",
        .input = &topod__v1__get_rank_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){rank_target, get_rank, srv_pack_rank_reply},
    },
    {
        .path = PATH "GetGroups",
        .input = &topod__v1__get_groups_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){groups_target, get_groups},
    },
    {
        .path = PATH "GetShards",
        .input = &topod__v1__get_shards_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){shards_target, get_shards},
    },
    {
        .path = PATH "GetTensor",
        .input = &topod__v1__get_tensor_request__descriptor,
        .strict = &topod__v1__tensor_spec__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){tensor_target, get_tensor},
    },
    {
        .path = PATH "GetDevices",
        .input = &topod__v1__get_devices_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){devices_target, get_devices},
    },
    {
        .path = PATH "PlanReshard",
        .input = &topod__v1__plan_reshard_request__descriptor,
        .role = SRV_ROLE_READER,
        .query = &(const srv_query_method){reshard_target, plan_reshard},
    },
};

const srv_service srv_topology_service = {"topod.v1.TopologyService", methods, TOPO_COUNT(methods)};
