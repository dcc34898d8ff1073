/* Time and memory: deadlines, keepalive, and what a client may cost. */
#include "tests/unit/rpc/fixture.h"

static void start_with_timeout(int method, const ProtobufCMessage *request, uint64_t timeout_ms) {
    rpc_request_options options = sample_options(method, request, &result);
    options.timeout_ms = timeout_ms;
    pair_start(&ends, &options);
}

static bool server_gave_up(void) {
    return ends.connection.session.fault.what != NULL;
}

TEST(a_deadline_ends_the_call_at_both_ends_and_never_early) {
    start_with_timeout(SAMPLE_ECHO, NOTE(.hold = true), 100);
    uint64_t start_ms = ends.server.held->start_ns / RPC_NS_PER_MS;
    assert_in_range(ends.server.held->deadline_ms - start_ms, 100, 102);
    ends.mute = true;
    pair_wait(&ends, 100);
    assert_int_equal(result.done + ends.server.done, 0);
    pair_wait(&ends, 2);
    assert_ended(result, TOPO_DEADLINE_EXCEEDED, "100 ms waiting for pair:1");
    assert_int_equal(ends.server.last_code, TOPO_DEADLINE_EXCEEDED);
}

TEST(a_deadline_while_connecting_leaves_the_call_unprocessed) {
    ends.deaf = true;
    start_with_timeout(SAMPLE_ECHO, NOTE(), 10);
    pair_wait(&ends, 20);
    assert_ended(result, TOPO_DEADLINE_EXCEEDED, "connecting to");
    assert_true(result.status.unprocessed);
    assert_int_equal(ends.server.begun, 0);
}

TEST(the_longest_timeout_does_not_wrap_around) {
    start_with_timeout(SAMPLE_ECHO, NOTE(.hold = true), UINT64_MAX);
    pair_stall(&ends, 1000000000);
    assert_int_equal(result.done + ends.server.done, 0);
}

TEST(a_deadline_frees_a_reply_that_is_not_being_read) {
    pair_run(&ends);
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(.size = 3 << 20), &result);
    options.timeout_ms = 50;
    result.request = rpc_channel_start(&ends.channel, &options, NULL);
    rpc_request_pause(result.request);
    pair_run(&ends);
    assert_true(ends.connection.session.held > 1 << 20);
    ends.mute = true;
    pair_stall(&ends, 60);
    assert_int_equal(ends.connection.session.held, 0);
    assert_ended(result, TOPO_DEADLINE_EXCEEDED, "deadline");
}

TEST(a_silent_client_is_dropped_in_the_time_that_its_call_asked_for) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call_keep_alive(ends.server.held, 5000);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &other);
    rpc_call_keep_alive(ends.server.held, 1000);
    pair_wait(&ends, 5000);
    assert_false(server_gave_up());
    ends.mute = true;
    pair_wait(&ends, 999);
    assert_false(server_gave_up());
    pair_wait(&ends, 1);
    assert_string_equal(ends.connection.session.fault.what, "it did not answer a ping");
}

TEST(a_stall_of_the_server_is_not_held_against_its_client) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call_keep_alive(ends.server.held, 1000);
    ends.mute = true;
    pair_wait(&ends, 600);
    pair_stall(&ends, 60000);
    assert_false(server_gave_up());
    pair_wait(&ends, 500);
    assert_true(server_gave_up());
}

TEST(pings_stop_with_the_last_call) {
    reopen_pair((rpc_limits){0}, 100);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call_keep_alive(ends.server.held, 100);
    pair_wait(&ends, 500);
    rpc_call_reply(ends.server.held, NOTE());
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_null(ends.client_engine.timers.first);
    assert_null(ends.service.engine.timers.first);
}

TEST(a_client_notices_a_silent_server) {
    reopen_pair((rpc_limits){0}, 100);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    ends.deaf = true;
    pair_wait(&ends, 199);
    assert_false(rpc_session_is_over(&ends.channel.session));
    pair_wait(&ends, 1);
    assert_true(rpc_session_is_over(&ends.channel.session));
}

TEST(a_handshake_has_a_time_limit) {
    reopen_pair((rpc_limits){.handshake_timeout_ms = 50}, 0);
    ends.mute = true;
    pair_wait(&ends, 49);
    assert_false(server_gave_up());
    pair_wait(&ends, 1);
    assert_true(server_gave_up());
}

TEST(a_request_has_a_time_limit_but_a_quiet_stream_has_none) {
    reopen_pair((rpc_limits){.request_timeout_ms = 50}, 0);
    pair_call(&ends, SAMPLE_ECHO, NULL, &result);
    pair_call(&ends, SAMPLE_CHAT, NULL, &other);
    pair_wait(&ends, 200);
    assert_ended(result, TOPO_DEADLINE_EXCEEDED, "limit of 50 ms");
    assert_int_equal(other.done, 0);
}

TEST(calls_past_the_stream_limit_wait_their_turn) {
    reopen_pair((rpc_limits){.max_streams = 1}, 0);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    rpc_request_cancel(other.request);
    pair_run(&ends);
    assert_true(other.status.unprocessed);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_int_equal(ends.server.begun, 1);
    rpc_call_reply(ends.server.held, NOTE());
    pair_run(&ends);
    assert_ended(other, TOPO_OK, "");
    assert_int_equal(ends.server.begun, 2);
}

TEST(a_connection_outlasts_thousands_of_replies_that_cross_their_cancels) {
    static sample_result results[500];
    pair_run(&ends);
    for (int round = 0; round < 24; round++) {
        ends.deaf = true;
        for (size_t i = 0; i < TOPO_COUNT(results); i++)
            pair_call(&ends, SAMPLE_ECHO, NOTE(), &results[i]);
        ends.mute = true;
        for (size_t i = 0; i < TOPO_COUNT(results); i++)
            rpc_request_cancel(results[i].request);
        pair_run(&ends);
        ends.deaf = false;
        pair_run(&ends);
        ends.mute = false;
        pair_call(&ends, SAMPLE_ECHO, NOTE(), &result);
        assert_ended(result, TOPO_OK, "");
    }
}

TEST(headers_have_a_size_limit) {
    reopen_pair((rpc_limits){.max_header_bytes = 1000}, 0);
    char value[1000] = {0};
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(), &result);
    options.headers = (rpc_header[]){{"padding", memset(value, 'x', sizeof value - 1)}};
    options.header_count = 1;
    pair_start(&ends, &options);
    assert_ended(result, TOPO_RESOURCE_EXHAUSTED, "limit of 1000 bytes");
}

TEST(calls_wait_while_earlier_replies_are_unread) {
    static sample_result results[20];
    reopen_pair((rpc_limits){.max_connection_bytes = 1000000}, 0);
    pair_run(&ends);
    ends.deaf = true;
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        pair_call(&ends, SAMPLE_ECHO, NOTE(.size = 100000), &results[i]);
    assert_int_equal(ends.server.messages, 3);
    ends.deaf = false;
    pair_run(&ends);
    for (size_t i = 0; i < TOPO_COUNT(results); i++)
        assert_ended(results[i], TOPO_OK, "");
}

TEST(calls_wait_while_large_replies_are_being_built) {
    reopen_pair((rpc_limits){.max_connection_bytes = RPC_MAX_MESSAGE}, 0);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call_expect_large_reply(ends.server.held);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_int_equal(ends.server.begun, 1);
    rpc_request_cancel(result.request);
    pair_run(&ends);
    assert_ended(other, TOPO_OK, "");
}

TEST(a_stream_goes_on_while_large_replies_are_being_built) {
    reopen_pair((rpc_limits){.max_connection_bytes = RPC_MAX_MESSAGE}, 0);
    pair_call(&ends, SAMPLE_CHAT, NULL, &other);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call_expect_large_reply(ends.server.held);
    rpc_request_send(other.request, NOTE());
    pair_run(&ends);
    assert_int_equal(other.replies, 1);
}

TEST(a_connection_may_hold_only_so_much) {
    static uint8_t payload[2 << 20];
    reopen_pair((rpc_limits){.max_connection_bytes = 1 << 20}, 0);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.blob = {sizeof payload, payload}), &result);
    assert_ended(result, TOPO_RESOURCE_EXHAUSTED, "limit of 1048576 bytes");
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_OK, "");
}

TEST(a_full_server_closes_the_connection_that_holds_most) {
    reopen_pair((rpc_limits){.max_server_bytes = 1 << 20}, 0);
    rpc_connection hog;
    size_t charged = 0;
    rpc_plot *plot = rpc_plot_new(&ends.service.slab);
    assert_true(rpc_connection_init(&hog, &ends.service, plot));
    rpc_session_charge(&hog.session, &charged, 900000);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.size = 200000), &result);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(hog.session.fault.code, TOPO_RESOURCE_EXHAUSTED);
    rpc_connection_fini(&hog);
    rpc_plot_free(plot);

    pair_call(&ends, SAMPLE_ECHO, NOTE(.size = 2 << 20), &result);
    assert_true(server_gave_up());
}

TEST(only_a_connection_that_has_long_been_idle_is_shed) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    pair_stall(&ends, 5000);
    assert_false(rpc_service_shed_idle(&ends.service, 1000));
    rpc_call_reply(ends.server.held, NOTE());
    pair_run(&ends);
    pair_stall(&ends, 999);
    assert_false(rpc_service_shed_idle(&ends.service, 1000));
    pair_stall(&ends, 1);
    assert_true(rpc_service_shed_idle(&ends.service, 1000));
    assert_true(server_gave_up());
    assert_false(rpc_service_shed_idle(&ends.service, 1000));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_deadline_ends_the_call_at_both_ends_and_never_early),
        PAIR_TEST(a_deadline_while_connecting_leaves_the_call_unprocessed),
        PAIR_TEST(the_longest_timeout_does_not_wrap_around),
        PAIR_TEST(a_deadline_frees_a_reply_that_is_not_being_read),
        PAIR_TEST(a_silent_client_is_dropped_in_the_time_that_its_call_asked_for),
        PAIR_TEST(a_stall_of_the_server_is_not_held_against_its_client),
        PAIR_TEST(pings_stop_with_the_last_call),
        PAIR_TEST(a_client_notices_a_silent_server),
        PAIR_TEST(a_handshake_has_a_time_limit),
        PAIR_TEST(a_request_has_a_time_limit_but_a_quiet_stream_has_none),
        PAIR_TEST(calls_past_the_stream_limit_wait_their_turn),
        PAIR_TEST(a_connection_outlasts_thousands_of_replies_that_cross_their_cancels),
        PAIR_TEST(headers_have_a_size_limit),
        PAIR_TEST(calls_wait_while_earlier_replies_are_unread),
        PAIR_TEST(calls_wait_while_large_replies_are_being_built),
        PAIR_TEST(a_stream_goes_on_while_large_replies_are_being_built),
        PAIR_TEST(a_connection_may_hold_only_so_much),
        PAIR_TEST(a_full_server_closes_the_connection_that_holds_most),
        PAIR_TEST(only_a_connection_that_has_long_been_idle_is_shed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
