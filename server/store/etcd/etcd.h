/* The etcd store: three state machines over one channel.
 *
 *   follower   lists and watches etcd, into the mirror, and so makes the feed
 *   prober     reads the clock: the barrier, the health check, and the cue to collect chunks
 *   writer     holds the lease, commits, and settles writes in doubt
 *
 * Their hooks only note what has happened. After each hook and each tick, every machine's `advance`
 * starts whatever call its state asks for. So a call that could not be started needs no handling:
 * the next tick tries again.
 */
#pragma once

#include "server/store/backend.h"
#include "server/store/etcd/channel.h"
#include "server/store/etcd/mirror.h"

/* Times, in ticks. */
enum {
    STORE_PROBE_TICKS = 2, /* for a connection or a small read */
    STORE_WRITE_TICKS = 3, /* for one transaction */
    STORE_SYNC_TICKS = 5,
    STORE_COMMIT_TICKS = 9, /* the configured time-out */
};

typedef struct {
    store_call list, watch;
    topo_buf next_key; /* where the listing goes on; empty before its first page */
    int64_t listing_revision;
    uint64_t refusals; /* listings in a row that were of no use */
    uint64_t rest_until;
    uint64_t last_event; /* the tick at which the watch last spoke */
} store_follower;

typedef struct {
    store_call read, collect;
    topo_list served; /* the waiters whom the round under way will answer */
    uint64_t waiting_since;
    bool due;      /* a tick has asked for a round */
    bool thorough; /* this round also counts records and collects chunks */
    int64_t clock_before;

    /* etcd has answered, and the mirror has yet to get as far. */
    bool catching_up;
    uint64_t answered_at;
    int64_t clock, record_count;
    int miscounts;
} store_prober;

typedef struct {
    store_call call, keep_alive;
    uint64_t lease_ms, renewed_ms;
    uint64_t lease;  /* 0 for none */
    int64_t session; /* the revision of this lease's session key; 0 until that is made */
    uint64_t sessions_made;
    bool lease_suspect, must_revoke;
    bool resting; /* until the next tick */

    uint64_t attempt;
    bool is_current; /* the attempt is that of the running commit */
    bool has_chunks; /* which cannot be collected until the session has passed the attempt */
    bool in_doubt;   /* its transaction was sent, and the outcome is not known */
    bool met_quota;  /* that transaction is over, and etcd said that it is full */
    size_t next_op, next_chunk;

    uint64_t began_at; /* the tick at which the running commit began */
    int64_t shown_at;  /* it is decided, and waits for the feed to reach this revision */
    store_outcome outcome;
} store_writer;

typedef struct {
    store_handle base;
    store_channel channel;
    store_mirror mirror;
    store_follower follower;
    store_prober prober;
    store_writer writer;
    uv_timer_t ticker;
    uint64_t tick_ms, now; /* `now` counts ticks, so a stall of this process uses up no time */
    store_call farewell;
    int open_handles;
    bool stopped;
} store_etcd;

/* `reason` is NULL for a store that is reachable. */
void store_etcd_report(store_etcd *store, const char *reason);

void store_follower_advance(store_etcd *store);

/* Distrusts the mirror, and lists etcd again. */
void store_follower_restart(store_etcd *store, const char *why);

void store_prober_advance(store_etcd *store);
void store_prober_tick(store_etcd *store);

void store_writer_advance(store_etcd *store);
void store_writer_tick(store_etcd *store);

/* Ends the running commit, if any, with what is known of it. */
void store_writer_give_up(store_etcd *store, const char *why);

/* Whether a commit that has ended as UNKNOWN may yet happen. */
bool store_writer_owes_outcome(const store_etcd *store);

/* Starts a keep-alive or a revocation of the lease. */
void store_writer_call_lease(store_etcd *store, store_call *call, store_method method,
                             store_call_fn done);
