/* Orders of events that are too rare for a few thousand seeds to meet. */
#include "tests/sim/story.h"

static void cut_off(uint32_t number, sim_link link) {
    sim_excuse(&s, N(number));
    sim_set_link(N(number), link);
}

static void launch_through(uint32_t daemon, uint32_t number) {
    sim_launch(N(number));
    N(number)->tries = daemon;
}

/* ---- A store that has lost something ---- */

/* n0 runs the job, and is out of reach as the store loses that. */
static void lose_the_run(bool emptied) {
    begin((sim_config){.hosts = 1, .spares = 1}, 0);
    sim_contents backup = s.store.now;
    sim_launch(N(0));
    pass(3);
    sim_set_link(N(0), SIM_RESET);
    sim_store_replace(&s, emptied ? &(sim_contents){0} : &backup);
    pass_ms(100);
    if (emptied)
        sim_store_restore(&s, &backup, false);
}

static void expect_the_run_to_show_itself(void) {
    const sim_attempt *attempt = sim_running(&s, 0);
    sim_launch(N(1));
    pass(2);
    sim_set_link(N(0), SIM_CONNECTED);
    pass(10);
    assert_string_equal(working(), "0");
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

TEST(a_restored_job_waits_for_a_run_that_the_store_has_lost) {
    lose_the_run(true);
    expect_the_run_to_show_itself();
}

TEST(a_pause_of_the_daemon_is_no_part_of_that_wait) {
    lose_the_run(false);
    s.daemons[0].process.paused = true;
    pass(6);
    sim_process_resume(&s, &s.daemons[0].process);
    expect_the_run_to_show_itself();
}

TEST(a_new_launcher_does_not_enter_an_old_attempt_of_the_same_number) {
    begin((sim_config){.hosts = 2, .listed = true}, 0);
    sim_contents before = s.store.now;
    sim_launch(N(0)), sim_launch(N(1));
    pass(3);
    sim_contents during = s.store.now;
    kill_host(0), kill_host(1);
    sim_store_replace(&s, &before);
    sim_launch(N(0));
    pass(3);
    assert_int_equal(N(0)->reply->attempt, 1);
    sim_store_replace(&s, &during);
    pass(3);
    assert_string_equal(working(), "");
    sim_launch(N(1));
    pass(15);
    assert_int_equal(sim_running(&s, 0)->number, 2);
}

TEST(a_restart_waits_for_a_later_attempt_that_the_store_has_lost) {
    begin((sim_config){.hosts = 1, .spares = 1, .max_restarts = 2}, 2);
    sim_contents backup = s.store.now;
    cut_off(0, SIM_RESET);
    pass(GRACE_S + 10);
    const sim_attempt *attempt = sim_running(&s, 0);
    sim_set_link(N(0), SIM_CONNECTED), sim_set_link(N(1), SIM_RESET);
    sim_store_replace(&s, &backup);
    pass(3);
    sim_set_link(N(1), SIM_CONNECTED);
    pass(10);
    assert_string_equal(working(), "1");
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

TEST(a_replica_whose_deal_is_lost_restarts_once_the_hosts_are_listed) {
    begin((sim_config){.hosts = 2, .max_restarts = 1, .independent = true}, 0);
    sim_contents backup = s.store.now;
    sim_launch(N(0)), sim_launch(N(1));
    pass(3);
    const sim_attempt *other = sim_running(&s, 2);
    sim_store_replace(&s, &backup);
    pass(10);
    sim_workers_fail(sim_workers_on(N(0)));
    pass(10);
    assert_contains(status()->readiness->summary, "hosts listed in the order of their ranks");
    s.config.listed = true;
    assert_true(sim_apply(&s, 2));
    pass(10);
    assert_string_equal(working(), "0 1");
    assert_ptr_equal(sim_running(&s, 2), other);
}

/* ---- What a replica last saw ---- */

TEST(the_last_claim_of_a_dead_replica_fails_no_attempt) {
    begin((sim_config){.hosts = 1, .max_restarts = 2, .shared = true, .daemons = 2}, 0);
    launch_through(0, 0);
    pass(3);
    sim_daemon_kill(&s.daemons[0]);
    fail_on(0);
    const sim_attempt *attempt = sim_running(&s, 0);
    sim_set_link(N(0), SIM_RESET);
    pass_ms(700);
    sim_daemon_start(&s.daemons[0]);
    pass(2);
    sim_set_link(N(0), SIM_CONNECTED);
    pass(GRACE_S);
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

TEST(a_host_that_left_an_earlier_attempt_has_not_left_this_one) {
    begin((sim_config){.hosts = 2, .max_restarts = 2, .shared = true, .daemons = 2}, 0);
    launch_through(1, 0), launch_through(1, 1);
    pass(3);
    sim_excuse(&s, N(1));
    sim_terminate(N(1));
    while (run()->state == SRV_RUN(RUNNING))
        pass_ms(1);
    s.daemons[0].cut = true;
    sim_store_tend(&s.daemons[0]);
    pass(10);
    sim_launch(N(1));
    pass(10);
    const sim_attempt *attempt = sim_running(&s, 0);
    assert_non_null(attempt);
    sim_set_link(N(1), SIM_RESET);
    pass(2);
    s.daemons[0].cut = false;
    pass(5);
    sim_set_link(N(1), SIM_CONNECTED);
    pass(GRACE_S);
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

TEST(a_spare_is_no_newcomer_when_its_replica_gets_a_new_lease) {
    begin((sim_config){.hosts = 1, .spares = 1, .independent = true, .shared = true, .daemons = 2},
          0);
    launch_through(0, 0);
    pass(3);
    launch_through(1, 1);
    pass(10);
    const sim_attempt *attempt = sim_running(&s, 1);
    sim_set_link(N(0), SIM_SILENCED), sim_set_link(N(1), SIM_SILENCED);
    s.daemons[1].process.paused = true;
    pass(SIM_LEASE_MS / SIM_SECOND + 3);
    sim_process_resume(&s, &s.daemons[1].process);
    pass(15);
    sim_set_link(N(0), SIM_CONNECTED), sim_set_link(N(1), SIM_CONNECTED);
    pass(GRACE_S);
    assert_ptr_equal(sim_running(&s, 1), attempt);
}

TEST(silence_that_a_dead_replica_has_yet_to_show_is_waited_for) {
    begin((sim_config){.hosts = 3, .shared = true, .daemons = 2, .grace_ms = 20 * SIM_SECOND}, 0);
    launch_through(0, 0), launch_through(1, 1), launch_through(1, 2);
    pass(5);
    const sim_attempt *attempt = sim_running(&s, 0);
    sim_set_link(N(0), SIM_RESET);
    sim_daemon_kill(&s.daemons[0]);
    pass(SIM_LEASE_MS / SIM_SECOND + 1);
    sim_daemon_start(&s.daemons[0]);
    sim_set_link(N(1), SIM_SILENCED), sim_set_link(N(2), SIM_SILENCED);
    pass(12);
    sim_daemon_kill(&s.daemons[1]);
    pass(20);
    for (uint32_t i = 0; i < 3; i++)
        sim_set_link(N(i), SIM_CONNECTED);
    pass(GRACE_S);
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

/* ---- Hosts ---- */

TEST(newcomers_that_are_cut_off_too_are_no_new_launch) {
    begin((sim_config){.hosts = 1, .spares = 1}, 1);
    const sim_attempt *attempt = sim_running(&s, 0);
    sim_set_link(N(0), SIM_RESET);
    pass(1);
    sim_launch(N(1));
    pass(1);
    sim_set_link(N(1), SIM_SILENCED);
    pass(20);
    sim_set_link(N(0), SIM_CONNECTED), sim_set_link(N(1), SIM_CONNECTED);
    pass(GRACE_S);
    assert_ptr_equal(sim_running(&s, 0), attempt);
}

TEST(hosts_that_die_as_an_attempt_begins_are_not_taken_for_cut_off) {
    begin((sim_config){.hosts = 3}, 2);
    sim_excuse(&s, N(0)), sim_excuse(&s, N(1));
    sim_kill(N(0), true), sim_kill(N(1), true);
    sim_launch(N(2));
    pass(3);
    assert_string_equal(working(), "2");
    pass(SIM_HOST_TIMEOUT_MS / SIM_SECOND + GRACE_S + 10);
    assert_string_equal(working(), "");
    assert_contains(N(2)->last_words, "was lost");
}

TEST(a_launcher_that_freezes_while_cut_off_gains_no_time) {
    begin((sim_config){.hosts = 1, .spares = 1, .max_restarts = 1}, 2);
    cut_off(0, SIM_RESET);
    pass(GRACE_S - 2);
    N(0)->process.paused = true;
    pass(13);
    assert_string_equal(working(), "1");
}

TEST(a_spare_that_has_only_just_come_carries_a_run_on) {
    begin((sim_config){.hosts = 1, .spares = 1, .max_restarts = 1, .checked = true}, 1);
    const char *id = run()->id;
    N(0)->sick = true;
    sim_workers_fail(sim_workers_on(N(0)));
    pass(6);
    sim_launch(N(1));
    pass(3);
    assert_string_equal(working(), "1");
    assert_string_equal(run()->id, id);
}

TEST(a_host_that_is_ready_for_a_restart_is_not_moved_on_to_the_next_run) {
    begin((sim_config){.hosts = 2, .max_restarts = 1}, 2);
    kill_host(1);
    pass(GRACE_S + 7);
    N(0)->reply->attempt++;
    cli_steps_hear(&N(0)->steps, N(0)->reply);
    sim_machine_run(N(0));
    assert_int_equal(N(0)->reports->report->attempt, run()->attempt);
}

TEST(spares_that_stood_by_and_new_ones_relieve_a_run_together) {
    begin((sim_config){.hosts = 2, .spares = 2, .max_restarts = 1}, 3);
    kill_host(0), kill_host(1);
    pass(5);
    sim_launch(N(3));
    pass(GRACE_S);
    assert_string_equal(working(), "2 3");
    assert_int_equal(run()->restart_count, 1);
}

TEST(a_replica_that_is_given_up_during_a_launch_is_part_of_it) {
    begin((sim_config){.hosts = 4, .spares = 1, .tp = 2, .max_restarts = 1, .independent = true},
          4);
    kill_host(0);
    pass(GRACE_S + 7);
    assert_int_equal(status()->replicas[0]->state, SRV_RUN(RESTARTING));
    kill_host(1), kill_host(2), kill_host(3);
    pass(GRACE_S - 2);
    for (uint32_t i = 1; i < 5; i++)
        sim_launch(N(i));
    pass(15);
    assert_string_equal(working(), "1 2 3 4");
}

TEST(a_replica_that_has_ended_does_not_hand_on_one_that_shares_its_host) {
    begin((sim_config){.hosts = 2, .spares = 1, .devices = 2, .independent = true}, 2);
    sim_workers_fail(sim_workers_on(N(0)));
    pass(6);
    const char *id = status()->replicas[1]->id;
    kill_host(0), kill_host(1);
    pass(1);
    sim_launch(N(2));
    pass(GRACE_S + 15);
    assert_string_equal(working(), "2");
    const srv_run *second = status()->replicas[1];
    assert_false(second->state == SRV_RUN(RUNNING) && strcmp(second->id, id) == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        STORY(a_restored_job_waits_for_a_run_that_the_store_has_lost),
        STORY(a_pause_of_the_daemon_is_no_part_of_that_wait),
        STORY(a_new_launcher_does_not_enter_an_old_attempt_of_the_same_number),
        STORY(a_restart_waits_for_a_later_attempt_that_the_store_has_lost),
        STORY(a_replica_whose_deal_is_lost_restarts_once_the_hosts_are_listed),
        STORY(the_last_claim_of_a_dead_replica_fails_no_attempt),
        STORY(a_host_that_left_an_earlier_attempt_has_not_left_this_one),
        STORY(a_spare_is_no_newcomer_when_its_replica_gets_a_new_lease),
        STORY(silence_that_a_dead_replica_has_yet_to_show_is_waited_for),
        STORY(newcomers_that_are_cut_off_too_are_no_new_launch),
        STORY(hosts_that_die_as_an_attempt_begins_are_not_taken_for_cut_off),
        STORY(a_launcher_that_freezes_while_cut_off_gains_no_time),
        STORY(a_spare_that_has_only_just_come_carries_a_run_on),
        STORY(a_host_that_is_ready_for_a_restart_is_not_moved_on_to_the_next_run),
        STORY(spares_that_stood_by_and_new_ones_relieve_a_run_together),
        STORY(a_replica_that_is_given_up_during_a_launch_is_part_of_it),
        STORY(a_replica_that_has_ended_does_not_hand_on_one_that_shares_its_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
