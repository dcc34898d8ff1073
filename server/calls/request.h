/* A unary call that the coordinator answers. It owns all that it points to, so its handler may take
 * as long as it needs, whatever becomes of the call. */
#pragma once

#include "server/calls/handoff.h"
#include "server/jobs/snapshot.h"

struct srv_request {
    srv_jobs *jobs;
    void *context;       /* from srv_calls_options */
    const void *message; /* of the method's input type */
    srv_caller caller;
    const char *peer; /* its address, for the audit log */
    topo_arena arena; /* for the handler's use too */

    /* request.c's. */
    srv_calls *calls;
    srv_handoff handoff;
    const srv_method *method;
    srv_sync sync;
    void (*synced)(srv_request *request);
    uv_work_t work;
    rpc_buffer buffer;             /* the request, and later the reply */
    const ProtobufCMessage *reply; /* a large one, until it is packed */
    srv_snapshot *snapshot;        /* which that points into */
    size_t charged;
    topo_code code;
    char *failure; /* its message, or NULL */
};

/* End every request with exactly one of these three, which free it. */
void srv_request_reply(srv_request *request, const ProtobufCMessage *reply);
void srv_request_fail(srv_request *request, const topo_error *error);
/* For a reply that is too large to encode on the coordinator. All of it must lie in the request's
 * arena or in `snapshot`, to which this takes a reference. */
void srv_request_reply_large(srv_request *request, const ProtobufCMessage *reply,
                             srv_snapshot *snapshot);

/* Calls `then`, perhaps at once, when the coordinator has every change that any replica has
 * acknowledged. If the store cannot tell, it fails the request with UNAVAILABLE instead. */
void srv_request_sync(srv_request *request, void (*then)(srv_request *request));

/* For dispatch: takes the request of a call to a `.request` method. */
void srv_request_begin(srv_call *call, rpc_buffer *buffer);
