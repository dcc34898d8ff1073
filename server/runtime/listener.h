/* Listening sockets, on the coordinator, which deals out what they accept to worker loops.
 *
 * It calls accept itself: libuv's listener accepts without end, and on running out of descriptors
 * closes the whole backlog. Here, at the limit newcomers wait in the backlog while the loops close
 * connections that are idle.
 */
#pragma once

#include "rpc/address.h"
#include "server/runtime/broadcast.h"

/* A bound and listening socket. */
typedef struct {
    int fd;
    bool loopback;
    char address[RPC_ADDRESS_SIZE]; /* with the port that it got */
} srv_socket;

/* `flag` is for messages. It may block, to look a name up. */
TOPO_MUST_USE bool srv_socket_listen(srv_socket *out, const char *flag, const char *address,
                                     topo_error *error);

/* Raises the limit on descriptors as far as it goes, and returns how many of them connections may
 * have: the rest are kept for the store, the loops, the other listeners and reloads. */
size_t srv_raise_descriptor_limit(size_t loop_count);

typedef struct {
    srv_runtime *runtime;
    srv_loop *loops;
    size_t loop_count;
    size_t max_connections;
    int fd; /* -1 once it is closed */
    uv_poll_t poll;
    uv_timer_t pause;
    srv_broadcast shedding;
    bool is_shedding;
    uint64_t warned_ms;
    uint64_t arrivals; /* beyond the calm rate, as of `arrivals_ms` */
    uint64_t arrivals_ms;
} srv_listener;

/* Takes `fd`, even if it fails. It accepts nothing until it is started. */
TOPO_MUST_USE bool srv_listener_init(srv_listener *listener, srv_runtime *runtime, int fd,
                                     srv_loop *loops, size_t loop_count, size_t max_connections,
                                     topo_error *error);

/* Both do nothing for one that is closed, or all zeros. Its memory must last as long as the loops.
 */
void srv_listener_start(srv_listener *listener);
void srv_listener_close(srv_listener *listener);
