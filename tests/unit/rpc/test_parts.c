/* The small parts: addresses, header values, timers and memory. */
#include <stdio.h>

#include "rpc/address.h"
#include "rpc/metadata.h"
#include "rpc/slab.h"
#include "rpc/timers.h"
#include "tests/unit/test.h"

static topo_error error;

static const char *reformat(const char *text, int default_port) {
    static char joined[RPC_ADDRESS_SIZE];
    rpc_address address;
    return rpc_address_parse(text, strlen(text), default_port, &address, &error)
               ? rpc_address_format(address.host, address.port, joined)
               : error.message;
}

TEST(an_address_keeps_its_brackets) {
    assert_string_equal(reformat("[::1]:7433", -1), "[::1]:7433");
    assert_string_equal(reformat("[fe80::1%eth0]", 5), "[fe80::1%eth0]:5");
    assert_string_equal(reformat("node-1.example", 5), "node-1.example:5");
    assert_string_equal(reformat(":0", -1), "0.0.0.0:0");
}

TEST(a_bad_address_says_what_is_wrong) {
    char name[300] = {0};
    assert_contains(reformat("::1:7433", 1), "needs brackets");
    assert_contains(reformat("[::1:7433", 1), "[::1]:7433");
    assert_contains(reformat("[::1]7433", 1), "[::1]:7433");
    assert_contains(reformat("http://a:1", 1), "without a scheme");
    assert_contains(reformat("a", -1), "\"a\" is not an address: it has no port");
    assert_contains(reformat("a:65536", 1), "from 0 to 65535");
    assert_contains(reformat("a:", 1), "from 0 to 65535");
    assert_contains(reformat("a b:1", 1), "a character");
    assert_contains(reformat("", 1), "HOST:PORT");
    assert_contains(reformat(memset(name, 'a', 254), 1), "longer than 253");
}

TEST(loopback_is_known_in_every_form) {
    static const struct {
        const char *host, *shown;
        bool loopback;
    } cases[] = {{"127.9.0.1", "127.9.0.1:80", true},
                 {"::ffff:127.0.0.1", "127.0.0.1:80", true},
                 {"::1", "[::1]:80", true},
                 {"0.0.0.0", "0.0.0.0:80", false},
                 {"::", "[::]:80", false},
                 {"::ffff:10.0.0.1", "10.0.0.1:80", false}};
    rpc_endpoint endpoint;
    for (size_t i = 0; i < TOPO_COUNT(cases); i++) {
        rpc_address address = {.port = 80};
        char joined[RPC_ADDRESS_SIZE];
        snprintf(address.host, sizeof address.host, "%s", cases[i].host);
        assert_true(rpc_address_is_numeric(&address, &endpoint));
        assert_string_equal(rpc_endpoint_format(&endpoint, joined), cases[i].shown);
        assert_int_equal(rpc_endpoint_is_loopback(&endpoint), cases[i].loopback);
    }
    assert_false(rpc_address_is_numeric(&(rpc_address){"localhost", 80}, &endpoint));
}

static int64_t timeout_ns(const char *text) {
    uint64_t ns;
    return rpc_parse_timeout((nghttp2_vec){(uint8_t *)text, strlen(text)}, &ns) ? (int64_t)ns : -1;
}

TEST(a_timeout_has_eight_digits_at_most_and_saturates) {
    assert_int_equal(timeout_ns("0n"), 0);
    assert_int_equal(timeout_ns("15u"), 15000);
    assert_int_equal(timeout_ns("2M"), 120000000000);
    assert_int_equal(timeout_ns("99999999H"), RPC_MAX_TIMEOUT_NS);
    const char *bad[] = {"", "S", "1", "1s", "-1S", "1 S", "123456789n"};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_int_equal(timeout_ns(bad[i]), -1);
}

TEST(a_timeout_is_written_rounded_up) {
    char text[RPC_TIMEOUT_SIZE];
    rpc_format_timeout(99999999, text);
    assert_string_equal(text, "99999999m");
    rpc_format_timeout(100000001, text);
    assert_string_equal(text, "100001S");
    rpc_format_timeout(UINT64_MAX, text);
    assert_int_equal(timeout_ns(text), RPC_MAX_TIMEOUT_NS);
}

TEST(a_status_message_is_escaped_and_cut_between_characters) {
    topo_buf out = {0};
    rpc_encode_status_message(&out, "  a %é\xFF\t ");
    assert_string_equal(out.data, "a %25%C3%A9%EF%BF%BD%09");
    topo_buf text = {0};
    for (int i = 0; i < 1000; i++)
        topo_buf_puts(&text, "作 ");
    topo_buf_truncate(&out, 0);
    rpc_encode_status_message(&out, text.data);
    assert_in_range(out.size, RPC_STATUS_MESSAGE_MAX - 10, RPC_STATUS_MESSAGE_MAX);
    assert_string_equal(out.data + out.size - 9, "%E4%BD%9C");
    topo_buf_fini(&out);
    topo_buf_fini(&text);
}

static uint64_t last_due_ms;

static void check_order(rpc_timer *timer) {
    assert_true(timer->due_ms >= last_due_ms);
    last_due_ms = timer->due_ms;
    timer->due_ms = 0;
}

TEST(timers_fire_in_order_however_they_are_moved) {
    rpc_timer all[100] = {0};
    uint64_t due[100] = {0};
    rpc_timers timers = {0};
    uint64_t seed = 3;
    for (uint64_t now = 1; now < 20000; now++) {
        size_t i = test_random(&seed, TOPO_COUNT(all));
        all[i].fire = check_order;
        due[i] = test_random(&seed, 4) ? now + test_random(&seed, 200) : 0;
        if (due[i])
            rpc_timers_set(&timers, &all[i], due[i]);
        else
            rpc_timers_clear(&timers, &all[i]);
        rpc_timers_run(&timers, now);
        for (i = 0; i < TOPO_COUNT(all); i++) {
            assert_int_equal(all[i].slot != NULL, due[i] > now);
            assert_true(due[i] != now || all[i].due_ms == 0);
        }
    }
}

TEST(blocks_of_plots_and_of_the_pool_never_overlap) {
    static struct {
        rpc_plot *plot;
        unsigned char *blocks[4];
        size_t sizes[4];
    } users[200];
    rpc_pool pool = {0};
    rpc_slab slab;
    rpc_slab_init(&slab, &pool);
    uint64_t seed = 4;
    for (size_t step = 0; step < 4000; step++) {
        size_t who = step < 3800 ? test_random(&seed, 200) : step - 3800;
        size_t which = test_random(&seed, 4);
        if (!users[who].plot)
            users[who].plot = rpc_plot_new(&slab);
        nghttp2_mem memory = rpc_plot_allocator(users[who].plot);
        size_t size = 1 + test_random(&seed, test_random(&seed, 3) ? 4000 : 18000);
        size_t kept = TOPO_MIN(size, users[who].sizes[which]);
        unsigned char *block = memory.realloc(users[who].blocks[which], size, memory.mem_user_data);
        for (size_t at = 0; at < kept; at += 13)
            assert_int_equal(block[at], (unsigned char)(who * 4 + which));
        users[who].blocks[which] = memset(block, (int)(who * 4 + which), size);
        users[who].sizes[which] = size;
        if (step < 3800 && test_random(&seed, 8))
            continue;
        for (which = 0; which < 4; which++)
            memory.free(users[who].blocks[which], memory.mem_user_data);
        rpc_plot_free(users[who].plot);
        memset(&users[who], 0, sizeof users[who]);
    }
    assert_ptr_equal(slab.roomy.next, slab.roomy.prev);
    rpc_slab_fini(&slab);
    rpc_pool_fini(&pool);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_of_plots_and_of_the_pool_never_overlap),
        cmocka_unit_test(an_address_keeps_its_brackets),
        cmocka_unit_test(a_bad_address_says_what_is_wrong),
        cmocka_unit_test(loopback_is_known_in_every_form),
        cmocka_unit_test(a_timeout_has_eight_digits_at_most_and_saturates),
        cmocka_unit_test(a_timeout_is_written_rounded_up),
        cmocka_unit_test(a_status_message_is_escaped_and_cut_between_characters),
        cmocka_unit_test(timers_fire_in_order_however_they_are_moved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
