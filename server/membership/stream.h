/* A Join stream, shared by the worker loop that has its call and the coordinator.
 *
 * Each way there is one message and one slot for the latest message, which the next overwrites. So
 * a client that floods, or never reads, costs a fixed amount of memory on either side.
 */
#pragma once

#include "server/membership/membership.h"
#include "server/membership/types.h"

typedef struct srv_session srv_session;
typedef struct srv_encoded_reply srv_encoded_reply;

typedef struct {
    /* These never change. */
    srv_membership *membership;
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

/* These three are for the call's loop. */

/* Takes a message of `call`. With the first, `*stream` is NULL, and is made. */
TOPO_MUST_USE bool srv_stream_receive(srv_stream **stream, srv_membership *membership,
                                      srv_loop *loop, rpc_call *call, const char *caller,
                                      const Topod__V1__JoinRequest *request, topo_error *error);

/* Sends what is due, if the call has room. */
void srv_stream_flush(srv_stream *stream);

/* The call is done. Gives up the loop's reference. */
void srv_stream_close(srv_stream *stream);

/* The rest is for the coordinator. */

srv_stream *srv_stream_ref(srv_stream *stream);
void srv_stream_unref(srv_stream *stream);

/* Supersedes any reply that has not been sent. Fails for want of memory. */
TOPO_MUST_USE bool srv_stream_send(srv_stream *stream, const Topod__V1__JoinResponse *reply);

/* Ends the call. Only the first time counts. */
void srv_stream_end(srv_stream *stream, const topo_error *error);
