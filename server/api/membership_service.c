/* topod.v1.MembershipService: its table, and GetStatus. */
#include "server/jobs/registry.h"
#include "server/membership/replace.h"
#include "server/membership/stream.h"
#include "server/membership/watch.h"

/* Far more than a host that passes its checks can take. */
#define MAX_JOIN_REQUEST ((size_t)64 << 10)

typedef struct {
    srv_load load;
    srv_request *request;
} srv_status_request;

static const char *job_of(const srv_request *request) {
    return ((const Topod__V1__GetStatusRequest *)request->message)->job;
}

static void on_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *failure) {
    srv_request *request = TOPO_CONTAINER_OF(load, srv_status_request, load)->request;
    if (!snapshot) {
        srv_request_fail(request, failure);
        return;
    }
    srv_registry *registry = request->core->registry;
    const srv_revision *newest = srv_registry_revision(registry, job_of(request), 0, NULL);
    if (newest && newest->number != snapshot->number) {
        srv_registry_load(registry, load, job_of(request), 0, on_loaded);
        return;
    }
    topo_error error;
    const Topod__V1__GetStatusResponse *status =
        srv_membership_status(request->core->membership, job_of(request), &request->arena, &error);
    if (status)
        srv_request_reply(request, &status->base);
    else
        srv_request_fail(request, &error);
}

static void load_newest(srv_request *request) {
    srv_status_request *waiting = TOPO_ARENA_NEW(&request->arena, srv_status_request, 1);
    if (waiting) {
        waiting->request = request;
        srv_registry_load(request->core->registry, &waiting->load, job_of(request), 0, on_loaded);
        return;
    }
    topo_error error;
    topo_fail_memory(&error);
    srv_request_fail(request, &error);
}

/* Without its store, a replica says what it last knew. */
static void get_status(srv_request *request) {
    topo_error error;
    if (!topo_job_name_check(job_of(request), &error))
        srv_request_fail(request, &error);
    else if (!request->core->store_reachable &&
             srv_registry_find(request->core->registry, job_of(request)))
        load_newest(request);
    else
        srv_request_sync(request, load_newest);
}

#define PATH(method) "/topod.v1.MembershipService/" method

static const srv_method methods[] = {
    {
        .path = PATH("Join"),
        .shape = RPC_BIDI_STREAM,
        .input = &topod__v1__join_request__descriptor,
        .max_request = MAX_JOIN_REQUEST,
        .role = SRV_ROLE_WORKER,
        .endless = true,
        .handler = &srv_join_handler,
    },
    {
        .path = PATH("Watch"),
        .shape = RPC_SERVER_STREAM,
        .input = &topod__v1__watch_request__descriptor,
        .role = SRV_ROLE_READER,
        .endless = true,
        .handler = &srv_watch_handler,
    },
    {
        .path = PATH("GetStatus"),
        .input = &topod__v1__get_status_request__descriptor,
        .role = SRV_ROLE_READER,
        .request = get_status,
    },
    {
        .path = PATH("ReplaceHost"),
        .input = &topod__v1__replace_host_request__descriptor,
        .role = SRV_ROLE_OPERATOR,
        .request = srv_replace_host,
    },
};

const srv_service srv_membership_service = {"topod.v1.MembershipService", methods,
                                            TOPO_COUNT(methods)};
