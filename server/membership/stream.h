/* A Join stream, shared by the worker loop that has its call and the coordinator.
 *
 * Each way there is one message and one slot for the latest message, which the next overwrites. So
 * a client that floods, or never reads, costs a fixed amount of memory on either side.
 */
#pragma once

#include "server/calls/service.h"
#include "server/membership/types.h"

typedef struct srv_session srv_session;
typedef struct srv_encoded_reply srv_encoded_reply;

typedef struct {
    /* These never change. */
    srv_loop *loop;
    const char *job, *caller, *peer;
    Topod__V1__Host *host;

    /* The coordinator's. */
    bool opened;
    srv_session *session;

    /* stream.c's. */
    atomic_size_t references;
    rpc_call *call; /* the loop's; NULL once it is done */
    topo_message up, down;
    atomic_bool up_posted, down_posted, closed, ended;
    _Atomic(Topod__V1__WorkerReport *) report;
    _Atomic(srv_encoded_reply *) reply;
    topo_code end_code;
    char *end_message;
    char texts[];
} srv_stream;

extern const srv_handler srv_join_handler;

/* The rest is for the coordinator. */

srv_stream *srv_stream_ref(srv_stream *stream);
void srv_stream_unref(srv_stream *stream);

/* Supersedes any reply that has not been sent. Fails for want of memory. */
TOPO_MUST_USE bool srv_stream_send(srv_stream *stream, const Topod__V1__JoinResponse *reply);

/* Ends the call. Only the first time counts. */
void srv_stream_end(srv_stream *stream, const topo_error *error);
