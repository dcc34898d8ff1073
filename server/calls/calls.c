#include "server/calls/calls.h"

#include <stdlib.h>

#include "server/access/audit.h"
#include "server/calls/dispatch.h"
#include "server/runtime/pool.h"

static void on_connection_closed(void *user) {
    srv_loop *loop = ((srv_dispatcher *)user)->loop;
    atomic_fetch_sub(&loop->connections, 1);
    srv_meter_count(loop->meter, SRV_COUNT_CONNECTIONS_CLOSED);
}

static void on_connection_refused(void *user, const rpc_peer *peer, const topo_error *reason) {
    if (reason->code == TOPO_UNAUTHENTICATED)
        srv_meter_count(((srv_dispatcher *)user)->loop->meter, SRV_COUNT_HANDSHAKES_FAILED);
    srv_audit(&(srv_audit_event){.action = "connect", .peer = peer->address}, reason);
}

static bool serve(srv_dispatcher *dispatcher, rpc_tls *tls, topo_error *error) {
    const srv_calls_options *given = &dispatcher->calls->options;
    srv_loop *loop = dispatcher->loop;
    rpc_server_options options = {
        .methods = given->routes->methods,
        .method_count = loop->health_only ? given->routes->health_count : given->routes->count,
        .hooks = srv_dispatch_hooks,
        .connection_closed = on_connection_closed,
        .connection_refused = on_connection_refused,
        .limits = given->limits,
        .tls = loop->health_only ? NULL : tls,
        .asks_owners = !loop->health_only && srv_access_goes_by_user(dispatcher->access),
        .user = dispatcher,
    };
    loop->rpc = rpc_server_new(&loop->uv, &options, error);
    return loop->rpc;
}

bool srv_calls_init(srv_calls *calls, srv_runtime *runtime, const srv_calls_options *options,
                    rpc_tls *tls, srv_access *access, topo_error *error) {
    *calls = (srv_calls){.options = *options,
                         .runtime = runtime,
                         .dispatchers = calloc(runtime->loop_count, sizeof *calls->dispatchers)};
    bool ok = calls->dispatchers || topo_fail_memory(error);
    for (size_t i = 0; calls->dispatchers && i < runtime->loop_count; i++) {
        srv_dispatcher *dispatcher = &calls->dispatchers[i];
        *dispatcher = (srv_dispatcher){.calls = calls,
                                       .loop = &runtime->loops[i],
                                       .views = &options->jobs->views[i],
                                       .access = srv_access_ref(access)};
        srv_fair_queue_init(&dispatcher->costly_queries, &dispatcher->loop->uv,
                            SRV_POOL_COSTLY_QUERIES);
        srv_fair_queue_init(&dispatcher->slow_queries, &dispatcher->loop->uv,
                            SRV_POOL_SLOW_QUERIES);
        ok = ok && serve(dispatcher, tls, error);
    }
    return ok;
}

void srv_calls_reload(srv_calls *calls, srv_loop *loop, rpc_tls *tls, srv_access *access) {
    srv_dispatcher *dispatcher = &calls->dispatchers[loop->index];
    if (!loop->rpc)
        return;
    if (tls && !loop->health_only)
        rpc_server_set_tls(loop->rpc, tls);
    if (access != dispatcher->access)
        srv_dispatch_set_access(dispatcher, access);
}

static void count_drained(topo_message *message) {
    srv_calls *calls = TOPO_CONTAINER_OF(message, srv_dispatcher, drain)->calls;
    if (--calls->draining_loops == 0)
        calls->drained(calls);
}

static void on_drained(void *user) {
    srv_dispatcher *dispatcher = user;
    topo_mailbox_post(&dispatcher->loop->runtime->mailbox, &dispatcher->drain, count_drained);
}

static void on_drain(topo_message *message) {
    srv_dispatcher *dispatcher = TOPO_CONTAINER_OF(message, srv_dispatcher, drain);
    dispatcher->draining = true;
    srv_dispatch_end_endless(dispatcher);
    rpc_server_drain(dispatcher->loop->rpc, on_drained);
}

void srv_calls_drain(srv_calls *calls, void (*drained)(srv_calls *calls)) {
    calls->drained = drained;
    calls->draining_loops = calls->runtime->worker_count;
    for (size_t i = 0; i < calls->runtime->worker_count; i++)
        topo_mailbox_post(&calls->runtime->loops[i].mailbox, &calls->dispatchers[i].drain,
                          on_drain);
}

static void on_close(topo_message *message) {
    srv_dispatcher *dispatcher = TOPO_CONTAINER_OF(message, srv_dispatcher, close);
    srv_loop *loop = dispatcher->loop;
    if (!loop->rpc)
        return;
    srv_dispatch_end_endless(dispatcher);
    rpc_server_close(loop->rpc, NULL);
    loop->rpc = NULL;
}

void srv_calls_close(srv_calls *calls) {
    for (size_t i = 0; calls->dispatchers && i < calls->runtime->loop_count; i++)
        topo_mailbox_post(&calls->runtime->loops[i].mailbox, &calls->dispatchers[i].close,
                          on_close);
}

void srv_calls_fini(srv_calls *calls) {
    for (size_t i = 0; calls->dispatchers && i < calls->runtime->loop_count; i++)
        srv_access_unref(calls->dispatchers[i].access);
    free(calls->dispatchers);
}
