/* The daemon: every part, and how they are joined. Nothing outside app/ sees it. */
#pragma once

#include "server/api/api.h"
#include "server/app/reload.h"
#include "server/calls/calls.h"
#include "server/http/http.h"

typedef struct {
    const srv_options *options;
    srv_routes routes;
    srv_runtime runtime;
    srv_storage storage;
    srv_jobs jobs;
    srv_calls calls;
    srv_api api;
    srv_http *http;
    srv_security security;
    srv_reloader reloader;
    size_t descriptors; /* that connections may have */
    srv_socket socket, health_socket;
    srv_listener listener, health_listener;

    uv_signal_t signals[3];
    uv_timer_t beat;
    uv_timer_t step; /* until the next step of starting or stopping */
    bool accepting, failed;
    topo_error *error;
} srv_daemon;

/* Serves until SIGTERM or SIGINT, and drains. Fails if it cannot start. */
TOPO_MUST_USE bool srv_daemon_run(const srv_options *options, topo_error *error);

/* With `options` set: makes all the parts and starts the threads, or undoes what it did. */
TOPO_MUST_USE bool srv_daemon_set_up(srv_daemon *daemon, const store_listener *listener,
                                     topo_error *error);
void srv_daemon_tear_down(srv_daemon *daemon);
