/* Calls of every shape between the two I/O-free ends. */
#include "tests/unit/rpc/fixture.h"

static uint8_t payload[3 << 20];

TEST(a_unary_call_gets_its_reply) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.text = "héllo"), &result);
    assert_ended(result, TOPO_OK, "");
    assert_true(result.status.from_server);
    assert_string_equal(result.text, "héllo");
    assert_int_equal(ends.server.done, 1);
    assert_int_equal(ends.connection.session.held, 0);
}

TEST(an_empty_message_is_a_message) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.replies, 1);
}

TEST(bytes_may_arrive_one_at_a_time) {
    ends.piece = 1;
    pair_call(&ends, SAMPLE_COUNT, NOTE(.count = 20, .size = 300), &result);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.replies, 20);
}

TEST(a_message_may_be_larger_than_any_window) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.blob = {sizeof payload, payload}), &result);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.blob_size, sizeof payload);
}

TEST(a_raw_request_is_handed_over_undecoded_and_limited) {
    pair_call(&ends, SAMPLE_RAW, NOTE(.text = "raw"), &result);
    assert_string_equal(result.text, "raw");
    pair_call(&ends, SAMPLE_RAW, NOTE(.blob = {SAMPLE_RAW_LIMIT - 3, payload}), &result);
    assert_ended(result, TOPO_OK, "");
    pair_call(&ends, SAMPLE_RAW, NOTE(.blob = {SAMPLE_RAW_LIMIT - 2, payload}), &result);
    assert_ended(result, TOPO_RESOURCE_EXHAUSTED, "1001 bytes is over the limit of 1000");
}

TEST(a_buffer_holds_the_last_message_packed_and_is_empty_before) {
    rpc_buffer buffer = {0};
    topo_arena arena = {0};
    const ProtobufCMessage *notes[] = {NULL, NOTE(.text = "the first"), NOTE(.text = "next")};
    const char *texts[] = {"", "the first", "next"};
    for (size_t i = 0; i < TOPO_COUNT(notes); i++) {
        assert_true(!notes[i] || rpc_buffer_pack(&buffer, notes[i]));
        const Sample__Note *note =
            rpc_buffer_unpack(&buffer, &sample__note__descriptor, NULL, &arena, NULL);
        assert_string_equal(note->text, texts[i]);
        assert_int_equal(rpc_buffer_size(&buffer), sample__note__get_packed_size(note));
    }
    rpc_buffer_fini(&buffer);
    topo_arena_fini(&arena);
}

TEST(raw_messages_of_a_stream_keep_their_bounds) {
    pair_call(&ends, SAMPLE_RAW_CHAT, NULL, &result);
    for (uint32_t i = 1; i <= 3; i++)
        rpc_request_send(result.request, NOTE(.count = i));
    rpc_request_half_close(result.request);
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.replies, 3);
    assert_int_equal(result.count, 3);
}

TEST(a_reply_that_stock_clients_would_refuse_is_not_sent) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.size = RPC_MAX_MESSAGE), &result);
    assert_ended(result, TOPO_RESOURCE_EXHAUSTED, "cannot reply");
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(.size = 100), &result);
    options.max_reply = 50;
    pair_start(&ends, &options);
    assert_ended(result, TOPO_RESOURCE_EXHAUSTED, "limit of 50");
    assert_false(result.status.from_server);
}

TEST(a_status_keeps_its_text) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.code = TOPO_NOT_FOUND, .text = " no 100% 作业\n "),
              &result);
    assert_ended(result, TOPO_NOT_FOUND, "");
    assert_string_equal(result.message, "no 100% 作业\n");
    assert_false(result.status.unprocessed);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.code = 99), &result);
    assert_ended(result, TOPO_UNKNOWN, "");
}

TEST(an_unknown_method_is_unimplemented_and_still_counted) {
    rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(), &result);
    options.path = "/sample/Nothing";
    pair_start(&ends, &options);
    assert_ended(result, TOPO_UNIMPLEMENTED, "/sample/Nothing");
    assert_int_equal(ends.server.begun, 0);
    assert_int_equal(ends.server.done, 1);
}

TEST(a_call_can_be_refused_before_its_request_is_read) {
    rpc_request_options options =
        sample_options(SAMPLE_ECHO, NOTE(.blob = {sizeof payload, payload}), &result);
    options.headers = (rpc_header[]){{"authorization", "Bearer bad"}};
    options.header_count = 1;
    pair_start(&ends, &options);
    assert_ended(result, TOPO_UNAUTHENTICATED, "who?");
    assert_int_equal(ends.server.messages, 0);
    assert_true(topo_list_empty(&ends.connection.session.streams));
}

TEST(a_header_that_could_not_travel_is_refused_without_its_value) {
    const rpc_header bad[] = {
        {"a", "secret\r\nb: c"}, {"a", "secret "}, {"A", "x"}, {":path", "x"}};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++) {
        rpc_request_options options = sample_options(SAMPLE_ECHO, NOTE(), &result);
        options.headers = &bad[i];
        options.header_count = 1;
        topo_error error;
        assert_null(rpc_channel_start(&ends.channel, &options, &error));
        assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);
        assert_null(strstr(error.message, "secret"));
    }
}

TEST(a_unary_method_takes_exactly_one_request) {
    for (int count = 0; count <= 2; count += 2) {
        pair_call(&ends, SAMPLE_ECHO, NULL, &result);
        for (int i = 0; i < count; i++)
            assert_true(rpc_request_send(result.request, NOTE()));
        rpc_request_half_close(result.request);
        assert_false(rpc_request_send(result.request, NOTE()));
        pair_run(&ends);
        assert_ended(result, TOPO_UNIMPLEMENTED, "exactly one request");
    }
    assert_int_equal(ends.server.messages, 0);
}

TEST(a_unary_client_takes_exactly_one_reply) {
    for (uint32_t count = 0; count <= 2; count += 2) {
        rpc_request_options options = sample_options(SAMPLE_COUNT, NOTE(.count = count), &result);
        options.reply_stream = false;
        pair_start(&ends, &options);
        assert_ended(result, TOPO_INTERNAL, "bad reply from pair:1");
    }
}

TEST(a_client_streams) {
    pair_call(&ends, SAMPLE_SUM, NULL, &result);
    for (int i = 0; i < 1000; i++)
        rpc_request_send(result.request, NOTE(.blob = {1000, payload}));
    rpc_request_half_close(result.request);
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.count, 1000);
}

TEST(both_ends_stream_until_the_server_fails_the_call) {
    pair_call(&ends, SAMPLE_CHAT, NULL, &result);
    for (uint32_t i = 1; i <= 3; i++) {
        rpc_request_send(result.request, NOTE(.count = i));
        pair_run(&ends);
        assert_int_equal(result.count, i);
    }
    rpc_request_send(result.request, NOTE(.code = TOPO_ABORTED, .text = "enough"));
    pair_run(&ends);
    assert_ended(result, TOPO_ABORTED, "enough");
}

TEST(a_server_may_succeed_before_its_client_has_finished) {
    pair_call(&ends, SAMPLE_CHAT, NULL, &result);
    rpc_request_send(result.request, NOTE(.hold = true));
    pair_run(&ends);
    ends.mute = true;
    rpc_call_reply(ends.server.held, NOTE());
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_true(topo_list_empty(&ends.connection.session.streams));
}

TEST(a_paused_client_stops_its_own_stream_and_no_other) {
    rpc_request_options options =
        sample_options(SAMPLE_COUNT, NOTE(.count = 500, .size = 10000), &result);
    result.request = rpc_channel_start(&ends.channel, &options, NULL);
    rpc_request_pause(result.request);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_ended(other, TOPO_OK, "");
    assert_int_equal(result.replies, 0);
    assert_in_range(ends.server.sent, 2, 120);
    rpc_request_resume(result.request);
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_int_equal(result.replies, 500);
    assert_int_equal(result.count, 500);
}

TEST(a_paused_server_stops_its_client) {
    pair_call(&ends, SAMPLE_SUM, NULL, &result);
    rpc_request_send(result.request, NOTE(.hold = true));
    pair_run(&ends);
    rpc_call_pause(ends.server.held);
    uint32_t count = 0;
    for (; rpc_request_has_room(result.request) && count < 1000; count++) {
        rpc_request_send(result.request, NOTE(.blob = {1000, payload}));
        pair_run(&ends);
    }
    assert_in_range(count, 30, 70);
    assert_int_equal(ends.server.messages, 1);
    rpc_call_resume(ends.server.held);
    pair_run(&ends);
    assert_int_equal(result.writable, 1);
    assert_int_equal(ends.server.messages, 1 + count);
}

TEST(a_cancel_reaches_the_server) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_request_cancel(result.request);
    assert_int_equal(result.done, 0);
    pair_run(&ends);
    assert_ended(result, TOPO_CANCELLED, "cancelled");
    assert_int_equal(ends.server.last_code, TOPO_CANCELLED);
}

TEST(a_client_may_cancel_more_calls_than_nghttp2_allows_by_default) {
    for (int i = 0; i < 3000; i++) {
        pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
        rpc_request_cancel(result.request);
        pair_run(&ends);
    }
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &result);
    assert_ended(result, TOPO_OK, "");
    assert_null(nghttp2_session_find_stream(ends.connection.session.h2, 1));
}

static void finish_visited(rpc_call *call, void *count) {
    ++*(int *)count;
    rpc_call_finish(call, TOPO_UNAVAILABLE, "going");
}

TEST(an_id_finds_its_call_only_while_that_is_open) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_call *call = ends.server.held;
    rpc_call_id id = rpc_call_get_id(call);
    assert_ptr_equal(rpc_service_find_call(&ends.service, id), call);
    assert_string_equal(rpc_call_peer(call)->address, "unknown");
    assert_true(rpc_call_send_encoded(call, "\n\4late", 6));
    rpc_call_finish(call, TOPO_OK, NULL);
    assert_false(rpc_call_is_open(call));
    assert_false(rpc_call_send(call, NOTE()));
    assert_null(rpc_service_find_call(&ends.service, id));
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &other);
    assert_string_equal(result.text, "late");
    assert_null(rpc_service_find_call(&ends.service, id));
    assert_null(rpc_service_find_call(&ends.service, UINT64_MAX));

    int visited = 0;
    rpc_service_each_call(&ends.service, finish_visited, &visited);
    pair_run(&ends);
    assert_int_equal(visited, 1);
    assert_ended(other, TOPO_UNAVAILABLE, "going");
}

TEST(a_lost_connection_ends_its_calls_at_both_ends) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_session_abort(&ends.connection.session, TOPO_UNAVAILABLE, "cut", NULL);
    assert_false(rpc_call_send(ends.server.held, NOTE()));
    rpc_channel_disconnect(&ends.channel);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_int_equal(ends.server.last_code, TOPO_UNAVAILABLE);
    assert_ended(result, TOPO_UNAVAILABLE, "lost the connection to pair:1");
    assert_false(result.status.unprocessed);
    assert_ended(other, TOPO_UNAVAILABLE, "lost the connection");
    assert_true(other.status.unprocessed);
}

TEST(a_drain_serves_the_call_that_crosses_its_first_goaway) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    rpc_connection_drain(&ends.connection);
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_ended(other, TOPO_OK, "");
    assert_int_equal(ends.connection.state, RPC_CONNECTION_CLOSING);

    pair_call(&ends, SAMPLE_ECHO, NOTE(), &other);
    assert_ended(other, TOPO_UNAVAILABLE, "shutting down");
    assert_true(other.status.unprocessed);

    assert_false(rpc_session_is_over(&ends.connection.session));
    rpc_call_reply(ends.server.held, NOTE());
    pair_run(&ends);
    assert_ended(result, TOPO_OK, "");
    assert_true(rpc_session_is_over(&ends.connection.session));
}

TEST(a_call_past_the_last_goaway_is_safe_to_retry) {
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &other);
    ends.deaf = ends.mute = true;
    rpc_connection_drain(&ends.connection);
    pair_wait(&ends, 1000);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    topo_buf lost = {0};
    rpc_session_pull(&ends.channel.session, &lost);
    topo_buf_fini(&lost);
    ends.deaf = false;
    pair_run(&ends);
    assert_ended(result, TOPO_UNAVAILABLE, "REFUSED_STREAM");
    assert_true(result.status.unprocessed);
    assert_int_equal(other.done, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PAIR_TEST(a_unary_call_gets_its_reply),
        PAIR_TEST(an_empty_message_is_a_message),
        PAIR_TEST(bytes_may_arrive_one_at_a_time),
        PAIR_TEST(a_message_may_be_larger_than_any_window),
        PAIR_TEST(a_raw_request_is_handed_over_undecoded_and_limited),
        cmocka_unit_test(a_buffer_holds_the_last_message_packed_and_is_empty_before),
        PAIR_TEST(raw_messages_of_a_stream_keep_their_bounds),
        PAIR_TEST(a_reply_that_stock_clients_would_refuse_is_not_sent),
        PAIR_TEST(a_status_keeps_its_text),
        PAIR_TEST(an_unknown_method_is_unimplemented_and_still_counted),
        PAIR_TEST(a_call_can_be_refused_before_its_request_is_read),
        PAIR_TEST(a_header_that_could_not_travel_is_refused_without_its_value),
        PAIR_TEST(a_unary_method_takes_exactly_one_request),
        PAIR_TEST(a_unary_client_takes_exactly_one_reply),
        PAIR_TEST(a_client_streams),
        PAIR_TEST(both_ends_stream_until_the_server_fails_the_call),
        PAIR_TEST(a_server_may_succeed_before_its_client_has_finished),
        PAIR_TEST(a_paused_client_stops_its_own_stream_and_no_other),
        PAIR_TEST(a_paused_server_stops_its_client),
        PAIR_TEST(a_cancel_reaches_the_server),
        PAIR_TEST(a_client_may_cancel_more_calls_than_nghttp2_allows_by_default),
        PAIR_TEST(an_id_finds_its_call_only_while_that_is_open),
        PAIR_TEST(a_lost_connection_ends_its_calls_at_both_ends),
        PAIR_TEST(a_drain_serves_the_call_that_crosses_its_first_goaway),
        PAIR_TEST(a_call_past_the_last_goaway_is_safe_to_retry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
