#include <stdio.h>

#include "client/cli/codec/decode.h"
#include "client/cli/codec/show.h"
#include "tests/unit/test.h"
#include "topod/v1/job.pb-c.h"

/* The spec on one line, or the refusal. Good until the next call. */
static const char *read_as(const char *text, bool only_json) {
    static topo_error result;
    topo_arena arena = {0};
    const ProtobufCMessage *spec =
        cli_decode(&topod__v1__job_spec__descriptor, text, only_json, &arena, &result);
    if (spec) {
        topo_buf shown = {0};
        cli_append_message(&shown, spec);
        topo_error_set(&result, TOPO_OK, "%s", topo_buf_text(&shown));
        topo_buf_fini(&shown);
    }
    topo_arena_fini(&arena);
    return result.message;
}

#define assert_yaml(text, expected) assert_string_equal(read_as(text, false), expected)
#define assert_json(text, expected) assert_string_equal(read_as(text, true), expected)
#define assert_refused(text, part) assert_contains(read_as(text, false), part)

TEST(a_field_takes_either_spelling) {
    assert_yaml("parallelism: {tensorParallelSize: 2, data_parallel_size: 3}",
                "{parallelism: {tensor_parallel_size: 2, data_parallel_size: 3}}");
}

TEST(a_scalar_is_what_its_field_says) {
    assert_yaml("name: 08\nmodel: {layers: 08, experts: 010}",
                "{name: 08, model: {layers: 8, experts: 10}}");
    assert_yaml("name: no\nvllm: {enable_expert_parallel: no}", "{name: no, vllm: {}}");
    assert_yaml("name: 1.10\nvllm: {enable_expert_parallel: 'Yes'}",
                "{name: 1.10, vllm: {enable_expert_parallel: true}}");
    assert_yaml("name: 'null'", "{name: null}");
    assert_json("{\"name\": 1.10, \"model\": {\"layers\": \"08\"}}",
                "{name: 1.10, model: {layers: 8}}");
}

TEST(whole_numbers_are_read_exactly) {
    assert_yaml("model: {tensors: [{shape: [4_096, 4096.0, 1e3, 1.5E+1, 2500e-2, +7]}]}",
                "{model: {tensors: [{shape: [4096, 4096, 1000, 15, 25, 7]}]}}");
    assert_json(
        "{\"model\": {\"tensors\": [{\"shape\": [18446744073709551615, 9007199254740993]}]}}",
        "{model: {tensors: [{shape: [18446744073709551615, 9007199254740993]}]}}");
    assert_yaml("devices: {num_devices: -2147483648}", "{devices: {num_devices: -2147483648}}");
}

TEST(a_number_that_does_not_fit_is_refused) {
    static const char *const bad[] = {"4294967296", "-1", "1.5", "1e-1",  "0x10", "8 GPUs", "1__0",
                                      "1_",         "1e", "''",  "1.2.3", ".",    "true",   "1e99"};
    for (size_t i = 0; i < TOPO_COUNT(bad); i++) {
        char text[64];
        snprintf(text, sizeof text, "model:\n  layers: %s", bad[i]);
        assert_refused(text, "line 2: model.layers: ");
        assert_refused(text, "is not a whole number from 0 to 4294967295");
    }
    assert_refused("devices: {num_devices: 2147483648}", "from -2147483648 to 2147483647");
}

TEST(an_enum_takes_its_short_name_in_any_case) {
    assert_yaml("model: {tensors: [{stage: First-And-Last}, {stage: STAGE_LAST}, {stage: 1}]}",
                "{model: {tensors: [{stage: first_and_last}, {stage: last}, {stage: first}]}}");
    assert_yaml("model: {tensors: [{}, {splits: [{rule: evn}]}]}",
                "line 1: model.tensors[1].splits[0].rule: \"evn\" is not ceil, balanced or even");
    assert_refused("model: {expert_placement: 9}", "is not linear or round_robin");
}

TEST(an_unknown_field_gets_its_line_and_the_nearest_name) {
    assert_yaml("name: a\nparallelism:\n  tensor_paralel_size: 2",
                "line 3: parallelism: unknown field \"tensor_paralel_size\"; "
                "did you mean tensor_parallel_size?");
    assert_json(
        "{\"name\": \"a,\\\"]}\", \"hosts\": [{},\n {\"location\": []}],\n\n\t\"modle\"\n: 1}",
        "line 4: unknown field \"modle\"; did you mean model?");
    assert_refused("tensorParallelSize: 2", "did you mean parallelism.tensor_parallel_size?");
    assert_refused("hosts: [{zzz: 1}]", "of names, devices_per_host, location");
}

TEST(a_field_given_twice_is_refused) {
    assert_yaml("name: a\n\nname: b", "line 3: duplicate field name, first given on line 1");
    assert_refused("devices: {num_devices: 1, numDevices: 1}", "duplicate field num_devices");
    assert_contains(read_as("{\"name\": \"a\",\n\"name\": \"b\"}", true), "line 2: duplicate");
    assert_refused("{\"name\": \"a\",\n\"name\": \"b\"}", "line 2: duplicate");
    assert_yaml("vllm: {}\nmesh: {}", "line 2: vllm and mesh exclude each other; keep one");
}

TEST(a_layout_with_nothing_after_it_is_chosen) {
    assert_yaml("megatron:\nhosts:\nname:", "{megatron: {}}");
    assert_yaml("megatron: null\nvllm: {}", "{vllm: {}}");
}

TEST(a_value_of_the_wrong_kind_is_refused) {
    assert_refused("hosts: gpu01", "line 1: hosts: expected a list");
    assert_refused("parallelism: 4", "expected named fields, but found \"4\"");
    assert_refused("name: [a]", "expected text, but found a list");
    assert_refused("devices: {device: [a, ~]}", "devices.device[1]: expected text, but found null");
    assert_refused("- name: a", "line 1: expected named fields, but found a list");
    assert_refused("[a]: b", "expected a field's name");
    assert_refused("name: \"a\\0b\"", "NUL");
    assert_refused("name: !env NAME", "the tag !env is not supported");
}

TEST(own_keys_win_over_merged_ones) {
    assert_yaml(
        "hosts:\n"
        "- &a {names: a, devices_per_host: 8}\n"
        "- &b {devices_per_host: 4, location: [x]}\n"
        "- {<<: [*a, *b], names: c}\n"
        "- *a\n",
        "{hosts: [{names: a, devices_per_host: 8}, {devices_per_host: 4, location: [x]}, "
        "{names: c, devices_per_host: 8, location: [x]}, {names: a, devices_per_host: 8}]}");
    assert_refused("hosts: &a [*a]", "no anchor &a ends before *a");
}

TEST(aliases_cannot_multiply_without_bound) {
    topo_buf text = {0};
    topo_buf_puts(&text, "a0: &a0 [x, x, x, x, x, x, x, x]\n");
    for (int level = 1; level < 20; level++) {
        topo_buf_printf(&text, "a%d: &a%d [", level, level);
        for (int i = 0; i < 8; i++)
            topo_buf_printf(&text, "*a%d,", level - 1);
        topo_buf_puts(&text, "]\n");
    }
    assert_refused(text.data, "values, with aliases expanded");
    topo_buf_fini(&text);
}

TEST(nesting_is_bounded_even_through_aliases) {
    topo_buf text = {0};
    memset(topo_buf_extend(&text, 80000), '[', 80000);
    assert_yaml(text.data, "line 1: nested more than 32 deep");
    assert_contains(read_as(text.data, true), "line 1: ");

    topo_buf_truncate(&text, 0);
    topo_buf_puts(&text, "hosts:\n- &a0 {}\n");
    for (int level = 1; level < 100; level++)
        topo_buf_printf(&text, "- &a%d {<<: *a%d}\n", level, level - 1);
    assert_refused(text.data, "nested more than 32 deep");
    topo_buf_fini(&text);
}

TEST(a_file_holds_one_document) {
    assert_yaml("# a job\n---\nname: a\n...\n---\n", "{name: a}");
    assert_refused("name: a\n---\nname: b\n", "line 3: a second document");
    assert_refused("# nothing\n", "the file holds nothing");
}

TEST(common_slips_of_syntax_say_what_to_do) {
    assert_refused("model:\n\tlayers: 2", "line 2: ");
    assert_refused("model:\n\tlayers: 2", "indent with spaces");
    assert_refused("hosts: [{names: gpu[01-02]}]", "put quotes around");
    assert_contains(read_as("{\n\"name\": \"a\",\n}", true), "line 3: ");
    assert_contains(read_as("{\n\"name\": \"a\",\n}", true), "no comma after the last");
    assert_contains(read_as("// a job\n{}", true), "JSON has no comments");
    assert_refused("```yaml\nname: a\n```\n", "Markdown fence");
    assert_refused("name:\xC2\xA0x\nmodel: {}", "no-break space");
}

TEST(json_is_json_whatever_the_file_is_called) {
    assert_yaml("{\n\t\"name\": \"\\ud83d\\ude00\"\n}", "{name: \xF0\x9F\x98\x80}");
    assert_yaml("{name: a}", "{name: a}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_field_takes_either_spelling),
        cmocka_unit_test(a_scalar_is_what_its_field_says),
        cmocka_unit_test(whole_numbers_are_read_exactly),
        cmocka_unit_test(a_number_that_does_not_fit_is_refused),
        cmocka_unit_test(an_enum_takes_its_short_name_in_any_case),
        cmocka_unit_test(an_unknown_field_gets_its_line_and_the_nearest_name),
        cmocka_unit_test(a_field_given_twice_is_refused),
        cmocka_unit_test(a_layout_with_nothing_after_it_is_chosen),
        cmocka_unit_test(a_value_of_the_wrong_kind_is_refused),
        cmocka_unit_test(own_keys_win_over_merged_ones),
        cmocka_unit_test(aliases_cannot_multiply_without_bound),
        cmocka_unit_test(nesting_is_bounded_even_through_aliases),
        cmocka_unit_test(a_file_holds_one_document),
        cmocka_unit_test(common_slips_of_syntax_say_what_to_do),
        cmocka_unit_test(json_is_json_whatever_the_file_is_called),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
