#include "base/error.h"
#include "base/text.h"
#include "tests/unit/test.h"

TEST(only_well_formed_utf8_is_valid) {
    const char *good[] = {"",
                          "a",
                          "\xC2\x80",
                          "\xE0\xA0\x80",
                          "\xED\x9F\xBF",
                          "\xEE\x80\x80",
                          "\xF0\x90\x80\x80",
                          "\xF4\x8F\xBF\xBF"};
    const char *bad[] = {"\x80",         "\xC1\xBF",         "\xE0\x9F\xBF",
                         "\xED\xA0\x80", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80",
                         "\xE2\x82",     "\xE2\x82z"};
    for (size_t i = 0; i < TOPO_COUNT(good); i++)
        assert_true(topo_utf8_valid(good[i], strlen(good[i])));
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_false(topo_utf8_valid(bad[i], strlen(bad[i])));
}

TEST(a_long_error_is_cut_between_characters) {
    topo_buf text = {0};
    for (int i = 0; i < 2000; i++)
        topo_buf_puts(&text, "€");
    topo_error error;
    topo_error_set(&error, TOPO_NOT_FOUND, "%s", text.data);
    topo_error_prefix(&error, "job");
    assert_int_equal(strlen(error.message), 5 + (TOPO_ERROR_MAX - 5) / 3 * 3);
    assert_string_equal(topo_code_name(error.code), "NOT_FOUND");
    topo_buf_fini(&text);
}

TEST(numbers_are_digits_that_fit) {
    uint64_t value;
    assert_true(topo_parse_u64("18446744073709551615", 20, &value));
    assert_int_equal(value, UINT64_MAX);
    assert_true(topo_parse_u64("08", 2, &value));
    assert_int_equal(value, 8);
    const char *bad[] = {"", "-1", "+1", " 1", "0x1", "18446744073709551616"};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_false(topo_parse_u64(bad[i], strlen(bad[i]), &value));
}

TEST(durations_have_units_and_round_up) {
    const struct {
        const char *text;
        uint64_t ms;
    } good[] = {{"30", 30000}, {"1.5m", 90000}, {"250ms", 250}, {"2h", 7200000}, {"0.0001s", 1}};
    const char *bad[] = {"", "s", "1.s", "-1s", "1 s", "1d", "1e3", "9999999999s"};
    uint64_t ms;
    for (size_t i = 0; i < TOPO_COUNT(good); i++) {
        assert_true(topo_parse_duration(good[i].text, &ms));
        assert_int_equal(ms, good[i].ms);
    }
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_false(topo_parse_duration(bad[i], &ms));
}

TEST(escaped_text_has_no_control_characters) {
    const char *text = "é\"\n\x1B[m\xC2\x9B\xFF";
    topo_buf out = {0};
    topo_append_printable(&out, text);
    assert_string_equal(out.data, "é\"\\n\\x1b[m\\xc2\\x9b\\xff");
    topo_buf_truncate(&out, 0);
    topo_append_json_string(&out, text);
    assert_string_equal(out.data, "\"é\\\"\\u000a\\u001b[m\\u009b\\ufffd\"");
    topo_buf_fini(&out);
}

TEST(edit_distance_ignores_case) {
    assert_int_equal(topo_edit_distance("Kitten", "sitting"), 3);
    assert_int_equal(topo_edit_distance("TP", "tp"), 0);
    assert_int_equal(topo_edit_distance("", "abc"), 3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_well_formed_utf8_is_valid),
        cmocka_unit_test(a_long_error_is_cut_between_characters),
        cmocka_unit_test(numbers_are_digits_that_fit),
        cmocka_unit_test(durations_have_units_and_round_up),
        cmocka_unit_test(escaped_text_has_no_control_characters),
        cmocka_unit_test(edit_distance_ignores_case),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
