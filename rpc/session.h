/* One HTTP/2 connection, at either end, without I/O. Internal to rpc/.
 *
 * Its driver feeds it what arrives, runs it, and pulls what is to be sent, in that order, and does
 * the last two again whenever it is among its engine's dirty sessions.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "base/error.h"
#include "rpc/engine.h"

typedef struct rpc_session rpc_session;
typedef struct rpc_stream rpc_stream;

/* What differs between the server and the client. */
typedef struct {
    /* Does a ready stream's work, which may call users' hooks and free the stream. */
    void (*advance)(rpc_stream *stream);
    /* From inside nghttp2, which will not mention the stream again. It may free it. */
    void (*closed)(rpc_stream *stream, uint32_t error_code);
    /* From inside nghttp2, with a stream's last DATA frame: queues the trailers. NULL for none. */
    int (*send_trailers)(rpc_stream *stream);
} rpc_session_ops;

/* Why a connection was given up. The strings are static. */
typedef struct {
    topo_code code;
    const char *what;
    const char *detail; /* may be NULL */
} rpc_fault;

/* Two of them. */
extern const char rpc_closed_by_peer[], rpc_ping_unanswered[];

static inline void rpc_fault_describe(const rpc_fault *fault, topo_error *out) {
    topo_error_set(out, fault->code, fault->detail ? "%s (%s)" : "%s", fault->what, fault->detail);
}

typedef struct {
    rpc_timer timer;
    uint32_t users;
    uint32_t ping_after_ms;
    uint32_t timeout_ms;
    bool pinging;
    uint64_t heard_ms;
} rpc_keepalive;

struct rpc_session {
    topo_list link; /* among the engine's dirty sessions */
    rpc_engine *engine;
    const rpc_session_ops *ops;
    nghttp2_session *h2;
    topo_list streams; /* nghttp2 forgets them silently when it is deleted */
    topo_list ready;
    topo_list blocked; /* streams that become ready once `queued` is below `max_queued` */
    size_t held;       /* bytes of memory */
    size_t queued;     /* bytes of messages that are not yet wholly pulled, or are expected */
    size_t expected;   /* the part of that which is expected */
    size_t max_queued;
    topo_buf *output; /* during a pull */
    rpc_fault fault;  /* `what` is NULL until it is aborted */
    rpc_keepalive keepalive;
};

/* A pull stops at the first frame that takes its buffer past this. */
#define RPC_PULL_SIZE ((size_t)64 << 10)

/* The caller then makes `h2`, with the session as its user data. */
void rpc_session_init(rpc_session *session, rpc_engine *engine, const rpc_session_ops *ops);

/* Its streams must be gone. */
void rpc_session_fini(rpc_session *session);

/* The callbacks and the options that both ends use, to be added to. NULL without memory. */
nghttp2_session_callbacks *rpc_session_callbacks_new(void);
nghttp2_option *rpc_session_option_new(void);

/* Queues the first frames. Returns nghttp2's result. */
int rpc_session_greet(rpc_session *session, const nghttp2_settings_entry *settings, size_t count);

/* Takes in bytes from the peer, as of the engine's time. Calls no user's hook. */
void rpc_session_feed(rpc_session *session, const void *bytes, size_t size);

static inline bool rpc_session_can_unblock(const rpc_session *session) {
    return !topo_list_empty(&session->blocked) && session->queued < session->max_queued;
}

static inline bool rpc_session_has_work(const rpc_session *session) {
    return !topo_list_empty(&session->ready) || rpc_session_can_unblock(session);
}

/* Advances the ready streams, for a slice of time at most, so that other sessions get a turn. */
void rpc_session_run(rpc_session *session);

/* Appends bytes for the peer to `out`. Returns whether there may be more. Calls no user's hook. */
bool rpc_session_pull(rpc_session *session, topo_buf *out);

/* Whether it was aborted, or both ends have said all that they will. */
bool rpc_session_is_over(const rpc_session *session);

/* Gives the connection up, unless that has happened already, and frees its unsent messages. */
void rpc_session_abort(rpc_session *session, topo_code code, const char *what, const char *detail);

/* Marks it dirty, after something was submitted to nghttp2 with this result. */
void rpc_session_submitted(rpc_session *session, int result);

static inline void rpc_session_mark_dirty(rpc_session *session) {
    if (topo_list_empty(&session->link)) {
        topo_list_append(&session->engine->dirty, &session->link);
        rpc_engine_wake(session->engine);
    }
}

/* Something of the session's that took `*charged` bytes now takes `size`. */
void rpc_session_charge(rpc_session *session, size_t *charged, size_t size);

/* Between each of the first and its second, a quiet peer is pinged, and a silent one is given up.
 * Of overlapping requests the most demanding holds. */
void rpc_session_keep_alive(rpc_session *session, uint32_t ping_after_ms, uint32_t timeout_ms);
void rpc_session_let_idle(rpc_session *session);

/* The peer has shown a sign of life. */
void rpc_session_heard(rpc_session *session);
