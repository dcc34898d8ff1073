/* A worker loop: a thread with connections, their calls, and its own view of the jobs. */
#pragma once

#include "base/map.h"
#include "rpc/server.h"
#include "server/runtime/runtime.h"

struct srv_loop {
    /* Any thread may use these. A message posted at any time before the daemon exits is delivered.
     */
    srv_core *core;
    size_t index; /* in core->loops */
    topo_mailbox mailbox;
    atomic_size_t connections; /* dealt to it, and not closed yet */

    /* The loop's alone. */
    uv_loop_t uv;
    rpc_server *rpc; /* NULL once it has closed */
    srv_meter *meter;
    srv_access *access;
    bool health_only, draining;
    topo_map views;   /* job name -> srv_view */
    topo_map waiting; /* job name -> the calls that wait for it */
    topo_list health_watches;
    topo_list costly_queries; /* the first is in the pool */
    uv_timer_t beat;
    uv_thread_t thread;
    bool running;
    topo_message drain, stop;
    topo_message_fn drained;
};

/* On the coordinator. After a successful init: perhaps start, then stop, then fini. */
TOPO_MUST_USE bool srv_loop_init(srv_loop *loop, srv_core *core, size_t index, bool health_only,
                                 topo_error *error);
TOPO_MUST_USE bool srv_loop_start(srv_loop *loop, topo_error *error);

/* Sends its clients elsewhere, and ends the calls that would never end. Once it has no connection
 * left, `drained` runs on the coordinator with the loop's `drain` message. */
void srv_loop_drain(srv_loop *loop, topo_message_fn drained);

/* Closes its connections and joins its thread. The caller is the loop's thread from then on, and
 * must deliver its messages. */
void srv_loop_stop(srv_loop *loop);
void srv_loop_fini(srv_loop *loop);

/* A message that goes from the coordinator to each loop in turn, and comes back. Broadcasts never
 * overtake one another, so when one is back every loop has also seen all earlier ones. */
typedef struct srv_broadcast srv_broadcast;
typedef void (*srv_visit_fn)(srv_broadcast *broadcast, srv_loop *loop);
typedef void (*srv_broadcast_fn)(srv_broadcast *broadcast);

struct srv_broadcast {
    topo_message message;
    srv_core *core;
    size_t next;
    srv_visit_fn visit;
    srv_broadcast_fn back;
};

/* `visit` runs on each loop, and may be NULL. `back` runs on the coordinator. */
void srv_broadcast_start(srv_broadcast *broadcast, srv_core *core, srv_visit_fn visit,
                         srv_broadcast_fn back);
