#include "server/store/etcd/channel.h"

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

static void describe(const store_channel *channel, const char *what, topo_error *out) {
    const rpc_address *member = &channel->url.members[channel->member];
    char address[RPC_ADDRESS_SIZE];
    if (strstr(what, rpc_address_format(member->host, member->port, address)))
        topo_error_set(out, TOPO_UNAVAILABLE, "etcd: %s", what);
    else
        topo_error_set(out, TOPO_UNAVAILABLE, "etcd at %s: %s", address, what);
}

static void disconnect(store_channel *channel) {
    rpc_client_close(channel->client);
    channel->client = NULL;
    channel->generation++;
}

static void on_lost(void *user, const topo_error *why) {
    store_channel *channel = user;
    store_channel_drop(channel, why->message);
    channel->changed(channel);
}

static void on_connect(uv_timer_t *timer) {
    store_channel *channel = timer->data;
    channel->member = (channel->member + 1) % channel->url.member_count;
    rpc_tls_renew_client(&channel->tls, &channel->tls_files);
    /* No pings: etcd punishes frequent ones, and the store's own reads find a silent member. */
    rpc_client_options options = {.address = channel->url.members[channel->member],
                                  .tls = channel->tls,
                                  .connect_timeout_ms = (uint32_t)channel->timeout_ms,
                                  .lost = on_lost,
                                  .user = channel};
    topo_error error;
    channel->client = rpc_client_new(timer->loop, &options, &error);
    if (!channel->client)
        store_channel_drop(channel, error.message);
    channel->changed(channel);
}

void store_channel_drop(store_channel *channel, const char *why) {
    describe(channel, why, &channel->why);
    if (channel->failures++ == 0)
        channel->failing_since_ms = topo_monotonic_ms();
    topo_log(channel->failures == 1 ? TOPO_LOG_WARNING : TOPO_LOG_DEBUG, "%s",
             channel->why.message);
    disconnect(channel);
    /* The pause doubles each time that every member has failed. */
    size_t rounds = TOPO_MIN(channel->failures / channel->url.member_count, 8);
    uv_timer_start(&channel->timer, on_connect,
                   TOPO_MIN((uint64_t)FIRST_PAUSE_MS << rounds, LONGEST_PAUSE_MS), 0);
}

void store_channel_confirm(store_channel *channel) {
    channel->failures = 0;
}

static const char *keep_path(store_channel *channel, const char *path) {
    return path ? topo_arena_strdup(&channel->arena, path) : NULL;
}

bool store_channel_init(store_channel *channel, const store_etcd_config *config,
                        void (*changed)(store_channel *channel), topo_error *error) {
    *channel = (store_channel){.changed = changed};
    if (!store_url_parse(config->url, &channel->url, error))
        return false;
    /* Replicas spread over the members. */
    channel->member = topo_hash(topo_monotonic_ns(), "", 0) % channel->url.member_count;
    if (!config->ca_file && !config->cert_file && !config->key_file)
        return true;
    channel->tls_files = (rpc_tls_options){.cert = keep_path(channel, config->cert_file),
                                           .key = keep_path(channel, config->key_file),
                                           .ca = keep_path(channel, config->ca_file)};
    if (channel->arena.failed
            ? topo_fail_memory(error)
            : (channel->tls = rpc_tls_new_client(&channel->tls_files, error)) != NULL)
        return true;
    store_channel_fini(channel);
    return false;
}

void store_channel_fini(store_channel *channel) {
    rpc_tls_unref(channel->tls);
    topo_arena_fini(&channel->arena);
}

void store_channel_start(store_channel *channel, uv_loop_t *loop, uint64_t timeout_ms) {
    channel->timeout_ms = timeout_ms;
    uv_timer_init(loop, &channel->timer);
    channel->timer.data = channel;
    uv_timer_start(&channel->timer, on_connect, 0, 0);
}

void store_channel_stop(store_channel *channel, uv_close_cb closed) {
    disconnect(channel);
    uv_close((uv_handle_t *)&channel->timer, closed);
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
    call->channel->changed(call->channel);
}

static void on_done(void *user, const rpc_status *status) {
    store_call *call = user;
    store_channel *channel = call->channel;
    store_call_end end = classify(status);
    bool broken = end == STORE_CALL_UNSENT || end == STORE_CALL_LOST;
    if (broken && !call->cancelled && call->generation == channel->generation)
        store_channel_drop(channel, status->message);
    topo_error refusal;
    describe(channel, status->message, &refusal);

    /* `done` may start the call again. */
    topo_arena arena = call->arena;
    call->arena = (topo_arena){0};
    call->request = NULL;
    channel->open_calls--;
    call->done(call, &(store_call_result){end, status->code,
                                          broken ? channel->why.message : refusal.message,
                                          end == STORE_CALL_OK ? call->reply : NULL});
    topo_arena_fini(&arena);
    channel->changed(channel);
}

bool store_call_start(store_call *call, store_channel *channel, store_method method,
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
    *call = (store_call){.channel = channel,
                         .generation = channel->generation,
                         .done = done,
                         .events = call->events};
    call->request = rpc_request_start(channel->client, &options, NULL);
    if (!call->request)
        return false;
    channel->open_calls++;
    if (stream)
        rpc_request_send(call->request, request);
    return true;
}

bool store_call_txn(store_call *call, store_channel *channel, store_etcd_txn *txn,
                    uint64_t timeout_ms, store_call_fn done) {
    bool started = !txn->builder.arena.failed &&
                   store_call_start(call, channel, STORE_TXN, &txn->request.base, timeout_ms, done);
    store_etcd_txn_fini(txn);
    return started;
}

bool store_call_get(store_call *call, store_channel *channel, store_builder *builder,
                    store_bytes key, uint64_t timeout_ms, store_call_fn done) {
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = key;
    bool started = !builder->arena.failed &&
                   store_call_start(call, channel, STORE_RANGE, &request.base, timeout_ms, done);
    topo_arena_fini(&builder->arena);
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
