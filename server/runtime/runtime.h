/* The daemon's threads: one coordinator and some worker loops.
 *
 *   sockets --> coordinator ---- sockets, broadcasts ---> worker loops <--> clients
 *                    ^------------------ handoffs -------------'
 *
 * The coordinator is the main thread, and owns all that changes. Worker loops own connections and
 * calls. Threads talk through mailboxes, and a message that is posted at any time before
 * srv_runtime_fini is delivered.
 */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/mailbox.h"
#include "rpc/server.h"
#include "server/runtime/metrics.h"

#define SRV_DRAINING_MESSAGE "topod is shutting down; try again, or try another replica"

typedef struct srv_runtime srv_runtime;

/* A layer that has state on each loop keeps an array of it, by `index`. */
typedef struct {
    /* Any thread may use these. */
    srv_runtime *runtime;
    size_t index;
    bool health_only;
    topo_mailbox mailbox;
    atomic_size_t connections; /* dealt to it, and not closed yet */

    /* The loop's alone. */
    uv_loop_t uv;
    rpc_server *rpc; /* takes its connections; NULL before it serves, and once it has closed */
    srv_meter *meter;
    uv_timer_t beat;
    uv_thread_t thread;
    bool running;
    topo_message stop;
} srv_loop;

typedef enum {
    SRV_STARTING, /* the store has not been read yet */
    SRV_SERVING,
    SRV_DRAINING,
} srv_phase;

struct srv_runtime {
    /* Any thread may use these. Only the coordinator changes the phase. */
    srv_loop *loops;
    size_t worker_count; /* the loops that serve --listen */
    size_t loop_count;   /* one more if the last is `health_only` */
    srv_metrics *metrics;
    topo_mailbox mailbox;
    _Atomic srv_phase phase;

    /* The coordinator's alone. */
    uv_loop_t uv;
    srv_meter *meter;
};

typedef struct {
    size_t worker_count;
    bool health_loop;
    const char *const *methods; /* as for srv_metrics_new */
    size_t method_count;
} srv_runtime_options;

/* On the coordinator. After a successful init: perhaps start, then stop, settle and fini. */
TOPO_MUST_USE bool srv_runtime_init(srv_runtime *runtime, const srv_runtime_options *options,
                                    topo_error *error);
TOPO_MUST_USE bool srv_runtime_start(srv_runtime *runtime, topo_error *error);

/* Joins the loops' threads, each of which ends once nothing but its mailbox keeps it alive. The
 * caller is the thread of every loop from then on. */
void srv_runtime_stop(srv_runtime *runtime);

/* Delivers messages and waits for the pool, until nothing more comes of either. */
void srv_runtime_settle(srv_runtime *runtime);

/* Runs the coordinator's last close callbacks too. */
void srv_runtime_fini(srv_runtime *runtime);
