#include "server/calls/request.h"

#include <stdlib.h>

#include "server/calls/calls.h"
#include "server/calls/dispatch.h"

/* A larger request is decoded in libuv's pool, so that the loop's queries do not wait for it. */
#define SMALL_REQUEST ((size_t)16 << 10)
/* Requests outlive their calls, so rpc/'s limits do not bound them. This does. */
#define LARGE_REQUESTS_MAX ((size_t)128 << 20)

static void request_free(srv_request *request) {
    atomic_fetch_sub(&request->calls->request_bytes, request->charged);
    srv_access_unref(request->caller.access);
    topo_arena_fini(&request->arena);
    rpc_buffer_fini(&request->buffer);
    free(request->failure);
    free(request);
}

static void note_failure(srv_request *request, const topo_error *error) {
    request->code = error->code;
    request->failure = strdup(error->message);
}

/* ---- On the coordinator ---- */

static void handle(srv_handoff *handoff) {
    srv_request *request = TOPO_CONTAINER_OF(handoff, srv_request, handoff);
    request->method->request(request);
}

static void pack(srv_request *request, const ProtobufCMessage *reply) {
    topo_error error;
    if (!rpc_buffer_pack(&request->buffer, reply) && !topo_fail_memory(&error))
        note_failure(request, &error);
}

/* In the pool. Giving megabytes back to the kernel takes a millisecond too. */
static void wrap_up(uv_work_t *work) {
    srv_request *request = TOPO_CONTAINER_OF(work, srv_request, work);
    if (request->reply)
        pack(request, request->reply);
    srv_snapshot_unref(request->snapshot);
    topo_arena_fini(&request->arena);
}

static void on_wrapped_up(uv_work_t *work, int status) {
    (void)status;
    srv_handoff_return(&TOPO_CONTAINER_OF(work, srv_request, work)->handoff);
}

static void send_back(srv_request *request) {
    if (request->charged || request->reply)
        uv_queue_work(&request->calls->runtime->uv, &request->work, wrap_up, on_wrapped_up);
    else
        srv_handoff_return(&request->handoff);
}

void srv_request_reply(srv_request *request, const ProtobufCMessage *reply) {
    pack(request, reply);
    send_back(request);
}

void srv_request_fail(srv_request *request, const topo_error *error) {
    note_failure(request, error);
    send_back(request);
}

void srv_request_reply_large(srv_request *request, const ProtobufCMessage *reply,
                             srv_snapshot *snapshot) {
    request->reply = reply;
    request->snapshot = srv_snapshot_ref(snapshot);
    send_back(request);
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    srv_request *request = TOPO_CONTAINER_OF(sync, srv_request, sync);
    if (error)
        srv_request_fail(request, error);
    else
        request->synced(request);
}

void srv_request_sync(srv_request *request, void (*then)(srv_request *request)) {
    request->synced = then;
    srv_sync_start(&request->sync, request->jobs->storage, on_synced);
}

/* ---- On the loop ---- */

static void on_answered(srv_handoff *handoff, srv_call *call) {
    srv_request *request = TOPO_CONTAINER_OF(handoff, srv_request, handoff);
    if (call) {
        if (request->code == TOPO_OK)
            rpc_call_send_buffer(call->rpc, &request->buffer);
        rpc_call_finish(call->rpc, request->code, request->failure);
    }
    request_free(request);
}

static void decode(uv_work_t *work) {
    srv_request *request = TOPO_CONTAINER_OF(work, srv_request, work);
    topo_error error;
    request->message = rpc_buffer_unpack(&request->buffer, request->method->input,
                                         request->method->strict, &request->arena, &error);
    if (!request->message)
        note_failure(request, &error);
    rpc_buffer_fini(&request->buffer);
}

static void on_decoded(uv_work_t *work, int status) {
    (void)status;
    srv_request *request = TOPO_CONTAINER_OF(work, srv_request, work);
    srv_call *call = srv_call_find(request->handoff.loop, request->handoff.call);
    if (!call || !request->message) {
        on_answered(&request->handoff, call);
    } else if (!srv_dispatch_admit(call, request->message)) {
        request_free(request);
    } else {
        request->caller = call->caller;
        srv_access_ref(request->caller.access);
        srv_handoff_start(&request->handoff, call, handle, on_answered);
    }
}

void srv_request_begin(srv_call *call, rpc_buffer *buffer) {
    srv_request *request = malloc(sizeof *request);
    if (!request) {
        srv_call_fail_memory(call);
        return;
    }
    *request = (srv_request){
        .jobs = call->jobs,
        .context = call->context,
        .calls = call->dispatcher->calls,
        .handoff = {.loop = call->loop, .call = rpc_call_get_id(call->rpc)},
        .method = call->method,
        .buffer = *buffer,
        .charged = rpc_buffer_size(buffer) > SMALL_REQUEST ? rpc_buffer_size(buffer) : 0,
    };
    *buffer = (rpc_buffer){0};
    size_t in_flight = atomic_fetch_add(&request->calls->request_bytes, request->charged);
    request->peer = topo_arena_strdup(&request->arena, rpc_call_peer(call->rpc)->address);
    if (!request->peer) {
        srv_call_fail_memory(call);
        request_free(request);
    } else if (!request->charged) {
        decode(&request->work);
        on_decoded(&request->work, 0);
    } else if (in_flight < LARGE_REQUESTS_MAX) {
        uv_queue_work(&call->loop->uv, &request->work, decode, on_decoded);
    } else {
        rpc_call_finish(
            call->rpc, TOPO_RESOURCE_EXHAUSTED,
            "128 MiB of large requests are in progress, which is the limit; try again shortly");
        request_free(request);
    }
}
