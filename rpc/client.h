/* A gRPC client: one connection to one address, on the caller's libuv loop.
 *
 * It connects at once, and calls that are started meanwhile wait. It never reconnects or retries:
 * once it is no longer usable, its owner closes it and makes another, here or elsewhere.
 *
 * One thread at a time may use a client and its loop. Hooks come from the loop, never from inside a
 * function of rpc/, and may call any of these functions. They come after the loop's poll, so
 * `while (!done) uv_run(loop, UV_RUN_ONCE);` never oversleeps. The client raises no SIGPIPE,
 * touches no signal handler, and its sockets close on exec.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <uv.h>

#include "base/arena.h"
#include "rpc/address.h"
#include "rpc/tls.h"

typedef struct rpc_client rpc_client;
typedef struct rpc_request rpc_request; /* a call, as its client sees it */

typedef struct {
    /* Its host is the name that the server's certificate must have. */
    rpc_address address;
    /* Where to connect. If NULL, the host is looked up and its endpoints are tried in turn. */
    const rpc_endpoint *endpoint;
    const char *socket_path;     /* not NULL: to this Unix socket instead */
    rpc_tls *tls;                /* NULL for plaintext. The client takes a reference */
    uint32_t connect_timeout_ms; /* for each endpoint, handshakes included; 0 for 20 s */
    /* While a call is open: pings after `keepalive_ms` of silence (0: never), and gives the
     * connection up after `keepalive_timeout_ms` more (0: as long again). Stalls are forgiven. */
    uint32_t keepalive_ms;
    uint32_t keepalive_timeout_ms;
    /* Each comes at most once, and may be NULL. `ready`: the handshakes are over. `lost`: the
     * client has stopped being usable, though after a GOAWAY its open calls go on. */
    void (*ready)(void *user);
    void (*lost)(void *user, const topo_error *why);
    void *user;
} rpc_client_options;

/* Fails only for want of memory. It keeps its loop alive until it is closed. */
TOPO_MUST_USE rpc_client *rpc_client_new(uv_loop_t *loop, const rpc_client_options *options,
                                         topo_error *error);

/* Whether it is connecting or connected, and has not been told to go away. */
bool rpc_client_usable(const rpc_client *client);

/* This end of the connection. False unless it is connected. */
bool rpc_client_local_endpoint(const rpc_client *client, rpc_endpoint *out);

/* Ends the open calls, whose `done` comes from the loop with CANCELLED; no other hook follows. The
 * client may not be used again, and is freed as the loop runs on. Takes NULL. */
void rpc_client_close(rpc_client *client);

typedef struct {
    const char *name; /* in lower case */
    const char *value;
} rpc_header;

/* How a call ended. A connection that fails or is lost is UNAVAILABLE. One that TLS refuses, at
 * either end, is UNAUTHENTICATED: trying again will not help. */
typedef struct {
    topo_code code;
    const char *message; /* valid UTF-8, never NULL. It lasts until the hook returns */
    bool unprocessed;    /* the server cannot have acted on it, so even a write may be sent again */
    bool from_server;    /* the status is the server's own, and not made up at this end */
} rpc_status;

typedef struct {
    const char *path; /* "/topod.v1.TopologyService/GetRank" */
    const rpc_header *headers;
    size_t header_count;
    uint64_t timeout_ms; /* from now; 0 for none */

    /* The only request, after which the call is half-closed. If NULL, the client streams: see
     * rpc_request_send. */
    const ProtobufCMessage *request;

    const ProtobufCMessageDescriptor *reply;
    bool reply_stream; /* if false, OK means that exactly one reply came */
    size_t max_reply;  /* bytes in one message; 0 for 4 MiB */
    /* Where replies are decoded; it must last until `done`. If NULL, a reply lasts until `message`
     * returns. */
    topo_arena *arena;

    void (*message)(void *user, ProtobufCMessage *reply); /* may be NULL */
    void (*writable)(void *user); /* rpc_request_has_room would now say yes; may be NULL */
    void (*done)(void *user, const rpc_status *status); /* the last hook, exactly once */
    void *user;
} rpc_request_options;

/* Starts a call, copying the path, the headers and the request. The result is good until `done`
 * returns. On a client that is not usable, `done` comes with `unprocessed` set. Returns NULL, and
 * no hook comes, if memory runs out or a header is not printable ASCII. */
rpc_request *rpc_request_start(rpc_client *client, const rpc_request_options *options,
                               topo_error *error);

/* Queues a message. Returns false if the call has ended or is half-closed, or ends now because
 * memory has run out. */
bool rpc_request_send(rpc_request *request, const ProtobufCMessage *message);

/* Says that no more messages will be sent. */
void rpc_request_half_close(rpc_request *request);

/* Whether all that was queued has gone out. If not, `writable` will come. */
bool rpc_request_has_room(rpc_request *request);

/* While paused, no `message` comes, nor the server's status, and flow control soon stops it. */
void rpc_request_pause(rpc_request *request);
void rpc_request_resume(rpc_request *request);

/* No further `message` comes, and `done` does from the loop, with CANCELLED unless the call had
 * already ended. */
void rpc_request_cancel(rpc_request *request);
