#include "server/calls/dispatch.h"

#include "server/access/audit.h"
#include "server/calls/calls.h"
#include "server/calls/lookup.h"
#include "server/calls/request.h"

static const srv_route *route_of(const rpc_call *rpc) {
    return rpc_call_method(rpc)->user;
}

srv_call *srv_call_find(srv_loop *loop, rpc_call_id id) {
    rpc_call *rpc = loop->rpc ? rpc_server_find_call(loop->rpc, id) : NULL;
    return rpc && rpc_call_is_open(rpc) ? rpc_call_user(rpc) : NULL;
}

static void refuse(const srv_call *call, const char *job, const topo_error *error) {
    srv_audit(&(srv_audit_event){.action = call->method->path,
                                 .job = job,
                                 .caller = srv_caller_name(&call->caller),
                                 .peer = rpc_call_peer(call->rpc)->address},
              error);
    rpc_call_fail(call->rpc, error);
}

/* The role that a call needs before it has named its job. Where one request is sure to do that, any
 * known caller gets so far, so that its refusal can be audited with the job. */
static srv_role opening_role(const srv_call *call) {
    const srv_method *method = call->method;
    bool one_request = method->shape == RPC_UNARY || method->shape == RPC_SERVER_STREAM;
    return one_request && route_of(call->rpc)->job_depth ? TOPO_MIN(method->role, SRV_ROLE_READER)
                                                         : method->role;
}

static bool identify(srv_call *call, topo_error *error) {
    srv_access *access = call->dispatcher->access;
    if (srv_access_goes_by_user(access)) {
        uid_t user;
        bool known = rpc_call_peer_owner(call->rpc, &user, error);
        return srv_access_admit_user(access, known ? &user : NULL, &call->caller, error);
    }
    srv_credentials shown = {0};
    if (access) {
        const rpc_peer *peer = rpc_call_peer(call->rpc);
        shown.authorization = rpc_call_authorization(call->rpc);
        shown.authorization_size = shown.authorization ? strlen(shown.authorization) : 0;
        shown.certificate_names = peer->names;
        shown.certificate_name_count = peer->name_count;
    }
    return srv_access_authenticate(access, &shown, &call->caller, error);
}

static void on_begin(rpc_call *rpc) {
    srv_dispatcher *dispatcher = rpc_call_server_user(rpc);
    srv_call call = {.rpc = rpc,
                     .loop = dispatcher->loop,
                     .dispatcher = dispatcher,
                     .jobs = dispatcher->calls->options.jobs,
                     .context = dispatcher->calls->options.context,
                     .method = route_of(rpc)->method};
    topo_error error;
    if (call.method->role != SRV_ROLE_ANYONE &&
        !(identify(&call, &error) &&
          srv_caller_require(&call.caller, opening_role(&call), NULL, &error))) {
        refuse(&call, NULL, &error);
        return;
    }
    if (call.method->endless && dispatcher->draining) {
        rpc_call_finish(rpc, TOPO_UNAVAILABLE, SRV_DRAINING_MESSAGE);
        return;
    }
    srv_call *kept = topo_arena_alloc(rpc_call_arena(rpc), sizeof call);
    if (!kept) {
        srv_call_fail_memory(&call);
        return;
    }
    *kept = call;
    rpc_call_set_user(rpc, kept);
}

static bool check_job(srv_call *call, const char *job, topo_error *error) {
    if (call->job && strcmp(call->job, job) != 0)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "this call is about job %s, and cannot turn to %s; start another",
                         call->job, job);
    return srv_caller_require(&call->caller, call->method->role, job, error);
}

bool srv_dispatch_admit(srv_call *call, const ProtobufCMessage *request) {
    const char *job = srv_route_job(route_of(call->rpc), request);
    /* Only a stream's first message need name its job. */
    if (!job || (call->job && !*job))
        return true;
    topo_error error;
    if (!check_job(call, job, &error)) {
        refuse(call, job, &error);
        return false;
    }
    if (!call->job && !(call->job = topo_arena_strdup(rpc_call_arena(call->rpc), job)))
        srv_call_fail_memory(call);
    return call->job;
}

static void on_message(rpc_call *rpc, ProtobufCMessage *request) {
    srv_call *call = rpc_call_user(rpc);
    if (srv_dispatch_admit(call, request))
        route_of(rpc)->handler->message(call, request);
}

static void on_raw_message(rpc_call *rpc, rpc_buffer *request) {
    srv_request_begin(rpc_call_user(rpc), request);
}

static void on_half_close(rpc_call *rpc) {
    const srv_handler *handler = route_of(rpc)->handler;
    if (handler && handler->half_close)
        handler->half_close(rpc_call_user(rpc));
}

static void on_writable(rpc_call *rpc) {
    const srv_handler *handler = route_of(rpc)->handler;
    if (handler && handler->writable)
        handler->writable(rpc_call_user(rpc));
}

static void on_done(rpc_call *rpc, topo_code code) {
    const srv_dispatcher *dispatcher = rpc_call_server_user(rpc);
    srv_call *call = rpc_call_user(rpc);
    const srv_route *route = rpc_call_method(rpc) ? route_of(rpc) : NULL;
    if (call && route) {
        srv_lookup_end(call);
        if (route->handler && route->handler->done)
            route->handler->done(call, code);
    }
    srv_meter_call(dispatcher->loop->meter, route ? route->index : SIZE_MAX, code,
                   rpc_call_duration_ns(rpc));
}

const rpc_call_hooks srv_dispatch_hooks = {
    .begin = on_begin,
    .message = on_message,
    .raw_message = on_raw_message,
    .half_close = on_half_close,
    .writable = on_writable,
    .done = on_done,
};

static void check_again(rpc_call *rpc, void *access) {
    srv_call *call = rpc_call_user(rpc);
    if (!call || call->method->role == SRV_ROLE_ANYONE)
        return;
    srv_caller renewed = call->caller;
    topo_error error;
    if (!srv_caller_renew(&renewed, access, &error) ||
        !srv_caller_require(&renewed, call->method->role, call->job, &error))
        refuse(call, call->job, &error);
    call->caller = renewed;
}

void srv_dispatch_set_access(srv_dispatcher *dispatcher, srv_access *access) {
    rpc_server_each_call(dispatcher->loop->rpc, check_again, access);
    srv_access_unref(dispatcher->access);
    dispatcher->access = srv_access_ref(access);
}

static void end_if_endless(rpc_call *rpc, void *context) {
    (void)context;
    srv_call *call = rpc_call_user(rpc);
    if (!call || !(call->method->endless || srv_lookup_is_waiting(call)))
        return;
    if (route_of(rpc)->handler->draining)
        route_of(rpc)->handler->draining(call);
    rpc_call_finish(rpc, TOPO_UNAVAILABLE, SRV_DRAINING_MESSAGE);
}

void srv_dispatch_end_endless(srv_dispatcher *dispatcher) {
    rpc_server_each_call(dispatcher->loop->rpc, end_if_endless, NULL);
}
