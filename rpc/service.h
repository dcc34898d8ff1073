/* The server without its sockets: a service has connections, and they have calls. Internal to rpc/,
 * its tests and its fuzzers. */
#pragma once

#include "base/map.h"
#include "rpc/call.h"
#include "rpc/limits.h"
#include "rpc/slab.h"
#include "rpc/stream.h"

typedef struct rpc_connection rpc_connection;

/* The high half of a call's id is its slot's generation, and the low half the slot's index. */
typedef struct {
    rpc_call *call;
    uint32_t generation;
    uint32_t next_free;
} rpc_call_slot;

typedef struct {
    rpc_engine engine;
    rpc_slab slab;
    topo_map methods; /* by path */
    const rpc_method *last_method;
    rpc_call_hooks hooks;
    rpc_limits limits;
    void *user;
    const rpc_peer *(*describe_peer)(rpc_connection *connection); /* NULL, or may return NULL */
    bool (*find_peer_owner)(rpc_connection *connection, uid_t *out,
                            topo_error *error); /* or NULL */
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *option;
    topo_list idle; /* connections without a call, the longest idle first */
    topo_list busy;
    rpc_call_slot *slots;
    uint32_t slot_count;
    uint32_t first_free; /* `slot_count` if there is none */
} rpc_service;

typedef enum {
    RPC_CONNECTION_NEW,
    RPC_CONNECTION_OPEN,   /* the client's SETTINGS have come */
    RPC_CONNECTION_WARNED, /* the first GOAWAY is out, and the calls that crossed it are served */
    RPC_CONNECTION_CLOSING
} rpc_connection_state;

struct rpc_connection {
    rpc_session session;
    topo_list link; /* in the service's `idle` or `busy` */
    rpc_timer timer;
    uint64_t idle_since_ms;
    rpc_call *arriving;  /* whose headers are being read; HTTP/2 has at most one */
    size_t header_bytes; /* of that call */
    size_t excess_header_bytes;
    rpc_connection_state state;
};

/* What rpc/ holds against a call's headers. The last that applies is reported. */
typedef enum {
    RPC_HEADERS_FINE,
    RPC_HEADERS_BAD_TIMEOUT,
    RPC_HEADERS_TWO_CREDENTIALS,
    RPC_HEADERS_NOT_POST,
    RPC_HEADERS_TOO_LARGE
} rpc_header_fault;

struct rpc_call {
    rpc_stream stream;
    const rpc_method *method;
    void *user;
    rpc_call_id id;
    topo_arena arena;
    rpc_timer timer;
    uint64_t start_ns;
    uint64_t deadline_ms;
    uint64_t request_due_ms; /* 0 unless part of a request is awaited */
    uint64_t message_due_ms; /* 0 unless rpc_call_expect_message has been called */
    nghttp2_rcbuf *authorization;
    nghttp2_rcbuf *unknown_path;
    char *status_message; /* encoded */
    topo_code code;
    rpc_header_fault header_fault;
    bool is_grpc;
    bool has_headers;
    bool begun;
    bool paused;
    bool input_delivered; /* all of it */
    bool responding;      /* the response's headers are queued */
    bool reply_expected;
    bool keeps_alive;
    bool overdue; /* that time has passed once, and is being given a last moment */
    bool ended;
    bool reported; /* `done` has come */
};

static inline rpc_service *rpc_service_of(const rpc_session *session) {
    return TOPO_CONTAINER_OF(session->engine, rpc_service, engine);
}

static inline rpc_connection *rpc_connection_of(rpc_session *session) {
    return TOPO_CONTAINER_OF(session, rpc_connection, session);
}

static inline rpc_call *rpc_call_of(rpc_stream *stream) {
    return TOPO_CONTAINER_OF(stream, rpc_call, stream);
}

/* service.c. The caller then sets `hooks` and `user`. Connections must be gone before the fini. */
TOPO_MUST_USE bool rpc_service_init(rpc_service *service, const rpc_method *methods, size_t count,
                                    rpc_limits limits, uint64_t (*clock_ns)(void));
void rpc_service_fini(rpc_service *service);
TOPO_MUST_USE bool rpc_service_add_call(rpc_service *service, rpc_call *call);
void rpc_service_remove_call(rpc_service *service, const rpc_call *call);
rpc_call *rpc_service_find_call(const rpc_service *service, rpc_call_id id);
void rpc_service_each_call(const rpc_service *service, void (*visit)(rpc_call *call, void *context),
                           void *context);
/* `visit` may not add or remove a connection. */
void rpc_service_each_connection(rpc_service *service,
                                 void (*visit)(rpc_connection *connection, void *context),
                                 void *context);
bool rpc_service_shed_idle(rpc_service *service, uint64_t idle_ms);

/* connection.c. A new connection is not dirty, so its SETTINGS go out with its first reply. The
 * fini ends its calls, and calls their hooks; `plot` is then the caller's to free. */
void rpc_connection_set_callbacks(nghttp2_session_callbacks *callbacks);
TOPO_MUST_USE bool rpc_connection_init(rpc_connection *connection, rpc_service *service,
                                       rpc_plot *plot);
void rpc_connection_fini(rpc_connection *connection);
/* Stops the clock on its handshake, or starts that again from zero. */
void rpc_connection_time_handshake(rpc_connection *connection, bool running);
void rpc_connection_drain(rpc_connection *connection);
/* Files it under `idle` or `busy`, after its first call has come or its last has gone. */
void rpc_connection_refile(rpc_connection *connection);

/* dispatch.c: from a call's first header to its last hook. */
rpc_call *rpc_call_new(rpc_connection *connection, int32_t stream_id);
void rpc_call_advance(rpc_stream *stream);
void rpc_call_closed(rpc_stream *stream, uint32_t error_code);
/* Has the call's timer fire at its deadline, or sooner if a request is overdue by then. */
void rpc_call_set_timer(rpc_call *call);

/* call.c: the way out. */
int rpc_call_send_trailers(rpc_stream *stream);
/* Ends it, if it is open, without a word to the client. */
void rpc_call_end(rpc_call *call, topo_code code);
