#include "tests/unit/rpc/loopback.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define PATIENCE_MS 60000

loopback net;

static void give_up(uv_timer_t *timer) {
    (void)timer;
    fputs("the test is stuck\n", stderr);
    abort();
}

static void on_connection(uv_poll_t *poll, int status, int events) {
    (void)poll;
    (void)status;
    (void)events;
    for (int fd; (fd = accept(net.listener, NULL, NULL)) >= 0; net.accepted++)
        rpc_server_adopt(net.server, fd);
}

static void on_connection_closed(void *user) {
    ((loopback *)user)->closed++;
}

static void on_refused(void *user, const rpc_peer *peer, const topo_error *reason) {
    (void)peer;
    ((loopback *)user)->refusal = *reason;
}

static void start_listening(void) {
    rpc_endpoint endpoint;
    socklen_t size = sizeof endpoint;
    assert_true(rpc_address_is_numeric(&(rpc_address){"127.0.0.1", 0}, &endpoint));
    net.listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(net.listener, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    assert_int_equal(bind(net.listener, &endpoint.any, rpc_endpoint_size(&endpoint)), 0);
    assert_int_equal(listen(net.listener, 256), 0);
    assert_int_equal(getsockname(net.listener, &endpoint.any, &size), 0);
    net.port = ntohs(endpoint.v4.sin_port);
    uv_poll_init_socket(&net.loop, &net.accepting, net.listener);
    uv_poll_start(&net.accepting, UV_READABLE, on_connection);
}

int loopback_open(void **state) {
    (void)state;
    memset(&net, 0, sizeof net);
    uv_loop_init(&net.loop);
    uv_timer_init(&net.loop, &net.watchdog);
    uv_timer_start(&net.watchdog, give_up, PATIENCE_MS, 0);
    uv_unref((uv_handle_t *)&net.watchdog);
    start_listening();
    rpc_server_options options = {sample_methods,       SAMPLE_METHOD_COUNT, sample_hooks,
                                  on_connection_closed, on_refused,          .user = &net};
    net.server = rpc_server_new(&net.loop, &options, NULL);
    return 0;
}

int loopback_close(void **state) {
    (void)state;
    rpc_client_close(net.client);
    if (net.server)
        rpc_server_close(net.server, NULL);
    uv_close((uv_handle_t *)&net.accepting, NULL);
    close(net.listener);
    uv_run(&net.loop, UV_RUN_DEFAULT);
    uv_close((uv_handle_t *)&net.watchdog, NULL);
    uv_run(&net.loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&net.loop), 0);
    assert_int_equal(net.closed, net.accepted);
    assert_int_equal(net.calls.done_after_begin, net.calls.begun);
    return 0;
}

static void on_ready(void *user) {
    ((loopback *)user)->ready++;
}

static void on_lost(void *user, const topo_error *why) {
    assert_int_not_equal(why->code, TOPO_OK);
    ((loopback *)user)->lost++;
}

void loopback_connect(rpc_client_options options) {
    if (!options.address.host[0])
        options.address = (rpc_address){"127.0.0.1"};
    options.address.port = net.port;
    options.ready = on_ready;
    options.lost = on_lost;
    options.user = &net;
    rpc_client_close(net.client);
    net.ready = net.lost = 0;
    net.client = rpc_client_new(&net.loop, &options, NULL);
}

void loopback_start(int method, const ProtobufCMessage *request, sample_result *result) {
    rpc_request_options options = sample_options(method, request, result);
    result->request = rpc_request_start(net.client, &options, NULL);
}

void loopback_call(int method, const ProtobufCMessage *request, sample_result *result) {
    loopback_start(method, request, result);
    RUN_UNTIL(!result->request);
}
