#include "server/request.h"

#include <stdlib.h>

#include "rpc/decode.h"
#include "server/dispatch.h"

/* A larger request is decoded in libuv's pool, so that the loop's queries do not wait for it. */
#define SMALL_REQUEST ((size_t)16 << 10)
/* Requests outlive their calls, so rpc/'s limits do not bound them. This does. */
#define LARGE_REQUESTS_MAX ((size_t)128 << 20)

static void request_free(srv_request *request) {
    atomic_fetch_sub(&request->core->request_bytes, request->charged);
    srv_access_unref(request->caller.access);
    topo_arena_fini(&request->arena);
    topo_buf_fini(&request->bytes);
    free(request->failure);
    free(request);
}

static void note_failure(srv_request *request, const topo_error *error) {
    request->code = error->code;
    request->failure = strdup(error->message);
}

/* ---- On the coordinator ---- */

static void handle(srv_errand *errand, srv_core *core) {
    (void)core;
    srv_request *request = TOPO_CONTAINER_OF(errand, srv_request, errand);
    request->method->request(request);
}

void srv_request_fail(srv_request *request, const topo_error *error) {
    note_failure(request, error);
    srv_errand_return(&request->errand);
}

void srv_request_reply(srv_request *request, const ProtobufCMessage *reply) {
    topo_error error;
    if (rpc_encode(reply, &request->bytes) || topo_fail_memory(&error))
        srv_errand_return(&request->errand);
    else
        srv_request_fail(request, &error);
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
    srv_sync_start(&request->sync, request->core, on_synced);
}

/* ---- On the loop ---- */

static void on_answered(srv_errand *errand, srv_call *call) {
    srv_request *request = TOPO_CONTAINER_OF(errand, srv_request, errand);
    if (call) {
        if (request->code == TOPO_OK)
            rpc_call_send_buf(call->rpc, &request->bytes);
        rpc_call_finish(call->rpc, request->code, request->failure);
    }
    request_free(request);
}

static void decode(uv_work_t *work) {
    srv_request *request = TOPO_CONTAINER_OF(work, srv_request, decoding);
    topo_error error;
    request->message =
        rpc_decode(request->method->input, request->method->strict, request->bytes.data,
                   request->bytes.size, &request->arena, &error);
    if (!request->message)
        note_failure(request, &error);
    topo_buf_fini(&request->bytes);
}

static void on_decoded(uv_work_t *work, int status) {
    (void)status;
    srv_request *request = TOPO_CONTAINER_OF(work, srv_request, decoding);
    srv_call *call = srv_call_find(request->errand.loop, request->errand.call);
    if (!call || !request->message) {
        on_answered(&request->errand, call);
    } else if (!srv_dispatch_admit(call, request->message)) {
        request_free(request);
    } else {
        request->caller = call->caller;
        srv_access_ref(request->caller.access);
        srv_errand_start(&request->errand, call, handle, on_answered);
    }
}

void srv_request_begin(srv_call *call, topo_buf *bytes) {
    srv_request *request = malloc(sizeof *request);
    if (!request) {
        srv_call_fail_memory(call);
        return;
    }
    *request = (srv_request){
        .core = call->loop->core,
        .errand = {.loop = call->loop, .call = rpc_call_get_id(call->rpc)},
        .method = call->method,
        .bytes = *bytes,
        .charged = bytes->size > SMALL_REQUEST ? bytes->size : 0,
    };
    *bytes = (topo_buf){0};
    size_t in_flight = atomic_fetch_add(&request->core->request_bytes, request->charged);
    request->peer = topo_arena_strdup(&request->arena, rpc_call_peer(call->rpc)->address);
    if (!request->peer) {
        srv_call_fail_memory(call);
        request_free(request);
    } else if (!request->charged) {
        decode(&request->decoding);
        on_decoded(&request->decoding, 0);
    } else if (in_flight < LARGE_REQUESTS_MAX) {
        uv_queue_work(&call->loop->uv, &request->decoding, decode, on_decoded);
    } else {
        rpc_call_finish(
            call->rpc, TOPO_RESOURCE_EXHAUSTED,
            "128 MiB of large requests are in progress, which is the limit; try again shortly");
        request_free(request);
    }
}
