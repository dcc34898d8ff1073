#include <stdio.h>

#include "server/access/access.h"
#include "tests/unit/test.h"

/* The digest of "abc", from FIPS 180. */
#define SHA256_ABC "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
#define SHA256_EMPTY "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"

static topo_error error;

static srv_access *parse(const char *text) {
    srv_access *access = srv_access_parse(text, strlen(text), &error);
    if (!access)
        fail_msg("%s", error.message);
    return access;
}

/* Nobody, if the call is refused. */
static srv_caller call(srv_access *access, const char *header, const char *first_name,
                       const char *second_name) {
    const char *names[] = {first_name, second_name};
    srv_credentials shown = {header, header ? strlen(header) : 0, names,
                             second_name ? 2 : first_name != NULL};
    srv_caller caller;
    if (!srv_access_authenticate(access, &shown, &caller, &error))
        assert_int_equal(error.code, TOPO_UNAUTHENTICATED);
    return caller;
}

/* The highest role that it may act in; each must include those below. */
static srv_role role_on(srv_caller caller, const char *job) {
    assert_false(srv_caller_may(&caller, SRV_ROLE_CLOSED, job));
    srv_role best = SRV_ROLE_CLOSED;
    for (srv_role role = SRV_ROLE_ANYONE; role <= SRV_ROLE_OPERATOR; role++) {
        if (srv_caller_may(&caller, role, job)) {
            assert_int_equal(best, role - 1);
            best = role;
        }
    }
    return best;
}

static srv_role role_of_header(srv_access *access, const char *header, const char *job) {
    return role_on(call(access, header, NULL, NULL), job);
}

TEST(a_caller_has_the_best_role_of_its_lines_that_match_the_job) {
    srv_access *access = parse("ada reader * token:a\n"
                               "ada operator chat-? token:a\n"
                               "ada worker chat-* token:a\n"
                               "bo worker run[0-4] token:b");
    assert_int_equal(role_of_header(access, "Bearer a", "chat-1"), SRV_ROLE_OPERATOR);
    assert_int_equal(role_of_header(access, "Bearer a", "chat-10"), SRV_ROLE_WORKER);
    assert_int_equal(role_of_header(access, "Bearer a", "Chat-1"), SRV_ROLE_READER);
    assert_int_equal(role_of_header(access, "Bearer a", "my-chat-1"), SRV_ROLE_READER);
    assert_int_equal(role_of_header(access, "Bearer b", "run4"), SRV_ROLE_WORKER);
    assert_int_equal(role_of_header(access, "Bearer b", "run5"), SRV_ROLE_ANYONE);
    assert_int_equal(role_of_header(access, "Bearer b", ""), SRV_ROLE_ANYONE);
    assert_int_equal(role_of_header(access, "Bearer b", NULL), SRV_ROLE_WORKER);
    srv_access_unref(access);
}

TEST(rights_go_with_the_credential_and_not_with_the_name) {
    srv_access *access = parse("ada reader * token:daily\nada operator * token:rare\n");
    assert_int_equal(role_of_header(access, "Bearer daily", "job"), SRV_ROLE_READER);
    assert_int_equal(role_of_header(access, "Bearer rare", "job"), SRV_ROLE_OPERATOR);
    srv_access_unref(access);
}

TEST(only_the_whole_secret_is_accepted) {
    srv_access *access = parse("ada reader * sha256:" SHA256_ABC);
    static const char *const right[] = {"Bearer abc", "bearer abc", "Bearer   abc"};
    static const char *const wrong[] = {
        NULL,         "",          "Bearer",    "Bearer ",
        "Bearer  ",   "abc",       "Bearer ab", "Bearer abcd",
        "Bearer ABC", "Bearerabc", "Basic abc", ("Bearer " SHA256_ABC),
    };
    for (size_t i = 0; i < TOPO_COUNT(right); i++)
        assert_int_equal(role_of_header(access, right[i], "job"), SRV_ROLE_READER);
    for (size_t i = 0; i < TOPO_COUNT(wrong); i++) {
        assert_int_equal(role_of_header(access, wrong[i], "job"), SRV_ROLE_ANYONE);
        assert_null(strstr(error.message, "abc"));
    }
    srv_access_unref(access);
}

TEST(dns_names_match_in_any_case_and_uris_exactly) {
    srv_access *access = parse("gpu worker a cert:GPU1.example\n"
                               "team operator b cert:spiffe://c/Team\n");
    assert_int_equal(role_on(call(access, NULL, "gpu1.EXAMPLE", NULL), "a"), SRV_ROLE_WORKER);
    assert_int_equal(role_on(call(access, NULL, "gpu1", "*.example"), "a"), SRV_ROLE_ANYONE);
    assert_int_equal(role_on(call(access, NULL, "spiffe://c/team", NULL), "b"), SRV_ROLE_ANYONE);

    srv_caller both = call(access, NULL, "gpu1.example", "spiffe://c/Team");
    assert_string_equal(srv_caller_name(&both), "gpu");
    assert_int_equal(role_on(both, "a"), SRV_ROLE_WORKER);
    assert_int_equal(role_on(both, "b"), SRV_ROLE_OPERATOR);
    srv_access_unref(access);
}

TEST(a_token_speaks_instead_of_the_certificate_even_if_it_is_wrong) {
    srv_access *access = parse("host operator * cert:gpu1\nada reader * token:a\n");
    assert_int_equal(role_on(call(access, "Bearer a", "gpu1", NULL), "job"), SRV_ROLE_READER);
    assert_int_equal(role_on(call(access, "Bearer gpu1", "gpu1", NULL), "job"), SRV_ROLE_ANYONE);
    assert_int_equal(role_on(call(access, NULL, "a", NULL), "job"), SRV_ROLE_ANYONE);
    srv_access_unref(access);
}

TEST(no_file_admits_everyone_and_one_of_comments_nobody) {
    assert_int_equal(role_of_header(NULL, NULL, "job"), SRV_ROLE_OPERATOR);
    assert_int_equal(role_on((srv_caller){0}, "job"), SRV_ROLE_ANYONE);
    srv_access *access = parse("# nobody yet\n");
    assert_int_equal(role_of_header(access, "Bearer a", NULL), SRV_ROLE_ANYONE);
    srv_access_unref(access);
}

TEST(a_refusal_names_the_caller_the_job_and_both_roles) {
    srv_access *access = parse("ada reader chat token:a");
    srv_caller ada = call(access, "Bearer a", NULL, NULL);
    assert_false(srv_caller_require(&ada, SRV_ROLE_WORKER, "chat", &error));
    assert_int_equal(error.code, TOPO_PERMISSION_DENIED);
    assert_string_equal(error.message, "ada needs the role worker on job chat, but the daemon's "
                                       "access file gives only reader");
    srv_access_unref(access);
}

TEST(a_reload_keeps_changes_or_ends_each_callers_rights) {
    srv_access *before = parse("a operator * token:abc\nb worker * token:b\nc worker * cert:c\n");
    srv_access *after = parse("c worker * cert:C\nrenamed reader * sha256:" SHA256_ABC);
    srv_caller a = call(before, "Bearer abc", NULL, NULL), b = call(before, "Bearer b", NULL, NULL),
               c = call(before, NULL, "c", NULL);
    assert_true(srv_caller_renew(&a, after, &error));
    assert_true(srv_caller_renew(&c, after, &error));
    assert_false(srv_caller_renew(&b, after, &error));
    assert_contains(error.message, "credentials of b have been removed");
    srv_access_unref(before);

    assert_string_equal(srv_caller_name(&a), "renamed");
    assert_int_equal(role_on(a, "job"), SRV_ROLE_READER);
    assert_int_equal(role_on(b, "job"), SRV_ROLE_ANYONE);
    assert_int_equal(role_on(c, "job"), SRV_ROLE_WORKER);
    srv_access_unref(after);
}

TEST(a_comment_starts_only_where_a_field_would) {
    srv_access *access = parse("\n  # all of it\n\tzoë\tReader  *\ttoken:a#b  # the rest\n");
    srv_caller caller = call(access, "Bearer a#b", NULL, NULL);
    assert_string_equal(srv_caller_name(&caller), "zoë");
    assert_int_equal(role_of_header(access, "Bearer a", "job"), SRV_ROLE_ANYONE);
    srv_access_unref(access);
}

TEST(a_bad_line_is_named_with_its_cause_and_never_quoted) {
    static const struct {
        const char *line, *cause;
    } cases[] = {
        {"hunter2", "found 1 field,"},
        {"ada reader token:hunter2", "found 3 fields"},
        {"ada reader * token: hunter2", "found 5 fields"},
        {"token:hunter2 ada reader *", "first field is a credential"},
        {"a\x1b[m reader * token:hunter2", "control character"},
        {"ada hunter2 * token:x", "not reader, worker or operator"},
        {"ada anyone * token:hunter2", "not reader, worker or operator"},
        {"ada readers * token:hunter2", "not reader, worker or operator"},
        {"ada reader token:hunter2 *", "character 6 of the job glob"},
        {"ada reader a,b token:hunter2", "one glob a line"},
        {"ada reader a[0-9 token:hunter2", "[ without its ]"},
        {"ada reader * hunter2", "not token:SECRET, sha256:HEX or cert:NAME"},
        {"ada reader * token:", "nothing follows token:"},
        {"ada reader * cert:", "nothing follows cert:"},
        {"ada reader * token:hunter2\xc2\xa0", "visible ASCII"},
        {"ada reader * sha256:hunter2", "64 hexadecimal digits"},
        {"ada reader * sha256:hunter2f8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
         "64 hexadecimal digits"},
        {"ada reader * sha256:" SHA256_EMPTY, "an empty secret"},
        {"ada reader * sha256:" SHA256_ABC, "line 2 gives the same credential to another name"},
    };
    for (size_t i = 0; i < TOPO_COUNT(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "# people\nbo reader * token:abc\n%s\n", cases[i].line);
        assert_null(srv_access_parse(text, strlen(text), &error));
        assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);
        assert_contains(error.message, "line 3: ");
        assert_contains(error.message, cases[i].cause);
        assert_null(strstr(error.message, "hunter2"));
    }
}

TEST(a_name_past_the_limit_is_refused_in_the_file_and_unknown_in_a_call) {
    char name[1026] = {0}, line[1100];
    memset(name, 'n', sizeof name - 1);
    snprintf(line, sizeof line, "ada reader * cert:%s", name);
    assert_null(srv_access_parse(line, strlen(line), &error));
    assert_contains(error.message, "has 1025 bytes, and the limit is 1024");

    line[strlen(line) - 1] = '\0';
    srv_access *access = parse(line);
    assert_int_equal(role_on(call(access, NULL, name, NULL), "job"), SRV_ROLE_ANYONE);
    assert_int_equal(role_on(call(access, NULL, name + 1, NULL), "job"), SRV_ROLE_READER);
    srv_access_unref(access);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_has_the_best_role_of_its_lines_that_match_the_job),
        cmocka_unit_test(rights_go_with_the_credential_and_not_with_the_name),
        cmocka_unit_test(only_the_whole_secret_is_accepted),
        cmocka_unit_test(dns_names_match_in_any_case_and_uris_exactly),
        cmocka_unit_test(a_token_speaks_instead_of_the_certificate_even_if_it_is_wrong),
        cmocka_unit_test(no_file_admits_everyone_and_one_of_comments_nobody),
        cmocka_unit_test(a_refusal_names_the_caller_the_job_and_both_roles),
        cmocka_unit_test(a_reload_keeps_changes_or_ends_each_callers_rights),
        cmocka_unit_test(a_comment_starts_only_where_a_field_would),
        cmocka_unit_test(a_bad_line_is_named_with_its_cause_and_never_quoted),
        cmocka_unit_test(a_name_past_the_limit_is_refused_in_the_file_and_unknown_in_a_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
