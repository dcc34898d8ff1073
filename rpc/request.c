/* A call at the client's end, from its start to its one teardown. */
#include <inttypes.h>
#include <stdlib.h>

#include "rpc/call.h"
#include "rpc/channel.h"
#include "rpc/decode.h"
#include "rpc/metadata.h"

#define NO_COPY (NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE)

static rpc_channel *channel_of(const rpc_request *request) {
    return rpc_channel_of(request->stream.session);
}

static void set_status(rpc_request *request, topo_code code, const char *message) {
    request->has_status = true;
    request->status = (rpc_status){.code = code, .unprocessed = !request->sent};
    topo_buf_truncate(&request->status_message, 0);
    topo_buf_puts(&request->status_message, message);
    rpc_stream_wake(&request->stream);
}

void rpc_request_settle(rpc_request *request, topo_code code, const char *message) {
    if (!request->has_status)
        set_status(request, code, message);
}

static void end_as_settled(rpc_request *request) {
    rpc_stream *stream = &request->stream;
    request->ended = true;
    rpc_engine_clear_timer(stream->session->engine, &request->deadline);
    if (request->submitted && channel_of(request)->keepalive_ms)
        rpc_session_let_idle(stream->session);
    rpc_stream_close_input(stream);
    rpc_stream_reset(stream, NGHTTP2_CANCEL);
}

void rpc_request_end(rpc_request *request, topo_code code, const char *message) {
    if (request->ended)
        return;
    set_status(request, code, message);
    end_as_settled(request);
}

void rpc_request_cancel(rpc_request *request) {
    rpc_request_end(request, TOPO_CANCELLED, "the call was cancelled");
}

static void on_deadline(rpc_timer *timer) {
    rpc_request *request = TOPO_CONTAINER_OF(timer, rpc_request, deadline);
    const rpc_channel *channel = channel_of(request);
    topo_error error;
    topo_error_set(&error, TOPO_DEADLINE_EXCEEDED, "the deadline passed after %" PRIu64 " ms %s %s",
                   request->options.timeout_ms, channel->ready ? "waiting for" : "connecting to",
                   channel->authority);
    rpc_request_end(request, error.code, error.message);
}

static bool check_header(const rpc_header *header, topo_error *error) {
    size_t size = strlen(header->value);
    bool ok = header->name[0] != ':' &&
              nghttp2_check_header_name((const uint8_t *)header->name, strlen(header->name)) &&
              (!size || (header->value[0] != ' ' && header->value[size - 1] != ' '));
    for (size_t i = 0; ok && i < size; i++)
        ok = header->value[i] >= ' ' && header->value[i] <= '~';
    /* The value may be a secret, so it is not quoted. */
    return ok || topo_fail(error, TOPO_INVALID_ARGUMENT,
                           "the header %s must be printable ASCII, without spaces at its edges",
                           header->name);
}

static bool copy_headers(rpc_request *request, const rpc_request_options *options,
                         topo_error *error) {
    const rpc_channel *channel = channel_of(request);
    topo_arena *arena = &request->arena;
    const char *path = topo_arena_strdup(arena, options->path);
    const nghttp2_nv fixed[] = {
        RPC_LITERAL_HEADER(":method", "POST"),
        rpc_make_header(":scheme", channel->tls ? "https" : "http", NO_COPY),
        rpc_make_header(":authority", channel->authority, NO_COPY),
        rpc_make_header(":path", path ? path : "", NGHTTP2_NV_FLAG_NONE),
        RPC_LITERAL_HEADER("content-type", "application/grpc"),
        RPC_LITERAL_HEADER("te", "trailers"),
        RPC_LITERAL_HEADER("user-agent", "topod/" TOPOD_VERSION),
    };
    /* One more, for grpc-timeout. */
    nghttp2_nv *headers =
        TOPO_ARENA_NEW(arena, nghttp2_nv, TOPO_COUNT(fixed) + options->header_count + 1);
    if (!path || !headers)
        return topo_fail_memory(error);
    request->headers = memcpy(headers, fixed, sizeof fixed);
    request->header_count = TOPO_COUNT(fixed);
    for (size_t i = 0; i < options->header_count; i++) {
        if (!check_header(&options->headers[i], error))
            return false;
        const char *name = topo_arena_strdup(arena, options->headers[i].name);
        const char *value = topo_arena_strdup(arena, options->headers[i].value);
        if (!name || !value)
            return topo_fail_memory(error);
        headers[request->header_count++] = rpc_make_header(name, value, NGHTTP2_NV_FLAG_NONE);
    }
    return true;
}

static void free_request(rpc_request *request) {
    rpc_stream_fini(&request->stream);
    topo_arena_fini(&request->arena);
    topo_buf_fini(&request->status_message);
    free(request);
}

static bool write_message(rpc_request *request, const ProtobufCMessage *message,
                          topo_error *error) {
    return rpc_stream_write(&request->stream, &(rpc_payload){message}, UINT32_MAX, error);
}

rpc_request *rpc_channel_start(rpc_channel *channel, const rpc_request_options *options,
                               topo_error *error) {
    rpc_request *request = calloc(1, sizeof *request);
    if (!request) {
        topo_error_set(error, TOPO_RESOURCE_EXHAUSTED, "out of memory");
        return NULL;
    }
    rpc_stream_init(&request->stream, &channel->session);
    request->stream.closed = true;
    request->stream.output_ended = options->request != NULL;
    request->options = *options;
    request->deadline.fire = on_deadline;
    if (!copy_headers(request, options, error) ||
        (options->request && !write_message(request, options->request, error))) {
        free_request(request);
        return NULL;
    }
    rpc_engine *engine = channel->session.engine;
    uint64_t timeout_ms = TOPO_MIN(options->timeout_ms, RPC_MAX_TIMEOUT_NS / RPC_NS_PER_MS);
    /* The clock's milliseconds are rounded down, and a deadline must not come early. */
    if (timeout_ms)
        rpc_engine_set_timer(engine, &request->deadline, rpc_engine_tick(engine) + timeout_ms + 1);
    rpc_stream_wake(&request->stream);
    return request;
}

static void submit(rpc_request *request) {
    rpc_channel *channel = channel_of(request);
    rpc_session *session = &channel->session;
    char timeout[RPC_TIMEOUT_SIZE];
    if (request->deadline.slot) {
        uint64_t now_ms = TOPO_MIN(rpc_engine_now_ms(session->engine), request->deadline.due_ms);
        rpc_format_timeout(request->deadline.due_ms - now_ms, timeout);
        request->headers[request->header_count++] =
            rpc_make_header("grpc-timeout", timeout, NGHTTP2_NV_FLAG_NO_INDEX);
    }
    nghttp2_data_provider body = rpc_stream_data_provider(&request->stream);
    int32_t id = nghttp2_submit_request(session->h2, NULL, request->headers, request->header_count,
                                        &body, &request->stream);
    topo_arena_fini(&request->arena);
    if (id < 0) {
        topo_error_set(&channel->why, TOPO_UNAVAILABLE, "cannot start another call to %s: %s",
                       channel->authority, nghttp2_strerror(id));
        rpc_request_end(request, channel->why.code, channel->why.message);
        return;
    }
    request->submitted = true;
    request->stream.id = id;
    request->stream.closed = false;
    if (channel->keepalive_ms)
        rpc_session_keep_alive(session, channel->keepalive_ms, channel->keepalive_timeout_ms);
}

static bool deliver(rpc_request *request, nghttp2_vec bytes, topo_error *error) {
    const rpc_request_options *options = &request->options;
    if (request->has_reply && !options->reply_stream)
        return topo_fail(error, TOPO_INTERNAL, "the server sent a second reply");
    request->has_reply = true;
    topo_arena own = {0};
    ProtobufCMessage *reply = rpc_decode(options->reply, NULL, bytes.base, bytes.len,
                                         options->arena ? options->arena : &own, error);
    rpc_stream_skip(&request->stream, bytes);
    if (reply && options->message)
        options->message(options->user, reply);
    topo_arena_fini(&own);
    rpc_stream_wake(&request->stream);
    if (!reply && error->code == TOPO_INVALID_ARGUMENT)
        error->code = TOPO_INTERNAL; /* it is not the caller's argument that is at fault */
    return reply != NULL;
}

static bool read_next_reply(rpc_request *request, topo_error *error) {
    const rpc_request_options *options = &request->options;
    nghttp2_vec bytes;
    rpc_read_result result = rpc_stream_peek(
        &request->stream, options->max_reply ? options->max_reply : RPC_MAX_MESSAGE, &bytes, error);
    if (result == RPC_READ_MESSAGE)
        return deliver(request, bytes, error);
    bool failed_anyway = request->has_status && request->status.code != TOPO_OK;
    if (result == RPC_READ_FAILED && !failed_anyway)
        return false;
    if (!request->has_status)
        return true;
    if (!failed_anyway && !request->has_reply && !options->reply_stream)
        return topo_fail(error, TOPO_INTERNAL, "the server sent none");
    end_as_settled(request);
    return true;
}

static void make_progress(rpc_request *request) {
    const rpc_channel *channel = channel_of(request);
    if (!request->submitted && channel->why.code != TOPO_OK)
        rpc_request_end(request, channel->why.code, channel->why.message);
    else if (!request->submitted && channel->ready && !channel->session.fault.what)
        submit(request);
    if (!request->has_status && rpc_stream_got_room(&request->stream) && request->options.writable)
        request->options.writable(request->options.user);
    topo_error error;
    if (!request->ended && !request->paused && !read_next_reply(request, &error)) {
        topo_error_prefix(&error, "bad reply from %s", channel->authority);
        rpc_request_end(request, error.code, error.message);
    }
}

void rpc_request_advance(rpc_stream *stream) {
    rpc_request *request = rpc_request_of(stream);
    if (!request->ended)
        make_progress(request);
    if (request->ended && !request->reported) {
        request->reported = true;
        request->status.message = topo_buf_text(&request->status_message);
        request->options.done(request->options.user, &request->status);
    }
    if (request->reported && stream->closed)
        free_request(request);
}

bool rpc_request_send(rpc_request *request, const ProtobufCMessage *message) {
    if (request->has_status || request->stream.output_ended)
        return false;
    topo_error error;
    if (write_message(request, message, &error))
        return true;
    rpc_request_end(request, error.code, error.message);
    return false;
}

void rpc_request_half_close(rpc_request *request) {
    rpc_stream_end_output(&request->stream);
}

bool rpc_request_has_room(rpc_request *request) {
    return !request->has_status && rpc_stream_has_room(&request->stream);
}

void rpc_request_pause(rpc_request *request) {
    request->paused = true;
}

void rpc_request_resume(rpc_request *request) {
    request->paused = false;
    rpc_stream_wake(&request->stream);
}
