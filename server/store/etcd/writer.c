/* Commits, each at most once.
 *
 * A replica has a session key under its lease. Every write requires that key to be as the replica
 * last saw it, and a commit's transaction also puts it. When the reply to that is lost, the replica
 * sends a fence, which puts the same key on the same condition. So exactly one of the two happens,
 * however late either arrives, and the key then says which:
 *
 *   chunk, chunk, ... transaction --> reply --> the feed shows it --> OK or CONFLICT
 *     ^                    | lost                      ^
 *     +------ fenced ---- fence ---- committed --------+
 */
#include "server/store/etcd/etcd.h"

#include "base/clock.h"
#include "base/log.h"

static store_etcd *store_of(store_call *call) {
    return TOPO_CONTAINER_OF(call, store_etcd, writer.call);
}

/* ---- Outcomes ---- */

static void finish(store_etcd *store, store_outcome outcome, const char *message) {
    store->writer.is_current = false;
    store->writer.shown_at = 0;
    if (store->base.running)
        store_finish_commit(&store->base, outcome, message);
}

static void finish_full(store_etcd *store) {
    finish(store, STORE_FULL,
           "etcd is full (database space exceeded); compact and defragment it, and run "
           "`etcdctl alarm disarm`");
}

void store_writer_give_up(store_etcd *store, const char *why) {
    const store_writer *writer = &store->writer;
    bool happened = writer->shown_at && writer->outcome == STORE_OK;
    finish(store,
           happened || (writer->is_current && writer->in_doubt) ? STORE_UNKNOWN : STORE_UNAVAILABLE,
           why);
}

bool store_writer_owes_outcome(const store_etcd *store) {
    return store->writer.in_doubt && !store->writer.is_current;
}

static void decide(store_writer *writer, store_outcome outcome, int64_t revision) {
    writer->outcome = outcome;
    writer->shown_at = writer->is_current ? revision : 0;
    writer->is_current = false;
}

/* For a call that did not succeed, and on which no commit's outcome hangs. */
static void take_failure(store_etcd *store, const store_call_result *result) {
    if (store_call_broke(result))
        return;
    store->writer.resting = true;
    if (store->writer.shown_at)
        return;
    if (result->end == STORE_CALL_FULL)
        finish_full(store);
    else
        store_writer_give_up(store,
                             result->reply ? "etcd sent a malformed reply" : result->message);
}

/* ---- The lease ---- */

/* Its session key is gone, so nothing that was sent under it can happen any more. */
static void lose_lease(store_etcd *store) {
    store_writer *writer = &store->writer;
    topo_log(TOPO_LOG_WARNING, "this replica's lease in etcd has ended");
    if (writer->is_current && writer->in_doubt)
        store_writer_give_up(store, "this replica's lease in etcd ended during the write");
    writer->lease = 0;
    writer->session = 0;
    writer->is_current = writer->has_chunks = writer->in_doubt = false;
    writer->lease_suspect = writer->must_revoke = false;
    if (store->base.health.reachable)
        store_etcd_report(store, NULL);
}

static void on_granted(store_call *call, const store_call_result *result) {
    store_etcd *store = store_of(call);
    const Etcdserverpb__LeaseResponse *reply = result->reply;
    if (!reply || !reply->id) {
        take_failure(store, result);
        return;
    }
    store->writer.lease = (uint64_t)reply->id;
    store->writer.renewed_ms = topo_monotonic_ms();
}

static void grant(store_etcd *store) {
    Etcdserverpb__LeaseGrantRequest request = ETCDSERVERPB__LEASE_GRANT_REQUEST__INIT;
    request.ttl = (int64_t)((store->writer.lease_ms + 999) / 1000);
    store_call_start(&store->writer.call, &store->channel, STORE_GRANT, &request.base,
                     STORE_WRITE_TICKS * store->tick_ms, on_granted);
}

static void on_revoked(store_call *call, const store_call_result *result) {
    if (result->end == STORE_CALL_OK || result->code == TOPO_NOT_FOUND)
        lose_lease(store_of(call));
    else
        take_failure(store_of(call), result);
}

static void on_renewed(store_call *call, const store_call_result *result) {
    store_writer *writer = TOPO_CONTAINER_OF(call, store_writer, keep_alive);
    const Etcdserverpb__LeaseResponse *reply = result->reply;
    if (!store_call_broke(result))
        writer->renewed_ms = topo_monotonic_ms();
    /* That is how etcd says that it has ended. A fence finds out for certain. */
    if (reply && reply->ttl <= 0 && (uint64_t)reply->id == writer->lease)
        writer->lease_suspect = true;
}

void store_writer_call_lease(store_etcd *store, store_call *call, store_method method,
                             store_call_fn done) {
    Etcdserverpb__LeaseRequest request = ETCDSERVERPB__LEASE_REQUEST__INIT;
    request.id = (int64_t)store->writer.lease;
    store_call_start(call, &store->channel, method, &request.base,
                     STORE_PROBE_TICKS * store->tick_ms, done);
}

/* ---- The session ---- */

static void begin_txn(const store_etcd *store, store_etcd_txn *txn) {
    store_etcd_txn_init(txn, store->mirror.root);
    store_etcd_txn_require(txn, store_key_of_session(&txn->builder, store->writer.lease),
                           store->writer.session);
}

static void put_clock(store_etcd_txn *txn) {
    store_etcd_txn_put(txn, store_key_of_clock(&txn->builder), (store_bytes){0}, 0);
}

static void put_session(const store_writer *writer, store_etcd_txn *txn, bool committed) {
    store_etcd_txn_put(
        txn, store_key_of_session(&txn->builder, writer->lease),
        store_session_encode(&txn->builder, (store_session){writer->attempt, committed}),
        writer->lease);
    put_clock(txn);
}

static void otherwise_get_session(const store_writer *writer, store_etcd_txn *txn) {
    txn->otherwise = true;
    store_etcd_txn_get(txn, store_key_of_session(&txn->builder, writer->lease));
}

static bool send_txn(store_etcd *store, store_etcd_txn *txn, store_call_fn done) {
    return store_call_txn(&store->writer.call, &store->channel, txn,
                          STORE_WRITE_TICKS * store->tick_ms, done);
}

/* The reply to a transaction that ends as otherwise_get_session has it; NULL for a failure. */
static const Etcdserverpb__TxnResponse *reply_of(const store_call_result *result) {
    const Etcdserverpb__TxnResponse *reply = result->reply;
    return reply && reply->header && (reply->succeeded || store_etcd_txn_range(reply, 0)) ? reply
                                                                                          : NULL;
}

/* The session key was put at `revision`, so the attempt is over. */
static void pass_attempt(store_etcd *store, int64_t revision, bool committed) {
    store_writer *writer = &store->writer;
    bool is_new = writer->session == 0;
    writer->session = revision;
    if (committed && writer->in_doubt)
        decide(writer, STORE_OK, revision);
    writer->is_current = writer->has_chunks = writer->in_doubt = writer->lease_suspect = false;
    writer->sessions_made += is_new;
    if (is_new && store->base.health.reachable)
        store_etcd_report(store, NULL);
}

/* Takes the session key as it was read. Returns whether it is as it was. */
static bool take_session(store_etcd *store, const Etcdserverpb__RangeResponse *found) {
    store_session session;
    if (found->n_kvs == 0 || !store_session_parse(found->kvs[0]->value, &session, NULL)) {
        lose_lease(store);
        return false;
    }
    if (found->kvs[0]->mod_revision == store->writer.session)
        return true;
    pass_attempt(store, found->kvs[0]->mod_revision,
                 session.committed && session.attempt == store->writer.attempt);
    return false;
}

static void on_fenced(store_call *call, const store_call_result *result) {
    store_etcd *store = store_of(call);
    const Etcdserverpb__TxnResponse *reply = reply_of(result);
    if (reply && reply->succeeded)
        pass_attempt(store, reply->header->revision, false);
    else if (reply)
        take_session(store, store_etcd_txn_range(reply, 0));
    else if (result->code == TOPO_NOT_FOUND && store->writer.session == 0)
        lose_lease(store);
    else if (result->end == STORE_CALL_FULL && store->writer.in_doubt)
        store->writer.must_revoke = true; /* the only fence that a full etcd takes */
    else
        take_failure(store, result);
}

/* It also makes the session key of a new lease. */
static void fence(store_etcd *store) {
    store_etcd_txn txn;
    begin_txn(store, &txn);
    put_session(&store->writer, &txn, false);
    otherwise_get_session(&store->writer, &txn);
    send_txn(store, &txn, on_fenced);
}

static void on_checked(store_call *call, const store_call_result *result) {
    store_etcd *store = store_of(call);
    if (!result->reply) {
        take_failure(store, result);
    } else if (take_session(store, result->reply)) {
        store->writer.in_doubt = false;
        if (store->writer.is_current)
            finish_full(store);
    }
}

/* A transaction that met the quota needs no fence, only a look at whether it happened. */
static void check(store_etcd *store) {
    store_builder builder = {.root = store->mirror.root};
    store_call_get(&store->writer.call, &store->channel, &builder,
                   store_key_of_session(&builder, store->writer.lease),
                   STORE_WRITE_TICKS * store->tick_ms, on_checked);
}

/* ---- Attempts ---- */

/* Whether a put's value goes in chunks. Those that do not fill at most one chunk's worth. */
static bool needs_chunks(const store_txn *txn, size_t position) {
    size_t before = 0;
    for (size_t i = 0; i < position; i++)
        before += txn->ops[i].size <= STORE_INLINE_MAX ? txn->ops[i].size : 0;
    size_t size = txn->ops[position].size;
    return size > STORE_INLINE_MAX || (size > 0 && before + size > STORE_CHUNK_SIZE);
}

static store_blob_id blob_of(const store_writer *writer, size_t position) {
    return (store_blob_id){writer->lease, writer->attempt, position};
}

static void on_uploaded(store_call *call, const store_call_result *result) {
    store_etcd *store = store_of(call);
    const Etcdserverpb__TxnResponse *reply = reply_of(result);
    if (reply && reply->succeeded) {
        store->writer.next_chunk++;
        return;
    }
    store->writer.is_current = false;
    if (reply)
        take_session(store, store_etcd_txn_range(reply, 0));
    else
        take_failure(store, result);
}

static void upload(store_etcd *store, const store_op *op) {
    store_writer *writer = &store->writer;
    size_t offset = writer->next_chunk * STORE_CHUNK_SIZE;
    store_bytes piece = {TOPO_MIN(op->size - offset, STORE_CHUNK_SIZE),
                         (uint8_t *)op->value + offset};
    store_etcd_txn txn;
    begin_txn(store, &txn);
    store_etcd_txn_put(
        &txn,
        store_key_of_chunk(&txn.builder, blob_of(writer, writer->next_op), writer->next_chunk),
        piece, 0);
    otherwise_get_session(writer, &txn);
    writer->has_chunks = true;
    send_txn(store, &txn, on_uploaded);
}

static void on_committed(store_call *call, const store_call_result *result) {
    store_etcd *store = store_of(call);
    store_writer *writer = &store->writer;
    const Etcdserverpb__TxnResponse *reply = reply_of(result);
    if (reply && reply->succeeded) {
        pass_attempt(store, reply->header->revision, true);
    } else if (reply) {
        writer->in_doubt = false;
        if (take_session(store, store_etcd_txn_range(reply, 0)))
            decide(writer, STORE_CONFLICT, reply->header->revision);
    } else if (result->end == STORE_CALL_UNSENT || result->end == STORE_CALL_REFUSED) {
        writer->in_doubt = false;
        if (writer->is_current && result->end == STORE_CALL_REFUSED)
            finish(store, STORE_UNAVAILABLE, result->message);
    } else {
        writer->met_quota = result->end == STORE_CALL_FULL;
    }
}

static void add_op(const store_etcd *store, store_etcd_txn *txn, size_t position) {
    const store_txn *asked = &store->base.running->txn;
    const store_op *op = &asked->ops[position];
    store_bytes key = store_key_of_record(&txn->builder, op->key);
    if (!store_op_puts(op)) {
        store_etcd_txn_delete(txn, key, op->kind == STORE_DELETE_PREFIX);
        return;
    }
    store_record record = {.value = op->value,
                           .size = op->size,
                           .checksum = store_checksum(op->key, op->value, op->size)};
    if (needs_chunks(asked, position))
        record.blob = blob_of(&store->writer, position);
    store_etcd_txn_put(txn, key, store_record_encode(&txn->builder, &record),
                       op->kind == STORE_PUT_EPHEMERAL ? store->writer.lease : 0);
}

static void commit(store_etcd *store) {
    const store_txn *asked = &store->base.running->txn;
    store_etcd_txn txn;
    begin_txn(store, &txn);
    for (size_t i = 0; i < asked->compare_count; i++)
        store_etcd_txn_require(&txn, store_key_of_record(&txn.builder, asked->compares[i].key),
                               (int64_t)asked->compares[i].version);
    for (size_t i = 0; i < asked->op_count; i++)
        add_op(store, &txn, i);
    put_session(&store->writer, &txn, true);
    otherwise_get_session(&store->writer, &txn);
    /* So that the feed can be waited for, even if what won was the end of a lease. */
    put_clock(&txn);
    store->writer.met_quota = false;
    store->writer.in_doubt = send_txn(store, &txn, on_committed);
}

static void continue_attempt(store_etcd *store) {
    store_writer *writer = &store->writer;
    const store_txn *asked = &store->base.running->txn;
    if (!writer->is_current) {
        writer->is_current = true;
        writer->attempt++;
        writer->next_op = writer->next_chunk = 0;
    }
    for (; writer->next_op < asked->op_count; writer->next_op++, writer->next_chunk = 0) {
        const store_op *op = &asked->ops[writer->next_op];
        if (needs_chunks(asked, writer->next_op) &&
            writer->next_chunk * STORE_CHUNK_SIZE < op->size) {
            upload(store, op);
            return;
        }
    }
    commit(store);
}

/* ---- The machine ---- */

static void start_call(store_etcd *store) {
    store_writer *writer = &store->writer;
    if (writer->lease == 0)
        grant(store);
    else if (writer->must_revoke)
        store_writer_call_lease(store, &writer->call, STORE_REVOKE, on_revoked);
    else if (writer->in_doubt && writer->met_quota)
        check(store);
    else if (writer->in_doubt || writer->session == 0 || writer->lease_suspect ||
             (writer->has_chunks && !writer->is_current))
        fence(store);
    else if (store->base.running && !writer->shown_at)
        continue_attempt(store);
}

void store_writer_advance(store_etcd *store) {
    store_writer *writer = &store->writer;
    if (writer->shown_at && store->mirror.loaded && store->mirror.clock >= writer->shown_at)
        finish(store, writer->outcome, writer->outcome == STORE_OK ? "" : STORE_BEATEN);
    /* A commit that may have happened is worth waiting for. */
    if (!store->base.health.reachable && !writer->shown_at &&
        !(writer->is_current && writer->in_doubt))
        store_writer_give_up(store, store->base.health.reason);
    if (!store->channel.client)
        return;

    if (writer->lease && !writer->keep_alive.request &&
        topo_monotonic_ms() - writer->renewed_ms >= writer->lease_ms / 4)
        store_writer_call_lease(store, &writer->keep_alive, STORE_KEEP_ALIVE, on_renewed);
    /* A replica that cannot read the store has no business writing in it. */
    if (!writer->call.request && !writer->resting && (store->mirror.loaded || writer->lease))
        start_call(store);
}

void store_writer_tick(store_etcd *store) {
    store->writer.resting = false;
    if (store->now - store->writer.began_at >= STORE_COMMIT_TICKS)
        store_writer_give_up(store, store->channel.failures ? store->channel.why.message
                                                            : "etcd did not answer in time");
}
