/* Lists the root at one revision, page by page, and then watches it from there. */
#include "server/store/etcd/etcd.h"

#include "base/log.h"

/* Keys in a page. Chunks are large, and sort before all else. */
#define CHUNK_PAGE 32
#define RECORD_PAGE 1024
/* A record that cannot be read may stay for hours, and each listing costs etcd the whole store. */
#define LONGEST_REST_TICKS 15

void store_follower_restart(store_etcd *store, const char *why) {
    topo_log(TOPO_LOG_INFO, "listing etcd again: %s", why);
    store_mirror_reset(&store->mirror);
    store_call_cancel(&store->follower.watch);
    store_call_cancel(&store->follower.list);
    topo_buf_fini(&store->follower.next_key);
}

/* ---- Listing ---- */

static void abandon_listing(store_etcd *store) {
    store_mirror_reset(&store->mirror);
    topo_buf_fini(&store->follower.next_key);
}

static bool take_page(store_etcd *store, const Etcdserverpb__RangeResponse *page,
                      topo_error *error) {
    store_follower *follower = &store->follower;
    if (!page->header || (page->more && page->n_kvs == 0))
        return topo_fail(error, TOPO_INTERNAL, "etcd sent a malformed listing");
    if (follower->next_key.size == 0)
        follower->listing_revision = page->header->revision;
    topo_buf_fini(&follower->next_key);
    if (page->more) {
        store_bytes last = page->kvs[page->n_kvs - 1]->key;
        topo_buf_append(&follower->next_key, last.data, last.len);
        topo_buf_putc(&follower->next_key, '\0');
    }
    if (follower->next_key.failed)
        return topo_fail_memory(error);
    return store_mirror_list(&store->mirror, page, follower->listing_revision, error);
}

static void on_page(store_call *call, const store_call_result *result) {
    store_etcd *store = TOPO_CONTAINER_OF(call, store_etcd, follower.list);
    topo_error error;
    if (call->cancelled)
        return;
    if (result->end == STORE_CALL_OK && take_page(store, result->reply, &error)) {
        if (store->mirror.loaded)
            store->follower.refusals = 0;
        store->prober.due = true;
        return;
    }
    abandon_listing(store);
    /* A lost call has dropped its member, and a revision that was compacted needs a new start. */
    bool refused = result->end == STORE_CALL_REFUSED && result->code != TOPO_OUT_OF_RANGE;
    if (refused || result->end == STORE_CALL_OK) {
        store->follower.refusals++;
        store->follower.rest_until =
            store->now + TOPO_MIN(store->follower.refusals, LONGEST_REST_TICKS);
        store_etcd_report(store, refused ? result->message : error.message);
    }
}

static void list(store_etcd *store) {
    store_follower *follower = &store->follower;
    store_builder builder = {.root = store->mirror.root};
    Etcdserverpb__RangeRequest request = ETCDSERVERPB__RANGE_REQUEST__INIT;
    request.key = store_key_of_root(&builder);
    request.range_end = store_key_past(&builder, request.key);
    request.limit = CHUNK_PAGE;
    if (follower->next_key.size > 0) {
        request.key = (store_bytes){follower->next_key.size, (uint8_t *)follower->next_key.data};
        request.revision = follower->listing_revision;
        store_bytes last = {request.key.len - 1, request.key.data};
        if (store_key_parse(builder.root, last).kind == STORE_KEY_RECORD)
            request.limit = RECORD_PAGE;
    }
    /* The first page is what finds a silent member, so it gets less time until one has failed. */
    bool first =
        follower->next_key.size == 0 && store->channel.failures < store->channel.url.member_count;
    if (!builder.arena.failed)
        store_call_start(&follower->list, &store->channel, STORE_RANGE, &request.base,
                         (first ? STORE_PROBE_TICKS : STORE_COMMIT_TICKS) * store->tick_ms,
                         on_page);
    topo_arena_fini(&builder.arena);
}

/* ---- Watching ---- */

static void on_events(store_call *call, const Etcdserverpb__WatchResponse *reply) {
    store_etcd *store = TOPO_CONTAINER_OF(call, store_etcd, follower.watch);
    topo_error error;
    store->follower.last_event = store->now;
    if (reply->compact_revision) {
        store_follower_restart(store, "its history has been compacted");
    } else if (reply->canceled) {
        store->follower.rest_until = store->now + 1;
        store_follower_restart(store, reply->cancel_reason);
    } else if (!store_mirror_apply(&store->mirror, reply->events, reply->n_events, &error)) {
        store_follower_restart(store, error.message);
    }
}

static void on_watch_end(store_call *call, const store_call_result *result) {
    store_etcd *store = TOPO_CONTAINER_OF(call, store_etcd, follower.watch);
    bool broken = store_call_broke(result);
    if (call->cancelled || (broken && result->code != TOPO_RESOURCE_EXHAUSTED))
        return;
    store->follower.rest_until = store->now + !broken;
    store_follower_restart(store, result->message);
}

static void watch(store_etcd *store) {
    store_builder builder = {.root = store->mirror.root};
    Etcdserverpb__WatchCreateRequest create = ETCDSERVERPB__WATCH_CREATE_REQUEST__INIT;
    create.key = store_key_of_root(&builder);
    create.range_end = store_key_past(&builder, create.key);
    /* One revision early: compaction drops the deletes of its own revision without a word. */
    create.start_revision = store->mirror.revision;
    Etcdserverpb__WatchRequest request = ETCDSERVERPB__WATCH_REQUEST__INIT;
    request.create_request = &create;
    store->follower.watch.events = on_events;
    if (!builder.arena.failed)
        store_call_start(&store->follower.watch, &store->channel, STORE_WATCH, &request.base, 0,
                         on_watch_end);
    topo_arena_fini(&builder.arena);
}

void store_follower_advance(store_etcd *store) {
    store_follower *follower = &store->follower;
    if (!store->channel.client || store->now < follower->rest_until || follower->list.request)
        return;
    if (!store->mirror.loaded)
        list(store);
    else if (!follower->watch.request)
        watch(store);
}
