/* The store as the coordinator uses it: timed, and with errors for clients. */
#pragma once

#include "server/runtime/runtime.h"
#include "server/store/store.h"

typedef struct {
    store_handle *store; /* the coordinator's; NULL once it has closed */
    srv_meter *meter;    /* the coordinator's */
    bool shared;         /* any thread may read these two */
    atomic_bool reachable;
} srv_storage;

typedef struct srv_sync srv_sync;

/* `error` is NULL, or UNAVAILABLE. */
typedef void (*srv_synced_fn)(srv_sync *sync, const topo_error *error);

struct srv_sync {
    store_waiter waiter;
    srv_storage *storage;
    srv_synced_fn synced;
    uint64_t start_ns;
};

/* Calls `synced` once, perhaps at once, when the registry has every change that any replica has
 * acknowledged. */
void srv_sync_start(srv_sync *sync, srv_storage *storage, srv_synced_fn synced);

typedef struct srv_commit srv_commit;

/* `error` is NULL for success, and ABORTED if and only if a compare failed. */
typedef void (*srv_committed_fn)(srv_commit *commit, const topo_error *error);

struct srv_commit {
    srv_storage *storage;
    srv_committed_fn committed;
    uint64_t start_ns;
};

/* Calls `committed` once, perhaps at once. */
void srv_commit_start(srv_commit *commit, srv_storage *storage, const store_txn *txn,
                      srv_committed_fn committed);

/* The same, but in place of calling it at once this fails. */
TOPO_MUST_USE bool srv_commit_try(srv_commit *commit, srv_storage *storage, const store_txn *txn,
                                  srv_committed_fn committed, topo_error *error);
