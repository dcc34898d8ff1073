/* The library as a guest in a process, and when daemons come and go. */
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/lib/live.h"

/* Returns NULL if every answer was right. cmocka's assertions are for the main thread alone. */
static void *ask_for_every_rank(void *unused) {
    for (uint32_t rank = 0; rank < 64; rank++) {
        const topod_rank *me =
            topod_get_rank(client, TOPOD_NEW(topod_query, .job = "chat", .rank = rank), NULL);
        bool right = me && me->rank == rank && topod_find_group(me, "tp")->index == rank % 8;
        topod_free(me);
        if (!right)
            return &client;
    }
    return unused;
}

TEST(threads_share_a_client) {
    apply("chat", 8, 8);
    pthread_t threads[24];
    for (size_t i = 0; i < 24; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, ask_for_every_rank, NULL), 0);
    for (size_t i = 0; i < 24; i++) {
        void *wrong;
        pthread_join(threads[i], &wrong);
        assert_null(wrong);
    }
}

TEST(a_forked_child_and_its_parent_both_carry_on) {
    apply("chat", 8, 8);
    topod_stream *watch = topod_watch(client, "chat", NULL, &error);
    KEEP(topod_next_job_state(watch, 0, &error));
    assert_null(ask_for_every_rank(NULL));
    pid_t child = fork();
    if (child == 0) {
        bool right = !topod_next_job_state(watch, PATIENCE_MS, &error) &&
                     strstr(error.message, "forked child") && !ask_for_every_rank(NULL);
        topod_stream_close(watch);
        topod_disconnect(client);
        _exit(!right);
    }
    assert_null(ask_for_every_rank(NULL));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    apply("chat", 8, 9);
    assert_int_equal(KEEP(topod_next_job_state(watch, PATIENCE_MS, &error))->revision, 2);
    topod_stream_close(watch);
}

TEST(a_restart_is_unnoticed_and_no_signal_is_touched) {
    signal(SIGPIPE, SIG_DFL);
    struct sigaction before[32] = {0}, after[32] = {0};
    for (int number = 1; number < 32; number++)
        sigaction(number, NULL, &before[number]);
    apply("chat", 8, 8);
    ask("restart");
    assert_null(ask_for_every_rank(NULL));
    for (int number = 1; number < 32; number++) {
        sigaction(number, NULL, &after[number]);
        assert_true(before[number].sa_handler == after[number].sa_handler);
    }
}

TEST(a_process_without_standard_input_is_served) {
    close(STDIN_FILENO);
    apply("chat", 1, 1);
}

TEST(a_call_waits_for_the_daemon_and_the_job) {
    ask("kill");
    ask("start_and_apply_later");
    const topod_query *query = TOPOD_NEW(topod_query, .job = "late", .wait = true);
    assert_int_equal(KEEP(topod_get_rank(client, query, &error))->revision, 1);
}

TEST(a_time_out_names_its_cause) {
    topod_query query = {sizeof query, .job = "late", .wait = true, .timeout_ms = 200};
    KEEP(topod_list_jobs(client, &error));
    assert_refused(topod_get_rank(client, &query, &error), TOPOD_DEADLINE_EXCEEDED,
                   "waited 0.2s for job late");
    KEEP(topod_list_jobs(client, &error));
    ask("pause");
    assert_refused(try_apply("chat", 1, 1, TOPOD_NEW(topod_change, .timeout_ms = 100)),
                   TOPOD_DEADLINE_EXCEEDED, "may or may not have been made");
    ask("kill");
    topod_client *hasty = topod_connect(TOPOD_NEW(topod_options, .fail_fast = true), &error);
    assert_refused(topod_list_jobs(hasty, &error), TOPOD_UNAVAILABLE, "refused");
    topod_disconnect(hasty);
    assert_refused(topod_get_rank(client, &query, &error), TOPOD_UNAVAILABLE, "after 0.2s");
}

TEST(a_write_whose_reply_is_lost_is_made_once) {
    KEEP(topod_list_jobs(client, &error));
    ask("lose_the_next_reply");
    const topod_change *change = TOPOD_NEW(topod_change, .create_only = true);
    assert_int_equal(KEEP(try_apply("chat", 2, 1, change))->job->revision, 1);
}

TEST(a_client_that_changes_replica_never_goes_back) {
    apply("chat", 2, 1);
    ask("cut_off_the_other_replica");
    apply("chat", 4, 1);
    ask("move_to_the_other_replica");
    topod_query query = {sizeof query, .job = "chat", .timeout_ms = 500};
    assert_null(topod_get_rank(client, &query, &error));

    topod_client *newcomer = topod_connect(NULL, &error);
    assert_int_equal(
        KEEP(topod_get_rank(newcomer, TOPOD_NEW(topod_query, .job = "chat"), &error))->revision, 1);
    topod_disconnect(newcomer);

    ask("heal");
    query.timeout_ms = PATIENCE_MS;
    assert_int_equal(KEEP(topod_get_rank(client, &query, &error))->revision, 2);
}

const struct CMUnitTest fault_tests[] = {
    cmocka_unit_test(threads_share_a_client),
    cmocka_unit_test(a_forked_child_and_its_parent_both_carry_on),
    cmocka_unit_test(a_restart_is_unnoticed_and_no_signal_is_touched),
    cmocka_unit_test(a_process_without_standard_input_is_served),
    cmocka_unit_test(a_call_waits_for_the_daemon_and_the_job),
    cmocka_unit_test(a_time_out_names_its_cause),
    cmocka_unit_test(a_write_whose_reply_is_lost_is_made_once),
    cmocka_unit_test(a_client_that_changes_replica_never_goes_back),
    {0},
};
