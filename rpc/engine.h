/* What the connections of one loop share. Internal to rpc/.
 *
 *   server.c   client.c       the public faces
 *   driver.c   transport.c    libuv, sockets and TLS
 *   ------------------------- no I/O below: bytes and time are passed in
 *   service.c  connection.c  call.c      request.c     the server's half, and the client's
 *   session.c  stream.c                  HTTP/2 and gRPC's framing, for both
 *
 * Nothing is done where it is asked for. A stream with work to do joins its session's ready list,
 * and the session joins `dirty`; whoever drives the engine then runs it and takes its bytes. So
 * nghttp2 is never re-entered, users' hooks never nest, and a turn's replies go in one write.
 */
#pragma once

#include <stdint.h>

#include "base/list.h"
#include "rpc/pool.h"
#include "rpc/timers.h"

#define RPC_NS_PER_MS 1000000

typedef struct rpc_engine rpc_engine;

struct rpc_engine {
    uint64_t (*clock_ns)(void);
    /* There is a dirty session or an earlier timer, so the driver must not sleep. May be NULL. */
    void (*wake)(rpc_engine *engine);
    /* `held` has grown past `max_held`. NULL for no limit. It may abort any session. */
    void (*over_budget)(rpc_engine *engine);
    struct rpc_driver *driver; /* for `wake` */
    uint64_t now_ns;           /* as of the last rpc_engine_tick */
    size_t held;               /* bytes, by the sessions that have not been aborted */
    size_t max_held;
    topo_list dirty;
    rpc_timers timers;
    rpc_pool pool;
};

static inline void rpc_engine_init(rpc_engine *engine, uint64_t (*clock_ns)(void)) {
    *engine = (rpc_engine){.clock_ns = clock_ns, .now_ns = clock_ns(), .max_held = SIZE_MAX};
    topo_list_init(&engine->dirty);
}

static inline void rpc_engine_fini(rpc_engine *engine) {
    rpc_pool_fini(&engine->pool);
}

static inline uint64_t rpc_engine_now_ms(const rpc_engine *engine) {
    return engine->now_ns / RPC_NS_PER_MS;
}

/* Reads the clock, and returns it in milliseconds. */
static inline uint64_t rpc_engine_tick(rpc_engine *engine) {
    engine->now_ns = engine->clock_ns();
    return rpc_engine_now_ms(engine);
}

static inline void rpc_engine_wake(rpc_engine *engine) {
    if (engine->wake)
        engine->wake(engine);
}

static inline void rpc_engine_set_timer(rpc_engine *engine, rpc_timer *timer, uint64_t due_ms) {
    rpc_timers_set(&engine->timers, timer, due_ms);
    if (engine->timers.first == timer)
        rpc_engine_wake(engine);
}

static inline void rpc_engine_clear_timer(rpc_engine *engine, rpc_timer *timer) {
    if (timer->slot)
        rpc_timers_clear(&engine->timers, timer);
}
