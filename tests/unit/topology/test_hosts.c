/* Host lists and host names. The expansions are those of Slurm 22.05's scontrol, but for the ones
 * with text after the last bracket, which it refuses. */
#include "tests/unit/topology/specs.h"
#include "topology/hostlist.h"
#include "topology/hostname.h"

static const char *expanded(const char *text) {
    static topo_error error;
    topo_hostlist list;
    if (!topo_hostlist_parse(&list, text, &specs_arena, &error))
        return error.message;
    const char *all = "";
    for (uint32_t i = 0; i < list.count; i++) {
        char name[TOPO_MAX_HOST_NAME + 1];
        size_t length = topo_hostlist_name(&list, i, name);
        assert_int_equal(length, strlen(name));
        all = TEXT("%s%s%s", all, i ? " " : "", name);
    }
    return all;
}

TEST(a_host_list_expands_as_in_slurm) {
    static const char *const CASES[][2] = {
        {"gpu[08-10,12],login1", "gpu08 gpu09 gpu10 gpu12 login1"},
        {"n[098-101]", "n098 n099 n100 n101"},
        {"n[8-010]", "n8 n9 n10"},
        {"a, b c,,d\r\n", "a b c d"},
        {"[1-2]", "1 2"},
        {"a[1-2][3-4]", "a13 a14 a23 a24"},
        {"a[0-1]b[0-1]c[0-1]", "a0b0c0 a0b0c1 a1b0c0 a1b0c1 a0b1c0 a0b1c1 a1b1c0 a1b1c1"},
        {"10.0.0.[9-10],fe80::[1-2].x", "10.0.0.9 10.0.0.10 fe80::1.x fe80::2.x"},
    };
    for (size_t i = 0; i < TOPO_COUNT(CASES); i++)
        assert_string_equal(expanded(CASES[i][0]), CASES[i][1]);
}

TEST(a_bad_host_list_is_refused_with_its_cause) {
    const char *const cases[][2] = {
        {" ,", "is empty"},
        {"a,n[01", "at \"n[01\": a bracket is not closed"},
        {"n1]", "not opened"},
        {"n[]", "numbers and ranges"},
        {"n[1-]", "numbers and ranges"},
        {"n[1, 2]", "numbers and ranges"},
        {"n[1[2]]", "numbers and ranges"},
        {"n[3-1]", "backward"},
        {"n[99999999999999999999]", "too large"},
        {"n[0-18446744073709551615]", "1048576 names"},
        {"a[1-1024]b[1-1024],c", "1048576 names"},
        {"a[1-65536][1-65536][1-65536][1-65536]", "1048576 names"},
        {"gpu1/0", "no slash"},
        {TEXT("%0250d[9-1000]", 0), "253 bytes"},
    };
    for (size_t i = 0; i < TOPO_COUNT(cases); i++)
        assert_contains(expanded(cases[i][0]), cases[i][1]);
}

TEST(a_host_name_is_one_that_a_list_can_hold) {
    assert_true(topo_host_name_check("fe80::1", NULL));
    assert_true(topo_host_name_check(TEXT("%0253d", 0), NULL));
    const char *const bad[] = {"", "a b", "a,b", "a[1]", "a/b", "a\x7f", TEXT("%0254d", 0)};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_false(topo_host_name_check(bad[i], NULL));
}

TEST(names_and_numbers_compress_to_ranges) {
    const char *names[] = {"gpu08", "gpu09", "gpu10", "gpu12", "login", "n1.ib0", "n2.ib0", "x1"};
    topo_buf text = {0};
    topo_hostlist_compress(&text, names, TOPO_COUNT(names));
    topo_buf_putc(&text, ' ');
    topo_append_ranges(&text, (uint32_t[]){0, 1, 2, 5, 7, 8}, 6);
    assert_string_equal(text.data, "gpu[08-10,12],login,n[1-2].ib0,x1 0-2,5,7-8");
    topo_buf_fini(&text);
}

TEST(a_compressed_list_expands_to_the_same_names_in_the_same_order) {
    static const char *const PREFIXES[] = {"n", "n", "n", "r1n", "r2n", ""};
    static const char *const SUFFIXES[] = {"", "", "", ".ib0", ".ib1", "99999999999999999999"};
    for (uint64_t seed = 0; seed < 2000; seed++) {
        specs_reset(seed);
        const char *names[12], *all = "", *prefix = "n", *suffix = "";
        uint32_t count = 1 + below(12), number = 0;
        int width = 0;
        for (uint32_t i = 0; i < count; i++) {
            prefix = below(4) ? prefix : PREFIXES[below(6)];
            suffix = below(4) ? suffix : SUFFIXES[below(6)];
            width = below(4) ? width : (int)below(4);
            number = below(4) ? number + 1 : below(12);
            names[i] = TEXT("%s%0*u%s", prefix, width, number, suffix);
            all = TEXT("%s%s%s", all, i ? " " : "", names[i]);
        }
        topo_buf text = {0};
        topo_hostlist_compress(&text, names, count);
        assert_string_equal(expanded(text.data), all);
        topo_buf_fini(&text);
    }
}

TEST(names_sort_naturally) {
    static const char *const SORTED[] = {
        "10.0.0.9",
        "10.0.0.10",
        "node",
        "node007",
        "node7",
        "node07a",
        "NODE8",
        "node66",
        "node70",
        "node99999999999999999999998",
        "node99999999999999999999999",
        "nodea",
        "r2n10",
        "r10n2",
    };
    for (size_t a = 0; a < TOPO_COUNT(SORTED); a++) {
        for (size_t b = 0; b < TOPO_COUNT(SORTED); b++) {
            int order = topo_natural_compare(SORTED[a], SORTED[b]);
            assert_int_equal((order > 0) - (order < 0), (a > b) - (a < b));
        }
    }
    assert_int_equal(topo_natural_compare("GPU1", "gpu1"), 0);
}

TEST(a_short_name_matches_a_first_label_but_never_an_address) {
    assert_int_equal(topo_host_compare("GPU1.ib", "gpu1.IB"), TOPO_HOST_SAME);
    assert_int_equal(topo_host_compare("gpu1", "GPU1.ib.lan"), TOPO_HOST_SHORT);
    assert_int_equal(topo_host_compare("gpu1.ib", "gpu1"), TOPO_HOST_SHORT);
    static const char *const DIFFERENT[][2] = {
        {"gpu1.ib", "gpu1.ib.lan"}, {"gpu1", "gpu10.ib"},           {"gpu1.ib", "gpu1.eth"},
        {"10", "10.0.0.1"},         {"::ffff:1", "::ffff:1.2.3.4"}, {"", ".a"},
    };
    for (size_t i = 0; i < TOPO_COUNT(DIFFERENT); i++)
        assert_int_equal(topo_host_compare(DIFFERENT[i][0], DIFFERENT[i][1]), TOPO_HOST_DIFFERENT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_list_expands_as_in_slurm),
        cmocka_unit_test(a_bad_host_list_is_refused_with_its_cause),
        cmocka_unit_test(a_host_name_is_one_that_a_list_can_hold),
        cmocka_unit_test(names_and_numbers_compress_to_ranges),
        cmocka_unit_test(a_compressed_list_expands_to_the_same_names_in_the_same_order),
        cmocka_unit_test(names_sort_naturally),
        cmocka_unit_test(a_short_name_matches_a_first_label_but_never_an_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
