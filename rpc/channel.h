/* The client without its socket: a session that starts calls. Internal to rpc/, its tests and its
 * fuzzers.
 *
 * Calls are held back until the server's SETTINGS have come. That costs a round trip, and means
 * that whatever goes wrong while connecting, no call can have been acted on.
 */
#pragma once

#include "rpc/client.h"
#include "rpc/stream.h"

typedef struct {
    rpc_session session;
    char authority[RPC_ADDRESS_SIZE];
    bool tls;
    uint32_t keepalive_ms;
    uint32_t keepalive_timeout_ms;
    bool ready;     /* the server's SETTINGS have come */
    topo_error why; /* its code is OK for as long as the channel is usable */
    const char *goaway_cause;
} rpc_channel;

struct rpc_request {
    rpc_stream stream;
    rpc_request_options options;
    topo_arena arena; /* the copies of the path and the headers */
    nghttp2_nv *headers;
    size_t header_count;
    rpc_timer deadline;
    uint64_t http_status;
    bool is_grpc;
    bool submitted;
    bool sent; /* its headers have left nghttp2 */
    bool paused;
    bool has_reply;
    /* First there is a status, which waits behind the replies; then the call has ended. */
    bool has_status;
    bool ended;
    bool reported;
    rpc_status status;
    topo_buf status_message;
};

static inline rpc_channel *rpc_channel_of(rpc_session *session) {
    return TOPO_CONTAINER_OF(session, rpc_channel, session);
}

static inline rpc_request *rpc_request_of(rpc_stream *stream) {
    return TOPO_CONTAINER_OF(stream, rpc_request, stream);
}

/* channel.c. `channel` is all zeros. */
TOPO_MUST_USE bool rpc_channel_init(rpc_channel *channel, rpc_engine *engine,
                                    const rpc_client_options *options);
/* The session is over: says why in `why`, and gives every call without a status that one. */
void rpc_channel_disconnect(rpc_channel *channel);
void rpc_channel_cancel_all(rpc_channel *channel);

/* request.c */
rpc_request *rpc_channel_start(rpc_channel *channel, const rpc_request_options *options,
                               topo_error *error);
void rpc_request_advance(rpc_stream *stream);
/* Gives it a status made at this end, unless it has one, to follow the replies that have come. */
void rpc_request_settle(rpc_request *request, topo_code code, const char *message);
/* Ends it with this status, unless it has ended, and drops the replies that are not delivered. */
void rpc_request_end(rpc_request *request, topo_code code, const char *message);
