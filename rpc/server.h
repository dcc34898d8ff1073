/* A gRPC server on one libuv loop. It does not listen: its owner accepts sockets and hands them in.
 *
 * Every function runs on the loop's thread. See rpc/call.h for the calls.
 */
#pragma once

#include <uv.h>

#include "rpc/call.h"
#include "rpc/limits.h"
#include "rpc/tls.h"

typedef struct rpc_server rpc_server;

typedef struct {
    const rpc_method *methods; /* must outlast the server; servers may share it */
    size_t method_count;
    rpc_call_hooks hooks;
    /* Once for every socket given to rpc_server_adopt, after it is closed. May be NULL. */
    void (*connection_closed)(void *user);
    /* The server has cut a connection off, for `reason`: UNAUTHENTICATED if TLS refused it,
     * DEADLINE_EXCEEDED if it was too slow, RESOURCE_EXHAUSTED if it held too much. May be NULL. */
    void (*connection_refused)(void *user, const rpc_peer *peer, const topo_error *reason);
    rpc_limits limits;
    rpc_tls *tls;     /* NULL for plaintext. The server takes a reference */
    bool asks_owners; /* rpc_call_peer_owner will be used, so a socket is kept for it */
    void *user;
} rpc_server_options;

/* A server keeps its loop alive until it is closed. */
TOPO_MUST_USE rpc_server *rpc_server_new(uv_loop_t *loop, const rpc_server_options *options,
                                         topo_error *error);

/* Serves a connected socket, and owns it from now on. It should have TCP_NODELAY, which it inherits
 * from its listener. If it cannot be served, `connection_closed` comes before this returns. */
void rpc_server_adopt(rpc_server *server, int fd);

/* For connections adopted from now on. Takes a reference. */
void rpc_server_set_tls(rpc_server *server, rpc_tls *tls);

/* The call, or NULL if it has ended. */
rpc_call *rpc_server_find_call(rpc_server *server, rpc_call_id id);

/* Visits every call that has begun and not ended. `visit` may send to or finish any call. */
void rpc_server_each_call(rpc_server *server, void (*visit)(rpc_call *call, void *context),
                          void *context);

/* Makes room for a newcomer: closes the connection that has gone longest without a call, if that is
 * at least `idle_ms`. Returns whether there was one. */
bool rpc_server_shed_idle(rpc_server *server, uint64_t idle_ms);

/* Tells every client to go elsewhere, with two GOAWAYs a round trip apart so that no call is lost,
 * and closes each connection after its last call. GOAWAY ends no stream: the owner finishes those
 * that would go on for ever. `drained` comes once, from the loop, when no connection is left. */
void rpc_server_drain(rpc_server *server, void (*drained)(void *user));

/* Writes what is queued if the sockets take it at once, and closes them all. Each call's `done`,
 * each `connection_closed`, and last `closed` (which may be NULL) come from the loop; then the
 * server is freed. A drain that has not ended never calls back. */
void rpc_server_close(rpc_server *server, void (*closed)(void *user));
