#include "server/store/etcd/etcd.h"

#include <stdlib.h>

#include "base/clock.h"

#define DEFAULT_LEASE_MS 10000
#define DEFAULT_TIMEOUT_MS 9000

static store_etcd *from_base(store_handle *base) {
    return TOPO_CONTAINER_OF(base, store_etcd, base);
}

/* ---- Health ---- */

void store_etcd_report(store_etcd *store, const char *reason) {
    /* A new lease is announced only once keys can be put under it. */
    uint64_t lease = store->writer.session ? store->writer.sessions_made : 0;
    store_set_health(&store->base, reason, reason ? store->base.health.lease : lease);
}

/* The loss of one member, or an election, passes without a word to the daemon. */
static bool is_out_of_reach(const store_etcd *store) {
    const store_channel *channel = &store->channel;
    if (!store->base.health.reachable)
        return channel->failures >= channel->url.member_count;
    return channel->failures > TOPO_MIN(channel->url.member_count, 2) &&
           topo_monotonic_ms() - channel->failing_since_ms >= STORE_PROBE_TICKS * store->tick_ms;
}

/* ---- Closing ---- */

static void count_closed(store_etcd *store) {
    if (--store->open_handles == 0)
        store_finish_close(&store->base);
}

static void on_ticker_closed(uv_handle_t *ticker) {
    count_closed(ticker->data);
}

static void on_channel_closed(uv_handle_t *timer) {
    count_closed(TOPO_CONTAINER_OF(timer->data, store_etcd, channel));
}

static void advance_close(store_etcd *store) {
    if (store->farewell.request)
        return;
    if (!store->stopped)
        store_channel_stop(&store->channel, on_channel_closed);
    store->stopped = true;
    if (store->channel.open_calls == 0 && !uv_is_closing((uv_handle_t *)&store->ticker))
        uv_close((uv_handle_t *)&store->ticker, on_ticker_closed);
}

static void etcd_close(store_handle *base) {
    store_etcd *store = from_base(base);
    uv_timer_stop(&store->ticker);
    store_call_cancel(&store->follower.watch);
    store_call_cancel(&store->follower.list);
    store_writer_give_up(store, STORE_CLOSING);
    store_finish_waiters(&store->prober.served, STORE_UNAVAILABLE, STORE_CLOSING);
    if (store->writer.lease && store->channel.client && store->channel.failures == 0)
        store_writer_call_lease(store, &store->farewell, STORE_REVOKE, store_call_ignore);
    advance_close(store);
}

static void etcd_free(store_handle *base) {
    store_etcd *store = from_base(base);
    store_mirror_reset(&store->mirror);
    topo_buf_fini(&store->follower.next_key);
    store_channel_fini(&store->channel);
    free(store);
}

/* ---- Running ---- */

static void advance(store_etcd *store) {
    if (store->base.backend_closing) {
        advance_close(store);
        return;
    }
    if (!store->channel.client && is_out_of_reach(store))
        store_etcd_report(store, store->channel.why.message);
    store_prober_advance(store);
    store_follower_advance(store);
    store_writer_advance(store);
}

static void on_channel_change(store_channel *channel) {
    advance(TOPO_CONTAINER_OF(channel, store_etcd, channel));
}

static void on_tick(uv_timer_t *ticker) {
    store_etcd *store = ticker->data;
    store->now++;
    store_prober_tick(store);
    store_writer_tick(store);
    advance(store);
}

static void etcd_commit(store_handle *base) {
    store_etcd *store = from_base(base);
    if (topo_monotonic_ms() - base->running->asked_ms >= STORE_COMMIT_TICKS * store->tick_ms) {
        store_finish_commit(base, STORE_UNAVAILABLE, "etcd is not keeping up with the writes");
        return;
    }
    store->writer.began_at = store->now;
    store->writer.resting = false;
    advance(store);
}

static void etcd_sync(store_handle *base) {
    advance(from_base(base));
}

static bool deliver(void *arg, const store_batch *batch, topo_error *error) {
    return store_feed(arg, batch, error);
}

store_handle *store_open_etcd(uv_loop_t *loop, const store_etcd_config *config,
                              const store_listener *listener, topo_error *error) {
    static const store_backend backend = {true, etcd_commit, etcd_sync, etcd_close, etcd_free};
    store_etcd *store = calloc(1, sizeof *store);
    if (!store) {
        (void)topo_fail_memory(error);
        return NULL;
    }
    if (!store_channel_init(&store->channel, config, on_channel_change, error)) {
        free(store);
        return NULL;
    }
    store_init(&store->base, &backend, loop, listener);
    store->mirror = (store_mirror){store->channel.url.root, deliver, &store->base};
    topo_list_init(&store->prober.served);
    uint64_t timeout_ms = config->timeout_ms ? config->timeout_ms : DEFAULT_TIMEOUT_MS;
    store->tick_ms = TOPO_MAX(timeout_ms / STORE_COMMIT_TICKS, 1);
    /* It is renewed on ticks, so it must outlast a few. */
    uint64_t lease_ms = config->lease_ms ? config->lease_ms : DEFAULT_LEASE_MS;
    store->writer.lease_ms = TOPO_MAX(lease_ms, STORE_PROBE_TICKS * store->tick_ms);

    store_channel_start(&store->channel, loop, STORE_PROBE_TICKS * store->tick_ms);
    uv_timer_init(loop, &store->ticker);
    store->ticker.data = store;
    uv_timer_start(&store->ticker, on_tick, store->tick_ms, store->tick_ms);
    store->open_handles = 2;
    return &store->base;
}
