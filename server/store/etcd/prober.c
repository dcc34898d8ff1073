/* A round is a linearizable read of the clock, and a wait until the mirror has got that far.
 *
 * etcd's own revision will not do, since other users of etcd advance it and the watch would never
 * get there. One round is under way at a time, for all who were waiting when it began. There is
 * also one each tick, which finds a silent member or a watch that has lost events.
 */
#include "server/store/etcd/etcd.h"

/* Deletes the chunks that were garbage before the round and still are. Any replica may. */
static void collect(store_etcd *store) {
    store_blob_id garbage[STORE_TXN_MAX];
    size_t count = store_mirror_sweep(&store->mirror, garbage, TOPO_COUNT(garbage));
    if (count == 0 || !store->channel.client || store->prober.collect.request)
        return;
    store_etcd_txn txn;
    store_etcd_txn_init(&txn, store->mirror.root);
    for (size_t i = 0; i < count; i++)
        store_etcd_txn_delete(&txn, store_key_of_blob(&txn.builder, garbage[i]), true);
    store_call_txn(&store->prober.collect, &store->channel, &txn,
                   STORE_WRITE_TICKS * store->tick_ms, store_call_ignore);
}

/* The end of a lease does not move the clock, so a count is what shows that its event was lost.
 * Such an event may merely be on its way, which is why one miscount is forgiven. */
static bool count_is_right(store_etcd *store) {
    store_prober *prober = &store->prober;
    if (store->mirror.clock == prober->clock) {
        bool equal = (int64_t)store->mirror.records.entries.count == prober->record_count;
        prober->miscounts = equal ? 0 : prober->miscounts + 1;
    }
    return prober->miscounts < 2;
}

static void finish_round(store_etcd *store) {
    store_prober *prober = &store->prober;
    prober->catching_up = false;
    prober->waiting_since = store->now;
    if (store->channel.client)
        store_channel_confirm(&store->channel);
    store_etcd_report(store, NULL);
    store_finish_waiters(&prober->served, STORE_OK, "");
    if (!prober->thorough)
        return;
    if (count_is_right(store)) {
        collect(store);
    } else {
        prober->miscounts = 0;
        store_follower_restart(store, "the watch has missed a change");
    }
}

/* Its waiters stay, for the next one. */
static void abandon_round(store_etcd *store) {
    store->prober.catching_up = false;
    store->prober.due = true;
}

/* The reply to a round's read; NULL if that has failed, and the round with it. */
static const Etcdserverpb__RangeResponse *take_reply(store_etcd *store,
                                                     const store_call_result *result) {
    const Etcdserverpb__RangeResponse *reply = result->reply;
    if (reply && reply->header)
        return reply;
    bool compacted = result->code == TOPO_OUT_OF_RANGE;
    if (store->channel.client && !store_call_broke(result) && !compacted)
        store_channel_drop(&store->channel, reply ? "a malformed reply" : result->message);
    abandon_round(store);
    return NULL;
}

static void catch_up(store_etcd *store) {
    store->prober.catching_up = true;
    store->prober.answered_at = store->now;
}

static void on_count(store_call *call, const store_call_result *result) {
    store_etcd *store = TOPO_CONTAINER_OF(call, store_etcd, prober.read);
    const Etcdserverpb__RangeResponse *records = take_reply(store, result);
    if (records) {
        store->prober.record_count = records->count;
        catch_up(store);
    }
}

static bool count_records(store_etcd *store, int64_t revision) {
    store_builder builder = {.root = store->mirror.root};
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = store_key_of_record(&builder, "");
    request.range_end = store_key_past(&builder, request.key);
    request.revision = revision;
    request.count_only = true;
    bool started = store->channel.client && !builder.arena.failed &&
                   store_call_start(&store->prober.read, &store->channel, STORE_RANGE,
                                    &request.base, STORE_PROBE_TICKS * store->tick_ms, on_count);
    topo_arena_fini(&builder.arena);
    return started;
}

static void on_clock(store_call *call, const store_call_result *result) {
    store_etcd *store = TOPO_CONTAINER_OF(call, store_etcd, prober.read);
    store_prober *prober = &store->prober;
    const Etcdserverpb__RangeResponse *clock = take_reply(store, result);
    if (!clock)
        return;
    prober->clock = clock->n_kvs ? clock->kvs[0]->mod_revision : 0;
    if (prober->clock < prober->clock_before) {
        store_follower_restart(store, "it has gone back in time");
        abandon_round(store);
    } else if (!prober->thorough) {
        catch_up(store);
    } else if (!count_records(store, clock->header->revision)) {
        abandon_round(store);
    }
}

static void begin_round(store_etcd *store) {
    store_prober *prober = &store->prober;
    prober->thorough = prober->due;
    prober->due = false;
    prober->clock_before = store->mirror.clock;
    if (prober->thorough)
        store_mirror_mark(&store->mirror);

    store_builder builder = {.root = store->mirror.root};
    store_call_get(&prober->read, &store->channel, &builder, store_key_of_clock(&builder),
                   STORE_PROBE_TICKS * store->tick_ms, on_clock);
}

void store_prober_advance(store_etcd *store) {
    store_prober *prober = &store->prober;
    if (!store->base.health.reachable)
        store_finish_waiters(&prober->served, STORE_UNAVAILABLE, store->base.health.reason);
    if (prober->catching_up && !store->mirror.loaded)
        abandon_round(store);
    if (prober->catching_up && store->mirror.clock >= prober->clock)
        finish_round(store);
    if (prober->catching_up || prober->read.request || !store->channel.client ||
        !store->mirror.loaded)
        return;

    if (store->base.health.reachable && !store_writer_owes_outcome(store))
        topo_list_splice(&prober->served, &store->base.waiters);
    if (prober->due || !topo_list_empty(&prober->served))
        begin_round(store);
}

void store_prober_tick(store_etcd *store) {
    store_prober *prober = &store->prober;
    prober->due = true;
    uint64_t quiet_since = TOPO_MAX(prober->answered_at, store->follower.last_event);
    if (prober->catching_up && store->channel.client &&
        store->now - quiet_since > STORE_PROBE_TICKS) {
        store_channel_drop(&store->channel, "its watch has fallen silent");
        store_follower_restart(store, "the watch has missed a commit");
    }

    if (topo_list_empty(&prober->served) && topo_list_empty(&store->base.waiters)) {
        prober->waiting_since = store->now;
    } else if (store->now - prober->waiting_since > STORE_SYNC_TICKS) {
        prober->waiting_since = store->now;
        topo_list_splice(&prober->served, &store->base.waiters);
        store_finish_waiters(&prober->served, STORE_UNAVAILABLE,
                             store->channel.failures ? store->channel.why.message
                                                     : "etcd did not answer in time");
    }
}
