#include "server/jobs/storage.h"

#include "base/clock.h"

static bool check_open(const srv_storage *storage, topo_error *error) {
    return storage->store || topo_fail(error, TOPO_UNAVAILABLE, SRV_DRAINING_MESSAGE);
}

static void on_synced(store_waiter *waiter, store_outcome outcome, const char *message) {
    srv_sync *sync = TOPO_CONTAINER_OF(waiter, srv_sync, waiter);
    srv_meter_store(sync->storage->meter, SRV_STORE_SYNC, outcome != STORE_OK,
                    topo_monotonic_ns() - sync->start_ns);
    topo_error error;
    topo_error_set(&error, TOPO_UNAVAILABLE,
                   "cannot check with the store: %s; try again, or try another replica", message);
    sync->synced(sync, outcome == STORE_OK ? NULL : &error);
}

void srv_sync_start(srv_sync *sync, srv_storage *storage, srv_synced_fn synced) {
    *sync = (srv_sync){.storage = storage, .synced = synced, .start_ns = topo_monotonic_ns()};
    topo_error error;
    if (!check_open(storage, &error))
        synced(sync, &error);
    else if (storage->shared)
        store_sync(storage->store, &sync->waiter, on_synced);
    else
        synced(sync, NULL);
}

static void on_committed(void *arg, store_outcome outcome, const char *message) {
    srv_commit *commit = arg;
    srv_meter_store(commit->storage->meter, SRV_STORE_COMMIT,
                    outcome != STORE_OK && outcome != STORE_CONFLICT,
                    topo_monotonic_ns() - commit->start_ns);
    topo_error error;
    if (outcome == STORE_CONFLICT)
        topo_error_set(&error, TOPO_ABORTED, "another change to the job came first; try again");
    else if (outcome == STORE_UNKNOWN)
        topo_error_set(
            &error, TOPO_UNAVAILABLE,
            "the change may have been stored: %s; repeating it with the same request_id is safe",
            message);
    else
        topo_error_set(&error, outcome == STORE_FULL ? TOPO_RESOURCE_EXHAUSTED : TOPO_UNAVAILABLE,
                       "the change was not stored: %s", message);
    commit->committed(commit, outcome == STORE_OK ? NULL : &error);
}

bool srv_commit_try(srv_commit *commit, srv_storage *storage, const store_txn *txn,
                    srv_committed_fn committed, topo_error *error) {
    *commit =
        (srv_commit){.storage = storage, .committed = committed, .start_ns = topo_monotonic_ns()};
    return check_open(storage, error) &&
           store_commit(storage->store, txn, on_committed, commit, error);
}

void srv_commit_start(srv_commit *commit, srv_storage *storage, const store_txn *txn,
                      srv_committed_fn committed) {
    topo_error error;
    if (!srv_commit_try(commit, storage, txn, committed, &error))
        committed(commit, &error);
}
