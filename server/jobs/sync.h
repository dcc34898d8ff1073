/* The store's barrier and commit as the coordinator uses them: timed, and with errors for clients.
 */
#pragma once

#include "server/runtime/runtime.h"

typedef struct srv_sync srv_sync;

/* `error` is NULL, or UNAVAILABLE. */
typedef void (*srv_synced_fn)(srv_sync *sync, const topo_error *error);

struct srv_sync {
    store_waiter waiter;
    srv_core *core;
    srv_synced_fn synced;
    uint64_t start_ns;
};

/* Calls `synced` once, perhaps at once, when the registry has every change that any replica has
 * acknowledged. */
void srv_sync_start(srv_sync *sync, srv_core *core, srv_synced_fn synced);

typedef struct srv_commit srv_commit;

/* `error` is NULL for success, and ABORTED if and only if a compare failed. */
typedef void (*srv_committed_fn)(srv_commit *commit, const topo_error *error);

struct srv_commit {
    srv_core *core;
    srv_committed_fn committed;
    uint64_t start_ns;
};

/* Calls `committed` once, perhaps at once. */
void srv_commit_start(srv_commit *commit, srv_core *core, const store_txn *txn,
                      srv_committed_fn committed);
