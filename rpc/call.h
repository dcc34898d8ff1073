/* A call, as the server's user sees it.
 *
 *   begin -> message... -> half_close          writable...          done
 *            the user: rpc_call_send..., then rpc_call_finish
 *
 * Everything here runs on the server's loop. Hooks come from the loop, never from inside a function
 * of rpc/, so a user may send to or finish any call from anywhere. A call's pointer is good from
 * `begin` until `done` returns. Once a call has ended, for whatever reason, sending and finishing
 * do nothing. Work that leaves the loop takes the call's id, never its pointer.
 */
#pragma once

#include <sys/types.h>

#include <protobuf-c/protobuf-c.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "rpc/buffer.h"

/* The most that stock clients receive. A larger reply ends its call with RESOURCE_EXHAUSTED. */
#define RPC_MAX_MESSAGE ((size_t)4 << 20)

typedef struct rpc_call rpc_call;

/* Never 0, and not used again by the same server. */
typedef uint64_t rpc_call_id;

typedef enum {
    RPC_UNARY,
    RPC_SERVER_STREAM,
    RPC_CLIENT_STREAM,
    RPC_BIDI_STREAM
} rpc_shape;

typedef struct {
    const char *path; /* "/topod.v1.TopologyService/GetRank" */
    rpc_shape shape;
    bool raw; /* requests go, undecoded, to `raw_message` */
    const ProtobufCMessageDescriptor *request;
    const ProtobufCMessageDescriptor *strict; /* as in rpc_decode; NULL ignores unknown fields */
    size_t max_request;                       /* bytes in one message; 0 for RPC_MAX_MESSAGE */
    const void *user;
} rpc_method;

/* Any of them may be NULL. */
typedef struct {
    /* The method and the metadata are known, and no message has been looked at. Finishing the call
     * here refuses it. It does not come for a call that rpc/ itself refuses first. */
    void (*begin)(rpc_call *call);

    /* A request. Where the client does not stream, it comes once, after the client's half-close,
     * and lies in the call's arena. Otherwise it lasts until the hook returns. */
    void (*message)(rpc_call *call, ProtobufCMessage *request);

    /* The same for a `raw` method. To keep it, copy `*request` and set it to all zeros. */
    void (*raw_message)(rpc_call *call, rpc_buffer *request);

    /* A client that streams has sent its last message. */
    void (*half_close)(rpc_call *call);

    /* rpc_call_has_room said no, and would now say yes. */
    void (*writable)(rpc_call *call);

    /* The last hook, exactly once for every call, even one without `begin` (its user pointer is
     * NULL, and its method may be). `code` is what the call was finished with, DEADLINE_EXCEEDED,
     * CANCELLED if the client cancelled, or UNAVAILABLE if the connection was lost. */
    void (*done)(rpc_call *call, topo_code code);
} rpc_call_hooks;

/* Who is at the other end. It lasts as long as the call. */
typedef struct {
    const char *address; /* "10.0.0.7:51234", or "unknown" */
    const char *host;    /* "10.0.0.7", or "" */
    bool tls;
    const char *const *names; /* the DNS and URI names of its verified certificate */
    size_t name_count;
} rpc_peer;

/* As rpc_peer_owner in rpc/owner.h. Once that has succeeded, the connection remembers it. */
TOPO_MUST_USE bool rpc_call_peer_owner(const rpc_call *call, uid_t *out, topo_error *error);

/* A row of the server's table; NULL for an unknown method. */
const rpc_method *rpc_call_method(const rpc_call *call);

/* The `user` of the server's options. */
void *rpc_call_server_user(const rpc_call *call);

void *rpc_call_user(const rpc_call *call);
void rpc_call_set_user(rpc_call *call, void *user);

rpc_call_id rpc_call_get_id(const rpc_call *call);

/* Freed after `done`. A small call's needs cost no malloc. */
topo_arena *rpc_call_arena(rpc_call *call);

/* In `done`: how long it took. This saves reading the clock again. */
uint64_t rpc_call_duration_ns(const rpc_call *call);

/* The value of the `authorization` header, or NULL. It lasts as long as the call. */
const char *rpc_call_authorization(const rpc_call *call);

/* Never NULL. The first use on a connection costs a system call. */
const rpc_peer *rpc_call_peer(rpc_call *call);

/* False once it has ended, though `done` may be yet to come. */
bool rpc_call_is_open(const rpc_call *call);

/* Queues a message, and keeps no pointer to it. Returns false if the call has ended, or ends now
 * because the message is too large or memory has run out. */
bool rpc_call_send(rpc_call *call, const ProtobufCMessage *message);

/* The same, for what rpc_encode gave. */
bool rpc_call_send_encoded(rpc_call *call, const void *bytes, size_t size);

/* The same, but takes the buffer and leaves it empty. */
bool rpc_call_send_buffer(rpc_call *call, rpc_buffer *buffer);

/* Ends the call, after the messages that are queued. `message` is UTF-8, or NULL. */
void rpc_call_finish(rpc_call *call, topo_code code, const char *message);

/* Sends one message and finishes with OK. */
void rpc_call_reply(rpc_call *call, const ProtobufCMessage *message);

static inline void rpc_call_fail(rpc_call *call, const topo_error *error) {
    rpc_call_finish(call, error->code, error->message);
}

/* Whether all that was queued has gone out. Sending works regardless, but a stream that sends only
 * when there is room, and otherwise waits for `writable`, holds at most one message. */
bool rpc_call_has_room(rpc_call *call);

/* Says that a large reply is being built elsewhere. Until the call sends or ends, that counts among
 * its connection's unread replies, so one client has only a few of them under way at a time.
 * It holds up no stream of requests, which may be a host's heartbeats. */
void rpc_call_expect_large_reply(rpc_call *call);

/* While paused, no `message` or `half_close` comes, and flow control soon stops the client. */
void rpc_call_pause(rpc_call *call);
void rpc_call_resume(rpc_call *call);

/* For as long as this call is open, pings its connection when that is quiet, and closes it once the
 * client has been silent for `silence_ms`. Time for which the loop itself stalled is forgiven. */
void rpc_call_keep_alive(rpc_call *call, uint32_t silence_ms);

/* Ends the call with UNAVAILABLE unless this is called again within `silence_ms`, for a message
 * that has come. Unlike a ping, a message cannot come from a proxy. Stalls are forgiven here too.
 */
void rpc_call_expect_message(rpc_call *call, uint32_t silence_ms);

/* In `done`: whether it was ended by one of those two. */
bool rpc_call_fell_silent(const rpc_call *call);
