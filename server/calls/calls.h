/* Serving calls on every loop: starting, reloading, draining and closing. On the coordinator. */
#pragma once

#include "rpc/tls.h"
#include "server/calls/routes.h"
#include "server/runtime/fair_queue.h"

typedef struct {
    const srv_routes *routes;
    srv_jobs *jobs;
    void *context; /* for the handlers */
    rpc_limits limits;
    uint64_t max_waiting_calls;
} srv_calls_options;

/* What one loop has for its calls. */
struct srv_dispatcher {
    srv_calls *calls;
    srv_loop *loop;
    srv_views *views;
    srv_access *access;
    srv_fair_queue costly_queries, slow_queries; /* by job */
    bool draining;
    topo_message drain, close;
};

struct srv_calls {
    /* Any thread may use these. */
    srv_calls_options options;
    srv_runtime *runtime;
    srv_dispatcher *dispatchers; /* one for each loop, and that loop's alone */
    atomic_size_t request_bytes; /* of the large requests that are being worked on */
    atomic_size_t waiting_calls;

    /* The coordinator's alone. */
    size_t draining_loops;
    void (*drained)(srv_calls *calls);
};

/* Before the runtime starts. `tls` and `access` may be NULL. Even if it fails, close `calls` before
 * the runtime stops, and call fini once that has settled. Both take all zeros too. */
TOPO_MUST_USE bool srv_calls_init(srv_calls *calls, srv_runtime *runtime,
                                  const srv_calls_options *options, rpc_tls *tls,
                                  srv_access *access, topo_error *error);
void srv_calls_close(srv_calls *calls);
void srv_calls_fini(srv_calls *calls);

/* Sends the clients elsewhere, and ends the calls that would never end. `drained` runs once no
 * connection is left. The loop of --health-listen goes on answering to the end. */
void srv_calls_drain(srv_calls *calls, void (*drained)(srv_calls *calls));

/* On `loop`: uses `tls` for later connections and `access` for all calls, and ends those that it no
 * longer admits. */
void srv_calls_reload(srv_calls *calls, srv_loop *loop, rpc_tls *tls, srv_access *access);
