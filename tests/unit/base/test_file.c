#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/test.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void assert_cleans_to(const char *bytes, size_t size, bool ok, const char *expected) {
    topo_buf text = {0};
    topo_error error;
    topo_buf_append(&text, bytes, size);
    assert_int_equal(topo_clean_text(&text, &error), ok);
    if (ok)
        assert_string_equal(text.data, expected);
    else
        assert_contains(error.message, expected);
    topo_buf_fini(&text);
}

TEST(every_way_to_save_a_text_reads_the_same) {
    assert_cleans_to(BYTES("é\nz\n"), true, "é\nz\n");
    assert_cleans_to(BYTES(""), true, "");
    assert_cleans_to(BYTES("\xEF\xBB\xBFé\r\nz\r"), true, "é\nz\n");
    assert_cleans_to(BYTES("\xFF\xFE\xE9\0\r\0\n\0z\0\n\0"), true, "é\nz\n");
    assert_cleans_to(BYTES("\xFE\xFF\0\xE9\0\n\0z\0\n"), true, "é\nz\n");
}

TEST(other_encodings_are_refused_with_the_place) {
    assert_cleans_to(BYTES("a\r\ncaf\xE9\n"), false, "line 2: byte 0xe9");
    assert_cleans_to(BYTES("a\n\ncaf\xC3"), false, "line 3: byte 0xc3");
    assert_cleans_to(BYTES("\xED\xA0\x80"), false, "line 1: byte 0xed");
    assert_cleans_to(BYTES("a\0b\0"), false, "line 1: byte 0x00");
    assert_cleans_to(BYTES("\xFF\xFEz\0z"), false, "line 1: byte 0x7a is not UTF-16");
}

TEST(a_new_file_appears_only_when_committed) {
    char folder[] = "/tmp/topod-test-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/out", folder);
    topo_new_file file;
    topo_error error;
    topo_buf text = {0};
    assert_true(topo_new_file_open(&file, path, 0600, &error));
    assert_true(topo_new_file_write(&file, BYTES("first"), &error));
    assert_false(topo_read_text(path, 100, &text, &error));
    assert_int_equal(error.code, TOPO_NOT_FOUND);
    assert_true(topo_new_file_commit(&file, &error));

    assert_true(topo_new_file_open(&file, path, 0600, &error));
    assert_true(topo_new_file_write(&file, BYTES("second"), &error));
    topo_new_file_abandon(&file);
    assert_false(topo_read_text(path, 4, &text, &error));
    assert_contains(error.message, "limit of 4 bytes");
    assert_true(topo_read_text(path, 5, &text, &error));
    assert_string_equal(text.data, "first");
    topo_buf_fini(&text);

    assert_false(topo_new_file_open(&file, folder, 0600, &error));
    assert_int_equal(unlink(path), 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_way_to_save_a_text_reads_the_same),
        cmocka_unit_test(other_encodings_are_refused_with_the_place),
        cmocka_unit_test(a_new_file_appears_only_when_committed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
