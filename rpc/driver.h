/* Drives an engine from a libuv loop. Internal to rpc/.
 *
 * Its work is done in the check phase, straight after the loop has polled. libuv runs timers before
 * it polls, so after a stall they would judge peers whose answers lie unread; here the loop's timer
 * only wakes it. An idle handle keeps the loop from sleeping while there is work.
 */
#pragma once

#include <uv.h>

#include "rpc/session.h"

#define RPC_READ_SIZE ((size_t)64 << 10)

typedef struct rpc_driver rpc_driver;

struct rpc_driver {
    rpc_engine *engine;
    void (*serve)(rpc_session *session); /* a dirty session */
    void (*turn_ended)(rpc_driver *driver);
    void (*closed)(rpc_driver *driver);
    uv_check_t check;
    uv_idle_t idle;
    uv_timer_t timer;
    uint64_t timer_due_ms;
    unsigned open_handles; /* its own and its transports' */

    topo_list handshakes;  /* transports that wait for their turn at TLS's costly step */
    uint64_t handshake_ns; /* spent on it in this turn */

    /* Shared by all transports, so that an idle one holds no buffer. */
    topo_buf output, encrypted;
    char *input;
};

/* The caller has set `engine` and the three callbacks, and zeroed the rest. */
TOPO_MUST_USE bool rpc_driver_start(rpc_driver *driver, uv_loop_t *loop);

/* Once its transports are closed. `closed` comes from the loop, after their memory is freed. */
void rpc_driver_close(rpc_driver *driver);

/* One of `open_handles` has closed. */
void rpc_driver_handle_closed(rpc_driver *driver);
