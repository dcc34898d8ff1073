#include "tests/unit/rpc/pair.h"

#include <string.h>

static uint64_t now_ms = 1000;

static uint64_t clock_ns(void) {
    return now_ms * RPC_NS_PER_MS;
}

static bool init_server(pair *ends, rpc_limits limits) {
    if (!rpc_service_init(&ends->service, sample_methods, SAMPLE_METHOD_COUNT, limits, clock_ns))
        return false;
    ends->service.hooks = sample_hooks;
    ends->service.user = &ends->server;
    ends->plot = rpc_plot_new(&ends->service.slab);
    if (ends->plot && rpc_connection_init(&ends->connection, &ends->service, ends->plot))
        return true;
    rpc_plot_free(ends->plot);
    rpc_service_fini(&ends->service);
    return false;
}

static void fini_server(pair *ends) {
    rpc_connection_fini(&ends->connection);
    rpc_plot_free(ends->plot);
    rpc_service_fini(&ends->service);
}

bool pair_init(pair *ends, rpc_limits limits, uint32_t keepalive_ms) {
    memset(ends, 0, sizeof *ends);
    if (!init_server(ends, limits))
        return false;
    rpc_client_options options = {.address = {"pair", 1}, .keepalive_ms = keepalive_ms};
    rpc_engine_init(&ends->client_engine, clock_ns);
    if (rpc_channel_init(&ends->channel, &ends->client_engine, &options))
        return true;
    rpc_engine_fini(&ends->client_engine);
    fini_server(ends);
    return false;
}

void pair_fini(pair *ends) {
    fini_server(ends);
    rpc_channel_disconnect(&ends->channel);
    rpc_channel_cancel_all(&ends->channel);
    rpc_session_run(&ends->channel.session);
    rpc_session_fini(&ends->channel.session);
    rpc_engine_fini(&ends->client_engine);
}

/* Returns whether anything happened. */
static bool step(const pair *ends, rpc_session *from, rpc_session *to, bool cut) {
    topo_buf bytes = {0};
    rpc_session_run(from);
    if (!cut)
        rpc_session_pull(from, &bytes);
    size_t piece = ends->piece ? ends->piece : bytes.size;
    for (size_t at = 0; at < bytes.size; at += piece) {
        rpc_session_feed(to, bytes.data + at, TOPO_MIN(piece, bytes.size - at));
        rpc_session_run(to);
    }
    bool moved = bytes.size > 0;
    topo_buf_fini(&bytes);
    return moved || rpc_session_has_work(from);
}

void pair_run(pair *ends) {
    rpc_session *client = &ends->channel.session;
    rpc_session *server = &ends->connection.session;
    for (bool busy = true; busy;) {
        busy = step(ends, client, server, ends->mute);
        busy |= step(ends, server, client, ends->deaf);
    }
}

void pair_stall(pair *ends, uint64_t ms) {
    now_ms += ms;
    rpc_engine_tick(&ends->client_engine);
    rpc_timers_run(&ends->service.engine.timers, rpc_engine_tick(&ends->service.engine));
    pair_run(ends);
    rpc_timers_run(&ends->client_engine.timers, now_ms);
    pair_run(ends);
}

void pair_wait(pair *ends, uint64_t ms) {
    while (ms--)
        pair_stall(ends, 1);
}

void pair_start(pair *ends, const rpc_request_options *options) {
    sample_result *result = options->user;
    result->request = rpc_channel_start(&ends->channel, options, NULL);
    pair_run(ends);
}

void pair_call(pair *ends, int method, const ProtobufCMessage *request, sample_result *result) {
    rpc_request_options options = sample_options(method, request, result);
    pair_start(ends, &options);
}
