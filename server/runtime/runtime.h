/* The daemon: one coordinator and some worker loops.
 *
 *   sockets --> coordinator ---- sockets, snapshots ---> worker loops <--> clients
 *                |   ^   ^------------ handoffs -------------'
 *                v   |
 *                store
 *
 * The coordinator is the main thread. It owns all that changes: listeners, jobs, membership and the
 * store. Worker loops own connections and calls, and answer queries from immutable snapshots.
 */
#pragma once

#include <stdatomic.h>
#include <uv.h>

#include "base/mailbox.h"
#include "base/map.h"
#include "rpc/tls.h"
#include "server/access/access.h"
#include "server/app/options.h"
#include "server/runtime/metrics.h"
#include "server/store/store.h"

typedef struct srv_loop srv_loop;
typedef struct srv_membership srv_membership;
typedef struct srv_registry srv_registry;
typedef struct srv_routes srv_routes;

#define SRV_DRAINING_MESSAGE "topod is shutting down; try again, or try another replica"

typedef enum {
    SRV_STARTING, /* the store has not been read yet */
    SRV_SERVING,
    SRV_DRAINING,
} srv_phase;

typedef struct srv_core {
    /* Set before any other thread starts. Any thread may read them. */
    const srv_options *options;
    srv_routes *routes;
    srv_metrics *metrics;
    srv_loop *loops;
    size_t loop_count; /* with --health-listen, the last serves that alone */
    topo_mailbox mailbox;
    bool store_shared;

    /* Any thread may change these. */
    atomic_size_t request_bytes; /* of the large requests that are being worked on */
    atomic_size_t restore_bytes; /* that restores hold until they are complete */
    atomic_size_t waiting_calls;

    /* The coordinator writes these, and any thread may read them. */
    _Atomic srv_phase phase;
    atomic_bool store_reachable;

    /* The coordinator's alone. */
    uv_loop_t uv;
    srv_meter *meter;
    store_handle *store; /* NULL once it has closed */
    srv_registry *registry;
    srv_membership *membership;
    topo_map changing; /* job name -> the change whose turn it is */
    size_t change_count;
    srv_access *access; /* NULL without an access file; replaced by a reload, as `tls` is */
    rpc_tls *tls;
} srv_core;

/* Serves until SIGTERM or SIGINT, and drains. Fails if it cannot start. */
TOPO_MUST_USE bool srv_core_run(const srv_options *options, topo_error *error);
