/* Joining and watching. */
#include <poll.h>
#include <pthread.h>

#include "tests/unit/lib/live.h"

static topod_stream *join(const char *name) {
    return topod_join(client, "chat", TOPOD_NEW(topod_host, .name = name, .devices = 2), &error);
}

/* The first state of a join that has this step. */
static const topod_membership *await_step(topod_stream *stream, topod_step step) {
    const topod_membership *state;
    do
        state = KEEP(topod_next_membership(stream, PATIENCE_MS, &error));
    while (state->step != step);
    return state;
}

TEST(hosts_join_and_are_dealt_their_ranks) {
    assert_refused(join("n10"), TOPOD_NOT_FOUND, "chat");
    apply("chat", 2, 2);
    topod_stream *first = join("n10");
    assert_refused(topod_wait_ready(first, 10, &error), TOPOD_DEADLINE_EXCEEDED, "/4 ranks");
    assert_refused(join("n10"), TOPOD_ALREADY_EXISTS, "n10");
    const topod_expectation *expect[] = {TOPOD_NEW(topod_expectation, .name = "tp", .size = 8)};
    const topod_host *odd = TOPOD_NEW(topod_host, .expect = expect, .expect_count = 1);
    assert_refused(topod_join(client, "chat", odd, &error), TOPOD_FAILED_PRECONDITION, "tp");

    topod_stream *second = join("n9");
    const topod_membership *me = KEEP(topod_wait_ready(first, PATIENCE_MS, &error));
    assert_int_equal(me->local_rank_count, 2);
    assert_int_equal(me->ranks[1], 3);
    assert_string_equal(me->devices[1], "n10/1");
    assert_int_equal(me->node_rank, 1);
    KEEP(topod_wait_ready(first, 0, &error));
    assert_string_equal(KEEP(topod_get_status(client, "chat", &error))->present->names, "n[9-10]");

    const topod_replaced *replaced =
        KEEP(topod_replace_host(client, "chat", "n9", "n3", NULL, &error));
    assert_string_equal(replaced->ranks, "0-1");
    while ((me = topod_next_membership(second, PATIENCE_MS, &error)))
        topod_free(me);
    assert_int_equal(error.code, TOPOD_FAILED_PRECONDITION);
    topod_stream_close(first);
    topod_stream_close(second);
}

TEST(a_report_made_while_the_daemon_is_down_arrives) {
    apply("chat", 2, 1);
    topod_stream *host = join("n1");
    topod_worker_report report = {sizeof report, .state = TOPOD_WORKERS_READY, .master_port = 1234};
    report.attempt = await_step(host, TOPOD_STEP_WAIT)->attempt;
    assert_ok(topod_report(host, &report, &error));
    assert_int_equal(await_step(host, TOPOD_STEP_RUN)->run->master_port, 1234);

    ask("kill");
    report.state = TOPOD_WORKERS_SUCCEEDED;
    assert_ok(topod_report(host, &report, &error));
    ask("restart");
    await_step(host, TOPOD_STEP_FINISH);
    topod_stream_close(host);
}

TEST(a_failure_is_listed_with_its_rank) {
    apply("chat", 2, 1);
    topod_stream *host = join("n1");
    topod_worker_report report = {sizeof report, .state = TOPOD_WORKERS_READY, .master_port = 1234};
    report.attempt = await_step(host, TOPOD_STEP_WAIT)->attempt;
    assert_ok(topod_report(host, &report, &error));
    await_step(host, TOPOD_STEP_RUN);
    report.state = TOPOD_WORKERS_FAILED;
    report.failed_ranks = (const uint32_t[]){1};
    report.failed_rank_count = 1;
    assert_ok(topod_report(host, &report, &error));
    assert_int_equal(await_step(host, TOPOD_STEP_FAIL)->run->outcome, TOPOD_OUTCOME_WORKER_FAILED);

    const topod_runs *runs = KEEP(topod_list_runs(client, "chat", &error));
    assert_int_equal(runs->attempt_count, 1);
    assert_string_equal(runs->attempts[0]->failed_host, "n1");
    assert_int_equal(runs->attempts[0]->failed_ranks[0], 1);
    assert_int_equal(runs->totals[0]->count, 1);
    topod_stream_close(host);
}

TEST(a_watch_resumes_by_itself_and_ends_with_its_job) {
    apply("chat", 2, 1);
    topod_stream *watch = topod_watch(client, "chat", NULL, &error);
    struct pollfd news = {.fd = topod_stream_fd(watch), .events = POLLIN};
    assert_int_equal(poll(&news, 1, 0), 1);
    const topod_job_state *first = KEEP(topod_next_job_state(watch, 0, &error));
    assert_int_equal(first->revision, 1);
    assert_int_equal(poll(&news, 1, 0), 0);
    topod_stream *resumed = topod_watch(client, "chat", first->resume_token, &error);

    ask("restart");
    apply("chat", 4, 1);
    assert_int_equal(KEEP(topod_next_job_state(watch, PATIENCE_MS, &error))->rank_count, 4);
    assert_int_equal(KEEP(topod_next_job_state(resumed, PATIENCE_MS, &error))->rank_count, 4);
    assert_ok(topod_delete_job(client, "chat", NULL, &error));
    assert_refused(topod_next_job_state(watch, PATIENCE_MS, &error), TOPOD_NOT_FOUND, "chat");
    topod_stream_close(watch);
    topod_stream_close(resumed);
}

static void *cancel(void *stream) {
    topod_stream_cancel(stream);
    return NULL;
}

TEST(another_thread_cancels_a_wait) {
    apply("chat", 2, 2);
    topod_stream *host = join("n1");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, cancel, host), 0);
    assert_refused(topod_wait_ready(host, TOPOD_FOREVER, &error), TOPOD_CANCELLED, "");
    pthread_join(thread, NULL);
    topod_stream_close(host);
}

const struct CMUnitTest host_tests[] = {
    cmocka_unit_test(hosts_join_and_are_dealt_their_ranks),
    cmocka_unit_test(a_report_made_while_the_daemon_is_down_arrives),
    cmocka_unit_test(a_failure_is_listed_with_its_rank),
    cmocka_unit_test(a_watch_resumes_by_itself_and_ends_with_its_job),
    cmocka_unit_test(another_thread_cancels_a_wait),
    {0},
};
