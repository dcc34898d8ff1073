/* Membership's rules one at a time, each as a short story on the virtual clock. */
#include "tests/sim/story.h"

/* ---- Waiting for hosts ---- */

TEST(a_lost_host_is_replaced_when_its_grace_period_ends) {
    begin((sim_config){.hosts = 2, .spares = 1, .max_restarts = 1}, 3);
    kill_host(1);
    pass(GRACE_S - 1);
    assert_string_equal(working(), "0");
    pass(7);
    assert_string_equal(working(), "0 2");
    assert_int_equal(run()->restart_count, 1);
    assert_string_equal(run()->failed_host, "n1");
}

TEST(a_listed_host_that_never_came_is_named_and_not_replaced) {
    begin((sim_config){.hosts = 2, .spares = 1, .listed = true}, 1);
    sim_launch(N(2));
    pass(4 * GRACE_S);
    assert_string_equal(status()->missing->names, "n1");
    sim_launch(N(1));
    pass(2);
    assert_string_equal(working(), "0 1");
}

TEST(a_daemon_that_was_paused_starts_grace_periods_again) {
    begin((sim_config){.hosts = 2, .spares = 1, .max_restarts = 1}, 3);
    kill_host(1);
    pass(GRACE_S - 5);
    s.daemons[0].process.paused = true;
    pass(6);
    sim_process_resume(&s, &s.daemons[0].process);
    pass(GRACE_S - 1);
    assert_string_equal(working(), "0");
    pass(7);
    assert_string_equal(working(), "0 2");
}

TEST(time_without_the_store_does_not_count_against_a_host) {
    begin((sim_config){.hosts = 2, .spares = 1, .max_restarts = 1, .shared = true}, 3);
    kill_host(1);
    pass(1);
    s.store.down = true;
    pass(2 * GRACE_S);
    s.store.down = false;
    pass(GRACE_S - 1);
    assert_int_equal(status()->revision, 2);
    pass(15);
    assert_string_equal(working(), "0 2");
}

TEST(a_host_that_dies_with_its_replica_is_replaced_after_the_lease) {
    begin((sim_config){.hosts = 2, .spares = 1, .max_restarts = 1, .shared = true, .daemons = 2},
          0);
    sim_daemon_kill(&s.daemons[1]);
    for (uint32_t i = 0; i < 3; i++) {
        sim_launch(N(i));
        pass(2);
    }
    sim_daemon_start(&s.daemons[1]);
    pass(GRACE_S);
    sim_daemon_kill(&s.daemons[0]);
    kill_host(1);
    pass(GRACE_S);
    assert_string_equal(working(), "0");
    pass(SIM_LEASE_MS / SIM_SECOND + 10);
    assert_string_equal(working(), "0 2");
}

TEST(hosts_that_are_lost_within_a_second_cost_one_revision) {
    begin((sim_config){.hosts = 4, .spares = 3, .max_restarts = 1, .listed = true}, 7);
    for (uint32_t i = 1; i < 4; i++) {
        kill_host(i);
        sim_run(&s, 400);
    }
    pass(GRACE_S + 7);
    assert_string_equal(working(), "0 4 5 6");
    assert_int_equal(status()->revision, 2);
}

TEST(only_a_delete_stops_the_workers_of_a_job_that_is_gone) {
    begin((sim_config){.hosts = 2}, 2);
    sim_excuse(&s, NULL);
    sim_delete(&s);
    pass(6);
    assert_string_equal(working(), "");
    assert_contains(N(0)->last_words, "was deleted");
}

/* ---- Blame ---- */

TEST(workers_that_only_lost_their_peers_are_not_blamed) {
    begin((sim_config){.hosts = 3, .coupled = true}, 3);
    sim_set_link(N(2), SIM_SILENCED);
    sim_workers_fail(sim_workers_on(N(2)));
    pass(4);
    sim_set_link(N(2), SIM_CONNECTED);
    pass(10);
    assert_string_equal(run()->cause, "n2: a worker exited with code 1");
    assert_contains(N(0)->last_words, run()->cause);
}

TEST(a_hang_is_blamed_on_the_rank_that_is_behind) {
    begin((sim_config){.hosts = 3, .max_restarts = 1}, 3);
    sim_workers_hang(sim_workers_on(N(1)));
    pass(SIM_HANG_TIMEOUT_MS / SIM_SECOND + 7);
    assert_int_equal(run()->outcome, SRV_OUTCOME(HUNG));
    assert_string_equal(run()->failed_host, "n1");
    assert_int_equal(run()->failed_ranks[0], 1);
    assert_int_equal(sim_running(&s, 0)->number, 2);
}

/* ---- Bad hosts ---- */

TEST(only_faults_in_a_row_make_a_host_give_way) {
    begin((sim_config){.hosts = 2, .spares = 1, .max_restarts = 9}, 3);
    fail_on(1), fail_on(0), fail_on(1);
    assert_string_equal(working(), "0 1");
    fail_on(1);
    assert_string_equal(working(), "0 2");
}

TEST(no_second_host_gives_way_until_an_attempt_has_run_well) {
    begin((sim_config){.hosts = 2, .spares = 2, .max_restarts = 9}, 4);
    fail_on(1), fail_on(1);
    assert_string_equal(working(), "0 2");
    fail_on(2), fail_on(2), fail_on(2);
    assert_string_equal(working(), "0 2");
    pass(601);
    fail_on(2);
    assert_string_equal(working(), "0 3");
}

TEST(quick_failures_back_off_to_half_a_minute) {
    begin((sim_config){.hosts = 1, .max_restarts = 20}, 1);
    static const uint64_t pauses_s[] = {0, 0, 1, 2, 4, 8, 16, 30, 30};
    uint64_t stopping_s = SIM_STOP_TIMEOUT_MS / SIM_SECOND;
    for (size_t i = 0; i < TOPO_COUNT(pauses_s); i++)
        assert_in_range(fail_on(0), pauses_s[i], TOPO_MAX(pauses_s[i], stopping_s));
    pass(61);
    assert_in_range(fail_on(0), 0, stopping_s);
}

TEST(a_host_that_fails_its_check_is_taken_once_it_passes) {
    begin((sim_config){.hosts = 2, .checked = true}, 1);
    N(1)->sick = true;
    sim_launch(N(1));
    pass(60);
    assert_int_equal(run()->attempt, 0);
    N(1)->sick = false;
    pass(35);
    assert_string_equal(working(), "0 1");
}

/* ---- Shrinking, growing and replicas ---- */

TEST(a_run_shrinks_and_a_trickle_of_hosts_costs_one_free_restart) {
    begin((sim_config){.hosts = 5, .min_dp = 1, .max_restarts = 1}, 5);
    kill_host(1), kill_host(2), kill_host(3);
    pass(GRACE_S + 7);
    assert_string_equal(working(), "0 4");
    assert_int_equal(status()->rank_count, 2);
    sim_launch(N(1));
    pass(20);
    sim_launch(N(2));
    pass(20);
    assert_string_equal(working(), "0 4");
    pass(15);
    assert_string_equal(working(), "0 1 2 4");
    assert_int_equal(run()->restart_count, 1);
    assert_int_equal(run()->planned_restarts, 1);
}

TEST(a_run_does_not_shrink_below_its_least) {
    begin((sim_config){.hosts = 3, .min_dp = 2, .max_restarts = 1}, 3);
    kill_host(1), kill_host(2);
    pass(2 * GRACE_S);
    assert_string_equal(working(), "");
    sim_launch(N(1));
    pass(7);
    assert_string_equal(working(), "0 1");
}

TEST(an_independent_replica_has_its_own_restarts) {
    begin((sim_config){.hosts = 2, .max_restarts = 1, .independent = true}, 2);
    const sim_attempt *other = sim_running(&s, 2);
    fail_on(0);
    sim_workers_fail(sim_workers_on(N(0)));
    pass(6);
    assert_int_equal(status()->replicas[0]->state, SRV_RUN(FAILED));
    assert_ptr_equal(sim_running(&s, 2), other);
    fail_on(1);
    assert_int_equal(status()->replicas[1]->restart_count, 1);
}

TEST(a_job_that_outgrows_its_dealt_hosts_starts_only_the_new_replica) {
    begin((sim_config){.hosts = 2, .spares = 1, .independent = true}, 2);
    const sim_attempt *first = sim_running(&s, 1), *second = sim_running(&s, 2);
    assert_true(sim_apply(&s, 3));
    pass(2 * GRACE_S);
    assert_string_equal(working(), "0 1");
    sim_launch(N(2));
    pass(7);
    assert_string_equal(working(), "0 1 2");
    assert_ptr_equal(sim_running(&s, 1), first);
    assert_ptr_equal(sim_running(&s, 2), second);
}

TEST(dealt_independent_replicas_wait_for_no_other) {
    begin((sim_config){.hosts = 4, .spares = 1, .max_restarts = 2, .independent = true}, 1);
    assert_string_equal(working(), "0");
    const sim_attempt *first = sim_running(&s, 1);
    sim_launch(N(1));
    pass(3);
    assert_string_equal(working(), "0 1");
    assert_string_equal(status()->warnings[0],
                        "the job has 2 of its 4 replicas, until more hosts join");
    assert_true(sim_apply(&s, 5));
    fail_on(1);
    sim_launch(N(2));
    pass(3);
    assert_string_equal(working(), "0 1 2");
    assert_int_equal(status()->replicas[1]->restart_count, 1);
    assert_ptr_equal(sim_running(&s, 1), first);
}

TEST(a_replica_with_no_restart_left_takes_only_a_new_launch) {
    begin((sim_config){.hosts = 2, .spares = 2, .independent = true}, 3);
    sim_workers_fail(sim_workers_on(N(1)));
    pass(3 * GRACE_S);
    assert_string_equal(working(), "0");
    assert_int_equal(status()->replicas[1]->state, SRV_RUN(FAILED));
    sim_launch(N(3));
    pass(12);
    assert_int_equal(status()->replicas[1]->state, SRV_RUN(RUNNING));
}

TEST(a_job_of_failed_replicas_names_a_host) {
    begin((sim_config){.hosts = 1, .independent = true}, 1);
    sim_workers_fail(sim_workers_on(N(0)));
    pass(6);
    assert_string_equal(run()->failed_host, "n0");
}

TEST(replicas_that_have_finished_run_again_on_new_hosts) {
    begin((sim_config){.hosts = 2, .spares = 1, .independent = true}, 2);
    sim_finish(&s);
    pass(6);
    assert_int_equal(run()->state, SRV_RUN(SUCCEEDED));
    s.finishing = false;
    sim_launch(N(1));
    sim_launch(N(2));
    pass(13);
    assert_string_equal(working(), "1 2");
}

static void launch_with_a_host_too_few(bool listed) {
    begin((sim_config){.hosts = 3, .min_dp = 2, .listed = listed}, 2);
    pass(GRACE_S - 6);
    assert_string_equal(working(), "");
    pass(4);
    assert_string_equal(working(), "0 1");
    sim_launch(N(2));
    pass(12);
    assert_string_equal(working(), "0 1 2");
}

TEST(an_elastic_job_starts_without_a_listed_host) {
    launch_with_a_host_too_few(true);
}

TEST(an_elastic_job_is_dealt_to_fewer_hosts) {
    launch_with_a_host_too_few(false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(a_lost_host_is_replaced_when_its_grace_period_ends),
        STORY(a_listed_host_that_never_came_is_named_and_not_replaced),
        STORY(a_daemon_that_was_paused_starts_grace_periods_again),
        STORY(time_without_the_store_does_not_count_against_a_host),
        STORY(a_host_that_dies_with_its_replica_is_replaced_after_the_lease),
        STORY(hosts_that_are_lost_within_a_second_cost_one_revision),
        STORY(only_a_delete_stops_the_workers_of_a_job_that_is_gone),
        STORY(workers_that_only_lost_their_peers_are_not_blamed),
        STORY(a_hang_is_blamed_on_the_rank_that_is_behind),
        STORY(only_faults_in_a_row_make_a_host_give_way),
        STORY(no_second_host_gives_way_until_an_attempt_has_run_well),
        STORY(quick_failures_back_off_to_half_a_minute),
        STORY(a_host_that_fails_its_check_is_taken_once_it_passes),
        STORY(a_run_shrinks_and_a_trickle_of_hosts_costs_one_free_restart),
        STORY(a_run_does_not_shrink_below_its_least),
        STORY(an_independent_replica_has_its_own_restarts),
        STORY(a_job_that_outgrows_its_dealt_hosts_starts_only_the_new_replica),
        STORY(dealt_independent_replicas_wait_for_no_other),
        STORY(a_replica_with_no_restart_left_takes_only_a_new_launch),
        STORY(a_job_of_failed_replicas_names_a_host),
        STORY(replicas_that_have_finished_run_again_on_new_hosts),
        STORY(an_elastic_job_starts_without_a_listed_host),
        STORY(an_elastic_job_is_dealt_to_fewer_hosts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
