/* The sample server and one client at a time, on real sockets and one loop. */
#pragma once

#include "rpc/server.h"
#include "tests/unit/rpc/sample.h"
#include "tests/unit/test.h"

typedef struct {
    sample_server calls; /* first, being the server's `user` */
    uv_loop_t loop;
    uv_timer_t watchdog;
    uv_poll_t accepting;
    int listener;
    uint16_t port;
    rpc_server *server;
    unsigned accepted, closed, drained;
    topo_error refusal;
    rpc_client *client;
    unsigned ready, lost;
} loopback;

extern loopback net;

/* cmocka's set-up and teardown. The server starts in plaintext. */
int loopback_open(void **state);
int loopback_close(void **state);

#define LOOPBACK_TEST(name) cmocka_unit_test_setup_teardown(name, loopback_open, loopback_close)

/* Replaces the client. It fills in the hooks, the port, and if that is empty the host 127.0.0.1. */
void loopback_connect(rpc_client_options options);

void loopback_start(int method, const ProtobufCMessage *request, sample_result *result);

/* The same, and waits for its end. */
void loopback_call(int method, const ProtobufCMessage *request, sample_result *result);

#define RUN_UNTIL(condition)                                                                       \
    while (!(condition))                                                                           \
    uv_run(&net.loop, UV_RUN_ONCE)
