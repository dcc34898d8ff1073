/* What the two stores share, and what each must supply.
 *
 * store.c queues commits and hands them to the backend one at a time, always from a fresh turn of
 * the loop. A backend embeds a store_handle in its own state.
 */
#pragma once

#include "base/arena.h"
#include "server/store/store.h"

#define STORE_REPLICA_ID_SIZE sizeof "0123456789abcdef"
#define STORE_CLOSING "the store is closing"
#define STORE_BEATEN "another change came first"

/* A commit that has been asked for. */
typedef struct {
    topo_list link;
    store_txn txn;
    topo_arena arena; /* holds the transaction; the backend may use it too */
    uint64_t asked_ms;
    store_commit_fn done;
    void *arg;
} store_request;

typedef struct {
    bool shared;
    /* Begins `store->running`, which ends with store_finish_commit. */
    void (*commit)(store_handle *store);
    /* `store->waiters` has new members. */
    void (*sync)(store_handle *store);
    /* Finishes the running commit and its own waiters, and calls store_finish_close once it has
     * stopped and its handles are closed. */
    void (*close)(store_handle *store);
    void (*free)(store_handle *store);
} store_backend;

struct store_handle {
    const store_backend *backend;
    uv_loop_t *loop;
    store_listener listener;
    char replica_id[STORE_REPLICA_ID_SIZE];
    store_health health;
    topo_error trouble; /* behind health.reason */

    uv_idle_t pump;
    topo_list queue;
    store_request *running;
    topo_list waiters; /* those that the backend has not taken */

    bool closing, backend_closing;
    void (*closed)(void *arg);
    void *closed_arg;
};

/* After it, the store is freed only through store_close. */
void store_init(store_handle *store, const store_backend *backend, uv_loop_t *loop,
                const store_listener *listener);

/* Sorts `changes` by key, drops repeats of a key, and returns how many are left. */
size_t store_sort_changes(store_change *changes, size_t count);

/* Offers a batch to the listener. */
TOPO_MUST_USE bool store_feed(store_handle *store, const store_batch *batch, topo_error *error);

/* `reason` is NULL for a store that is reachable. */
void store_set_health(store_handle *store, const char *reason, uint64_t lease);

void store_finish_commit(store_handle *store, store_outcome outcome, const char *message);
void store_finish_waiters(topo_list *waiters, store_outcome outcome, const char *message);
void store_finish_close(store_handle *store);

static inline bool store_has_prefix(const char *key, const char *prefix) {
    while (*prefix && *key == *prefix)
        key++, prefix++;
    return !*prefix;
}

static inline bool store_op_puts(const store_op *op) {
    return op->kind == STORE_PUT || op->kind == STORE_PUT_EPHEMERAL;
}
