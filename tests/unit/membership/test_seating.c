/* Dealing, replacing, and carrying an assignment from one revision to the next. */
#include <stdio.h>

#include "server/membership/review.h"
#include "tests/unit/membership/stage.h"
#include "tests/unit/test.h"
#include "topology/assign.h"

static void replace(stage *s, const char *old_host, const char *new_host, uint32_t devices) {
    uint32_t host;
    assert_true(topo_devices_find_host(&s->job->devices, old_host, &host, NULL));
    topo_candidate candidate = {new_host, devices};
    stage_set(s, s->job->spec, topo_assign_replace(s->job, host, &candidate, &s->arena, NULL));
}

static Topod__V1__JobSpec *named_spec(stage *s, uint32_t ranks, char **names, size_t count) {
    Topod__V1__DeviceConfigurationProto devices = TOPOD__V1__DEVICE_CONFIGURATION_PROTO__INIT;
    devices.name = "mine";
    devices.device = names;
    devices.n_device = count;
    devices.num_devices = (int32_t)count;
    Topod__V1__JobSpec *spec = stage_spec(s, ranks, NULL, 0);
    spec->devices = topo_arena_copy(&s->arena, &devices, sizeof devices);
    return spec;
}

TEST(hosts_are_dealt_by_location_then_name_and_the_rest_are_left) {
    stage s;
    stage_init(&s, 6, NULL, 0);
    stage_publish(&s, stage_claim(&s, "nowhere", 1, NULL));
    stage_publish(&s, stage_claim(&s, "vague", 2, "s10"));
    stage_publish(&s, stage_claim(&s, "n66", 0, "s9,l1"));
    stage_publish(&s, stage_claim(&s, "n1", 2, "s10,l1"));
    stage_publish(&s, stage_claim(&s, "n7", 2, "s9,l1"));
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "n7/0 n7/1 n66/0 n1/0 n1/1 vague/0 vague/1");
    assert_int_equal(s.roster.found.spare_count, 1);
    stage_fini(&s);
}

TEST(a_job_that_grows_keeps_its_hosts_first_whatever_the_names) {
    stage s;
    stage_init(&s, 3, NULL, 0);
    stage_publish(&s, stage_claim(&s, "y", 2, NULL));
    stage_publish(&s, stage_claim(&s, "z", 2, NULL));
    stage_decide(&s);
    stage_apply(&s, stage_spec(&s, 4, NULL, 0));
    assert_string_equal(stage_devices(&s), "y/0 y/1 z/0 z/1");

    stage_apply(&s, stage_spec(&s, 6, NULL, 0));
    stage_apply(&s, stage_spec(&s, 5, NULL, 0));
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "");
    stage_join(&s, "a");
    stage_decide(&s);
    assert_string_equal(stage_devices(&s), "y/0 y/1 z/0 z/1 a/0");

    stage_apply(&s, stage_spec(&s, 2, NULL, 0));
    assert_string_equal(stage_devices(&s), "y/0 y/1");
    stage_fini(&s);
}

TEST(a_kept_host_brings_the_devices_that_it_has) {
    stage s;
    stage_init(&s, 1, NULL, 0);
    stage_join(&s, "small");
    stage_decide(&s);
    stage_publish(&s, stage_claim(&s, "large", 8, NULL));
    replace(&s, "small", "large", 8);
    stage_apply(&s, stage_spec(&s, 2, NULL, 0));
    stage_decide(&s);
    assert_int_equal(topo_devices_ranks_on(&s.job->devices, 0), 2);
    stage_fini(&s);
}

TEST(listing_hosts_ends_a_deal_and_dropping_the_list_starts_one) {
    stage s;
    stage_init(&s, 1, NULL, 0);
    stage_join(&s, "a");
    stage_decide(&s);
    stage_apply(&s, stage_spec(&s, 1, "b", 1));
    assert_null(s.job->assignment);
    replace(&s, "b", "c", 1);
    stage_apply(&s, stage_spec(&s, 1, NULL, 0));
    assert_string_equal(stage_devices(&s), "");
    assert_non_null(srv_roster_barring(&s.roster, "b"));
    stage_fini(&s);
}

TEST(a_host_with_just_enough_devices_gets_no_more_than_it_has) {
    stage s;
    stage_init(&s, 4, "a,b,s", 3);
    replace(&s, "b", "t", 1);
    assert_string_equal(stage_devices(&s), "a/0 a/1 a/2 t/0 s/0 s/1 s/2");
    stage_fini(&s);
}

TEST(named_devices_are_replaced_by_the_spares_own_or_by_their_like) {
    char *names[] = {"a/x", "b/x", "A/y", "b/y", "s/u", "s/v"};
    stage s;
    stage_init(&s, 1, NULL, 0);
    stage_apply(&s, named_spec(&s, 4, names, 6));
    replace(&s, "a", "s", 2);
    assert_string_equal(stage_devices(&s), "s/u b/x s/v b/y");
    replace(&s, "b", "t", 0);
    stage_apply(&s, named_spec(&s, 3, names, 6));
    assert_string_equal(stage_devices(&s), "s/u t/x s/v t/y");
    assert_string_equal(s.job->devices.name, "mine");
    stage_apply(&s, named_spec(&s, 2, names, 2));
    assert_string_equal(stage_devices(&s), "s/x t/x");
    stage_fini(&s);
}

TEST(a_job_that_grows_into_a_used_spare_moves_nobody) {
    stage s;
    stage_init(&s, 2, "a,b,s,t", 1);
    replace(&s, "a", "s", 1);
    stage_apply(&s, stage_spec(&s, 3, "a,b,s,t", 1));
    assert_string_equal(stage_devices(&s), "s/0 b/0 t/0");
    stage_apply(&s, stage_spec(&s, 4, "a,b,s,t,u", 1));
    assert_string_equal(stage_devices(&s), "s/0 b/0 t/0 u/0");
    stage_apply(&s, stage_spec(&s, 5, "a,b,s,t,u", 1));
    assert_string_equal(stage_devices(&s), "s/0 b/0 t/0 u/0 a/0");
    assert_int_equal(stage_publish(&s, stage_claim(&s, "a", 1, NULL))->verdict, SRV_CLAIM_UNFIT);
    replace(&s, "a", "a", 1);
    assert_int_equal(s.roster.seats[4].state, SRV_SEAT_PRESENT);
    stage_fini(&s);
}

TEST(a_list_that_its_author_has_brought_up_to_date_is_taken_as_it_is) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    replace(&s, "b", "s", 1);
    replace(&s, "a", "b", 1);
    stage_apply(&s, stage_spec(&s, 2, "b,s", 1));
    assert_string_equal(stage_devices(&s), "b/0 s/0");
    stage_fini(&s);
}

/* A plain array of names is the model. */
TEST(random_replacements_and_resizes_move_only_what_they_must) {
    enum {
        SEATS = 6,
        NAMES = 12
    };
    for (uint64_t round = 0; round < 200; round++) {
        uint64_t seed = round;
        stage s;
        stage_init(&s, SEATS, "n[0-8]", 1);
        uint32_t model[NAMES];
        for (uint32_t i = 0; i < NAMES; i++)
            model[i] = i;
        for (int step = 0; step < 10; step++) {
            uint32_t *seated = &model[test_random(&seed, SEATS)];
            uint32_t *other = &model[SEATS + test_random(&seed, NAMES - SEATS)], leaving = *seated;
            replace(&s, topo_arena_printf(&s.arena, "n%u", *seated),
                    topo_arena_printf(&s.arena, "n%u", *other), 1);
            *seated = *other;
            *other = leaving;
            stage_apply(&s, stage_spec(&s, SEATS, "n[0-8]", 1));
            for (uint32_t rank = 0; rank < SEATS; rank++) {
                char name[TOPO_MAX_NAME + 1], expected[16];
                topo_devices_name(&s.job->devices, rank, name);
                snprintf(expected, sizeof expected, "n%u/0", model[rank]);
                assert_string_equal(name, expected);
                *strchr(name, '/') = '\0';
                assert_null(srv_roster_barring(&s.roster, name));
            }
        }
        stage_fini(&s);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_are_dealt_by_location_then_name_and_the_rest_are_left),
        cmocka_unit_test(a_job_that_grows_keeps_its_hosts_first_whatever_the_names),
        cmocka_unit_test(a_kept_host_brings_the_devices_that_it_has),
        cmocka_unit_test(listing_hosts_ends_a_deal_and_dropping_the_list_starts_one),
        cmocka_unit_test(a_host_with_just_enough_devices_gets_no_more_than_it_has),
        cmocka_unit_test(named_devices_are_replaced_by_the_spares_own_or_by_their_like),
        cmocka_unit_test(a_job_that_grows_into_a_used_spare_moves_nobody),
        cmocka_unit_test(a_list_that_its_author_has_brought_up_to_date_is_taken_as_it_is),
        cmocka_unit_test(random_replacements_and_resizes_move_only_what_they_must),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
