/* What the server's user does with a call: looking at it, replying, and finishing it. */
#include "rpc/metadata.h"
#include "rpc/service.h"

#define MAX_STATUS_HEADERS 3

const rpc_method *rpc_call_method(const rpc_call *call) {
    return call->method;
}

void *rpc_call_server_user(const rpc_call *call) {
    return rpc_service_of(call->stream.session)->user;
}

void *rpc_call_user(const rpc_call *call) {
    return call->user;
}

void rpc_call_set_user(rpc_call *call, void *user) {
    call->user = user;
}

rpc_call_id rpc_call_get_id(const rpc_call *call) {
    return call->id;
}

topo_arena *rpc_call_arena(rpc_call *call) {
    return &call->arena;
}

uint64_t rpc_call_duration_ns(const rpc_call *call) {
    return call->stream.session->engine->now_ns - call->start_ns;
}

const char *rpc_call_authorization(const rpc_call *call) {
    return call->authorization ? (const char *)nghttp2_rcbuf_get_buf(call->authorization).base
                               : NULL;
}

const rpc_peer *rpc_call_peer(rpc_call *call) {
    static const rpc_peer unknown = {.address = "unknown", .host = ""};
    rpc_session *session = call->stream.session;
    const rpc_service *service = rpc_service_of(session);
    const rpc_peer *peer =
        service->describe_peer ? service->describe_peer(rpc_connection_of(session)) : NULL;
    return peer ? peer : &unknown;
}

bool rpc_call_peer_owner(const rpc_call *call, uid_t *out, topo_error *error) {
    rpc_session *session = call->stream.session;
    const rpc_service *service = rpc_service_of(session);
    return service->find_peer_owner
               ? service->find_peer_owner(rpc_connection_of(session), out, error)
               : topo_fail(error, TOPO_PERMISSION_DENIED, "there is no socket");
}

bool rpc_call_is_open(const rpc_call *call) {
    return !call->ended;
}

void rpc_call_expect_large_reply(rpc_call *call) {
    if (call->ended || call->reply_expected)
        return;
    call->reply_expected = true;
    call->stream.session->queued += RPC_MAX_MESSAGE;
    call->stream.session->expected += RPC_MAX_MESSAGE;
}

static void stop_expecting(rpc_call *call) {
    if (!call->reply_expected)
        return;
    call->stream.session->queued -= RPC_MAX_MESSAGE;
    call->stream.session->expected -= RPC_MAX_MESSAGE;
    call->reply_expected = false;
}

void rpc_call_end(rpc_call *call, topo_code code) {
    if (call->ended)
        return;
    call->ended = true;
    call->code = code;
    call->request_due_ms = call->message_due_ms = 0;
    stop_expecting(call);
    if (call->keeps_alive)
        rpc_session_let_idle(call->stream.session);
    rpc_stream_close_input(&call->stream);
    rpc_stream_unblock(&call->stream);
}

/* Ends the call if its connection has been given up, and says whether it is still open. */
static bool can_send(rpc_call *call) {
    if (call->stream.session->fault.what)
        rpc_call_end(call, TOPO_UNAVAILABLE);
    return !call->ended;
}

static bool send_message(rpc_call *call, const rpc_payload *payload) {
    static const nghttp2_nv headers[] = {
        RPC_LITERAL_HEADER(":status", "200"),
        RPC_LITERAL_HEADER("content-type", "application/grpc"),
    };
    rpc_stream *stream = &call->stream;
    topo_error error;
    if (!can_send(call))
        return false;
    stop_expecting(call);
    if (!rpc_stream_write(stream, payload, RPC_MAX_MESSAGE, &error)) {
        topo_error_prefix(&error, "cannot reply");
        rpc_call_fail(call, &error);
    } else if (!call->responding && can_send(call)) {
        call->responding = true;
        nghttp2_data_provider body = rpc_stream_data_provider(stream);
        rpc_session_submitted(stream->session,
                              nghttp2_submit_response(stream->session->h2, stream->id, headers,
                                                      TOPO_COUNT(headers), &body));
    }
    return can_send(call);
}

bool rpc_call_send(rpc_call *call, const ProtobufCMessage *message) {
    return send_message(call, &(rpc_payload){.message = message});
}

bool rpc_call_send_encoded(rpc_call *call, const void *bytes, size_t size) {
    return send_message(call, &(rpc_payload){.bytes = bytes, .size = size});
}

bool rpc_call_send_buffer(rpc_call *call, rpc_buffer *buffer) {
    bool sent = send_message(call, &(rpc_payload){.buffer = buffer});
    rpc_buffer_fini(buffer);
    return sent;
}

static size_t put_status(const rpc_call *call, nghttp2_nv out[MAX_STATUS_HEADERS]) {
    static const char *const numbers[TOPO_CODE_COUNT] = {
        "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16"};
    size_t count = 0;
    out[count++] = rpc_make_header("grpc-status", numbers[call->code],
                                   NGHTTP2_NV_FLAG_NO_COPY_NAME | NGHTTP2_NV_FLAG_NO_COPY_VALUE);
    if (call->status_message)
        out[count++] =
            rpc_make_header("grpc-message", call->status_message, NGHTTP2_NV_FLAG_NO_INDEX);
    if (call->code == TOPO_UNIMPLEMENTED)
        out[count++] = (nghttp2_nv)RPC_LITERAL_HEADER("grpc-accept-encoding", "identity");
    return count;
}

int rpc_call_send_trailers(rpc_stream *stream) {
    nghttp2_nv trailers[MAX_STATUS_HEADERS];
    size_t count = put_status(rpc_call_of(stream), trailers);
    return nghttp2_submit_trailer(stream->session->h2, stream->id, trailers, count);
}

/* A client that does not speak gRPC would take 200 for success. */
static const char *http_status_of(const rpc_call *call) {
    if (call->header_fault == RPC_HEADERS_TOO_LARGE)
        return "200";
    if (!call->is_grpc)
        return "415";
    return call->header_fault == RPC_HEADERS_NOT_POST ? "405" : "200";
}

static void send_status_alone(rpc_call *call) {
    rpc_session *session = call->stream.session;
    nghttp2_nv headers[2 + MAX_STATUS_HEADERS] = {
        rpc_make_header(":status", http_status_of(call), NGHTTP2_NV_FLAG_NONE),
        RPC_LITERAL_HEADER("content-type", "application/grpc"),
    };
    size_t count = 2 + put_status(call, headers + 2);
    rpc_session_submitted(
        session, nghttp2_submit_response(session->h2, call->stream.id, headers, count, NULL));
}

void rpc_call_finish(rpc_call *call, topo_code code, const char *message) {
    if (!can_send(call))
        return;
    if (message && *message) {
        topo_buf encoded = {0};
        rpc_encode_status_message(&encoded, message);
        call->status_message = encoded.data;
    }
    rpc_call_end(call, (unsigned)code < TOPO_CODE_COUNT ? code : TOPO_UNKNOWN);
    call->stream.ends_well = code == TOPO_OK && !call->status_message;
    if (call->responding)
        rpc_stream_end_output(&call->stream);
    else
        send_status_alone(call);
}

void rpc_call_reply(rpc_call *call, const ProtobufCMessage *message) {
    if (rpc_call_send(call, message))
        rpc_call_finish(call, TOPO_OK, NULL);
}

bool rpc_call_has_room(rpc_call *call) {
    return !call->ended && rpc_stream_has_room(&call->stream);
}

void rpc_call_pause(rpc_call *call) {
    call->paused = true;
}

void rpc_call_resume(rpc_call *call) {
    if (call->paused && !call->ended)
        rpc_stream_wake(&call->stream);
    call->paused = false;
}

void rpc_call_keep_alive(rpc_call *call, uint32_t silence_ms) {
    if (call->ended || call->keeps_alive)
        return;
    call->keeps_alive = true;
    rpc_session_keep_alive(call->stream.session, silence_ms / 2, silence_ms - silence_ms / 2);
}

void rpc_call_expect_message(rpc_call *call, uint32_t silence_ms) {
    if (call->ended)
        return;
    call->message_due_ms = rpc_engine_now_ms(call->stream.session->engine) + silence_ms;
    call->overdue = false;
    rpc_call_set_timer(call);
}

bool rpc_call_fell_silent(const rpc_call *call) {
    return call->overdue || call->stream.session->fault.what == rpc_ping_unanswered;
}
