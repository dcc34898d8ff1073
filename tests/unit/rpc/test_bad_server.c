/* The client, given frames that topod would never send: a proxy's, or another protocol's. */
#include "tests/unit/rpc/fixture.h"

static void feed_frame(uint8_t type, uint8_t flags, uint8_t stream, const void *bytes,
                       size_t size) {
    uint8_t header[9] = {0, 0, (uint8_t)size, type, flags, 0, 0, 0, stream};
    rpc_session_feed(&ends.channel.session, header, sizeof header);
    rpc_session_feed(&ends.channel.session, bytes, size);
    pair_run(&ends);
}

/* `lines` has a name, a value, and so on, up to a NULL. */
static void feed_headers(uint8_t flags, const char *const *lines) {
    topo_buf block = {0};
    for (size_t i = 0; lines[i]; i++) {
        if (i % 2 == 0)
            topo_buf_putc(&block, 0);
        topo_buf_putc(&block, (char)strlen(lines[i]));
        topo_buf_puts(&block, lines[i]);
    }
    feed_frame(NGHTTP2_HEADERS, flags | NGHTTP2_FLAG_END_HEADERS, 1, block.data, block.size);
    topo_buf_fini(&block);
}

#define HEADERS(flags, ...) feed_headers(flags, (const char *const[]){__VA_ARGS__, NULL})
#define DATA(flags, bytes) feed_frame(NGHTTP2_DATA, flags, 1, bytes, sizeof(bytes) - 1)
#define GRPC_OK ":status", "200", "content-type", "application/grpc"
#define LAST NGHTTP2_FLAG_END_STREAM

static void start_call(void) {
    reopen_pair((rpc_limits){0}, 0);
    pair_call(&ends, SAMPLE_ECHO, NOTE(.hold = true), &result);
    ends.deaf = true;
}

TEST(an_http_status_becomes_the_code_that_grpc_gives_it) {
    static const struct {
        const char *status;
        topo_code code;
    } cases[] = {{"400", TOPO_INTERNAL},          {"401", TOPO_UNAUTHENTICATED},
                 {"403", TOPO_PERMISSION_DENIED}, {"404", TOPO_UNIMPLEMENTED},
                 {"503", TOPO_UNAVAILABLE},       {"200", TOPO_UNKNOWN}};
    for (size_t i = 0; i < TOPO_COUNT(cases); i++) {
        start_call();
        HEADERS(0, ":status", cases[i].status, "content-type", "text/html");
        assert_ended(result, cases[i].code, cases[i].status);
    }
}

TEST(a_reset_becomes_the_code_that_grpc_gives_it) {
    static const struct {
        uint8_t error;
        topo_code code;
    } cases[] = {{NGHTTP2_NO_ERROR, TOPO_INTERNAL},
                 {NGHTTP2_REFUSED_STREAM, TOPO_UNAVAILABLE},
                 {NGHTTP2_CANCEL, TOPO_CANCELLED},
                 {NGHTTP2_ENHANCE_YOUR_CALM, TOPO_RESOURCE_EXHAUSTED},
                 {NGHTTP2_INADEQUATE_SECURITY, TOPO_PERMISSION_DENIED}};
    for (size_t i = 0; i < TOPO_COUNT(cases); i++) {
        start_call();
        feed_frame(NGHTTP2_RST_STREAM, 0, 1, (uint8_t[]){0, 0, 0, cases[i].error}, 4);
        assert_ended(result, cases[i].code, "reset the call");
        assert_int_equal(result.status.unprocessed, cases[i].error == NGHTTP2_REFUSED_STREAM);
    }
}

TEST(a_reply_without_a_status_is_no_success) {
    start_call();
    HEADERS(0, ":status", "100");
    HEADERS(0, GRPC_OK);
    DATA(LAST, "\0\0\0\0\0");
    assert_ended(result, TOPO_INTERNAL, "without a status");
}

TEST(a_reply_that_is_cut_short_or_malformed_is_no_success) {
    start_call();
    HEADERS(0, GRPC_OK);
    DATA(0, "\0\0\0\0\2\x0A");
    HEADERS(LAST, "grpc-status", "0");
    assert_ended(result, TOPO_INTERNAL, "middle of a message");

    start_call();
    HEADERS(0, GRPC_OK);
    DATA(0, "\0\0\0\0\3\x0A\1\xFF");
    assert_ended(result, TOPO_INTERNAL, "text: the text is not UTF-8");
}

TEST(an_odd_status_is_unknown_and_its_message_is_made_text) {
    start_call();
    HEADERS(LAST, GRPC_OK, "grpc-status", "77", "grpc-message", "a%00b%FFc%zz%4");
    assert_ended(result, TOPO_UNKNOWN, "a\uFFFDb\uFFFDc%zz%4");
}

TEST(a_goaway_with_an_error_names_it) {
    start_call();
    feed_frame(NGHTTP2_GOAWAY, 0, 0, (uint8_t[]){0, 0, 0, 1, 0, 0, 0, NGHTTP2_ENHANCE_YOUR_CALM},
               8);
    rpc_channel_disconnect(&ends.channel);
    pair_run(&ends);
    assert_ended(result, TOPO_UNAVAILABLE, "ENHANCE_YOUR_CALM");
}

TEST(a_server_of_another_protocol_is_named_as_that) {
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\n\r\n";
    ends.deaf = true;
    pair_call(&ends, SAMPLE_ECHO, NOTE(), &result);
    rpc_session_feed(&ends.channel.session, reply, sizeof reply - 1);
    pair_run(&ends);
    assert_true(rpc_session_is_over(&ends.channel.session));
    rpc_channel_disconnect(&ends.channel);
    pair_run(&ends);
    assert_ended(result, TOPO_UNAVAILABLE, "cannot connect to pair:1: it does not speak HTTP/2");
    assert_true(result.status.unprocessed);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PAIR_TEST(an_http_status_becomes_the_code_that_grpc_gives_it),
        PAIR_TEST(a_reset_becomes_the_code_that_grpc_gives_it),
        PAIR_TEST(a_reply_without_a_status_is_no_success),
        PAIR_TEST(a_reply_that_is_cut_short_or_malformed_is_no_success),
        PAIR_TEST(an_odd_status_is_unknown_and_its_message_is_made_text),
        PAIR_TEST(a_goaway_with_an_error_names_it),
        PAIR_TEST(a_server_of_another_protocol_is_named_as_that),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
