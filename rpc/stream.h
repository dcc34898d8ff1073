/* One HTTP/2 stream as two queues of gRPC messages, at either end. Internal to rpc/.
 *
 *   | flag | length, 4 bytes, big-endian | message |     DATA frames ignore these bounds
 *
 * The peer's window is opened only when a reader finds no whole message, so a reader that stops
 * stops the peer. A stream whose queues are empty holds no buffer.
 */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "rpc/buffer.h"
#include "rpc/session.h"

/* HPACK's, on a server: room for the headers that replies repeat. nghttp2 sizes an array by it. */
#define RPC_REPLY_HEADER_TABLE_SIZE 256

struct rpc_stream {
    topo_list link;       /* among the session's streams */
    topo_list ready_link; /* among its ready or blocked ones */
    rpc_session *session;
    topo_buf input, output;
    size_t taken;          /* from the front of `input` */
    size_t sent;           /* from the front of `output` */
    size_t unacknowledged; /* bytes received for which the peer's window is not yet open again */
    size_t own_size;       /* what its owner holds besides the queues */
    size_t charged;        /* its shares of the session's `held` and `queued` */
    size_t queued;
    int32_t id;
    bool input_ended;  /* the peer has sent END_STREAM */
    bool input_closed; /* whatever else arrives is dropped */
    bool output_ended; /* nothing more will be queued */
    bool ends_well;    /* on a server: the status is OK, and has no message */
    bool deferred;     /* nghttp2 waits to be told of more output */
    bool wants_room;
    bool closed; /* nghttp2 does not know it, or no longer does */
};

/* `stream` is all zeros. */
void rpc_stream_init(rpc_stream *stream, rpc_session *session);
void rpc_stream_fini(rpc_stream *stream);

/* Those that move DATA frames and close streams. nghttp2's stream user data is the rpc_stream. */
void rpc_stream_set_callbacks(nghttp2_session_callbacks *callbacks);
nghttp2_data_provider rpc_stream_data_provider(rpc_stream *stream);

/* Has the stream advanced soon. */
static inline void rpc_stream_wake(rpc_stream *stream) {
    if (topo_list_empty(&stream->ready_link))
        topo_list_append(&stream->session->ready, &stream->ready_link);
    rpc_session_mark_dirty(stream->session);
}

/* The same, even if it is blocked. */
static inline void rpc_stream_unblock(rpc_stream *stream) {
    topo_list_remove(&stream->ready_link);
    rpc_stream_wake(stream);
}

/* Brings the session's counts of memory up to date. */
static inline void rpc_stream_recount(rpc_stream *stream) {
    stream->session->queued += stream->output.size - stream->queued;
    stream->queued = stream->output.size;
    rpc_session_charge(stream->session, &stream->charged,
                       stream->own_size + stream->input.capacity + stream->output.capacity);
}

typedef enum {
    RPC_READ_MESSAGE,
    RPC_READ_WAIT, /* more must arrive first */
    RPC_READ_END,
    RPC_READ_FAILED
} rpc_read_result;

/* Looks at the next message, which stays in place until it is skipped. A length is judged as soon
 * as it arrives, and nothing is allocated on its word. */
rpc_read_result rpc_stream_peek(rpc_stream *stream, size_t max_size, nghttp2_vec *out,
                                topo_error *error);
void rpc_stream_skip(rpc_stream *stream, nghttp2_vec message);

/* Skips it too, and gives it to the caller. Without memory, the buffer's frame has `failed` set. */
rpc_buffer rpc_stream_take(rpc_stream *stream, nghttp2_vec message);

/* The bytes that have arrived and not been skipped. */
static inline size_t rpc_stream_unread(const rpc_stream *stream) {
    return stream->input.size - stream->taken;
}

static inline size_t rpc_stream_unsent(const rpc_stream *stream) {
    return stream->output.size - stream->sent;
}

/* A message to be sent, in one of three forms. */
typedef struct {
    const ProtobufCMessage *message;
    rpc_buffer *buffer; /* which the stream may take, leaving it all zeros */
    const void *bytes;
    size_t size;
} rpc_payload;

/* On failure the queue is as it was. */
TOPO_MUST_USE bool rpc_stream_write(rpc_stream *stream, const rpc_payload *payload, size_t max_size,
                                    topo_error *error);

void rpc_stream_end_output(rpc_stream *stream);

/* Whether nothing is unsent. If something is, the stream is woken once it has gone, and
 * rpc_stream_got_room then says so once. */
bool rpc_stream_has_room(rpc_stream *stream);
bool rpc_stream_got_room(rpc_stream *stream);

/* Frees what has arrived, and ignores the rest. */
void rpc_stream_close_input(rpc_stream *stream);

/* Only if none of it can be pulled any more. */
void rpc_stream_drop_output(rpc_stream *stream);

/* Sends RST_STREAM, unless the stream is closed. */
void rpc_stream_reset(rpc_stream *stream, uint32_t error_code);
