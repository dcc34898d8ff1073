#include "server/store/etcd/txn.h"

/* etcd's limit on each of a transaction's three lists. */
#define LIST_MAX 128

void store_etcd_txn_init(store_etcd_txn *txn, const char *root) {
    *txn = (store_etcd_txn){.builder.root = root, .request = ETCDSERVERPB__TXN_REQUEST__INIT};
    topo_arena *arena = &txn->builder.arena;
    txn->request.compare = TOPO_ARENA_NEW(arena, Etcdserverpb__Compare *, LIST_MAX);
    txn->request.success = TOPO_ARENA_NEW(arena, Etcdserverpb__RequestOp *, LIST_MAX);
    txn->request.failure = TOPO_ARENA_NEW(arena, Etcdserverpb__RequestOp *, LIST_MAX);
}

void store_etcd_txn_fini(store_etcd_txn *txn) {
    topo_arena_fini(&txn->builder.arena);
}

/* A copy of `message` in the transaction's arena; NULL if that has failed, now or before. */
static void *keep(store_etcd_txn *txn, const ProtobufCMessage *message) {
    topo_arena *arena = &txn->builder.arena;
    void *copy = topo_arena_copy(arena, message, message->descriptor->sizeof_message);
    return arena->failed ? NULL : copy;
}

void store_etcd_txn_require(store_etcd_txn *txn, store_bytes key, int64_t revision) {
    Etcdserverpb__Compare compare = ETCDSERVERPB__COMPARE__INIT;
    compare.key = key;
    compare.target = ETCDSERVERPB__COMPARE__COMPARE_TARGET__MOD;
    compare.target_union_case = ETCDSERVERPB__COMPARE__TARGET_UNION_MOD_REVISION;
    compare.mod_revision = revision;
    Etcdserverpb__Compare *kept = keep(txn, &compare.base);
    if (kept)
        txn->request.compare[txn->request.n_compare++] = kept;
}

static void add(store_etcd_txn *txn, const Etcdserverpb__RequestOp *op) {
    Etcdserverpb__RequestOp *kept = keep(txn, &op->base);
    if (kept && txn->otherwise)
        txn->request.failure[txn->request.n_failure++] = kept;
    else if (kept)
        txn->request.success[txn->request.n_success++] = kept;
}

void store_etcd_txn_put(store_etcd_txn *txn, store_bytes key, store_bytes value, uint64_t lease) {
    Etcdserverpb__PutRequest put = ETCDSERVERPB__PUT_REQUEST__INIT;
    put.key = key;
    put.value = value;
    put.lease = (int64_t)lease;
    Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;
    op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_PUT;
    op.request_put = keep(txn, &put.base);
    add(txn, &op);
}

void store_etcd_txn_delete(store_etcd_txn *txn, store_bytes key, bool as_prefix) {
    Etcdserverpb__DeleteRangeRequest range = ETCDSERVERPB__DELETE_RANGE_REQUEST__INIT;
    range.key = key;
    if (as_prefix)
        range.range_end = store_key_past(&txn->builder, key);
    Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;
    op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_DELETE_RANGE;
    op.request_delete_range = keep(txn, &range.base);
    add(txn, &op);
}

void store_etcd_txn_get(store_etcd_txn *txn, store_bytes key) {
    Etcdserverpb__RangeRequest range = ETCDSERVERPB__RANGE_REQUEST__INIT;
    range.key = key;
    Etcdserverpb__RequestOp op = ETCDSERVERPB__REQUEST_OP__INIT;
    op.request_case = ETCDSERVERPB__REQUEST_OP__REQUEST_REQUEST_RANGE;
    op.request_range = keep(txn, &range.base);
    add(txn, &op);
}

const Etcdserverpb__RangeResponse *store_etcd_txn_range(const Etcdserverpb__TxnResponse *reply,
                                                        size_t position) {
    return position < reply->n_responses ? reply->responses[position]->response_range : NULL;
}
