/* A call's way in: from its first header, through the user's hooks, to its one teardown. */
#include <inttypes.h>
#include <stdlib.h>

#include "rpc/decode.h"
#include "rpc/service.h"

/* The arena's first block: enough for a usual query, and small enough for 100,000 that wait.
 * Streams build their replies elsewhere. */
#define LAST_MOMENT_MS 250

#define UNARY_ARENA_SIZE 1536
#define STREAM_ARENA_SIZE 512

/* About what nghttp2 holds for a stream. */
#define NGHTTP2_STREAM_SIZE 512

static rpc_service *service_of(const rpc_call *call) {
    return rpc_service_of(call->stream.session);
}

static void on_timer(rpc_timer *timer) {
    rpc_call *call = TOPO_CONTAINER_OF(timer, rpc_call, timer);
    rpc_stream *stream = &call->stream;
    if (!call->has_headers) {
        /* Nothing else can be sent on a connection in the middle of a block of headers. */
        rpc_session_abort(stream->session, TOPO_DEADLINE_EXCEEDED, "its headers took too long",
                          NULL);
    } else if (timer->due_ms == call->message_due_ms && !call->overdue) {
        /* Timers run before reads, so after a stall the message may only be unread. */
        call->overdue = true;
        call->message_due_ms = rpc_engine_now_ms(stream->session->engine) + LAST_MOMENT_MS;
        rpc_call_set_timer(call);
    } else if (call->ended || rpc_stream_unsent(stream)) {
        /* A status would wait behind messages that the client is not reading. */
        rpc_call_end(call, TOPO_DEADLINE_EXCEEDED);
        rpc_stream_reset(stream, NGHTTP2_CANCEL);
    } else if (timer->due_ms == call->message_due_ms) {
        rpc_call_finish(call, TOPO_UNAVAILABLE, "no heartbeat came in time");
    } else if (timer->due_ms == call->deadline_ms) {
        rpc_call_finish(call, TOPO_DEADLINE_EXCEEDED, "the deadline passed");
    } else {
        topo_error error;
        topo_error_set(&error, TOPO_DEADLINE_EXCEEDED,
                       "the request did not arrive within the server's limit of %" PRIu64 " ms",
                       service_of(call)->limits.request_timeout_ms);
        rpc_call_fail(call, &error);
    }
}

void rpc_call_set_timer(rpc_call *call) {
    rpc_engine *engine = call->stream.session->engine;
    uint64_t due_ms = call->has_headers ? call->deadline_ms : 0;
    if (call->request_due_ms && (!due_ms || call->request_due_ms < due_ms))
        due_ms = call->request_due_ms;
    if (call->message_due_ms && (!due_ms || call->message_due_ms < due_ms))
        due_ms = call->message_due_ms;
    if (!due_ms)
        rpc_engine_clear_timer(engine, &call->timer);
    else if (!call->timer.slot || call->timer.due_ms != due_ms)
        rpc_engine_set_timer(engine, &call->timer, due_ms);
}

static void await_request(rpc_call *call) {
    const rpc_service *service = service_of(call);
    if (!call->request_due_ms)
        call->request_due_ms =
            rpc_engine_now_ms(&service->engine) + service->limits.request_timeout_ms;
}

static size_t size_of_header(nghttp2_rcbuf *value) {
    return value ? nghttp2_rcbuf_get_buf(value).len : 0;
}

static void recount(rpc_call *call) {
    call->stream.own_size =
        sizeof *call + NGHTTP2_STREAM_SIZE + TOPO_MAX(call->arena.used, call->arena.first_size) +
        size_of_header(call->authorization) + size_of_header(call->unknown_path);
    rpc_stream_recount(&call->stream);
}

rpc_call *rpc_call_new(rpc_connection *connection, int32_t stream_id) {
    rpc_session *session = &connection->session;
    rpc_service *service = rpc_service_of(session);
    rpc_call *call = rpc_pool_alloc(&service->engine.pool, sizeof *call);
    if (!call)
        return NULL;
    *call = (rpc_call){
        .stream.id = stream_id,
        .timer.fire = on_timer,
        .start_ns = service->engine.now_ns,
    };
    if (!rpc_service_add_call(service, call)) {
        rpc_pool_free(&service->engine.pool, call);
        return NULL;
    }
    bool first = topo_list_empty(&session->streams);
    rpc_stream_init(&call->stream, session);
    if (first)
        rpc_connection_refile(connection);
    /* By the time that it is advanced, it has usually all arrived and needs no timer. */
    rpc_stream_wake(&call->stream);
    return call;
}

static void free_call(rpc_call *call) {
    rpc_session *session = call->stream.session;
    rpc_connection *connection = rpc_connection_of(session);
    if (connection->arriving == call)
        connection->arriving = NULL;
    rpc_engine_clear_timer(session->engine, &call->timer);
    rpc_service_remove_call(service_of(call), call);
    rpc_stream_fini(&call->stream);
    if (topo_list_empty(&session->streams))
        rpc_connection_refile(connection);
    if (call->authorization)
        nghttp2_rcbuf_decref(call->authorization);
    if (call->unknown_path)
        nghttp2_rcbuf_decref(call->unknown_path);
    free(call->status_message);
    rpc_pool_free(&session->engine->pool, call);
}

static bool check_headers(const rpc_call *call, topo_error *error) {
    if (call->header_fault == RPC_HEADERS_TOO_LARGE)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                         "the call's headers are over the limit of %" PRIu64 " bytes",
                         service_of(call)->limits.max_header_bytes);
    if (!call->is_grpc)
        return topo_fail(error, TOPO_INTERNAL,
                         "this is a gRPC server; the content type must be application/grpc");
    if (call->header_fault == RPC_HEADERS_NOT_POST)
        return topo_fail(error, TOPO_INTERNAL, "a gRPC call's HTTP method must be POST");
    if (call->header_fault == RPC_HEADERS_TWO_CREDENTIALS)
        return topo_fail(error, TOPO_UNAUTHENTICATED, "send only one authorization header");
    if (call->header_fault == RPC_HEADERS_BAD_TIMEOUT)
        return topo_fail(error, TOPO_INTERNAL,
                         "grpc-timeout must be at most 8 digits and one of the units HMSmun");
    if (!call->method)
        return topo_fail(
            error, TOPO_UNIMPLEMENTED, "unknown method %.256s",
            call->unknown_path ? (const char *)nghttp2_rcbuf_get_buf(call->unknown_path).base : "");
    return true;
}

static bool check_memory(const rpc_call *call, topo_error *error) {
    uint64_t limit = service_of(call)->limits.max_connection_bytes;
    return call->stream.session->held <= limit ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                     "this connection's calls hold more than the limit of %" PRIu64
                     " bytes; make fewer at once",
                     limit);
}

static bool begin(rpc_call *call, topo_error *error) {
    rpc_service *service = service_of(call);
    if (!check_headers(call, error) || !check_memory(call, error))
        return false;
    if (call->deadline_ms && call->deadline_ms <= rpc_engine_now_ms(&service->engine))
        return topo_fail(error, TOPO_DEADLINE_EXCEEDED, "the deadline passed");
    size_t size = call->method->shape == RPC_UNARY ? UNARY_ARENA_SIZE : STREAM_ARENA_SIZE;
    void *block = rpc_pool_alloc(&service->engine.pool, size);
    if (!block)
        return topo_fail_memory(error);
    topo_arena_init(&call->arena, block, size);
    call->begun = true;
    call->request_due_ms = 0;
    if (service->hooks.begin)
        service->hooks.begin(call);
    return true;
}

static bool deliver_raw(rpc_call *call, nghttp2_vec bytes, topo_error *error) {
    const rpc_call_hooks *hooks = &service_of(call)->hooks;
    rpc_buffer taken = rpc_stream_take(&call->stream, bytes);
    if (taken.frame.failed)
        return topo_fail_memory(error);
    if (hooks->raw_message)
        hooks->raw_message(call, &taken);
    rpc_buffer_fini(&taken);
    return true;
}

static bool deliver(rpc_call *call, nghttp2_vec bytes, topo_arena *arena, topo_error *error) {
    const rpc_call_hooks *hooks = &service_of(call)->hooks;
    const rpc_method *method = call->method;
    call->request_due_ms = 0;
    if (method->raw)
        return deliver_raw(call, bytes, error);
    ProtobufCMessage *request =
        rpc_decode(method->request, method->strict, bytes.base, bytes.len, arena, error);
    if (!request)
        return false;
    rpc_stream_skip(&call->stream, bytes);
    if (hooks->message)
        hooks->message(call, request);
    return true;
}

static rpc_read_result peek(rpc_call *call, nghttp2_vec *bytes, topo_error *error) {
    size_t limit = call->method->max_request ? call->method->max_request : RPC_MAX_MESSAGE;
    rpc_read_result result = rpc_stream_peek(&call->stream, limit, bytes, error);
    return result == RPC_READ_WAIT && !check_memory(call, error) ? RPC_READ_FAILED : result;
}

/* Waits for the half-close, so that a handler never acts on the first of two requests. */
static bool read_only_request(rpc_call *call, topo_error *error) {
    nghttp2_vec bytes;
    rpc_read_result result = peek(call, &bytes, error);
    if (result == RPC_READ_FAILED)
        return false;
    if (result == RPC_READ_END || (result == RPC_READ_MESSAGE &&
                                   rpc_stream_unread(&call->stream) > RPC_PREFIX_SIZE + bytes.len))
        return topo_fail(error, TOPO_UNIMPLEMENTED, "%s takes exactly one request, and got %s",
                         call->method->path, result == RPC_READ_END ? "none" : "more");
    if (result == RPC_READ_WAIT || !call->stream.input_ended) {
        await_request(call);
        return true;
    }
    call->input_delivered = true;
    return deliver(call, bytes, &call->arena, error);
}

/* One at a time, so that a long run of them yields to other calls. */
static bool read_next_request(rpc_call *call, topo_error *error) {
    const rpc_call_hooks *hooks = &service_of(call)->hooks;
    nghttp2_vec bytes;
    rpc_read_result result = peek(call, &bytes, error);
    if (result == RPC_READ_MESSAGE) {
        _Alignas(max_align_t) char block[UNARY_ARENA_SIZE];
        topo_arena arena;
        topo_arena_init(&arena, block, sizeof block);
        bool ok = deliver(call, bytes, &arena, error);
        topo_arena_fini(&arena);
        rpc_stream_wake(&call->stream);
        return ok;
    }
    if (result == RPC_READ_WAIT && rpc_stream_unread(&call->stream))
        await_request(call);
    if (result == RPC_READ_END) {
        call->input_delivered = true;
        if (hooks->half_close)
            hooks->half_close(call);
    }
    return result != RPC_READ_FAILED;
}

static bool takes_stream(const rpc_call *call) {
    return call->method->shape == RPC_CLIENT_STREAM || call->method->shape == RPC_BIDI_STREAM;
}

static bool make_progress(rpc_call *call, topo_error *error) {
    rpc_stream *stream = &call->stream;
    rpc_session *session = stream->session;
    const rpc_call_hooks *hooks = &service_of(call)->hooks;
    if (!call->has_headers) {
        await_request(call);
        return true;
    }
    if (rpc_stream_got_room(stream) && hooks->writable)
        hooks->writable(call);
    if (call->input_delivered || call->ended)
        return true;
    size_t exempt = call->begun && takes_stream(call) ? session->expected : 0;
    if (session->queued - exempt >= session->max_queued) {
        topo_list_remove(&stream->ready_link);
        topo_list_append(&session->blocked, &stream->ready_link);
        call->request_due_ms = 0;
        return true;
    }
    if (!call->begun && !begin(call, error))
        return false;
    if (call->paused || call->ended) {
        call->request_due_ms = 0;
        return true;
    }
    return takes_stream(call) ? read_next_request(call, error) : read_only_request(call, error);
}

static void report(rpc_call *call) {
    rpc_service *service = service_of(call);
    call->reported = true;
    rpc_engine_tick(&service->engine);
    if (service->hooks.done)
        service->hooks.done(call, call->code);
    topo_list_remove(&call->stream.ready_link);
    topo_arena_fini(&call->arena);
    rpc_pool_free(&service->engine.pool, call->arena.first);
    call->arena = (topo_arena){0};
}

void rpc_call_advance(rpc_stream *stream) {
    rpc_call *call = rpc_call_of(stream);
    topo_error error;
    if (!call->ended && !stream->session->fault.what && !make_progress(call, &error))
        rpc_call_fail(call, &error);
    if (call->ended && !call->reported)
        report(call);
    if (call->reported && stream->closed) {
        free_call(call);
        return;
    }
    rpc_call_set_timer(call);
    recount(call);
}

void rpc_call_closed(rpc_stream *stream, uint32_t error_code) {
    (void)error_code;
    rpc_call *call = rpc_call_of(stream);
    if (call->reported)
        free_call(call);
    else
        rpc_call_end(call, TOPO_CANCELLED);
}
