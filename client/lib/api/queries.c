/* topod.h's queries, and health. */
#include <string.h>

#include "base/text.h"
#include "client/lib/api/call.h"
#include "client/lib/settings.h"
#include "grpc/health/v1/health.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

static bool read_variable(const char *name, uint64_t most, uint64_t *out, topo_error *error) {
    const char *text = client_getenv(name);
    if (!text)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "%s is not set; start this program with topoctl exec", name);
    return !out || (topo_parse_u64(text, strlen(text), out) && *out <= most) ||
           topo_fail(error, TOPO_INVALID_ARGUMENT, "%s is \"%s\"; expected a number", name, text);
}

bool topod_query_from_environment(topod_query *query, topod_error *error) {
    topo_error failure;
    topod_query checked;
    uint64_t rank, revision = 0;
    if (!API_WIDEN(topod_query, query, &checked, &failure) ||
        !read_variable("TOPOD_JOB", 0, NULL, &failure) ||
        !read_variable(client_getenv("TOPOD_RANK") ? "TOPOD_RANK" : "RANK", UINT32_MAX, &rank,
                       &failure) ||
        (client_getenv("TOPOD_REVISION") &&
         !read_variable("TOPOD_REVISION", UINT64_MAX, &revision, &failure)))
        return api_report(&failure, error);
    query->job = client_getenv("TOPOD_JOB");
    query->revision = revision;
    query->device = NULL;
    query->rank = (uint32_t)rank;
    return true;
}

/* A query that takes nothing but the topod_query. */
static const void *ask(topod_client *client, const topod_query *query, ProtobufCMessage *request,
                       const api_type *result, topod_error *error) {
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_query, query, request))
        api_exchange(&call, request, result);
    return api_end(&call, error);
}

const topod_rank *topod_get_rank(topod_client *client, const topod_query *query,
                                 topod_error *error) {
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    return ask(client, query, &request.base, &api_rank, error);
}

const topod_group *topod_find_group(const topod_rank *rank, const char *axis) {
    for (size_t i = 0; rank && i < rank->group_count; i++)
        if (strcmp(rank->groups[i]->name, api_text(axis)) == 0)
            return rank->groups[i];
    return NULL;
}

static bool split_axes(api_call *call, const char *axes, Topod__V1__GetGroupsRequest *request) {
    char *rest = topo_arena_strdup(&call->arena, axes);
    request->axes = TOPO_ARENA_NEW(&call->arena, char *, strlen(axes) + 1);
    if (call->arena.failed)
        return topo_fail_memory(&call->error);
    request->kind = TOPOD__V1__PARALLEL_AXIS__PARALLEL_AXIS_UNSPECIFIED;
    for (char *axis; (axis = strsep(&rest, ", "));)
        if (*axis)
            request->axes[request->n_axes++] = axis;
    return true;
}

static const topod_groups *get_groups(topod_client *client, const topod_query *query,
                                      const char *axes, bool of_worker, topod_error *error) {
    Topod__V1__GetGroupsRequest request = TOPOD__V1__GET_GROUPS_REQUEST__INIT;
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_query, query, &request.base) &&
        (!axes || split_axes(&call, axes, &request))) {
        if (!of_worker)
            request.worker = NULL;
        api_exchange(&call, &request.base, &api_groups);
    }
    return api_end(&call, error);
}

const topod_groups *topod_get_groups(topod_client *client, const topod_query *query,
                                     const char *axes, topod_error *error) {
    return get_groups(client, query, axes, false, error);
}

const topod_groups *topod_get_group(topod_client *client, const topod_query *query,
                                    const char *axes, topod_error *error) {
    return get_groups(client, query, axes, true, error);
}

const topod_shards *topod_get_shards(topod_client *client, const topod_query *query,
                                     topod_error *error) {
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    return ask(client, query, &request.base, &api_shards, error);
}

const topod_tensor *topod_get_tensor(topod_client *client, const topod_query *query,
                                     const char *name, topod_error *error) {
    Topod__V1__GetTensorRequest request = TOPOD__V1__GET_TENSOR_REQUEST__INIT;
    request.tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME;
    request.name = api_text(name);
    return ask(client, query, &request.base, &api_tensor, error);
}

const topod_tensor *topod_place_tensor(topod_client *client, const topod_query *query,
                                       const topod_tensor_spec *spec, topod_error *error) {
    Topod__V1__GetTensorRequest request = TOPOD__V1__GET_TENSOR_REQUEST__INIT;
    request.tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_SPEC;
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_query, query, &request.base) &&
        (request.spec = api_to_message(&api_tensor_spec, spec, &call.arena, &call.error)))
        api_exchange(&call, &request.base, &api_tensor);
    return api_end(&call, error);
}

const topod_devices *topod_get_devices(topod_client *client, const topod_query *query,
                                       topod_error *error) {
    Topod__V1__GetDevicesRequest request = TOPOD__V1__GET_DEVICES_REQUEST__INIT;
    return ask(client, query, &request.base, &api_devices, error);
}

const topod_reshard *topod_plan_reshard(topod_client *client, const topod_query *query,
                                        uint64_t from_revision, topod_error *error) {
    Topod__V1__PlanReshardRequest request = TOPOD__V1__PLAN_RESHARD_REQUEST__INIT;
    request.from_revision = from_revision;
    api_call call;
    if (api_begin(&call, client) && api_fill(&call, &api_query, query, &request.base)) {
        request.worker = NULL;
        api_exchange(&call, &request.base, &api_reshard);
    }
    return api_end(&call, error);
}

const topod_reshard *topod_plan_transfers(topod_client *client, const topod_query *query,
                                          uint64_t from_revision, topod_error *error) {
    Topod__V1__PlanReshardRequest request = TOPOD__V1__PLAN_RESHARD_REQUEST__INIT;
    request.from_revision = from_revision;
    return ask(client, query, &request.base, &api_reshard, error);
}

const topod_health *topod_check_health(topod_client *client, const char *service,
                                       topod_error *error) {
    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    request.service = api_text(service);
    return api_plain(client, &request.base, &api_health, error);
}

const topod_health_list *topod_list_health(topod_client *client, topod_error *error) {
    Grpc__Health__V1__HealthListRequest request = GRPC__HEALTH__V1__HEALTH_LIST_REQUEST__INIT;
    return api_plain(client, &request.base, &api_health_list, error);
}
