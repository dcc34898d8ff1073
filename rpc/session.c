#include "rpc/session.h"

#include <assert.h>

#include "rpc/stream.h"

#define SLICE_NS 1000000
#define GLITCH_BURST 1000000
#define GLITCHES_A_SECOND 100000
#define CONNECTION_WINDOW (16 << 20)

/* A timer that fires later than this shows that the loop, or the whole machine, stood still. */
#define STALL_MS 100

const char rpc_closed_by_peer[] = "it hung up";
const char rpc_ping_unanswered[] = "it did not answer a ping";

static void on_keepalive_timer(rpc_timer *timer);

void rpc_session_init(rpc_session *session, rpc_engine *engine, const rpc_session_ops *ops) {
    *session = (rpc_session){.engine = engine, .ops = ops, .max_queued = SIZE_MAX};
    session->keepalive.timer.fire = on_keepalive_timer;
    topo_list_init(&session->link);
    topo_list_init(&session->streams);
    topo_list_init(&session->ready);
    topo_list_init(&session->blocked);
}

void rpc_session_fini(rpc_session *session) {
    assert(topo_list_empty(&session->streams));
    rpc_engine_clear_timer(session->engine, &session->keepalive.timer);
    topo_list_remove(&session->link);
    nghttp2_session_del(session->h2);
    session->h2 = NULL;
}

nghttp2_session_callbacks *rpc_session_callbacks_new(void) {
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0)
        return NULL;
    rpc_stream_set_callbacks(callbacks);
    return callbacks;
}

nghttp2_option *rpc_session_option_new(void) {
    nghttp2_option *option;
    if (nghttp2_option_new(&option) != 0)
        return NULL;
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_no_auto_window_update(option, 1);
#ifdef HAVE_NGHTTP2_GLITCH_RATE_LIMIT
    /* Frames that cross the end of their call count as glitches, and one connection may end
     * thousands of calls at once. Ignoring one costs less than a call, so this is about the rate at
     * which a connection may make those. */
    nghttp2_option_set_glitch_rate_limit(option, GLITCH_BURST, GLITCHES_A_SECOND);
#endif
    return option;
}

int rpc_session_greet(rpc_session *session, const nghttp2_settings_entry *settings, size_t count) {
    int result = nghttp2_submit_settings(session->h2, NGHTTP2_FLAG_NONE, settings, count);
    return result != 0 ? result
                       : nghttp2_session_set_local_window_size(session->h2, NGHTTP2_FLAG_NONE, 0,
                                                               CONNECTION_WINDOW);
}

void rpc_session_abort(rpc_session *session, topo_code code, const char *what, const char *detail) {
    if (session->fault.what)
        return;
    session->fault = (rpc_fault){code, what, detail};
    session->engine->held -= session->held;
    TOPO_LIST_FOREACH (link, &session->streams)
        rpc_stream_drop_output(TOPO_CONTAINER_OF(link, rpc_stream, link));
    rpc_session_mark_dirty(session);
}

static void abort_for(rpc_session *session, int result) {
    rpc_session_abort(session, TOPO_UNAVAILABLE, "HTTP/2 failed", nghttp2_strerror(result));
}

void rpc_session_submitted(rpc_session *session, int result) {
    if (result < NGHTTP2_ERR_FATAL)
        abort_for(session, result);
    rpc_session_mark_dirty(session);
}

void rpc_session_feed(rpc_session *session, const void *bytes, size_t size) {
    if (session->fault.what)
        return;
    rpc_session_heard(session);
    ssize_t result = nghttp2_session_mem_recv(session->h2, bytes, size);
    if (result < 0)
        abort_for(session, (int)result);
}

void rpc_session_run(rpc_session *session) {
    rpc_engine *engine = session->engine;
    uint64_t end_ns = engine->now_ns + SLICE_NS;
    bool more = rpc_session_has_work(session);
    while (more && engine->now_ns < end_ns) {
        topo_list *next =
            topo_list_pop(rpc_session_can_unblock(session) ? &session->blocked : &session->ready);
        uint64_t before_ns = engine->now_ns;
        session->ops->advance(TOPO_CONTAINER_OF(next, rpc_stream, ready_link));
        more = rpc_session_has_work(session);
        if (more && engine->now_ns == before_ns) /* a call that ends reads the clock itself */
            rpc_engine_tick(engine);
    }
}

bool rpc_session_pull(rpc_session *session, topo_buf *out) {
    session->output = out;
    while (!session->fault.what && out->size < RPC_PULL_SIZE) {
        const uint8_t *bytes;
        ssize_t size = nghttp2_session_mem_send(session->h2, &bytes);
        if (size > 0)
            topo_buf_append(out, bytes, (size_t)size);
        if (size < 0 || out->failed)
            abort_for(session, out->failed ? NGHTTP2_ERR_NOMEM : (int)size);
        if (size == 0)
            break;
    }
    session->output = NULL;
    return !session->fault.what && out->size >= RPC_PULL_SIZE;
}

bool rpc_session_is_over(const rpc_session *session) {
    return session->fault.what ||
           (!nghttp2_session_want_read(session->h2) && !nghttp2_session_want_write(session->h2));
}

void rpc_session_charge(rpc_session *session, size_t *charged, size_t size) {
    rpc_engine *engine = session->engine;
    size_t before = *charged;
    *charged = size;
    session->held += size - before;
    if (session->fault.what)
        return;
    engine->held += size - before;
    if (size > before && engine->held > engine->max_held)
        engine->over_budget(engine);
}

static void on_keepalive_timer(rpc_timer *timer) {
    rpc_session *session = TOPO_CONTAINER_OF(timer, rpc_session, keepalive.timer);
    rpc_keepalive *keepalive = &session->keepalive;
    uint64_t now_ms = rpc_engine_now_ms(session->engine);
    uint64_t due_ms = now_ms + keepalive->timeout_ms;
    if (session->fault.what)
        return;
    if (keepalive->pinging && now_ms - timer->due_ms <= STALL_MS) {
        rpc_session_abort(session, TOPO_UNAVAILABLE, rpc_ping_unanswered, NULL);
        return;
    }
    if (now_ms < keepalive->heard_ms + keepalive->ping_after_ms) {
        due_ms = keepalive->heard_ms + keepalive->ping_after_ms;
    } else if (!keepalive->pinging) {
        keepalive->pinging = true;
        rpc_session_submitted(session, nghttp2_submit_ping(session->h2, NGHTTP2_FLAG_NONE, NULL));
    }
    rpc_engine_set_timer(session->engine, timer, due_ms);
}

static void await_quiet(rpc_session *session) {
    rpc_keepalive *keepalive = &session->keepalive;
    keepalive->pinging = false;
    rpc_engine_set_timer(session->engine, &keepalive->timer,
                         keepalive->heard_ms + keepalive->ping_after_ms);
}

void rpc_session_heard(rpc_session *session) {
    session->keepalive.heard_ms = rpc_engine_now_ms(session->engine);
    if (session->keepalive.pinging)
        await_quiet(session);
}

void rpc_session_keep_alive(rpc_session *session, uint32_t ping_after_ms, uint32_t timeout_ms) {
    rpc_keepalive *keepalive = &session->keepalive;
    ping_after_ms = TOPO_MAX(ping_after_ms, 1);
    if (keepalive->users++ == 0)
        keepalive->heard_ms = rpc_engine_tick(session->engine);
    else if (ping_after_ms >= keepalive->ping_after_ms)
        return;
    keepalive->ping_after_ms = ping_after_ms;
    keepalive->timeout_ms = TOPO_MAX(timeout_ms, 1);
    await_quiet(session);
}

void rpc_session_let_idle(rpc_session *session) {
    if (--session->keepalive.users == 0) {
        session->keepalive.pinging = false;
        rpc_engine_clear_timer(session->engine, &session->keepalive.timer);
    }
}
