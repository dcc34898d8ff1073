/* A Join stream, shared by the worker loop that has its call and the coordinator.
 *
 * Each way there is one slot for the latest message, which the next overwrites. So a client that
 * floods, or never reads, costs a fixed amount of memory on either side. Heartbeats are answered on
 * the loop, and never reach the coordinator.
 */
#pragma once

#include "server/membership/membership.h"

typedef struct srv_stream srv_stream;

/* These three are for the call's loop. */

/* Takes a message of `call`, and may change it. With the first, `*stream` is NULL, and is made. */
TOPO_MUST_USE bool srv_stream_receive(srv_stream **stream, srv_membership *membership,
                                      srv_loop *loop, rpc_call *call, const char *caller,
                                      Topod__V1__JoinRequest *request, topo_error *error);

/* Sends what is due, if the call has room. */
void srv_stream_flush(srv_stream *stream);

/* The call is done. Gives up the loop's reference. */
void srv_stream_close(srv_stream *stream);

/* These are for the coordinator: see srv_members_effects. */
bool srv_stream_send(void *arg, const Topod__V1__JoinResponse *reply);
void srv_stream_end(void *arg, const topo_error *error, bool refused);
uint64_t srv_stream_heard_ms(void *arg);
