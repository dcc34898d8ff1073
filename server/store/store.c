#include "server/store/backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"

/* ---- Transactions ---- */

static bool check_key(const char *key, topo_error *error) {
    size_t size = strlen(key);
    if (size == 0 || size > STORE_KEY_MAX)
        return topo_fail(error, TOPO_INTERNAL, "a key has %zu bytes; the store takes 1 to %d", size,
                         STORE_KEY_MAX);
    return true;
}

static bool covers(const store_op *op, const char *key) {
    return op->kind == STORE_DELETE_PREFIX ? store_has_prefix(key, op->key) : !strcmp(key, op->key);
}

static bool check_put(const store_txn *txn, const store_op *put, topo_error *error) {
    if (put->size > STORE_VALUE_MAX)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "%s has %zu bytes; the store takes %u",
                         put->key, put->size, STORE_VALUE_MAX);
    for (size_t i = 0; i < txn->op_count; i++)
        if (&txn->ops[i] != put && covers(&txn->ops[i], put->key))
            return topo_fail(error, TOPO_INTERNAL, "one transaction changes %s twice", put->key);
    return true;
}

/* These are etcd's rules. SQLite is held to them so that what works on one store works on both. */
static bool check_txn(const store_txn *txn, topo_error *error) {
    if (txn->compare_count > STORE_TXN_MAX || txn->op_count > STORE_TXN_MAX)
        return topo_fail(error, TOPO_INTERNAL,
                         "a transaction has %zu compares and %zu operations; the store takes %d",
                         txn->compare_count, txn->op_count, STORE_TXN_MAX);
    for (size_t i = 0; i < txn->compare_count; i++)
        if (!check_key(txn->compares[i].key, error))
            return false;
    for (size_t i = 0; i < txn->op_count; i++) {
        const store_op *op = &txn->ops[i];
        if (!check_key(op->key, error) || (store_op_puts(op) && !check_put(txn, op, error)))
            return false;
    }
    return true;
}

static bool copy_txn(const store_txn *txn, topo_arena *arena, store_txn *out) {
    store_compare *compares = TOPO_ARENA_NEW(arena, store_compare, txn->compare_count);
    store_op *ops = TOPO_ARENA_NEW(arena, store_op, txn->op_count);
    if (!compares || !ops)
        return false;
    for (size_t i = 0; i < txn->compare_count; i++) {
        compares[i].key = topo_arena_strdup(arena, txn->compares[i].key);
        compares[i].version = txn->compares[i].version;
    }
    for (size_t i = 0; i < txn->op_count; i++) {
        const store_op *op = &txn->ops[i];
        ops[i] = (store_op){.kind = op->kind, .key = topo_arena_strdup(arena, op->key)};
        if (store_op_puts(op)) {
            ops[i].value = op->size ? topo_arena_copy(arena, op->value, op->size) : "";
            ops[i].size = op->size;
        }
    }
    *out = (store_txn){compares, txn->compare_count, ops, txn->op_count};
    return !arena->failed;
}

static void free_request(store_request *request) {
    topo_arena_fini(&request->arena);
    free(request);
}

static void end_request(store_request *request, store_outcome outcome, const char *message) {
    if (request->done)
        request->done(request->arg, outcome, message);
    free_request(request);
}

/* ---- The pump ---- */

static void refuse_queue(store_handle *store, const char *reason) {
    /* A callback that asks again waits for the next turn. */
    topo_list refused;
    topo_list_init(&refused);
    topo_list_splice(&refused, &store->queue);
    for (topo_list *link; (link = topo_list_pop(&refused));)
        end_request(TOPO_CONTAINER_OF(link, store_request, link), STORE_UNAVAILABLE, reason);
}

static void on_pump(uv_idle_t *pump) {
    store_handle *store = pump->data;
    uv_idle_stop(pump);
    if (store->closing || !store->health.reachable) {
        const char *reason = store->closing ? STORE_CLOSING : store->health.reason;
        refuse_queue(store, reason);
        store_finish_waiters(&store->waiters, STORE_UNAVAILABLE, reason);
        if (store->closing && !store->backend_closing) {
            store->backend_closing = true;
            store->backend->close(store);
        }
        return;
    }
    if (!topo_list_empty(&store->waiters))
        store->backend->sync(store);
    if (!store->running && !topo_list_empty(&store->queue)) {
        store->running = TOPO_CONTAINER_OF(topo_list_pop(&store->queue), store_request, link);
        store->backend->commit(store);
    }
}

static void wake(store_handle *store) {
    if (!uv_is_closing((uv_handle_t *)&store->pump))
        uv_idle_start(&store->pump, on_pump);
}

static void on_pump_closed(uv_handle_t *pump) {
    store_handle *store = pump->data;
    store_finish_waiters(&store->waiters, STORE_UNAVAILABLE, STORE_CLOSING);
    void (*closed)(void *) = store->closed;
    void *arg = store->closed_arg;
    store->backend->free(store);
    if (closed)
        closed(arg);
}

/* ---- For backends ---- */

void store_init(store_handle *store, const store_backend *backend, uv_loop_t *loop,
                const store_listener *listener) {
    *store = (store_handle){.backend = backend, .loop = loop, .listener = *listener};
    store->health.reason = "the store has not been loaded yet";
    topo_list_init(&store->queue);
    topo_list_init(&store->waiters);
    uv_idle_init(loop, &store->pump);
    store->pump.data = store;

    uint64_t id;
    if (uv_random(NULL, NULL, &id, sizeof id, 0, NULL) != 0)
        id = topo_hash(topo_monotonic_ns(), &store, sizeof store);
    snprintf(store->replica_id, sizeof store->replica_id, "%016" PRIx64, id);
}

static int compare_changes(const void *a, const void *b) {
    return strcmp(((const store_change *)a)->key, ((const store_change *)b)->key);
}

size_t store_sort_changes(store_change *changes, size_t count) {
    if (count == 0)
        return 0;
    qsort(changes, count, sizeof *changes, compare_changes);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++)
        if (compare_changes(&changes[kept - 1], &changes[i]) != 0)
            changes[kept++] = changes[i];
    return kept;
}

bool store_feed(store_handle *store, const store_batch *batch, topo_error *error) {
    if (batch->count == 0 && !batch->resync)
        return true;
    return store->listener.feed(store->listener.arg, batch, error);
}

void store_set_health(store_handle *store, const char *reason, uint64_t lease) {
    store_health *health = &store->health;
    bool same_reason = strcmp(health->reason, reason ? reason : "") == 0;
    if (same_reason && health->lease == lease)
        return;

    /* Only the first failure of a spell is worth a line; retries fail in varying words. */
    if (reason && (health->reachable || store->trouble.code == TOPO_OK))
        topo_log(TOPO_LOG_ERROR, "the store is unavailable: %s", reason);
    else if (!reason && store->trouble.code != TOPO_OK)
        topo_log(TOPO_LOG_INFO, "the store is available");

    if (!same_reason)
        topo_error_set(&store->trouble, reason ? TOPO_UNAVAILABLE : TOPO_OK, "%s",
                       reason ? reason : "");
    *health = (store_health){.ready = health->ready || !reason,
                             .reachable = !reason,
                             .reason = store->trouble.message,
                             .lease = lease};
    wake(store);
    if (store->listener.health && !store->closing)
        store->listener.health(store->listener.arg, health);
}

void store_finish_commit(store_handle *store, store_outcome outcome, const char *message) {
    store_request *request = store->running;
    store->running = NULL;
    wake(store);
    end_request(request, outcome, message);
}

void store_finish_waiters(topo_list *waiters, store_outcome outcome, const char *message) {
    topo_list finished;
    topo_list_init(&finished);
    topo_list_splice(&finished, waiters);
    for (topo_list *link; (link = topo_list_pop(&finished));) {
        store_waiter *waiter = TOPO_CONTAINER_OF(link, store_waiter, link);
        waiter->done(waiter, outcome, message);
    }
}

void store_finish_close(store_handle *store) {
    uv_close((uv_handle_t *)&store->pump, on_pump_closed);
}

/* ---- The seam ---- */

void store_close(store_handle *store, void (*closed)(void *arg), void *arg) {
    store->closing = true;
    store->closed = closed;
    store->closed_arg = arg;
    wake(store);
}

bool store_is_shared(const store_handle *store) {
    return store->backend->shared;
}

const char *store_replica_id(const store_handle *store) {
    return store->replica_id;
}

const store_health *store_get_health(const store_handle *store) {
    return &store->health;
}

bool store_commit(store_handle *store, const store_txn *txn, store_commit_fn done, void *arg,
                  topo_error *error) {
    if (store->closing)
        return topo_fail(error, TOPO_UNAVAILABLE, STORE_CLOSING);
    if (!check_txn(txn, error))
        return false;
    store_request *request = malloc(sizeof *request);
    if (!request)
        return topo_fail_memory(error);
    *request = (store_request){.asked_ms = topo_monotonic_ms(), .done = done, .arg = arg};
    if (!copy_txn(txn, &request->arena, &request->txn)) {
        free_request(request);
        return topo_fail_memory(error);
    }
    topo_list_append(&store->queue, &request->link);
    wake(store);
    return true;
}

void store_sync(store_handle *store, store_waiter *waiter, store_sync_fn done) {
    waiter->done = done;
    topo_list_append(&store->waiters, &waiter->link);
    wake(store);
}
