/* The connection to etcd: one member at a time, and the next when that one fails. */
#pragma once

#include "rpc/client.h"
#include "server/store/etcd/txn.h"
#include "server/store/etcd/url.h"
#include "server/store/store.h"

typedef struct store_channel store_channel;

struct store_channel {
    store_url url;
    rpc_client *client; /* NULL between members */
    size_t open_calls;

    /* Since store_channel_confirm: how many members have failed, from when, and the last one's why.
     */
    size_t failures;
    uint64_t failing_since_ms;
    topo_error why;

    /* The rest is private. */
    void (*changed)(store_channel *channel);
    size_t member;
    uint64_t generation; /* counts connections */
    uint64_t timeout_ms;
    rpc_tls *tls;
    rpc_tls_options tls_files;
    topo_arena arena;
    uv_timer_t timer;
};

/* `changed` is called after a connection has begun or failed, and after each hook of a call. */
TOPO_MUST_USE bool store_channel_init(store_channel *channel, const store_etcd_config *config,
                                      void (*changed)(store_channel *channel), topo_error *error);
void store_channel_fini(store_channel *channel);

/* `timeout_ms` bounds the making of one connection. */
void store_channel_start(store_channel *channel, uv_loop_t *loop, uint64_t timeout_ms);

/* Ends every call. `closed` is given a handle whose data is the channel. */
void store_channel_stop(store_channel *channel, uv_close_cb closed);

/* Says that this member works. */
void store_channel_confirm(store_channel *channel);

/* Says that it does not: ends every call, and moves on to the next. */
void store_channel_drop(store_channel *channel, const char *why);

typedef enum {
    STORE_CALL_OK,
    STORE_CALL_UNSENT,  /* etcd never saw it */
    STORE_CALL_LOST,    /* etcd may have acted on it, or may yet */
    STORE_CALL_REFUSED, /* etcd did not act on it, and would say the same again */
    STORE_CALL_FULL,    /* etcd is over its quota; it says so even of a write that it has made */
} store_call_end;

typedef struct {
    store_call_end end;
    topo_code code;
    const char *message; /* names the member */
    const void *reply;   /* of a unary call that is OK */
} store_call_result;

/* Whether the connection failed, rather than etcd answering. */
static inline bool store_call_broke(const store_call_result *result) {
    return result->end == STORE_CALL_UNSENT || result->end == STORE_CALL_LOST;
}

typedef struct store_call store_call;
typedef void (*store_call_fn)(store_call *call, const store_call_result *result);

/* One call at a time. Embed it, zeroed, in what makes the call. */
struct store_call {
    rpc_request *request; /* NULL while it is free, as it is in `done` */
    store_channel *channel;
    uint64_t generation;
    topo_arena arena;
    const void *reply;
    bool cancelled;
    store_call_fn done;
    void (*events)(store_call *call, const Etcdserverpb__WatchResponse *reply);
};

typedef enum {
    STORE_RANGE,
    STORE_TXN,
    STORE_WATCH, /* set the call's `events` first */
    STORE_GRANT,
    STORE_KEEP_ALIVE,
    STORE_REVOKE,
} store_method;

/* Needs a `client`. False, with no call of `done`, if memory runs out. A call that ends UNSENT or
 * LOST has dropped its member. */
bool store_call_start(store_call *call, store_channel *channel, store_method method,
                      const ProtobufCMessage *request, uint64_t timeout_ms, store_call_fn done);

/* The same for a transaction, which it frees. */
bool store_call_txn(store_call *call, store_channel *channel, store_etcd_txn *txn,
                    uint64_t timeout_ms, store_call_fn done);

/* The same for a read of one key, whose builder it frees. No read is made with a transaction: over
 * its quota, etcd refuses even those before 3.4.20, and from 3.5.0 to 3.5.6. */
bool store_call_get(store_call *call, store_channel *channel, store_builder *builder,
                    store_bytes key, uint64_t timeout_ms, store_call_fn done);

/* A `done` for a call whose result changes nothing. */
void store_call_ignore(store_call *call, const store_call_result *result);

/* Its `done` comes later. Harmless for a call that is free. */
void store_call_cancel(store_call *call);
