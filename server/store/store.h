/* The store seam: keys and bytes, in SQLite or in etcd.
 *
 *   store_commit --> store --> feed --> the owner's memory --> the commit's callback
 *
 * There is no call that reads. The owner keeps what it needs in memory, and changes that only when
 * the feed says so, for its own commits as for those of other replicas.
 *
 * Everything here happens on one libuv loop. No callback runs inside the call that asked for it,
 * and any callback may call any function here.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <uv.h>

#include "base/error.h"
#include "base/list.h"

#define STORE_KEY_MAX 1024          /* bytes in a key, which is text and not empty */
#define STORE_VALUE_MAX (16u << 20) /* bytes in a value */
#define STORE_TXN_MAX 120           /* compares in a transaction, and operations too */

typedef struct store_handle store_handle;

/* ---- The feed ---- */

typedef struct {
    const char *key;
    const void *value; /* NULL if and only if the key was deleted */
    size_t size;
    /* Never 0, and greater for a later commit. An unchanged key keeps its version over a resync. */
    uint64_t version;
} store_change;

/* One whole commit, the end of one replica's ephemeral keys, or a resync. */
typedef struct {
    /* In key order, each key once. A delete by prefix comes as one change for each key. */
    const store_change *changes;
    size_t count;
    /* `changes` is the complete state, and any other key is gone. The first batch is a resync, and
     * any later one may be. */
    bool resync;
} store_batch;

typedef struct {
    /* A resync has been accepted. Once true, it stays true. */
    bool ready;
    /* The store answers and the feed is current. While it is false, commits and syncs fail. */
    bool reachable;
    /* Why it is not reachable; otherwise "". */
    const char *reason;
    /* Counts this replica's leases; 0 while it has none. When it changes to a number other than 0,
     * this replica's ephemeral keys are gone or about to go, and should be put again. */
    uint64_t lease;
} store_health;

typedef struct {
    /* The batch and all that it points to last only for the call. A listener that cannot take a
     * batch (it is out of memory, or a record is too new for it) fills in `error` and returns
     * false. The store is then unreachable for that reason, and offers resyncs until one is
     * taken. */
    bool (*feed)(void *arg, const store_batch *batch, topo_error *error);
    /* After any field has changed. It may be NULL. The store logs these changes itself. */
    void (*health)(void *arg, const store_health *health);
    void *arg;
} store_listener;

/* ---- Opening and closing ---- */

typedef struct {
    const char *directory; /* created if absent */
} store_sqlite_config;

typedef struct {
    const char *url; /* etcd://HOST:PORT[,HOST:PORT...][/PREFIX] */
    /* Any of these turns TLS on. Without `ca_file`, the system's authorities are trusted. */
    const char *ca_file, *cert_file, *key_file;
    /* How long a dead replica's ephemeral keys last. 0 is 10 s. */
    uint64_t lease_ms;
    /* How long a commit may take; the other time-outs are parts of it. 0 is 9 s. */
    uint64_t timeout_ms;
} store_etcd_config;

/* Both copy their arguments. A folder that is locked, unwritable, damaged or of a newer format
 * fails here. An etcd that does not answer does not: the store keeps trying, and is not ready. */
TOPO_MUST_USE store_handle *store_open_sqlite(uv_loop_t *loop, const store_sqlite_config *config,
                                              const store_listener *listener, topo_error *error);
TOPO_MUST_USE store_handle *store_open_etcd(uv_loop_t *loop, const store_etcd_config *config,
                                            const store_listener *listener, topo_error *error);

/* Ends every pending commit and sync, gives up the lease, frees the store, and then calls `closed`,
 * which may be NULL. Until then, new commits and syncs fail. */
void store_close(store_handle *store, void (*closed)(void *arg), void *arg);

/* Whether other replicas may write. If not, memory is always current and syncs can be skipped. */
bool store_is_shared(const store_handle *store);

/* 16 hexadecimal digits, drawn at random when the store was opened. */
const char *store_replica_id(const store_handle *store);

const store_health *store_get_health(const store_handle *store);

/* ---- Commits ---- */

typedef struct {
    const char *key;
    uint64_t version; /* that the key must have; 0 if it must be absent */
} store_compare;

typedef enum {
    STORE_PUT,
    /* The key goes when this replica's lease does. With SQLite it is never written to disk. */
    STORE_PUT_EPHEMERAL,
    STORE_DELETE,
    STORE_DELETE_PREFIX,
} store_op_kind;

typedef struct {
    store_op_kind kind;
    const char *key;
    const void *value; /* for a put; may be NULL if `size` is 0 */
    size_t size;
} store_op;

/* If every compare holds, all the operations happen; otherwise none does. No other operation may
 * cover a key that one puts. */
typedef struct {
    const store_compare *compares;
    size_t compare_count;
    const store_op *ops;
    size_t op_count;
} store_txn;

typedef enum {
    /* It is on stable storage, and the feed has delivered it. */
    STORE_OK,
    /* A compare failed, and the feed has delivered the change that made it fail. */
    STORE_CONFLICT,
    /* These two: it did not happen, and never will. */
    STORE_UNAVAILABLE,
    STORE_FULL,
    /* The store could not find out in time. The commit happens at most once: it may have already,
     * and it still may. That is decided, and the feed has shown it, before a commit or (in a shared
     * store) a sync that is asked for later ends in OK or CONFLICT. */
    STORE_UNKNOWN,
} store_outcome;

/* `message` names the cause, is "" for OK, and lasts only for the call. */
typedef void (*store_commit_fn)(void *arg, store_outcome outcome, const char *message);

/* Copies `txn`, and calls `done` exactly once, unless it is NULL. The commits of one replica happen
 * in the order of the calls. Fails, without calling `done`, if it is out of memory or `txn` breaks
 * a rule above. */
TOPO_MUST_USE bool store_commit(store_handle *store, const store_txn *txn, store_commit_fn done,
                                void *arg, topo_error *error);

/* ---- The barrier ---- */

typedef struct store_waiter store_waiter;

/* `outcome` is OK or UNAVAILABLE. */
typedef void (*store_sync_fn)(store_waiter *waiter, store_outcome outcome, const char *message);

/* Embed it in what is waiting. Its fields are the store's. */
struct store_waiter {
    topo_list link;
    store_sync_fn done;
};

/* Calls `done` once the feed has delivered every commit that any replica had been told of before
 * this call. All who ask while a read of etcd is under way share the next one. */
void store_sync(store_handle *store, store_waiter *waiter, store_sync_fn done);
