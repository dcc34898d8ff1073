/* The generic client under libtopod and topoctl: any method, as protobuf-c messages, blocking.
 *
 * A request's type says which method is meant, and its descriptor says the rest. If it has a
 *
 *   request_id   an empty one is filled in, so that a write can be sent again safely;
 *   freshness    min_revision is raised to the highest revision of its job that this client has
 *                seen, so that answers never go back in time;
 *   page_token   client_call() follows the pages and joins them.
 *
 * The caller's request is never changed. A call that finds no daemon, or an UNAVAILABLE one, goes
 * to the next address; once all have failed it waits, with jitter, and goes round again.
 *
 * Any number of threads may share a client: a call borrows a connection and drives it on the
 * caller's own thread. After fork(), the child's calls make connections of their own; the parent's
 * streams are not the child's to use.
 */
#pragma once

#include <stdint.h>

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/error.h"

#define CLIENT_DEFAULT_SERVER "127.0.0.1:7433"
#define CLIENT_DEFAULT_TIMEOUT_MS 30000
#define CLIENT_FOREVER UINT64_MAX

/* See proxy.h. Its value is a socket's path, a space, and the TOPOD_SERVER that it leads to. */
#define CLIENT_PROXY_VARIABLE "TOPOD_LAUNCHER"

/* All zeros is the default. A string that is NULL comes from the variable named beside it. */
typedef struct {
    /* TOPOD_SERVER: "HOST[:PORT]", several with commas. "tls://HOST" asks for TLS with the
     * system's authorities; a `ca_file` or a `cert_file` asks for TLS too. */
    const char *server;
    const char *ca_file;     /* TOPOD_CA */
    const char *cert_file;   /* TOPOD_CERT */
    const char *key_file;    /* TOPOD_KEY */
    const char *server_name; /* TOPOD_SERVER_NAME: to expect in certificates, instead of HOST */
    const char *token;       /* TOPOD_TOKEN, unless token_file is given */
    const char *token_file;  /* TOPOD_TOKEN_FILE */
    /* For each call, with its retries and pages. 0: TOPOD_TIMEOUT, or else the default. */
    uint64_t timeout_ms;
    /* Try each address once, instead of waiting for a daemon to come up. Not for follow.h. */
    bool fail_fast;
} client_options;

typedef struct client_handle client_handle;

/* Checks the options and reads their files, but does not connect. Keeps no pointer to them. */
TOPO_MUST_USE client_handle *client_new(const client_options *options, topo_error *error);

/* No call may be running, and every stream has been freed. Harmless for NULL. */
void client_free(client_handle *client);

/* Closes the connections that no call is using, for a client that will long be idle. */
void client_close_idle(client_handle *client);

/* The list of addresses as it was given, and the time-out in force. */
const char *client_server(const client_handle *client);
uint64_t client_timeout_ms(const client_handle *client);

/* The socket that its queries try first, or NULL. */
const char *client_proxy_path(const client_handle *client);

/* Calls the unary method that takes `request`, as `&request.base`, and returns its reply, which
 * lies wholly in `arena`; or NULL. Pages are joined, and next_page_token is then empty. */
TOPO_MUST_USE void *client_call(client_handle *client, const ProtobufCMessage *request,
                                topo_arena *arena, topo_error *error);

/* The same with a time-out of its own; 0 is the client's. */
TOPO_MUST_USE void *client_call_within(client_handle *client, const ProtobufCMessage *request,
                                       uint64_t timeout_ms, topo_arena *arena, topo_error *error);

/* The same for several requests, within one time-out. Through a proxy they reach the daemon
 * together, which costs it far less than one after another. Fails as the first of them does. */
TOPO_MUST_USE bool client_call_all(client_handle *client, const ProtobufCMessage *const *requests,
                                   size_t count, uint64_t timeout_ms, topo_arena *arena,
                                   void **replies, topo_error *error);

/* ---- Streams ----
 *
 * A stream is one call on one connection: it is not sent again when that breaks. (Join and Watch
 * that reconnect by themselves are in follow.h.) One thread at a time may use it. A slow side holds
 * the other back, so little is ever buffered. */

typedef struct client_stream client_stream;

typedef enum {
    CLIENT_MESSAGE, /* there is a message */
    CLIENT_END,     /* the call has ended with OK, and every message has been read */
    CLIENT_IDLE,    /* nothing came in time; the stream is still good */
    CLIENT_FAILED,  /* see the error */
} client_event;

/* Waits for a daemon as a call does, then starts the streaming method that takes `first`, and
 * sends that. `more` says whether the method takes further requests. It has no deadline. */
TOPO_MUST_USE client_stream *client_stream_open(client_handle *client,
                                                const ProtobufCMessage *first, bool more,
                                                topo_error *error);

/* Sends a further request, or for NULL says that there are no more. Waits, for at most the client's
 * time-out, while the daemon is not reading. If the call has failed, `error` is its status; if it
 * has ended with OK, the request is dropped. */
TOPO_MUST_USE bool client_stream_send(client_stream *stream, const ProtobufCMessage *request,
                                      topo_error *error);

/* Waits up to `timeout_ms`, which may be 0 or CLIENT_FOREVER, for the next reply, and decodes it
 * into `arena`. */
TOPO_MUST_USE client_event client_stream_next(client_stream *stream, uint64_t timeout_ms,
                                              topo_arena *arena, void **reply, topo_error *error);

/* Cancels the call if it is still open. Harmless for NULL. */
void client_stream_free(client_stream *stream);
