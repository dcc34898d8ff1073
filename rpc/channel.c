#include "rpc/channel.h"

#include <inttypes.h>

#include "base/text.h"
#include "rpc/metadata.h"

#define STREAM_WINDOW (1 << 20)

static rpc_request *request_at(nghttp2_session *h2, int32_t id) {
    rpc_stream *stream = nghttp2_session_get_stream_user_data(h2, id);
    return stream ? rpc_request_of(stream) : NULL;
}

static void take_header(rpc_request *request, nghttp2_vec name, nghttp2_vec value) {
    uint64_t number;
    bool is_number = topo_parse_u64((const char *)value.base, value.len, &number);
    if (rpc_text_is(name, ":status")) {
        request->http_status = is_number ? number : 0;
    } else if (rpc_text_is(name, "content-type")) {
        request->is_grpc = rpc_is_grpc_content_type(value);
    } else if (rpc_text_is(name, "grpc-status")) {
        request->status.from_server = true;
        request->status.code =
            is_number && number < TOPO_CODE_COUNT ? (topo_code)number : TOPO_UNKNOWN;
    } else if (rpc_text_is(name, "grpc-message")) {
        topo_buf_truncate(&request->status_message, 0);
        rpc_decode_status_message(&request->status_message, value);
    }
}

static int on_header(nghttp2_session *h2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *session) {
    (void)flags;
    (void)session;
    rpc_request *request = request_at(h2, frame->hd.stream_id);
    if (request && !request->has_status)
        take_header(request, (nghttp2_vec){(uint8_t *)name, name_size},
                    (nghttp2_vec){(uint8_t *)value, value_size});
    return 0;
}

static void on_stream_frame(rpc_request *request, const nghttp2_frame *frame) {
    const rpc_channel *channel = rpc_channel_of(request->stream.session);
    bool last = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    request->stream.input_ended |= last;
    if (request->has_status || request->http_status / 100 == 1)
        return;
    if (last && request->status.from_server) {
        request->has_status = true;
        rpc_stream_wake(&request->stream);
    } else if (request->http_status != 200 || !request->is_grpc) {
        topo_error error;
        topo_error_set(&error, rpc_code_of_http_status(request->http_status),
                       "%s did not answer in gRPC (HTTP status %" PRIu64 ")", channel->authority,
                       request->http_status);
        rpc_request_end(request, error.code, error.message);
    } else if (last) {
        rpc_request_settle(request, TOPO_INTERNAL, "the server ended the call without a status");
    }
}

static void on_goaway(rpc_channel *channel, const nghttp2_goaway *goaway) {
    if (goaway->error_code != NGHTTP2_NO_ERROR)
        channel->goaway_cause = nghttp2_http2_strerror(goaway->error_code);
    topo_error_set(&channel->why, TOPO_UNAVAILABLE, "%s is closing the connection (%s)",
                   channel->authority,
                   channel->goaway_cause ? channel->goaway_cause : "it is shutting down");
    TOPO_LIST_FOREACH (link, &channel->session.streams) {
        rpc_request *request = rpc_request_of(TOPO_CONTAINER_OF(link, rpc_stream, link));
        if (!request->sent)
            rpc_request_end(request, channel->why.code, channel->why.message);
    }
}

static int on_frame_received(nghttp2_session *h2, const nghttp2_frame *frame, void *session) {
    rpc_channel *channel = rpc_channel_of(session);
    uint8_t type = frame->hd.type;
    rpc_request *request = request_at(h2, frame->hd.stream_id);
    if (request && (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA)) {
        on_stream_frame(request, frame);
    } else if (type == NGHTTP2_GOAWAY) {
        on_goaway(channel, &frame->goaway);
    } else if (type == NGHTTP2_SETTINGS && !channel->ready) {
        channel->ready = true;
        TOPO_LIST_FOREACH (link, &channel->session.streams)
            rpc_stream_wake(TOPO_CONTAINER_OF(link, rpc_stream, link));
    }
    return 0;
}

static int on_frame_sent(nghttp2_session *h2, const nghttp2_frame *frame, void *session) {
    rpc_request *request = request_at(h2, frame->hd.stream_id);
    if (request && frame->hd.type == NGHTTP2_HEADERS)
        request->sent = true;
    if (frame->hd.type == NGHTTP2_GOAWAY && frame->goaway.error_code != NGHTTP2_NO_ERROR)
        rpc_session_abort(session, TOPO_UNAVAILABLE, "it does not speak HTTP/2 properly",
                          nghttp2_http2_strerror(frame->goaway.error_code));
    return 0;
}

static void on_stream_closed(rpc_stream *stream, uint32_t error_code) {
    rpc_request *request = rpc_request_of(stream);
    rpc_engine *engine = stream->session->engine;
    rpc_stream_wake(stream);
    if (request->has_status)
        return;
    request->sent &= error_code != NGHTTP2_REFUSED_STREAM;
    if (request->deadline.slot && request->deadline.due_ms <= rpc_engine_now_ms(engine))
        return; /* the server saw the deadline first, and the timer is about to */
    topo_error error;
    topo_error_set(&error, rpc_code_of_reset(error_code), "%s reset the call (%s)",
                   rpc_channel_of(stream->session)->authority, nghttp2_http2_strerror(error_code));
    rpc_request_settle(request, error.code, error.message);
}

static bool open_session(rpc_session *session) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
    };
    nghttp2_session_callbacks *callbacks = rpc_session_callbacks_new();
    nghttp2_option *option = rpc_session_option_new();
    nghttp2_session *h2 = NULL;
    if (callbacks && option) {
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        if (nghttp2_session_client_new2(&h2, callbacks, session, option) == 0)
            session->h2 = h2;
    }
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_option_del(option);
    return session->h2 && rpc_session_greet(session, settings, TOPO_COUNT(settings)) == 0;
}

bool rpc_channel_init(rpc_channel *channel, rpc_engine *engine, const rpc_client_options *options) {
    static const rpc_session_ops ops = {rpc_request_advance, on_stream_closed, NULL};
    rpc_address_format(options->address.host, options->address.port, channel->authority);
    channel->tls = options->tls != NULL;
    channel->keepalive_ms = options->keepalive_ms;
    channel->keepalive_timeout_ms =
        options->keepalive_timeout_ms ? options->keepalive_timeout_ms : options->keepalive_ms;
    rpc_session_init(&channel->session, engine, &ops);
    if (open_session(&channel->session))
        return true;
    rpc_session_fini(&channel->session);
    return false;
}

void rpc_channel_disconnect(rpc_channel *channel) {
    rpc_session *session = &channel->session;
    rpc_session_abort(session, TOPO_UNAVAILABLE, rpc_closed_by_peer, channel->goaway_cause);
    rpc_fault_describe(&session->fault, &channel->why);
    topo_error_prefix(&channel->why, "%s %s",
                      channel->ready ? "lost the connection to" : "cannot connect to",
                      channel->authority);
    TOPO_LIST_FOREACH (link, &session->streams) {
        rpc_stream *stream = TOPO_CONTAINER_OF(link, rpc_stream, link);
        stream->closed = true;
        rpc_request_settle(rpc_request_of(stream), channel->why.code, channel->why.message);
        rpc_stream_wake(stream);
    }
}

void rpc_channel_cancel_all(rpc_channel *channel) {
    TOPO_LIST_FOREACH (link, &channel->session.streams)
        rpc_request_cancel(rpc_request_of(TOPO_CONTAINER_OF(link, rpc_stream, link)));
}
