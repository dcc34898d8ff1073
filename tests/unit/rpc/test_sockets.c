/* The server and the client on real sockets. SIGPIPE is left fatal throughout. */
#include <fcntl.h>
#include <unistd.h>

#include "tests/unit/rpc/loopback.h"

static sample_result result, other;

static void hold_a_call(void) {
    loopback_connect((rpc_client_options){0});
    loopback_start(SAMPLE_ECHO, NOTE(.hold = true), &result);
    RUN_UNTIL(net.calls.held);
}

/* The descriptor that is bound to the client's end. */
static int client_socket(void) {
    rpc_endpoint wanted, found;
    assert_true(rpc_client_local_endpoint(net.client, &wanted));
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        socklen_t size = sizeof found;
        if (getsockname(fd, &found.any, &size) == 0 && memcmp(&found, &wanted, size) == 0)
            return fd;
    }
    fail();
    return -1;
}

TEST(a_name_is_resolved_and_called) {
    loopback_connect((rpc_client_options){.address.host = "localhost"});
    loopback_call(SAMPLE_ECHO, NOTE(.text = "hi"), &result);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(net.ready, 1);
    assert_true(fcntl(client_socket(), F_GETFD) & FD_CLOEXEC);
}

TEST(the_server_knows_its_peer) {
    hold_a_call();
    rpc_endpoint local;
    char address[RPC_ADDRESS_SIZE];
    assert_true(rpc_client_local_endpoint(net.client, &local));
    const rpc_peer *peer = rpc_call_peer(net.calls.held);
    assert_string_equal(peer->address, rpc_endpoint_format(&local, address));
    assert_string_equal(peer->host, "127.0.0.1");
    assert_false(peer->tls);
    assert_ptr_equal(rpc_server_find_call(net.server, rpc_call_get_id(net.calls.held)),
                     net.calls.held);
}

TEST(large_messages_cross_in_both_directions_through_full_sockets) {
    static uint8_t payload[3 << 20];
    static sample_result results[6];
    hold_a_call();
    setsockopt(client_socket(), SOL_SOCKET, SO_SNDBUF, &(int){32768}, sizeof(int));
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        loopback_start(SAMPLE_ECHO, NOTE(.blob = {sizeof payload, payload}), &results[i]);
    for (size_t i = 0; i < TOPO_COUNT(results); i++) {
        RUN_UNTIL(results[i].done);
        assert_int_equal(results[i].blob_size, sizeof payload);
    }
}

TEST(a_deadline_wakes_a_sleeping_loop) {
    loopback_connect((rpc_client_options){0});
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(.hold = true), &result);
    options.timeout_ms = 20;
    rpc_request_start(net.client, &options, NULL);
    RUN_UNTIL(result.done);
    assert_ended(result, TOPO_DEADLINE_EXCEEDED, "deadline");
}

TEST(a_port_where_nobody_listens_is_unavailable) {
    rpc_endpoint endpoint;
    socklen_t size = sizeof endpoint;
    rpc_address_is_numeric(&(rpc_address){"127.0.0.1", 0}, &endpoint);
    int bound = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(bound, &endpoint.any, rpc_endpoint_size(&endpoint)), 0);
    getsockname(bound, &endpoint.any, &size);
    loopback_connect((rpc_client_options){.endpoint = &endpoint});
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_UNAVAILABLE, "Connection refused");
    assert_true(result.status.unprocessed);
    assert_false(rpc_client_usable(net.client));
    assert_int_equal(net.lost, 1);
    close(bound);
}

/* The resolver refuses an empty label without asking anyone. */
TEST(a_name_that_does_not_resolve_is_unavailable) {
    loopback_connect((rpc_client_options){.address.host = "no..name"});
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_UNAVAILABLE, "cannot resolve no..name");
}

TEST(a_server_that_accepts_and_says_nothing_times_out) {
    uv_poll_stop(&net.accepting);
    loopback_connect((rpc_client_options){.connect_timeout_ms = 30});
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_UNAVAILABLE, "cannot connect");
    assert_true(result.status.unprocessed);
}

/* With its backlog full, the kernel drops a SYN as a dead machine would. */
TEST(a_server_that_never_accepts_times_out) {
    uv_poll_stop(&net.accepting);
    assert_int_equal(listen(net.listener, 0), 0);
    for (int i = 0; i < 3; i++) {
        loopback_connect((rpc_client_options){.connect_timeout_ms = 30});
        loopback_call(SAMPLE_ECHO, NOTE(), &result);
    }
    assert_ended(result, TOPO_UNAVAILABLE, "cannot connect");
}

TEST(closing_a_client_cancels_its_calls_at_any_stage) {
    hold_a_call();
    loopback_connect((rpc_client_options){.address.host = "localhost"});
    loopback_start(SAMPLE_ECHO, NOTE(), &other);
    rpc_client_close(net.client);
    net.client = NULL;
    RUN_UNTIL(result.done && other.done && !net.calls.held);
    assert_ended(result, TOPO_CANCELLED, "");
    assert_ended(other, TOPO_CANCELLED, "");
    assert_int_equal(net.lost, 0);
}

static void close_client(void *user, const rpc_status *status) {
    (void)user;
    (void)status;
    rpc_client_close(net.client);
    net.client = NULL;
}

TEST(a_hook_may_close_its_client) {
    loopback_connect((rpc_client_options){0});
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(), &other);
    options.done = close_client;
    rpc_request_start(net.client, &options, NULL);
    RUN_UNTIL(net.closed);
    assert_int_equal(other.replies, 1);
}

TEST(writing_to_a_dead_socket_raises_no_signal) {
    hold_a_call();
    shutdown(client_socket(), SHUT_WR);
    loopback_call(SAMPLE_ECHO, NOTE(), &other);
    assert_ended(other, TOPO_UNAVAILABLE, "lost the connection");
    assert_int_equal(net.calls.last_code, TOPO_UNAVAILABLE);
}

static void on_drained(void *user) {
    ((loopback *)user)->drained++;
}

static void reply_at_length(rpc_call *call, void *context) {
    static uint8_t payload[3 << 20];
    (void)context;
    rpc_call_reply(call, NOTE(.blob = {sizeof payload, payload}));
}

TEST(a_drain_ends_after_the_last_reply_is_delivered) {
    hold_a_call();
    rpc_server_drain(net.server, on_drained);
    RUN_UNTIL(net.lost);
    assert_int_equal(net.drained + result.done, 0);
    rpc_server_each_call(net.server, reply_at_length, NULL);
    RUN_UNTIL(net.drained && result.done);
    assert_ended(result, TOPO_OK, "");

    loopback_connect((rpc_client_options){0});
    loopback_call(SAMPLE_ECHO, NOTE(), &result);
    assert_true(result.status.unprocessed);
    assert_int_equal(net.drained, 1);
}

TEST(closing_a_server_first_writes_the_statuses_that_it_has) {
    hold_a_call();
    rpc_call_finish(net.calls.held, TOPO_UNAVAILABLE, "going");
    rpc_server_close(net.server, on_drained);
    net.server = NULL;
    RUN_UNTIL(net.drained && result.done);
    assert_ended(result, TOPO_UNAVAILABLE, "going");
}

TEST(an_idle_connection_can_be_shed) {
    loopback_connect((rpc_client_options){0});
    RUN_UNTIL(net.ready);
    assert_true(rpc_server_shed_idle(net.server, 0));
    RUN_UNTIL(net.lost && net.closed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        LOOPBACK_TEST(a_name_is_resolved_and_called),
        LOOPBACK_TEST(the_server_knows_its_peer),
        LOOPBACK_TEST(large_messages_cross_in_both_directions_through_full_sockets),
        LOOPBACK_TEST(a_deadline_wakes_a_sleeping_loop),
        LOOPBACK_TEST(a_port_where_nobody_listens_is_unavailable),
        LOOPBACK_TEST(a_name_that_does_not_resolve_is_unavailable),
        LOOPBACK_TEST(a_server_that_accepts_and_says_nothing_times_out),
        LOOPBACK_TEST(a_server_that_never_accepts_times_out),
        LOOPBACK_TEST(closing_a_client_cancels_its_calls_at_any_stage),
        LOOPBACK_TEST(a_hook_may_close_its_client),
        LOOPBACK_TEST(writing_to_a_dead_socket_raises_no_signal),
        LOOPBACK_TEST(a_drain_ends_after_the_last_reply_is_delivered),
        LOOPBACK_TEST(closing_a_server_first_writes_the_statuses_that_it_has),
        LOOPBACK_TEST(an_idle_connection_can_be_shed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
