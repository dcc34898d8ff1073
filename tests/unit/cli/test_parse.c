#include <stdio.h>
#include <stdlib.h>

#include "client/cli/framework/parse.h"
#include "tests/unit/test.h"

static cli_context cli;

static bool parse(const char *line) {
    topo_arena_fini(&cli.arena);
    cli = (cli_context){0};
    size_t count;
    char **pieces = cli_split(&cli, line, ' ', &count), **words = CLI_NEW(&cli, char *, count + 1);
    memcpy(words, pieces, count * sizeof *words);
    return cli_parse(&cli, words);
}

#define assert_wrong_usage(line, part)                                                             \
    do {                                                                                           \
        assert_false(parse(line));                                                                 \
        assert_int_equal(cli.exit_code, CLI_EXIT_USAGE);                                           \
        assert_contains(cli.error.message, part);                                                  \
    } while (0)

TEST(options_may_come_anywhere) {
    static const char *const lines[] = {
        "rank chat --rank 3 -o json --server list",
        "--server list -ojson rank --rank=3 chat",
        "--rank 3 --output=JSON -s list rank -- chat",
    };
    for (size_t i = 0; i < TOPO_COUNT(lines); i++) {
        assert_true(parse(lines[i]));
        assert_string_equal(cli.command->name, "rank");
        assert_string_equal(cli.args[0], "chat");
        assert_string_equal(cli_text(&cli, "server"), "list");
        assert_int_equal(cli_number(&cli, "rank", 0), 3);
        assert_int_equal(cli.format, CLI_FORMAT_JSON);
    }
}

TEST(the_spellings_of_vllm_and_megatron_work) {
    assert_true(parse("plan -tp 2 --pipeline-model-parallel-size 3 --data_parallel_size=08"));
    assert_int_equal(cli_number(&cli, "tp", 0), 2);
    assert_int_equal(cli_number(&cli, "pp", 0), 3);
    assert_int_equal(cli_number(&cli, "dp", 0), 8);
}

TEST(a_list_takes_the_words_that_the_command_has_no_room_for) {
    assert_true(parse("shards --tensor a chat --rank 0 --tensor b c"));
    size_t count;
    char **names = cli_list(&cli, "tensor", &count);
    assert_string_equal(cli.args[0], "chat");
    assert_int_equal(count, 3);
    assert_string_equal(names[2], "c");
    assert_wrong_usage("shards chat --tensor a --rank 0 b", "unexpected argument \"b\"");
}

TEST(a_slip_gets_the_nearest_name) {
    assert_wrong_usage("aply chat", "did you mean apply?");
    assert_wrong_usage("apply chat --dryrun", "did you mean --dry-run?");
    assert_wrong_usage("apply chat --tensor-paralel-size 2", "--tensor-parallel-size?");
    assert_wrong_usage("--sever host:1 list", "did you mean --server?");
    assert_wrong_usage("list --token=hunter2",
                       "unknown option --token; did you mean --token-file?");
}

TEST(a_bad_value_is_wrong_usage) {
    assert_wrong_usage("plan --tp 0", "--tp takes a whole number from 1 to 4294967295, not \"0\"");
    assert_wrong_usage("plan --tp 4294967296", "--tp takes");
    assert_wrong_usage("rank chat --rank -1", "not \"-1\"");
    assert_wrong_usage("plan --layout jax", "takes vllm|megatron");
    assert_wrong_usage("list --timeout soon", "a time such as 30s");
    assert_wrong_usage("list -o xla", "table|json|yaml here");
    assert_wrong_usage("apply chat --dry-run=false", "takes no value");
    assert_wrong_usage("plan --tp 2 --tensor-parallel-size 4", "given twice");
    assert_wrong_usage("get", "an argument is missing");
}

TEST(an_option_is_never_swallowed_as_a_value) {
    assert_wrong_usage("apply chat --tp 2 -m --dry-run", "-m needs a value");
    assert_true(parse("apply -f - -m=--odd"));
    assert_string_equal(cli_text(&cli, "file"), "-");
    assert_string_equal(cli_text(&cli, "comment"), "--odd");
}

TEST(sizes_have_binary_and_decimal_units) {
    static const struct {
        const char *text;
        uint64_t bytes;
    } good[] = {{"80GiB", 80ULL << 30},
                {"80GB", 80000000000},
                {"80g", 80ULL << 30},
                {"1.5 MiB", 3 << 19},
                {"512Mi", 512 << 20},
                {"4096", 4096},
                {"7B", 7}};
    static const char *const bad[] = {"", "GiB", "-1G", "80GiBs", "1.G", "99999999PiB", "8 0"};
    uint64_t bytes;
    for (size_t i = 0; i < TOPO_COUNT(good); i++) {
        assert_true(cli_parse_bytes(good[i].text, &bytes));
        assert_int_equal(bytes, good[i].bytes);
    }
    for (size_t i = 0; i < TOPO_COUNT(bad); i++)
        assert_false(cli_parse_bytes(bad[i], &bytes));
}

TEST(no_command_has_two_options_of_one_name_or_letter) {
    const cli_command *command;
    const cli_option *option, *other;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        assert_non_null(command->examples);
        for (size_t a = 0; (option = cli_option_at(command, a)); a++) {
            assert_true((option->kind == CLI_FLAG) == !option->value);
            for (size_t b = 0; b < a && (other = cli_option_at(command, b)); b++) {
                assert_string_not_equal(option->name, other->name);
                assert_true(!option->letter || option->letter != other->letter);
            }
        }
    }
}

/* A line that `command` accepts, with `more` among its options. */
static const char *line_for(const cli_command *command, const char *more) {
    static char line[256];
    int size = snprintf(line, sizeof line, "%s%s", command->name, more);
    for (size_t i = 0; i < command->min_args; i++)
        size += snprintf(line + size, sizeof line - (size_t)size, " word");
    snprintf(line + size, sizeof line - (size_t)size, "%s",
             command->runs_program ? " -- true" : "");
    return line;
}

static void check_variable(const cli_command *command, const cli_option *option) {
    char value[64] = "1", typed[128];
    if (!option->variable)
        return;
    if (option->kind == CLI_CHOICE)
        snprintf(value, sizeof value, "%.*s", (int)strcspn(option->value, "|"), option->value);
    setenv(option->variable, "", 1);
    assert_true(parse(line_for(command, "")));
    assert_false(cli_given(&cli, option->name));

    setenv(option->variable, value, 1);
    assert_true(parse(line_for(command, "")));
    assert_string_equal(cli_text(&cli, option->name), value);
    assert_false(cli_typed(&cli, option->name));

    setenv(option->variable, "overridden", 1);
    snprintf(typed, sizeof typed, option->value ? " --%s=%s" : " --%s", option->name, value);
    assert_true(parse(line_for(command, typed)));
    assert_true(cli_typed(&cli, option->name));
    assert_string_not_equal(cli_text(&cli, option->name), "overridden");
    unsetenv(option->variable);
}

TEST(every_variable_of_every_command_is_read_unless_its_option_is_typed) {
    const cli_command *command;
    const cli_option *option;
    for (size_t i = 0; (command = cli_command_at(i)); i++) {
        for (size_t j = 0; (option = cli_option_at(command, j)); j++)
            check_variable(command, option);
        for (option = cli_global_options; option->name; option++)
            check_variable(command, option);
    }
}

TEST(a_bad_variable_is_named_but_does_not_stand_in_the_way_of_help) {
    setenv("TOPOD_MAX_RESTARTS", "many", 1);
    assert_wrong_usage("exec chat -- true", "TOPOD_MAX_RESTARTS takes a whole number");
    assert_true(parse("exec --help"));
    assert_true(parse("status chat"));
    unsetenv("TOPOD_MAX_RESTARTS");
}

int main(void) {
    clearenv();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(options_may_come_anywhere),
        cmocka_unit_test(the_spellings_of_vllm_and_megatron_work),
        cmocka_unit_test(a_list_takes_the_words_that_the_command_has_no_room_for),
        cmocka_unit_test(a_slip_gets_the_nearest_name),
        cmocka_unit_test(a_bad_value_is_wrong_usage),
        cmocka_unit_test(an_option_is_never_swallowed_as_a_value),
        cmocka_unit_test(sizes_have_binary_and_decimal_units),
        cmocka_unit_test(no_command_has_two_options_of_one_name_or_letter),
        cmocka_unit_test(every_variable_of_every_command_is_read_unless_its_option_is_typed),
        cmocka_unit_test(a_bad_variable_is_named_but_does_not_stand_in_the_way_of_help),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
