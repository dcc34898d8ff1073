#include "server/store/etcd/link.h"

#include "base/clock.h"
#include "base/log.h"

/* A page of a listing stays below this. A watch that passes it gives way to a listing. */
#define REPLY_MAX ((size_t)64 << 20)
#define FIRST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 500

static const struct {
    const char *path;
    const ProtobufCMessageDescriptor *reply;
} methods[] = {
    [STORE_RANGE] = {"/etcdserverpb.KV/Range", &etcdserverpb__range_response__descriptor},
    [STORE_TXN] = {"/etcdserverpb.KV/Txn", &etcdserverpb__txn_response__descriptor},
    [STORE_WATCH] = {"/etcdserverpb.Watch/Watch", &etcdserverpb__watch_response__descriptor},
    [STORE_GRANT] = {"/etcdserverpb.Lease/LeaseGrant", &etcdserverpb__lease_response__descriptor},
    [STORE_KEEP_ALIVE] = {"/etcdserverpb.Lease/LeaseKeepAlive",
                          &etcdserverpb__lease_response__descriptor},
    [STORE_REVOKE] = {"/etcdserverpb.Lease/LeaseRevoke", &etcdserverpb__lease_response__descriptor},
};

/* ---- The connection ---- */

static void describe(const store_link *link, const char *what, topo_error *out) {
    const rpc_address *member = &link->url.members[link->member];
    char address[RPC_ADDRESS_SIZE];
    if (strstr(what, rpc_address_format(member->host, member->port, address)))
        topo_error_set(out, TOPO_UNAVAILABLE, "etcd: %s", what);
    else
        topo_error_set(out, TOPO_UNAVAILABLE, "etcd at %s: %s", address, what);
}

static void disconnect(store_link *link) {
    rpc_client_close(link->client);
    link->client = NULL;
    link->generation++;
}

/* Certificates are rotated in place, so a refused one is read again. */
static void reload_tls(store_link *link) {
    rpc_tls *fresh = link->tls ? rpc_tls_new_client(&link->tls_files, NULL) : NULL;
    if (fresh) {
        rpc_tls_unref(link->tls);
        link->tls = fresh;
    }
}

static void drop_for(store_link *link, topo_code code, const char *why) {
    store_link_drop(link, why);
    if (code == TOPO_UNAUTHENTICATED)
        reload_tls(link);
}

static void on_lost(void *user, const topo_error *why) {
    store_link *link = user;
    drop_for(link, why->code, why->message);
    link->changed(link);
}

static void on_connect(uv_timer_t *timer) {
    store_link *link = timer->data;
    link->member = (link->member + 1) % link->url.member_count;
    /* No pings: etcd punishes frequent ones, and the store's own reads find a silent member. */
    rpc_client_options options = {.address = link->url.members[link->member],
                                  .tls = link->tls,
                                  .connect_timeout_ms = (uint32_t)link->timeout_ms,
                                  .lost = on_lost,
                                  .user = link};
    topo_error error;
    link->client = rpc_client_new(timer->loop, &options, &error);
    if (!link->client)
        store_link_drop(link, error.message);
    link->changed(link);
}

void store_link_drop(store_link *link, const char *why) {
    describe(link, why, &link->why);
    if (link->failures++ == 0)
        link->failing_since_ms = topo_monotonic_ms();
    topo_log(link->failures == 1 ? TOPO_LOG_WARNING : TOPO_LOG_DEBUG, "%s", link->why.message);
    disconnect(link);
    /* The pause doubles each time that every member has failed. */
    size_t rounds = TOPO_MIN(link->failures / link->url.member_count, 8);
    uv_timer_start(&link->timer, on_connect,
                   TOPO_MIN((uint64_t)FIRST_PAUSE_MS << rounds, LONGEST_PAUSE_MS), 0);
}

void store_link_confirm(store_link *link) {
    link->failures = 0;
}

static const char *keep_path(store_link *link, const char *path) {
    return path ? topo_arena_strdup(&link->arena, path) : NULL;
}

bool store_link_init(store_link *link, const store_etcd_config *config,
                     void (*changed)(store_link *link), topo_error *error) {
    *link = (store_link){.changed = changed};
    if (!store_url_parse(config->url, &link->url, error))
        return false;
    /* Replicas spread over the members. */
    link->member = topo_hash(topo_monotonic_ns(), "", 0) % link->url.member_count;
    if (!config->ca_file && !config->cert_file && !config->key_file)
        return true;
    link->tls_files = (rpc_tls_options){.cert = keep_path(link, config->cert_file),
                                        .key = keep_path(link, config->key_file),
                                        .ca = keep_path(link, config->ca_file)};
    if (link->arena.failed ? topo_fail_memory(error)
                           : (link->tls = rpc_tls_new_client(&link->tls_files, error)) != NULL)
        return true;
    store_link_fini(link);
    return false;
}

void store_link_fini(store_link *link) {
    rpc_tls_unref(link->tls);
    topo_arena_fini(&link->arena);
}

void store_link_start(store_link *link, uv_loop_t *loop, uint64_t timeout_ms) {
    link->timeout_ms = timeout_ms;
    uv_timer_init(loop, &link->timer);
    link->timer.data = link;
    uv_timer_start(&link->timer, on_connect, 0, 0);
}

void store_link_stop(store_link *link, uv_close_cb closed) {
    disconnect(link);
    uv_close((uv_handle_t *)&link->timer, closed);
}

/* ---- Calls ---- */

static store_call_end classify(const rpc_status *status) {
    if (status->code == TOPO_OK)
        return STORE_CALL_OK;
    if (status->unprocessed)
        return STORE_CALL_UNSENT;
    if (!status->from_server)
        return STORE_CALL_LOST;
    switch (status->code) {
    case TOPO_RESOURCE_EXHAUSTED:
        return strstr(status->message, "space exceeded") ? STORE_CALL_FULL : STORE_CALL_REFUSED;
    case TOPO_INVALID_ARGUMENT:
    case TOPO_NOT_FOUND:
    case TOPO_PERMISSION_DENIED:
    case TOPO_OUT_OF_RANGE:
        return STORE_CALL_REFUSED;
    default:
        return STORE_CALL_LOST;
    }
}

static void on_message(void *user, ProtobufCMessage *reply) {
    store_call *call = user;
    if (!call->events) {
        call->reply = reply;
        return;
    }
    call->events(call, (const Etcdserverpb__WatchResponse *)reply);
    call->link->changed(call->link);
}

static void on_done(void *user, const rpc_status *status) {
    store_call *call = user;
    store_link *link = call->link;
    store_call_end end = classify(status);
    bool broken = end == STORE_CALL_UNSENT || end == STORE_CALL_LOST;
    if (broken && !call->cancelled && call->generation == link->generation)
        drop_for(link, status->code, status->message);
    topo_error refusal;
    describe(link, status->message, &refusal);

    /* `done` may start the call again. */
    topo_arena arena = call->arena;
    call->arena = (topo_arena){0};
    call->request = NULL;
    link->open_calls--;
    call->done(call,
               &(store_call_result){end, status->code, broken ? link->why.message : refusal.message,
                                    end == STORE_CALL_OK ? call->reply : NULL});
    topo_arena_fini(&arena);
    link->changed(link);
}

bool store_call_start(store_call *call, store_link *link, store_method method,
                      const ProtobufCMessage *request, uint64_t timeout_ms, store_call_fn done) {
    /* Without this, a member that is cut off from its leader keeps calls waiting in silence. */
    static const rpc_header needs_leader = {"hasleader", "true"};
    bool stream = method == STORE_WATCH;
    rpc_request_options options = {.path = methods[method].path,
                                   .headers = &needs_leader,
                                   .header_count = 1,
                                   .timeout_ms = timeout_ms,
                                   .request = stream ? NULL : request,
                                   .reply = methods[method].reply,
                                   .reply_stream = stream,
                                   .max_reply = REPLY_MAX,
                                   .arena = stream ? NULL : &call->arena,
                                   .message = on_message,
                                   .done = on_done,
                                   .user = call};
    *call = (store_call){
        .link = link, .generation = link->generation, .done = done, .events = call->events};
    call->request = rpc_request_start(link->client, &options, NULL);
    if (!call->request)
        return false;
    link->open_calls++;
    if (stream)
        rpc_request_send(call->request, request);
    return true;
}

bool store_call_txn(store_call *call, store_link *link, store_etcd_txn *txn, uint64_t timeout_ms,
                    store_call_fn done) {
    bool started = !txn->builder.arena.failed &&
                   store_call_start(call, link, STORE_TXN, &txn->request.base, timeout_ms, done);
    store_etcd_txn_fini(txn);
    return started;
}

void store_call_cancel(store_call *call) {
    if (call->request && !call->cancelled)
        rpc_request_cancel(call->request);
    call->cancelled = true;
}

void store_call_ignore(store_call *call, const store_call_result *result) {
    (void)call;
    (void)result;
}
