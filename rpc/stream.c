#include "rpc/stream.h"

#include <endian.h>
#include <string.h>

#include "rpc/encode.h"

#define FRAME_HEADER_SIZE 9
#define FRAME_FLAGS_AT 4
#define FRAME_STREAM_AT 5

/* For a message that HTTP/2's first window would spread over many round trips. */
#define WIDE_WINDOW (1 << 20)

static rpc_pool *pool_of(const rpc_stream *stream) {
    return &stream->session->engine->pool;
}

void rpc_stream_init(rpc_stream *stream, rpc_session *session) {
    stream->session = session;
    topo_list_init(&stream->ready_link);
    topo_list_append(&session->streams, &stream->link);
}

void rpc_stream_fini(rpc_stream *stream) {
    stream->session->queued -= stream->queued;
    rpc_pool_return_buf(pool_of(stream), &stream->input);
    rpc_pool_return_buf(pool_of(stream), &stream->output);
    rpc_session_charge(stream->session, &stream->charged, 0);
    topo_list_remove(&stream->link);
    topo_list_remove(&stream->ready_link);
}

/* Readies `queue`, whose first `*used` bytes are dealt with, for more. */
static void make_way(rpc_stream *stream, topo_buf *queue, size_t *used) {
    rpc_pool_lend_buf(pool_of(stream), queue);
    if (*used > queue->size / 2) {
        topo_buf_consume(queue, *used);
        *used = 0;
    }
}

static void release(rpc_stream *stream, topo_buf *queue, size_t *used) {
    rpc_pool_return_buf(pool_of(stream), queue);
    *used = 0;
    rpc_stream_recount(stream);
}

static int on_data(nghttp2_session *h2, uint8_t flags, int32_t id, const uint8_t *data, size_t size,
                   void *session) {
    (void)flags;
    (void)session;
    /* Each stream has a window of its own, so one that is paused need not hold up the others. */
    if (nghttp2_session_consume_connection(h2, size) != 0)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    rpc_stream *stream = nghttp2_session_get_stream_user_data(h2, id);
    if (!stream || stream->input_closed)
        return 0;
    make_way(stream, &stream->input, &stream->taken);
    topo_buf_append(&stream->input, data, size);
    stream->unacknowledged += size;
    rpc_stream_recount(stream);
    rpc_stream_wake(stream);
    return 0;
}

static void ask_for_more(rpc_stream *stream, size_t message_size) {
    rpc_session *session = stream->session;
    if (!stream->unacknowledged || stream->closed || session->fault.what)
        return;
    int result = nghttp2_session_consume_stream(session->h2, stream->id, stream->unacknowledged);
    stream->unacknowledged = 0;
    if (result == 0 && message_size > NGHTTP2_INITIAL_WINDOW_SIZE)
        result = nghttp2_session_set_local_window_size(session->h2, NGHTTP2_FLAG_NONE, stream->id,
                                                       WIDE_WINDOW);
    rpc_session_submitted(session, result);
}

static bool check_size(size_t size, size_t max_size, topo_error *error) {
    return size <= max_size ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                     "a message of %zu bytes is over the limit of %zu bytes (%zu KiB)", size,
                     max_size, max_size >> 10);
}

static bool parse_prefix(const uint8_t *prefix, size_t max_size, size_t *size, topo_error *error) {
    if (prefix[0] == 1)
        return topo_fail(error, TOPO_UNIMPLEMENTED,
                         "compressed messages are not supported; turn compression off");
    if (prefix[0] != 0)
        return topo_fail(error, TOPO_INTERNAL,
                         "a message starts with the flag %u, which gRPC does not have", prefix[0]);
    uint32_t length;
    memcpy(&length, prefix + 1, sizeof length);
    *size = be32toh(length);
    return check_size(*size, max_size, error);
}

rpc_read_result rpc_stream_peek(rpc_stream *stream, size_t max_size, nghttp2_vec *out,
                                topo_error *error) {
    size_t unread = rpc_stream_unread(stream);
    size_t size = 0;
    if (stream->input.failed) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
        return RPC_READ_FAILED;
    }
    if (unread >= RPC_PREFIX_SIZE) {
        uint8_t *prefix = (uint8_t *)stream->input.data + stream->taken;
        if (!parse_prefix(prefix, max_size, &size, error))
            return RPC_READ_FAILED;
        *out = (nghttp2_vec){prefix + RPC_PREFIX_SIZE, size};
        if (unread - RPC_PREFIX_SIZE >= size)
            return RPC_READ_MESSAGE;
    }
    if (!stream->input_ended) {
        ask_for_more(stream, size);
        return RPC_READ_WAIT;
    }
    if (!unread)
        return RPC_READ_END;
    topo_error_set(error, TOPO_INTERNAL, "the stream ends in the middle of a message");
    return RPC_READ_FAILED;
}

void rpc_stream_skip(rpc_stream *stream, nghttp2_vec message) {
    stream->taken += RPC_PREFIX_SIZE + message.len;
    if (!rpc_stream_unread(stream))
        release(stream, &stream->input, &stream->taken);
}

rpc_buffer rpc_stream_take(rpc_stream *stream, nghttp2_vec message) {
    rpc_buffer taken = {0};
    size_t size = RPC_PREFIX_SIZE + message.len;
    if (stream->input.size == size) {
        taken.frame = stream->input;
        stream->input = (topo_buf){0};
        release(stream, &stream->input, &stream->taken);
    } else {
        topo_buf_append(&taken.frame, message.base - RPC_PREFIX_SIZE, size);
        rpc_stream_skip(stream, message);
    }
    return taken;
}

void rpc_stream_close_input(rpc_stream *stream) {
    stream->input_closed = true;
    if (stream->input.data)
        release(stream, &stream->input, &stream->taken);
}

static void resume_output(rpc_stream *stream) {
    rpc_session *session = stream->session;
    bool resume = stream->deferred && !stream->closed && !session->fault.what;
    stream->deferred = false;
    rpc_session_submitted(session,
                          resume ? nghttp2_session_resume_data(session->h2, stream->id) : 0);
}

/* Appends room for a prefix, and the message. */
static void append_payload(rpc_stream *stream, const rpc_payload *payload) {
    topo_buf *output = &stream->output;
    rpc_buffer *buffer = payload->buffer;
    if (buffer && buffer->frame.size && !output->size) {
        rpc_pool_return_buf(pool_of(stream), output);
        *output = buffer->frame;
        *buffer = (rpc_buffer){0};
    } else if (topo_buf_extend(output, RPC_PREFIX_SIZE) &&
               !(payload->message && rpc_encode(payload->message, output))) {
        topo_buf_append(output, buffer ? rpc_buffer_bytes(buffer) : payload->bytes,
                        buffer ? rpc_buffer_size(buffer) : payload->size);
    }
}

bool rpc_stream_write(rpc_stream *stream, const rpc_payload *payload, size_t max_size,
                      topo_error *error) {
    topo_buf *output = &stream->output;
    make_way(stream, output, &stream->sent);
    size_t start = output->size;
    append_payload(stream, payload);
    size_t size = output->size - start - RPC_PREFIX_SIZE;
    bool ok = output->failed ? topo_fail_memory(error) : check_size(size, max_size, error);
    if (!ok) {
        topo_buf_truncate(output, start);
        output->failed = false;
        return false;
    }
    uint32_t length = htobe32((uint32_t)size);
    output->data[start] = 0;
    memcpy(output->data + start + 1, &length, sizeof length);
    rpc_stream_recount(stream);
    resume_output(stream);
    return true;
}

void rpc_stream_end_output(rpc_stream *stream) {
    stream->output_ended = true;
    resume_output(stream);
}

bool rpc_stream_has_room(rpc_stream *stream) {
    bool room = !rpc_stream_unsent(stream);
    stream->wants_room |= !room;
    return room;
}

bool rpc_stream_got_room(rpc_stream *stream) {
    if (!stream->wants_room || rpc_stream_unsent(stream))
        return false;
    stream->wants_room = false;
    return true;
}

void rpc_stream_drop_output(rpc_stream *stream) {
    release(stream, &stream->output, &stream->sent);
}

void rpc_stream_reset(rpc_stream *stream, uint32_t error_code) {
    rpc_session *session = stream->session;
    if (!stream->closed && !session->fault.what)
        rpc_session_submitted(session, nghttp2_submit_rst_stream(session->h2, NGHTTP2_FLAG_NONE,
                                                                 stream->id, error_code));
}

/* Nearly every call ends with the same trailers, and having nghttp2 queue and compress them is a
 * sixteenth of a query's cost. So nghttp2 is told that the last DATA frame ends the stream, and on
 * the wire that flag moves to this HEADERS frame. Its one literal leaves HPACK's table alone. */
static const char ok_trailers[] = "\0\0\x0F\x01\x05\0\0\0\0"
                                  "\0\x0Bgrpc-status\x01"
                                  "0";

/* A client that shrinks the table must be told so in the next block, which only nghttp2 can do. */
static bool has_ready_made_trailers(const rpc_stream *stream) {
    return stream->ends_well && nghttp2_session_get_remote_settings(
                                    stream->session->h2, NGHTTP2_SETTINGS_HEADER_TABLE_SIZE) >=
                                    RPC_REPLY_HEADER_TABLE_SIZE;
}

static void put_ok_trailers(char *data_frame, size_t data_size) {
    char *trailers =
        memcpy(data_frame + FRAME_HEADER_SIZE + data_size, ok_trailers, sizeof ok_trailers - 1);
    memcpy(trailers + FRAME_STREAM_AT, data_frame + FRAME_STREAM_AT, sizeof(int32_t));
    data_frame[FRAME_FLAGS_AT] = NGHTTP2_FLAG_NONE;
}

/* Only says how much the frame will hold. send_frame then copies it, once, to where it is going. */
static ssize_t plan_frame(nghttp2_session *h2, int32_t id, uint8_t *frame, size_t room,
                          uint32_t *flags, nghttp2_data_source *source, void *user_data) {
    (void)h2;
    (void)id;
    (void)frame;
    const rpc_session *session = user_data;
    rpc_stream *stream = source->ptr;
    size_t unsent = rpc_stream_unsent(stream);
    if (!unsent && !stream->output_ended) {
        stream->deferred = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (unsent > room || !stream->output_ended)
        return (ssize_t)TOPO_MIN(unsent, room);
    *flags |= NGHTTP2_DATA_FLAG_EOF;
    if (session->ops->send_trailers && !has_ready_made_trailers(stream)) {
        *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
        if (session->ops->send_trailers(stream) != 0)
            return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    return (ssize_t)unsent;
}

static int send_frame(nghttp2_session *h2, nghttp2_frame *frame, const uint8_t *header, size_t size,
                      nghttp2_data_source *source, void *user_data) {
    (void)h2;
    rpc_session *session = user_data;
    rpc_stream *stream = source->ptr;
    bool with_trailers = stream->ends_well && frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    char *to = topo_buf_extend(session->output, FRAME_HEADER_SIZE + size +
                                                    (with_trailers ? sizeof ok_trailers - 1 : 0));
    if (!to)
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    memcpy(to, header, FRAME_HEADER_SIZE);
    memcpy(to + FRAME_HEADER_SIZE, topo_buf_text(&stream->output) + stream->sent, size);
    if (with_trailers)
        put_ok_trailers(to, size);
    stream->sent += size;
    if (!rpc_stream_unsent(stream)) {
        release(stream, &stream->output, &stream->sent);
        if (stream->wants_room)
            rpc_stream_wake(stream);
    }
    return session->output->size < RPC_PULL_SIZE ? 0 : NGHTTP2_ERR_PAUSE;
}

static int on_close(nghttp2_session *h2, int32_t id, uint32_t error_code, void *user_data) {
    const rpc_session *session = user_data;
    rpc_stream *stream = nghttp2_session_get_stream_user_data(h2, id);
    if (stream) {
        stream->closed = true;
        session->ops->closed(stream, error_code);
    }
    return 0;
}

void rpc_stream_set_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, send_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
}

nghttp2_data_provider rpc_stream_data_provider(rpc_stream *stream) {
    return (nghttp2_data_provider){.source.ptr = stream, .read_callback = plan_frame};
}
