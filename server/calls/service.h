/* Services, as tables of methods, and a call as their handlers see it.
 *
 * A row says who may call a method and where it runs:
 *
 *   .query    on the worker loop, from a snapshot            (query.h)
 *   .request  on the coordinator, with one reply             (request.h)
 *   .handler  on the worker loop, with the call's own hooks  (below)
 *
 * Access is checked before any of them sees a message, in dispatch.c alone.
 */
#pragma once

#include "server/access/access.h"
#include "server/jobs/jobs.h"

typedef struct srv_call srv_call;
typedef struct srv_calls srv_calls;
typedef struct srv_dispatcher srv_dispatcher;
typedef struct srv_query_method srv_query_method;
typedef struct srv_request srv_request;

/* As in rpc/call.h. Only `message` is required. `done` comes for every call that had its caller
 * admitted, whether or not a message came. */
typedef struct {
    void (*message)(srv_call *call, ProtobufCMessage *request);
    void (*half_close)(srv_call *call);
    void (*writable)(srv_call *call);
    void (*done)(srv_call *call, topo_code code);
    void (*draining)(srv_call *call); /* a drain is about to end an `endless` call */
} srv_handler;

/* For `job_field`: the request names no job. The caller needs the role on at least one, and the
 * handler shows it only those for which srv_caller_may says yes. */
#define SRV_NO_JOB ""

typedef struct {
    const char *path; /* "/topod.v1.TopologyService/GetRank" */
    rpc_shape shape;
    const ProtobufCMessageDescriptor *input;
    const ProtobufCMessageDescriptor *strict; /* as in rpc_decode */
    size_t max_request;                       /* bytes; 0 for a query's 256 KiB */

    srv_role role;         /* left out, it admits nobody */
    bool endless;          /* a drain ends it with UNAVAILABLE instead of waiting for it */
    const char *job_field; /* the string field that names the job: "spec.name"; NULL for "job" */

    /* Exactly one of these. */
    const srv_query_method *query;
    void (*request)(srv_request *request);
    const srv_handler *handler;
} srv_method;

typedef struct {
    const char *name; /* "topod.v1.TopologyService" */
    const srv_method *methods;
    size_t method_count;
} srv_service;

/* It lies in its rpc_call's arena, and lasts until `done` returns. */
struct srv_call {
    rpc_call *rpc;
    srv_loop *loop;
    srv_dispatcher *dispatcher;
    srv_jobs *jobs;
    void *context; /* from srv_calls_options */
    const srv_method *method;
    srv_caller caller;
    const char *job; /* as its first message named it; NULL before that, and for SRV_NO_JOB */
    void *user;      /* the handler's */
    struct srv_lookup *lookup; /* lookup.c's */
};

/* The call with this id, or NULL if it has ended. */
srv_call *srv_call_find(srv_loop *loop, rpc_call_id id);

static inline void srv_call_fail_memory(const srv_call *call) {
    rpc_call_finish(call->rpc, TOPO_RESOURCE_EXHAUSTED, "out of memory");
}
