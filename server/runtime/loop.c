#include "server/runtime/loop.h"

#include <pthread.h>

#include "base/clock.h"
#include "server/access/audit.h"
#include "server/api/health.h"
#include "server/calls/dispatch.h"
#include "server/calls/routes.h"
#include "server/jobs/view.h"

static void on_connection_closed(void *user) {
    srv_loop *loop = user;
    atomic_fetch_sub(&loop->connections, 1);
    srv_meter_count(loop->meter, SRV_COUNT_CONNECTIONS_CLOSED);
}

static void on_connection_refused(void *user, const rpc_peer *peer, const topo_error *reason) {
    srv_loop *loop = user;
    if (reason->code == TOPO_UNAUTHENTICATED)
        srv_meter_count(loop->meter, SRV_COUNT_HANDSHAKES_FAILED);
    srv_audit(&(srv_audit_event){.action = "connect", .peer = peer->address}, reason);
}

static void on_beat(uv_timer_t *beat) {
    srv_meter_beat(TOPO_CONTAINER_OF(beat, srv_loop, beat)->meter, topo_monotonic_ms());
}

static bool serve(srv_loop *loop, topo_error *error) {
    const srv_core *core = loop->core;
    rpc_server_options options = {
        .methods = core->routes->methods,
        .method_count = loop->health_only ? core->routes->health_count : core->routes->count,
        .hooks = srv_dispatch_hooks,
        .connection_closed = on_connection_closed,
        .connection_refused = on_connection_refused,
        .limits = core->options->limits,
        .tls = loop->health_only ? NULL : core->tls,
        .user = loop,
    };
    loop->rpc = rpc_server_new(&loop->uv, &options, error);
    return loop->rpc;
}

bool srv_loop_init(srv_loop *loop, srv_core *core, size_t index, bool health_only,
                   topo_error *error) {
    *loop = (srv_loop){.core = core,
                       .index = index,
                       .health_only = health_only,
                       .meter = srv_metrics_meter(core->metrics, index + 1)};
    topo_list_init(&loop->health_watches);
    topo_list_init(&loop->costly_queries);
    int status = uv_loop_init(&loop->uv);
    if (status != 0)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot make an event loop: %s",
                         uv_strerror(status));
    if (!topo_mailbox_init(&loop->mailbox, &loop->uv, error)) {
        uv_loop_close(&loop->uv);
        return false;
    }
    loop->access = srv_access_ref(core->access);
    uv_timer_init(&loop->uv, &loop->beat);
    uv_timer_start(&loop->beat, on_beat, 0, SRV_BEAT_INTERVAL_MS);
    return true;
}

static void run(void *arg) {
    srv_loop *loop = arg;
    pthread_setname_np(pthread_self(), loop->health_only ? "topod-health" : "topod-loop");
    uv_run(&loop->uv, UV_RUN_DEFAULT);
}

bool srv_loop_start(srv_loop *loop, topo_error *error) {
    if (!serve(loop, error))
        return false;
    int status = uv_thread_create(&loop->thread, run, loop);
    loop->running = status == 0;
    return loop->running || topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "cannot start a thread: %s",
                                      uv_strerror(status));
}

static void on_drained(void *user) {
    srv_loop *loop = user;
    topo_mailbox_post(&loop->core->mailbox, &loop->drain, loop->drained);
}

static void on_drain(topo_message *message) {
    srv_loop *loop = TOPO_CONTAINER_OF(message, srv_loop, drain);
    loop->draining = true;
    srv_health_tell_watchers(loop);
    srv_dispatch_end_endless(loop);
    rpc_server_drain(loop->rpc, on_drained);
}

void srv_loop_drain(srv_loop *loop, topo_message_fn drained) {
    loop->drained = drained;
    topo_mailbox_post(&loop->mailbox, &loop->drain, on_drain);
}

/* The mailbox stays open, since the coordinator may still have handoffs to return. So the loop ends
 * once nothing else keeps it alive, which is after its work in the pool has come back. */
static void on_stop(topo_message *message) {
    srv_loop *loop = TOPO_CONTAINER_OF(message, srv_loop, stop);
    if (loop->rpc) {
        srv_dispatch_end_endless(loop);
        rpc_server_close(loop->rpc, NULL);
        loop->rpc = NULL;
    }
    uv_close((uv_handle_t *)&loop->beat, NULL);
    uv_unref((uv_handle_t *)&loop->mailbox.wake);
}

void srv_loop_stop(srv_loop *loop) {
    if (loop->running) {
        topo_mailbox_post(&loop->mailbox, &loop->stop, on_stop);
        uv_thread_join(&loop->thread);
    } else {
        on_stop(&loop->stop);
        uv_run(&loop->uv, UV_RUN_DEFAULT);
    }
}

void srv_loop_fini(srv_loop *loop) {
    topo_mailbox_close(&loop->mailbox);
    uv_run(&loop->uv, UV_RUN_DEFAULT);
    uv_loop_close(&loop->uv);
    TOPO_MAP_FOREACH (view, &loop->views)
        srv_view_unref(view->value);
    topo_map_fini(&loop->views);
    topo_map_fini(&loop->waiting);
    srv_access_unref(loop->access);
}
