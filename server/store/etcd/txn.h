/* Building etcd's transactions, and reading their replies. */
#pragma once

#include "etcd/etcd.pb-c.h"
#include "server/store/etcd/layout.h"

/* Build freely: a failed allocation shows in `builder.arena.failed`. Keys and values are borrowed.
 */
typedef struct {
    store_builder builder;
    Etcdserverpb__TxnRequest request;
    bool otherwise; /* set it, and further operations run if a compare fails */
} store_etcd_txn;

/* It has room for a store_txn and a few compares and operations more. */
void store_etcd_txn_init(store_etcd_txn *txn, const char *root);
void store_etcd_txn_fini(store_etcd_txn *txn);

/* Requires that `key` was last put at `revision`, or for 0 is absent. */
void store_etcd_txn_require(store_etcd_txn *txn, store_bytes key, int64_t revision);

/* `lease` is 0 for none. */
void store_etcd_txn_put(store_etcd_txn *txn, store_bytes key, store_bytes value, uint64_t lease);
void store_etcd_txn_delete(store_etcd_txn *txn, store_bytes key, bool as_prefix);
void store_etcd_txn_get(store_etcd_txn *txn, store_bytes key);

/* The reply to the get at `position` among the operations that ran; NULL for none. */
const Etcdserverpb__RangeResponse *store_etcd_txn_range(const Etcdserverpb__TxnResponse *reply,
                                                        size_t position);
