#include "client/lib/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/unit/test.h"

static client_settings settings;

static int reset(void **state) {
    (void)state;
    client_settings_fini(&settings);
    return clearenv();
}

static void accept_options(client_options options) {
    topo_error error;
    client_settings_fini(&settings);
    if (!client_settings_init(&settings, &options, &error))
        fail_msg("%s", error.message);
}

static const char *refusal(client_options options) {
    static topo_error error;
    client_settings unused;
    assert_false(client_settings_init(&unused, &options, &error));
    assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);
    return error.message;
}

/* A path that reads as these bytes. */
static const char *file_of(const char *bytes, size_t size) {
    static char path[32];
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], bytes, size), size);
    close(ends[1]);
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    return path;
}
#define FILE_OF(literal) file_of(literal, sizeof(literal) - 1)

TEST(the_default_is_plaintext_on_loopback) {
    setenv("TOPOD_SERVER", "", 1);
    accept_options((client_options){0});
    assert_string_equal(settings.targets[0].host, "127.0.0.1");
    assert_int_equal(settings.targets[0].port, 7433);
    assert_int_equal(settings.timeout_ms, 30000);
    assert_false(settings.tls);
    assert_null(settings.authorization);
}

TEST(a_list_may_have_spaces_ipv6_and_no_ports) {
    accept_options((client_options){.server = " a:1, [::1]:2 ,b,\r\n"});
    assert_int_equal(settings.target_count, 3);
    assert_string_equal(settings.targets[1].host, "::1");
    assert_int_equal(settings.targets[1].port, 2);
    assert_string_equal(settings.targets[2].host, "b");
    assert_int_equal(settings.targets[2].port, 7433);
}

TEST(one_tls_entry_keeps_the_token_from_all_plaintext) {
    accept_options((client_options){.server = "a,tls://b:1"});
    assert_true(settings.tls);
    assert_string_equal(settings.targets[1].host, "b");
}

TEST(a_bad_server_is_quoted) {
    assert_contains(refusal((client_options){.server = "a,http://b:1"}), "\"http://b:1\"");
    assert_contains(refusal((client_options){.server = "a:99999"}), "a:99999");
    assert_contains(refusal((client_options){.server = "a:0"}), "not 0");
    assert_contains(refusal((client_options){.server = " , "}), "no address");
}

TEST(options_come_before_the_environment) {
    setenv("TOPOD_SERVER", "outer:1", 1);
    setenv("TOPOD_TOKEN", "outer", 1);
    setenv("TOPOD_TIMEOUT", "1.5m", 1);
    accept_options((client_options){0});
    assert_string_equal(settings.server, "outer:1");
    assert_string_equal(settings.authorization, "Bearer outer");
    assert_int_equal(settings.timeout_ms, 90000);

    accept_options((client_options){.server = "a", .token_file = FILE_OF("in"), .timeout_ms = 5});
    assert_string_equal(settings.server, "a");
    assert_string_equal(settings.authorization, "Bearer in");
    assert_int_equal(settings.timeout_ms, 5);
}

TEST(a_token_file_is_read_however_it_was_saved) {
    const char *const wanted = "Bearer ab";
    accept_options((client_options){.token_file = FILE_OF("\xEF\xBB\xBF"
                                                          "ab\r\n\r\n")});
    assert_string_equal(settings.authorization, wanted);
    accept_options((client_options){.token_file = FILE_OF("\xFF\xFE"
                                                          "a\0b\0\r\0\n\0")});
    assert_string_equal(settings.authorization, wanted);
    accept_options((client_options){.token_file = FILE_OF("\tab ")});
    assert_string_equal(settings.authorization, wanted);
}

TEST(a_bad_token_is_refused_but_never_shown) {
    assert_contains(refusal((client_options){.token_file = FILE_OF("")}), "empty");
    assert_contains(refusal((client_options){.token_file = FILE_OF("a\nb")}), "several lines");
    const char *message = refusal((client_options){.token = "secret word"});
    assert_contains(message, "character 7");
    assert_null(strstr(message, "secret"));
}

TEST(a_certificate_needs_its_key) {
    assert_contains(refusal((client_options){.cert_file = "c"}), "only the certificate");
    assert_contains(refusal((client_options){.key_file = "k"}), "only the key");
}

TEST(a_bad_time_out_names_its_variable) {
    setenv("TOPOD_TIMEOUT", "soon", 1);
    assert_contains(refusal((client_options){0}), "TOPOD_TIMEOUT is \"soon\"");
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, reset, reset)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(the_default_is_plaintext_on_loopback),
        CASE(a_list_may_have_spaces_ipv6_and_no_ports),
        CASE(one_tls_entry_keeps_the_token_from_all_plaintext),
        CASE(a_bad_server_is_quoted),
        CASE(options_come_before_the_environment),
        CASE(a_token_file_is_read_however_it_was_saved),
        CASE(a_bad_token_is_refused_but_never_shown),
        CASE(a_certificate_needs_its_key),
        CASE(a_bad_time_out_names_its_variable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
