/* The guarded decode, and the encoder against protobuf-c's. */
#include <stdlib.h>

#include "onnx/onnx.pb-c.h"
#include "rpc/decode.h"
#include "tests/unit/random_message.h"
#include "tests/unit/rpc/sample.h"
#include "tests/unit/test.h"

#define EVERYTHING (&sample__everything__descriptor)

static topo_arena arena;
static topo_error error;

static void *decode(const ProtobufCMessageDescriptor *strict, const void *bytes, size_t size) {
    topo_arena_fini(&arena);
    return rpc_decode(EVERYTHING, strict, bytes, size, &arena, &error);
}

#define DECODE(strict, bytes) ((Sample__Everything *)decode(strict, bytes, sizeof(bytes) - 1))

#define assert_refused(strict, bytes, words)                                                       \
    do {                                                                                           \
        assert_null(DECODE(strict, bytes));                                                        \
        assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);                                       \
        assert_contains(error.message, words);                                                     \
    } while (0)

TEST(text_must_be_utf8_without_a_nul) {
    assert_string_equal(DECODE(NULL, "\x7A\2\xC3\xA9")->text, "é");
    assert_refused(NULL, "\x7A\1\xC3", "text: the text is not UTF-8");
    assert_refused(NULL, "\x7A\3a\0b", "text: the text has a NUL");
    assert_int_equal(DECODE(NULL, "\x82\1\3a\0\xFF")->blob.len, 3);
}

TEST(an_error_has_the_path_of_its_field) {
    assert_refused(NULL, "\xCA\1\0\x08\1\xCA\1\x0A\x8A\1\7\xBA\1\0\xBA\1\1\xFF",
                   "children[1].child.texts[1]: ");
}

TEST(a_singular_sub_message_may_come_only_once) {
    assert_refused(NULL, "\x8A\1\2\x08\1\x8A\1\0", "child: it is sent more than once");
    assert_int_equal(DECODE(NULL, "\x08\1\x08\2")->i32, 2);
    assert_null(DECODE(NULL, "")->child);
}

TEST(malformed_bytes_are_refused) {
    assert_refused(NULL, "\0", "malformed tag");
    assert_refused(NULL, "\xF8\xFF\xFF\xFF\x1F\0", "malformed tag");
    assert_refused(NULL, "\x08\x80", "malformed number");
    assert_refused(NULL, "\x48\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\2", "malformed number");
    assert_refused(NULL, "\x7A\xFF", "malformed length");
    assert_refused(NULL, "\x7A\xFF\xFF\xFF\xFF\x0F", "middle of a field");
    assert_refused(NULL, "\x1D\0\0", "middle of a field");
    assert_refused(NULL, "\x0B", "group");
    assert_refused(NULL, "\x6A\1\1", "flag: it has wire type 2, not 0");
    assert_refused(NULL, "\x9A\1\1\x80", "u32s: the list has a malformed number");
    assert_refused(NULL, "\xAA\1\3abc", "singles: the list ends");
    assert_refused(NULL, "\x88\x80\x80\x80\x80\0\1", "not a valid sample.Everything");
}

TEST(a_number_is_never_cut_to_fit) {
    assert_refused(NULL, "\x38\x81\x80\x80\x80\x10", "u32: 4294967297 does not fit");
    assert_refused(NULL, "\x9A\1\5\x81\x80\x80\x80\x10", "u32s: 4294967297");
    assert_refused(NULL, "\x70\x81\x80\x80\x80\x10", "colour: ");
    assert_int_equal(DECODE(NULL, "\x08\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF\1")->i32, -1);
    assert_int_equal(DECODE(NULL, "\x70\x63")->colour, 99);
}

TEST(a_list_of_numbers_may_be_packed_or_not) {
    assert_int_equal(DECODE(NULL, "\x98\1\7\x9A\1\2\1\2")->n_u32s, 3);
    assert_int_equal(DECODE(NULL, "\xA2\1\2\1\2")->n_u64s, 2);
}

TEST(unknown_fields_are_refused_only_within_the_strict_type) {
    const ProtobufCMessageDescriptor *note = &sample__note__descriptor;
    assert_non_null(DECODE(note, "\xF8\7\1\xC2\xBB\1\0"));
    assert_non_null(DECODE(NULL, "\xC2\xBB\1\3\xF8\7\1"));
    assert_refused(note, "\xC2\xBB\1\3\xF8\7\1", "note: unknown field 127 in sample.Note");
    assert_refused(EVERYTHING, "\xC2\xBB\1\3\xF8\7\1", "unknown field 127");
}

TEST(nesting_has_a_limit) {
    Sample__Everything chain[RPC_DECODE_MAX_DEPTH + 1];
    for (size_t i = 0; i < TOPO_COUNT(chain); i++) {
        sample__everything__init(&chain[i]);
        chain[i].child = i ? &chain[i - 1] : NULL;
        topo_buf bytes = {0};
        assert_true(rpc_encode(&chain[i].base, &bytes));
        assert_int_equal(decode(NULL, bytes.data, bytes.size) != NULL, i < RPC_DECODE_MAX_DEPTH);
        topo_buf_fini(&bytes);
    }
    assert_contains(error.message, "nest more than 32 deep");
}

TEST(memory_is_bounded_by_the_size_of_the_input) {
    topo_buf bytes = {0};
    for (int i = 0; i < 100000; i++)
        topo_buf_append(&bytes, "\xCA\1\0", 3);
    assert_null(decode(NULL, bytes.data, bytes.size));
    assert_int_equal(error.code, TOPO_RESOURCE_EXHAUSTED);
    assert_contains(error.message, "so many parts");
    assert_true(arena.used < 40 * bytes.size);

    topo_arena small = {.limit = 8};
    assert_null(rpc_decode(EVERYTHING, NULL, NULL, 0, &small, &error));
    assert_string_equal(error.message, "out of memory");
    topo_buf_fini(&bytes);
}

static void assert_encodes_as_protobuf_c(const ProtobufCMessage *message) {
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *expected = topo_arena_alloc(&arena, size);
    protobuf_c_message_pack(message, expected);
    topo_buf bytes = {0};
    topo_buf_puts(&bytes, "kept");
    assert_true(rpc_encode(message, &bytes));
    assert_int_equal(bytes.size, 4 + size);
    assert_memory_equal(bytes.data, "kept", 4);
    assert_memory_equal(bytes.data + 4, expected, size);
    assert_non_null(rpc_decode(message->descriptor, NULL, expected, size, &arena, &error));
    topo_buf_fini(&bytes);
}

TEST(the_encoder_gives_the_bytes_of_protobuf_c) {
    uint64_t seed = 1;
    for (int i = 0; i < 1000; i++) {
        topo_arena_fini(&arena);
        assert_encodes_as_protobuf_c(
            random_message(i % 2 ? EVERYTHING : &onnx__model_proto__descriptor, &arena, &seed, 0));
    }
    assert_encodes_as_protobuf_c(&DECODE(NULL, "\x08\1\xF8\7\1\xFA\7\2ab")->base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_must_be_utf8_without_a_nul),
        cmocka_unit_test(an_error_has_the_path_of_its_field),
        cmocka_unit_test(a_singular_sub_message_may_come_only_once),
        cmocka_unit_test(malformed_bytes_are_refused),
        cmocka_unit_test(a_number_is_never_cut_to_fit),
        cmocka_unit_test(a_list_of_numbers_may_be_packed_or_not),
        cmocka_unit_test(unknown_fields_are_refused_only_within_the_strict_type),
        cmocka_unit_test(nesting_has_a_limit),
        cmocka_unit_test(memory_is_bounded_by_the_size_of_the_input),
        cmocka_unit_test(the_encoder_gives_the_bytes_of_protobuf_c),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    topo_arena_fini(&arena);
    return failed;
}
