/* The coordinator's own state, which core.c (running) and startup.c (setting up, tearing down)
 * share. */
#pragma once

#include "server/http/http.h"
#include "server/runtime/listener.h"

typedef struct {
    srv_core core;
    bool has_mailbox;
    size_t worker_count; /* the loops that serve --listen */
    srv_socket socket, health_socket;
    srv_listener listener, health_listener;
    srv_http *http;

    uv_signal_t signals[3];
    uv_timer_t beat;
    uv_timer_t step;            /* until the next step of starting or stopping */
    srv_broadcast announcement; /* of a change of health */
    unsigned announcements;     /* asked for since it set out */
    bool accepting, drained_membership;
    size_t draining_loops;
    bool failed;
    topo_error *error;
} srv_daemon;

/* With `core.uv` and `core.options` set: makes all the rest, and starts the threads. */
TOPO_MUST_USE bool srv_daemon_set_up(srv_daemon *daemon, const store_listener *listener,
                                     topo_error *error);

/* Undoes as much as was done. */
void srv_daemon_tear_down(srv_daemon *daemon);
