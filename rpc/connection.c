/* The server's end of a connection: its handshake, the headers of its calls, and its drain. */
#include "rpc/metadata.h"
#include "rpc/service.h"

/* HTTP/2 counts this much for each header, besides its name and value. */
#define HEADER_OVERHEAD 32

/* Compression lets a few bytes stand for megabytes of headers, which all have to be checked. */
#define MAX_EXCESS_HEADER_BYTES ((size_t)1 << 20)

/* How long a drain waits for the answer to its ping. */
#define DRAIN_ROUND_TRIP_MS 500
static const uint8_t drain_ping[8] = "draining";

static const rpc_session_ops ops = {rpc_call_advance, rpc_call_closed, rpc_call_send_trailers};

static void send_last_goaway(rpc_connection *connection) {
    rpc_session *session = &connection->session;
    connection->state = RPC_CONNECTION_CLOSING;
    rpc_engine_clear_timer(session->engine, &connection->timer);
    int32_t last = nghttp2_session_get_last_proc_stream_id(session->h2);
    rpc_session_submitted(session, nghttp2_submit_goaway(session->h2, NGHTTP2_FLAG_NONE, last,
                                                         NGHTTP2_NO_ERROR, NULL, 0));
}

static void on_timer(rpc_timer *timer) {
    rpc_connection *connection = TOPO_CONTAINER_OF(timer, rpc_connection, timer);
    if (connection->state == RPC_CONNECTION_NEW)
        rpc_session_abort(&connection->session, TOPO_DEADLINE_EXCEEDED,
                          "the handshake took too long", NULL);
    else if (!connection->session.fault.what)
        send_last_goaway(connection);
}

void rpc_connection_time_handshake(rpc_connection *connection, bool running) {
    rpc_service *service = rpc_service_of(&connection->session);
    rpc_engine *engine = &service->engine;
    if (running)
        rpc_engine_set_timer(engine, &connection->timer,
                             rpc_engine_tick(engine) + service->limits.handshake_timeout_ms);
    else
        rpc_engine_clear_timer(engine, &connection->timer);
}

void rpc_connection_drain(rpc_connection *connection) {
    rpc_session *session = &connection->session;
    if (connection->state == RPC_CONNECTION_NEW)
        rpc_session_abort(session, TOPO_UNAVAILABLE, "the server is shutting down", NULL);
    if (connection->state != RPC_CONNECTION_OPEN || session->fault.what)
        return;
    connection->state = RPC_CONNECTION_WARNED;
    rpc_session_submitted(session, nghttp2_submit_shutdown_notice(session->h2));
    rpc_engine_set_timer(session->engine, &connection->timer,
                         rpc_engine_now_ms(session->engine) + DRAIN_ROUND_TRIP_MS);
}

void rpc_connection_refile(rpc_connection *connection) {
    rpc_service *service = rpc_service_of(&connection->session);
    bool idle = topo_list_empty(&connection->session.streams);
    connection->idle_since_ms = rpc_engine_now_ms(&service->engine);
    topo_list_remove(&connection->link);
    topo_list_append(idle ? &service->idle : &service->busy, &connection->link);
}

bool rpc_connection_init(rpc_connection *connection, rpc_service *service, rpc_plot *plot) {
    rpc_engine *engine = &service->engine;
    rpc_session *session = &connection->session;
    *connection = (rpc_connection){.timer.fire = on_timer};
    rpc_session_init(session, engine, &ops);
    session->max_queued = (size_t)service->limits.max_connection_bytes / 4 + 1;

    nghttp2_mem allocator = rpc_plot_allocator(plot);
    if (nghttp2_session_server_new3(&session->h2, service->callbacks, session, service->option,
                                    &allocator) != 0)
        return false;
    /* Not NO_RFC7540_PRIORITIES: with it, nghttp2 1.52 frees a frame twice if memory runs out. */
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)service->limits.max_streams},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)service->limits.max_header_bytes},
    };
    if (rpc_session_greet(session, settings, TOPO_COUNT(settings)) != 0) {
        rpc_session_fini(session);
        return false;
    }
    rpc_connection_time_handshake(connection, true);
    topo_list_init(&connection->link);
    rpc_connection_refile(connection);
    return true;
}

void rpc_connection_fini(rpc_connection *connection) {
    rpc_session *session = &connection->session;
    rpc_session_abort(session, TOPO_UNAVAILABLE, "the connection was closed", NULL);
    TOPO_LIST_FOREACH (link, &session->streams) {
        rpc_stream *stream = TOPO_CONTAINER_OF(link, rpc_stream, link);
        stream->closed = true;
        rpc_call_end(rpc_call_of(stream), TOPO_UNAVAILABLE);
    }
    TOPO_LIST_FOREACH (link, &session->streams)
        rpc_call_advance(TOPO_CONTAINER_OF(link, rpc_stream, link));
    rpc_engine_clear_timer(session->engine, &connection->timer);
    topo_list_remove(&connection->link);
    rpc_session_fini(session);
}

static int on_begin_headers(nghttp2_session *h2, const nghttp2_frame *frame, void *session) {
    rpc_connection *connection = rpc_connection_of(session);
    int32_t id = frame->hd.stream_id;
    connection->arriving = NULL;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    connection->header_bytes = 0;
    connection->arriving = rpc_call_new(connection, id);
    if (!connection->arriving)
        return nghttp2_submit_rst_stream(h2, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM) == 0
                   ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
                   : NGHTTP2_ERR_CALLBACK_FAILURE;
    return nghttp2_session_set_stream_user_data(h2, id, &connection->arriving->stream);
}

static void hold_against(rpc_call *call, rpc_header_fault fault) {
    call->header_fault = TOPO_MAX(call->header_fault, fault);
}

static nghttp2_rcbuf *keep(nghttp2_rcbuf *value) {
    nghttp2_rcbuf_incref(value);
    return value;
}

static void take_timeout(rpc_call *call, nghttp2_vec value) {
    uint64_t timeout_ns;
    if (rpc_parse_timeout(value, &timeout_ns))
        call->deadline_ms = (call->start_ns + timeout_ns) / RPC_NS_PER_MS + (timeout_ns != 0);
    else
        hold_against(call, RPC_HEADERS_BAD_TIMEOUT);
}

/* Calls come in runs of one method, and comparing is cheaper than hashing. */
static const rpc_method *find_method(rpc_service *service, nghttp2_vec path) {
    if (!service->last_method || !rpc_text_is(path, service->last_method->path))
        service->last_method = topo_map_get(&service->methods, path.base, path.len);
    return service->last_method;
}

/* nghttp2 has seen to it that no pseudo-header comes twice. */
static void take_header(rpc_call *call, nghttp2_vec name, nghttp2_rcbuf *counted,
                        nghttp2_vec value) {
    if (rpc_text_is(name, ":path")) {
        if (!(call->method = find_method(rpc_service_of(call->stream.session), value)))
            call->unknown_path = keep(counted);
    } else if (rpc_text_is(name, ":method")) {
        if (!rpc_text_is(value, "POST"))
            hold_against(call, RPC_HEADERS_NOT_POST);
    } else if (rpc_text_is(name, "content-type")) {
        call->is_grpc = rpc_is_grpc_content_type(value);
    } else if (rpc_text_is(name, "grpc-timeout")) {
        take_timeout(call, value);
    } else if (rpc_text_is(name, "authorization")) {
        if (call->authorization)
            hold_against(call, RPC_HEADERS_TWO_CREDENTIALS);
        else
            call->authorization = keep(counted);
    }
}

static int on_header(nghttp2_session *h2, const nghttp2_frame *frame, nghttp2_rcbuf *counted_name,
                     nghttp2_rcbuf *counted_value, uint8_t flags, void *session) {
    (void)h2;
    (void)frame;
    (void)flags;
    rpc_connection *connection = rpc_connection_of(session);
    rpc_call *call = connection->arriving;
    nghttp2_vec name = nghttp2_rcbuf_get_buf(counted_name);
    nghttp2_vec value = nghttp2_rcbuf_get_buf(counted_value);
    size_t size = name.len + value.len + HEADER_OVERHEAD;
    connection->header_bytes += size;
    if (connection->header_bytes > rpc_service_of(session)->limits.max_header_bytes) {
        if (call)
            hold_against(call, RPC_HEADERS_TOO_LARGE);
        connection->excess_header_bytes += size;
        return connection->excess_header_bytes > MAX_EXCESS_HEADER_BYTES
                   ? NGHTTP2_ERR_CALLBACK_FAILURE
                   : 0;
    }
    if (call)
        take_header(call, name, counted_value, value);
    return 0;
}

static void on_stream_frame(rpc_connection *connection, const nghttp2_frame *frame) {
    rpc_stream *stream =
        nghttp2_session_get_stream_user_data(connection->session.h2, frame->hd.stream_id);
    connection->arriving = NULL;
    if (!stream)
        return;
    rpc_call_of(stream)->has_headers = true;
    stream->input_ended |= (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    rpc_stream_wake(stream);
}

static int on_frame_received(nghttp2_session *h2, const nghttp2_frame *frame, void *session) {
    (void)h2;
    rpc_connection *connection = rpc_connection_of(session);
    uint8_t type = frame->hd.type;
    if (type == NGHTTP2_HEADERS || type == NGHTTP2_DATA) {
        on_stream_frame(connection, frame);
    } else if (type == NGHTTP2_SETTINGS && connection->state == RPC_CONNECTION_NEW) {
        connection->state = RPC_CONNECTION_OPEN;
        rpc_connection_time_handshake(connection, false);
    } else if (type == NGHTTP2_PING && connection->state == RPC_CONNECTION_WARNED &&
               memcmp(frame->ping.opaque_data, drain_ping, sizeof drain_ping) == 0) {
        send_last_goaway(connection);
    }
    return 0;
}

static int on_frame_sent(nghttp2_session *h2, const nghttp2_frame *frame, void *session) {
    int32_t id = frame->hd.stream_id;
    /* Queued any earlier, the ping would overtake the GOAWAY whose arrival it is to prove. */
    if (frame->hd.type == NGHTTP2_GOAWAY &&
        rpc_connection_of(session)->state == RPC_CONNECTION_WARNED)
        return nghttp2_submit_ping(h2, NGHTTP2_FLAG_NONE, drain_ping);
    /* The status has gone, so whatever else the client has to send is not wanted. */
    if (id && frame->hd.flags & NGHTTP2_FLAG_END_STREAM &&
        nghttp2_session_get_stream_remote_close(h2, id) == 0)
        return nghttp2_submit_rst_stream(h2, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    return 0;
}

void rpc_connection_set_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback2(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
}
