#include "client/cli/launch/progress/tracker.h"
#include "tests/unit/topology/specs.h"

#define TIMEOUT_MS 10000
#define STATE(name) TOPOD__V1__STALL__STATE__STATE_##name
#define ACTIVITY(name) TOPOD__V1__PROGRESS_SAMPLE__HEARTBEAT__ACTIVITY__ACTIVITY_##name
#define MOST_WORKERS 256

/* A worker, as its reporter sees it. */
typedef struct {
    enum {
        ADVANCES,
        SLEEPS,
        WAITS,
        MUTE
    } does;
    uint64_t moves, own_timeout_ms, expires_ms, step;
    uint32_t waiting_percent;
    bool steps;
} worker;

static worker workers[MOST_WORKERS];
static size_t worker_count;
static cli_tracker *tracker;
static uint64_t now_ms;

static void start(size_t count) {
    uint32_t ranks[MOST_WORKERS];
    for (uint32_t i = 0; i < count; i++) {
        ranks[i] = 8 + i;
        workers[i] = (worker){0};
    }
    specs_reset(1);
    worker_count = count;
    tracker = cli_tracker_new(ranks, count, TIMEOUT_MS, now_ms = 777);
}

static int stop(void **state __attribute__((unused))) {
    cli_tracker_free(tracker);
    specs_reset(0);
    return 0;
}

/* Returns the error, or "". */
static const char *send_sample(const Topod__V1__ProgressSample *sample) {
    static topo_error error;
    uint8_t bytes[2 * TOPO_MAX_PROGRESS];
    size_t size = protobuf_c_message_pack(&sample->base, bytes);
    return cli_tracker_take(tracker, bytes, size, now_ms, &specs_arena, &error) ? ""
                                                                                : error.message;
}

static Topod__V1__ProgressSample *sample_of(uint32_t index) {
    worker *w = &workers[index];
    Topod__V1__ProgressSample *sample = NEW(progress_sample);
    sample->worker = index;
    if (w->steps) {
        sample->news_case = TOPOD__V1__PROGRESS_SAMPLE__NEWS_STEP;
        sample->step = ++w->step;
        return sample;
    }
    sample->news_case = TOPOD__V1__PROGRESS_SAMPLE__NEWS_HEARTBEAT;
    Topod__V1__ProgressSample__Heartbeat *beat = sample->heartbeat =
        NEW(progress_sample__heartbeat);
    beat->moves = w->moves += w->does == ADVANCES;
    beat->shortest_timeout_ms = w->own_timeout_ms;
    beat->activity = below(100) < w->waiting_percent ? ACTIVITY(WAITING) : ACTIVITY(WORKING);
    if (w->does == ADVANCES)
        return sample;
    beat->collectives = NEW(collectives);
    for (uint32_t group = 0; group < 6; group++) {
        *ADD(beat->collectives, groups) = group;
        *ADD(beat->collectives, entered) = w->moves;
    }
    if (w->does == WAITS) {
        Topod__V1__PendingOperation *operation = NEW(pending_operation);
        *ADD(beat->collectives, pending) = operation;
        operation->name = "all_reduce(bfloat16[16777216])";
        operation->sequence = w->moves;
        *ADD(operation, firsts) = index;
        beat->expires_in_ms = w->expires_ms ? w->expires_ms - now_ms : 0;
    }
    return sample;
}

/* Returns how often the daemon is told something. */
static int run_for(uint64_t ms) {
    int told = 0;
    for (uint64_t end = now_ms + ms; now_ms < end;) {
        now_ms += CLI_TRACKER_TICK_MS;
        for (uint32_t i = 0; i < worker_count; i++)
            if (workers[i].does != MUTE)
                assert_string_equal(send_sample(sample_of(i)), "");
        told += cli_tracker_tick(tracker, now_ms);
    }
    assert_true(topo_progress_check(cli_tracker_progress(tracker), NULL));
    return told;
}

static const Topod__V1__Stall *only_stall(void) {
    const Topod__V1__Progress *progress = cli_tracker_progress(tracker);
    assert_int_equal(progress->n_stalls, 1);
    return progress->stalls[0];
}

TEST(a_host_speaks_only_at_the_turns_of_a_stall) {
    start(2);
    assert_int_equal(run_for(CLI_TRACKER_TICK_MS), 1); /* that it watches */
    assert_int_equal(run_for(TIMEOUT_MS), 1);          /* that its ranks do not wait */
    assert_int_equal(run_for(100 * TIMEOUT_MS), 0);
    workers[1].does = WAITS;
    assert_int_equal(run_for(TIMEOUT_MS / 2 - CLI_TRACKER_TICK_MS), 0);
    assert_int_equal(run_for(CLI_TRACKER_TICK_MS), 1);
    assert_int_equal(only_stall()->rank, 9);
    assert_int_equal(run_for(TIMEOUT_MS / 2), 1);
    assert_int_equal(only_stall()->still_ms, TIMEOUT_MS);
    assert_int_equal(run_for(TOPO_STALL_SETTLE_MS), 1);
    assert_int_equal(run_for(100 * TIMEOUT_MS), 0);
    workers[1].does = ADVANCES;
    assert_int_equal(run_for(TIMEOUT_MS), 1);
    assert_int_equal(cli_tracker_progress(tracker)->n_stalls, 0);
}

TEST(a_wait_that_ends_is_withdrawn_though_nothing_is_entered) {
    start(1);
    workers[0].does = WAITS;
    run_for(TIMEOUT_MS - 1000);
    workers[0].does = SLEEPS;
    assert_int_equal(run_for(CLI_TRACKER_TICK_MS), 1);
    assert_int_equal(only_stall()->collectives->n_pending, 0);
}

TEST(a_rank_that_falls_silent_is_not_taken_to_be_waiting) {
    start(1);
    workers[0].does = WAITS;
    run_for(TIMEOUT_MS - 1000);
    workers[0].does = MUTE;
    run_for(2000);
    assert_in_range(only_stall()->still_ms, 0, TIMEOUT_MS - 1000);
    run_for(TIMEOUT_MS);
    assert_int_equal(only_stall()->state, STATE(SILENT));
    assert_null(only_stall()->collectives);
}

TEST(time_in_suspension_does_not_count) {
    start(1);
    workers[0].does = WAITS;
    run_for(TIMEOUT_MS / 2);
    now_ms += 100 * TIMEOUT_MS;
    run_for(CLI_TRACKER_TICK_MS);
    /* And now the workers alone. */
    workers[0].does = MUTE;
    run_for(100 * TIMEOUT_MS);
    workers[0].does = WAITS;
    run_for(CLI_TRACKER_TICK_MS);
    assert_in_range(only_stall()->still_ms, TIMEOUT_MS / 2, TIMEOUT_MS / 2 + 2000);
}

TEST(a_collectives_own_time_out_is_told_beforehand_and_outlasts_the_wait) {
    start(1);
    workers[0].own_timeout_ms = 4000;
    run_for(10000);
    workers[0].does = WAITS;
    workers[0].expires_ms = now_ms + 4000;
    assert_int_equal(run_for(2000), 1);
    assert_false(only_stall()->timed_out);
    assert_int_equal(run_for(1500), 1);
    assert_true(only_stall()->timed_out);

    /* A script that catches the error and runs on must not be stopped for that wait. */
    workers[0].does = SLEEPS;
    assert_int_equal(run_for(10 * TIMEOUT_MS), 0);
    assert_int_equal(only_stall()->collectives->n_pending, 1);
    assert_in_range(only_stall()->still_ms, 0, 4000);
    workers[0].does = ADVANCES;
    assert_int_equal(run_for(2000), 1);
    assert_int_equal(cli_tracker_progress(tracker)->n_stalls, 0);
}

TEST(steps_count_as_steady_only_after_a_time_out_without_a_stall) {
    start(1);
    workers[0].steps = true;
    assert_int_equal(run_for(TIMEOUT_MS), 1); /* that it watches */
    assert_int_equal(run_for(10 * TIMEOUT_MS), 1);
    assert_true(cli_tracker_progress(tracker)->stepping);
    workers[0].does = MUTE;
    run_for(TIMEOUT_MS);
    assert_int_equal(only_stall()->step, workers[0].step);
    workers[0].does = ADVANCES;
    run_for(TIMEOUT_MS);
    assert_false(cli_tracker_progress(tracker)->stepping);
}

TEST(shares_of_waiting_are_told_a_few_times_and_then_left) {
    start(2);
    workers[0].waiting_percent = 70;
    assert_in_range(run_for(10000), 2, 3);
    assert_in_range(run_for(600000), 0, 4);
    assert_in_range(run_for(3600000), 0, 1);
    const Topod__V1__Progress *progress = cli_tracker_progress(tracker);
    assert_in_range(progress->waiting_percent[0], 65, 75);
    assert_int_equal(progress->waiting_percent[1], 0);
}

TEST(a_host_with_many_ranks_keeps_the_stalls_that_say_most) {
    start(MOST_WORKERS);
    for (size_t i = 0; i < MOST_WORKERS; i++)
        workers[i].does = i == 200 ? SLEEPS : WAITS;
    run_for(TIMEOUT_MS);
    const Topod__V1__Progress *progress = cli_tracker_progress(tracker);
    assert_true(progress->partial);
    assert_int_equal(progress->stalls[0]->collectives->n_pending, 1);
    assert_int_equal(progress->stalls[1]->rank, 208);
}

TEST(eight_waiting_ranks_take_a_kibibyte) {
    start(8);
    for (size_t i = 0; i < 8; i++)
        workers[i].does = WAITS;
    run_for(TIMEOUT_MS);
    assert_in_range(protobuf_c_message_get_packed_size(&cli_tracker_progress(tracker)->base), 512,
                    1024);
}

TEST(a_sample_past_a_limit_is_refused) {
    start(1);
    workers[0].does = WAITS;
    Topod__V1__ProgressSample *sample = sample_of(0);
    Topod__V1__Collectives *collectives = sample->heartbeat->collectives;
    collectives->pending[0]->name = "\033[2J";
    assert_contains(send_sample(sample), "printable");
    collectives->pending[0]->name = TEXT("%065d", 0);
    assert_contains(send_sample(sample), "has 65, and may have 64");
    collectives->n_entered--;
    assert_contains(send_sample(sample), "groups and entered have 6 and 5");
    sample->worker = 1;
    assert_contains(send_sample(sample), "worker is 1");
    collectives->pending[0]->name = TEXT("%05000d", 0);
    assert_contains(send_sample(sample), "over 4096 bytes");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_host_speaks_only_at_the_turns_of_a_stall, stop),
        cmocka_unit_test_teardown(a_wait_that_ends_is_withdrawn_though_nothing_is_entered, stop),
        cmocka_unit_test_teardown(a_rank_that_falls_silent_is_not_taken_to_be_waiting, stop),
        cmocka_unit_test_teardown(time_in_suspension_does_not_count, stop),
        cmocka_unit_test_teardown(
            a_collectives_own_time_out_is_told_beforehand_and_outlasts_the_wait, stop),
        cmocka_unit_test_teardown(steps_count_as_steady_only_after_a_time_out_without_a_stall,
                                  stop),
        cmocka_unit_test_teardown(shares_of_waiting_are_told_a_few_times_and_then_left, stop),
        cmocka_unit_test_teardown(a_host_with_many_ranks_keeps_the_stalls_that_say_most, stop),
        cmocka_unit_test_teardown(eight_waiting_ranks_take_a_kibibyte, stop),
        cmocka_unit_test_teardown(a_sample_past_a_limit_is_refused, stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
