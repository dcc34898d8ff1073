/* topod.v1.MembershipService: from its calls to membership/. */
#include "server/api/api.h"
#include "server/calls/lookup.h"
#include "server/calls/request.h"
#include "server/jobs/registry.h"
#include "server/membership/replace.h"
#include "server/membership/stream.h"
#include "server/membership/watch.h"

/* Far more than a host that passes its checks can take. */
#define MAX_JOIN_REQUEST ((size_t)64 << 10)

static srv_membership *membership_of(void *context) {
    return ((srv_api *)context)->membership;
}

/* ---- Join ---- */

static void on_join_message(srv_call *call, ProtobufCMessage *message) {
    srv_stream *stream = call->user;
    topo_error error;
    /* Want of memory must not read as final, or a host that reconnects would stop its workers. */
    if (!srv_stream_receive(&stream, membership_of(call->context), call->loop, call->rpc,
                            srv_caller_name(&call->caller), (Topod__V1__JoinRequest *)message,
                            &error))
        rpc_call_finish(call->rpc,
                        error.code == TOPO_RESOURCE_EXHAUSTED ? TOPO_UNAVAILABLE : error.code,
                        error.message);
    call->user = stream;
}

static void on_join_half_close(srv_call *call) {
    if (call->user)
        rpc_call_finish(call->rpc, TOPO_OK, NULL);
    else
        rpc_call_finish(call->rpc, TOPO_INVALID_ARGUMENT, "send a job and a host before closing");
}

static void on_join_writable(srv_call *call) {
    if (call->user)
        srv_stream_flush(call->user);
}

static void on_join_done(srv_call *call, topo_code code) {
    (void)code;
    if (call->user)
        srv_stream_close(call->user);
}

static const srv_handler join_handler = {on_join_message, on_join_half_close, on_join_writable,
                                         on_join_done};

/* ---- Watch ---- */

static void on_watched_found(srv_call *call, const srv_target *target, const srv_found *found) {
    srv_watcher_start(call->user, membership_of(call->context), call->loop, target->job,
                      found->snapshot->number);
}

static void on_watch_message(srv_call *call, ProtobufCMessage *message) {
    const Topod__V1__WatchRequest *request = (const Topod__V1__WatchRequest *)message;
    call->user = srv_watcher_new(call->rpc, request->resume_token);
    if (call->user)
        srv_find(call, &(srv_target){.job = request->job, .freshness = request->freshness},
                 on_watched_found);
}

static void on_watch_writable(srv_call *call) {
    if (call->user)
        srv_watcher_flush(call->user);
}

static void on_watch_done(srv_call *call, topo_code code) {
    (void)code;
    if (call->user)
        srv_watcher_stop(call->user);
}

static const srv_handler watch_handler = {
    .message = on_watch_message, .writable = on_watch_writable, .done = on_watch_done};

/* ---- GetStatus and ListRuns ---- */

typedef struct {
    srv_load load;
    srv_request *request;
} srv_status_request;

static bool asks_for_runs(const srv_request *request) {
    return ((const ProtobufCMessage *)request->message)->descriptor ==
           &topod__v1__list_runs_request__descriptor;
}

static const char *job_of(const srv_request *request) {
    return asks_for_runs(request) ? ((const Topod__V1__ListRunsRequest *)request->message)->job
                                  : ((const Topod__V1__GetStatusRequest *)request->message)->job;
}

static void on_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *failure) {
    srv_request *request = TOPO_CONTAINER_OF(load, srv_status_request, load)->request;
    if (!snapshot) {
        srv_request_fail(request, failure);
        return;
    }
    srv_registry *registry = request->jobs->registry;
    const srv_revision *newest = srv_registry_revision(registry, job_of(request), 0, NULL);
    if (newest && newest->number != snapshot->number) {
        srv_registry_load(registry, load, job_of(request), 0, on_loaded);
        return;
    }
    topo_error error;
    srv_membership *membership = membership_of(request->context);
    const void *reply =
        asks_for_runs(request)
            ? (void *)srv_membership_runs(membership, job_of(request), &request->arena, &error)
            : srv_membership_status(membership, job_of(request), &request->arena, &error);
    if (reply)
        srv_request_reply(request, reply);
    else
        srv_request_fail(request, &error);
}

static void load_newest(srv_request *request) {
    srv_status_request *waiting = TOPO_ARENA_NEW(&request->arena, srv_status_request, 1);
    if (waiting) {
        waiting->request = request;
        srv_registry_load(request->jobs->registry, &waiting->load, job_of(request), 0, on_loaded);
        return;
    }
    topo_error error;
    topo_fail_memory(&error);
    srv_request_fail(request, &error);
}

/* Without its store, a replica says what it last knew. */
static void describe_job(srv_request *request) {
    topo_error error;
    if (!topo_job_name_check(job_of(request), &error))
        srv_request_fail(request, &error);
    else if (!request->jobs->storage->reachable &&
             srv_registry_find(request->jobs->registry, job_of(request)))
        load_newest(request);
    else
        srv_request_sync(request, load_newest);
}

/* ---- ReplaceHost ---- */

static void on_replaced(void *request, const Topod__V1__ReplaceHostResponse *reply,
                        const topo_error *error) {
    if (reply)
        srv_request_reply(request, &reply->base);
    else
        srv_request_fail(request, error);
}

static void start_replacing(srv_request *request) {
    srv_replace_request replace = {
        .asked = request->message,
        .caller = srv_caller_name(&request->caller),
        .peer = request->peer,
        .arena = &request->arena,
        .done = on_replaced,
        .arg = request,
    };
    srv_replace_host(membership_of(request->context), &replace);
}

static void replace_host(srv_request *request) {
    topo_error error;
    if (srv_replace_check(request->message, &error))
        srv_request_sync(request, start_replacing);
    else
        srv_request_fail(request, &error);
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
        .handler = &join_handler,
    },
    {
        .path = PATH("Watch"),
        .shape = RPC_SERVER_STREAM,
        .input = &topod__v1__watch_request__descriptor,
        .role = SRV_ROLE_READER,
        .endless = true,
        .handler = &watch_handler,
    },
    {
        .path = PATH("GetStatus"),
        .input = &topod__v1__get_status_request__descriptor,
        .role = SRV_ROLE_READER,
        .request = describe_job,
    },
    {
        .path = PATH("ListRuns"),
        .input = &topod__v1__list_runs_request__descriptor,
        .role = SRV_ROLE_READER,
        .request = describe_job,
    },
    {
        .path = PATH("ReplaceHost"),
        .input = &topod__v1__replace_host_request__descriptor,
        .role = SRV_ROLE_OPERATOR,
        .request = replace_host,
    },
};

const srv_service srv_membership_service = {"topod.v1.MembershipService", methods,
                                            TOPO_COUNT(methods)};
