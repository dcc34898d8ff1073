/* A worker loop: a thread with connections, their calls, and its own view of the jobs. */
#pragma once

#include "base/map.h"
#include "rpc/server.h"
#include "server/runtime/runtime.h"

struct srv_loop {
    /* Any thread may use these. A letter posted at any time before the daemon exits is delivered.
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
    topo_letter drain, stop;
    topo_letter_fn drained;
};

/* On the coordinator. After a successful init: perhaps start, then stop, then fini. */
TOPO_MUST_USE bool srv_loop_init(srv_loop *loop, srv_core *core, size_t index, bool health_only,
                                 topo_error *error);
TOPO_MUST_USE bool srv_loop_start(srv_loop *loop, topo_error *error);

/* Sends its clients elsewhere, and ends the calls that would never end. Once it has no connection
 * left, `drained` runs on the coordinator with the loop's `drain` letter. */
void srv_loop_drain(srv_loop *loop, topo_letter_fn drained);

/* Closes its connections and joins its thread. The caller is the loop's thread from then on, and
 * must deliver its letters. */
void srv_loop_stop(srv_loop *loop);
void srv_loop_fini(srv_loop *loop);

/* A letter that goes from the coordinator to each loop in turn, and comes back. Tours never
 * overtake one another, so when one is back every loop has also seen all earlier ones. */
typedef struct srv_tour srv_tour;
typedef void (*srv_visit_fn)(srv_tour *tour, srv_loop *loop);
typedef void (*srv_tour_fn)(srv_tour *tour);

struct srv_tour {
    topo_letter letter;
    srv_core *core;
    size_t next;
    srv_visit_fn visit;
    srv_tour_fn back;
};

/* `visit` runs on each loop, and may be NULL. `back` runs on the coordinator. */
void srv_tour_start(srv_tour *tour, srv_core *core, srv_visit_fn visit, srv_tour_fn back);
