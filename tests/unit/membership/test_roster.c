/* Which claims stand, and when grace periods end. */
#include "server/membership/describe.h"
#include "server/membership/review.h"
#include "tests/unit/membership/stage.h"
#include "tests/unit/test.h"

TEST(the_claim_that_reached_the_store_first_stands) {
    stage s;
    stage_init(&s, 2, NULL, 0);
    srv_claim_record *slow = stage_claim(&s, "A", 1, NULL);
    stage_wait(&s, 5);
    srv_claim_record *quick = stage_join(&s, "a");
    const srv_claim *second = stage_publish(&s, slow);
    assert_int_equal(second->verdict, SRV_CLAIM_TAKEN);
    assert_int_equal(stage_publish(&s, quick)->verdict, SRV_CLAIM_STANDS);
    assert_int_equal(s.roster.found.present_ranks, 1);
    stage_withdraw(&s, quick);
    assert_int_equal(second->verdict, SRV_CLAIM_STANDS);
    stage_fini(&s);
}

TEST(a_process_keeps_its_later_stream_in_whatever_order_they_are_stored) {
    for (int order = 0; order < 2; order++) {
        stage s;
        stage_init(&s, 1, "a", 1);
        srv_claim_record *streams[2] = {stage_claim(&s, "a", 1, NULL)};
        stage_wait(&s, 5);
        streams[1] = stage_claim(&s, "a", 1, NULL);
        streams[1]->host = streams[0]->host;
        stage_publish(&s, streams[order]);
        stage_publish(&s, streams[!order]);
        assert_int_equal(s.roster.seats[0].claim->record->serial, streams[1]->serial);
        stage_withdraw(&s, streams[0]);
        assert_true(s.roster.found.ready && topo_list_empty(&s.roster.losses));
        stage_fini(&s);
    }
}

TEST(a_refused_host_sets_no_fingerprint) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    srv_claim_record *stranger = stage_claim(&s, "c", 1, NULL);
    stranger->host->fingerprint = "other";
    assert_int_equal(stage_publish(&s, stranger)->verdict, SRV_CLAIM_UNFIT);
    assert_int_equal(stage_publish(&s, stage_claim(&s, "a", 1, NULL))->verdict, SRV_CLAIM_STANDS);
    stage_fini(&s);
}

TEST(a_grace_period_ends_on_the_dot_and_only_by_what_is_known) {
    stage s;
    stage_init(&s, 2, "a,b,s", 1);
    stage_join(&s, "a");
    stage_join(&s, "s");
    stage_wait(&s, 5000);
    stage_withdraw(&s, stage_join(&s, "b"));
    uint64_t end_ms = s.now_ms + STAGE_GRACE_MS;
    assert_int_equal(s.roster.found.deadline_ms, end_ms);
    assert_true(srv_roster_review(&s.roster, end_ms + 5000, end_ms - 1));
    assert_int_equal(s.roster.found.overdue, 0);
    stage_wait(&s, STAGE_GRACE_MS);
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "a/0 s/0 b/0");
    assert_int_equal(s.roster.found.deadline_ms, SRV_NEVER);
    stage_fini(&s);
}

TEST(a_grace_period_outlasts_a_revision_and_starts_again_when_forgiven) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    stage_join(&s, "a");
    stage_withdraw(&s, stage_join(&s, "b"));
    stage_wait(&s, STAGE_GRACE_MS - 1);
    stage_apply(&s, stage_spec(&s, 2, "b,a", 1));
    stage_wait(&s, 1);
    assert_true(s.roster.seats[0].overdue);
    srv_roster_forgive(&s.roster, s.now_ms);
    stage_wait(&s, STAGE_GRACE_MS - 1);
    assert_false(s.roster.seats[0].overdue);
    stage_fini(&s);
}

TEST(a_loss_is_not_held_against_a_host_at_a_later_launch) {
    stage s;
    stage_init(&s, 1, "a,s", 1);
    stage_withdraw(&s, stage_join(&s, "a"));
    stage_wait(&s, STAGE_GRACE_MS);
    stage_join(&s, "s");
    stage_wait(&s, 10 * STAGE_GRACE_MS);
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "a/0 s/0");
    stage_fini(&s);
}

TEST(hosts_that_are_lost_together_get_their_nearest_spares_in_one_revision) {
    const char *hosts[][2] = {{"a", "x,1"}, {"b", "y,2"},  {"c", "y,3"}, {"s1", "y,3"},
                              {"s10", "x"}, {"s9", "x,9"}, {"s0", NULL}};
    stage s;
    stage_init(&s, 3, "a,b,c,s[0-10]", 1);
    srv_claim_record *claims[TOPO_COUNT(hosts)];
    for (size_t i = 0; i < TOPO_COUNT(hosts); i++)
        stage_publish(&s, claims[i] = stage_claim(&s, hosts[i][0], 1, hosts[i][1]));
    stage_withdraw(&s, claims[0]);
    stage_withdraw(&s, claims[2]);
    stage_wait(&s, STAGE_GRACE_MS);
    stage_decide(&s);
    assert_int_equal(s.revision, 2);
    assert_memory_equal(stage_devices(&s), "s9/0 b/0 s1/0 s0/0", 18);
    stage_fini(&s);
}

TEST(the_hosts_of_a_deleted_job_are_neither_dealt_nor_lost_in_the_next) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    srv_claim_record *seen = stage_join(&s, "a"), *in_flight = stage_claim(&s, "b", 1, NULL);
    srv_roster_clear(&s.roster, 2 * s.revision + 1);
    stage_set(&s, stage_spec(&s, 1, NULL, 0), NULL);
    stage_publish(&s, in_flight);
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "");
    stage_set(&s, stage_spec(&s, 2, "a,b", 1), NULL);
    stage_withdraw(&s, seen);
    assert_true(topo_list_empty(&s.roster.losses));
    stage_fini(&s);
}

TEST(a_malformed_record_changes_nothing) {
    stage s;
    stage_init(&s, 1, "a", 1);
    srv_claim_record *claims[] = {stage_claim(&s, "a", 1, NULL), stage_claim(&s, "b", 1, NULL)};
    srv_presence_record record = {.n_claims = 2, .claims = claims};
    for (uint32_t slot = 0; slot <= SRV_PART_SLOTS; slot += SRV_PART_SLOTS) {
        claims[1]->slot = slot;
        topo_error error;
        assert_false(srv_roster_put(&s.roster, "key", 1, &record, &(topo_arena){0}, 0, &error));
        assert_int_equal(error.code, TOPO_DATA_LOSS);
    }
    assert_int_equal(s.roster.parts.count + s.roster.claim_count, 0);
    stage_fini(&s);
}

TEST(a_list_that_is_too_long_is_cut_to_one_that_is_still_true) {
    topo_buf names = {0};
    for (uint32_t i = 0; i < 60000; i++)
        topo_buf_printf(&names, "%sn%u", i ? "," : "", 100000 + 2 * i);
    stage s;
    stage_init(&s, 60000, names.data, 1);
    const Topod__V1__HostSet *missing = srv_describe_status(&s.roster, NULL, 0, &s.arena)->missing;
    assert_true(missing->truncated);
    assert_int_equal(missing->count, 60000);
    size_t size = strlen(missing->names);
    assert_in_range(size, 255 << 10, 257 << 10);
    assert_int_equal(missing->names[size - 1], ']');
    assert_int_equal(missing->names[size - 8], ',');
    stage_fini(&s);
    topo_buf_fini(&names);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_claim_that_reached_the_store_first_stands),
        cmocka_unit_test(a_process_keeps_its_later_stream_in_whatever_order_they_are_stored),
        cmocka_unit_test(a_refused_host_sets_no_fingerprint),
        cmocka_unit_test(a_grace_period_ends_on_the_dot_and_only_by_what_is_known),
        cmocka_unit_test(a_grace_period_outlasts_a_revision_and_starts_again_when_forgiven),
        cmocka_unit_test(a_loss_is_not_held_against_a_host_at_a_later_launch),
        cmocka_unit_test(hosts_that_are_lost_together_get_their_nearest_spares_in_one_revision),
        cmocka_unit_test(the_hosts_of_a_deleted_job_are_neither_dealt_nor_lost_in_the_next),
        cmocka_unit_test(a_malformed_record_changes_nothing),
        cmocka_unit_test(a_list_that_is_too_long_is_cut_to_one_that_is_still_true),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
