#include "server/runtime/metrics.h"
#include "tests/unit/test.h"

#define GET "service=\"a.B\",method=\"Get\""

static srv_metrics *new_metrics(void) {
    static const char *const methods[] = {"/a.B/Put", "/a.B/Get"};
    srv_metrics *metrics = srv_metrics_new(3, methods, TOPO_COUNT(methods));
    assert_non_null(metrics);
    return metrics;
}

/* Frees `metrics`. `lines` ends with NULL. */
static void expect_lines(srv_metrics *metrics, const char *const *lines) {
    topo_buf text = {0};
    srv_metrics_write(metrics, 0, &text);
    for (; *lines; lines++)
        assert_contains(topo_buf_text(&text), *lines);
    topo_buf_fini(&text);
    srv_metrics_free(metrics);
}

TEST(calls_are_summed_over_loops_by_method_and_status) {
    srv_metrics *metrics = new_metrics();
    srv_meter_call(srv_metrics_meter(metrics, 1), 1, TOPO_OK, 1);
    srv_meter_call(srv_metrics_meter(metrics, 2), 1, TOPO_OK, 1);
    srv_meter_call(srv_metrics_meter(metrics, 2), 1, TOPO_NOT_FOUND, 1);
    srv_meter_call(srv_metrics_meter(metrics, 2), SIZE_MAX, TOPO_UNIMPLEMENTED, 1);
    expect_lines(metrics,
                 (const char *[]){
                     "topod_calls_total{" GET ",code=\"OK\"} 2\n",
                     "topod_calls_total{" GET ",code=\"NOT_FOUND\"} 1\n",
                     "topod_calls_total{service=\"a.B\",method=\"Put\",code=\"OK\"} 0\n",
                     "{service=\"unknown\",method=\"unknown\",code=\"UNIMPLEMENTED\"} 1\n", NULL});
}

TEST(buckets_are_cumulative_and_include_their_bound) {
    srv_metrics *metrics = new_metrics();
    static const uint64_t durations_ns[] = {10000, 10001, 1000000000, 60000000000};
    for (size_t i = 0; i < TOPO_COUNT(durations_ns); i++)
        srv_meter_call(srv_metrics_meter(metrics, i % 3), 1, TOPO_OK, durations_ns[i]);
    expect_lines(metrics,
                 (const char *[]){GET ",le=\"1e-05\"} 1\n", GET ",le=\"2.5e-05\"} 2\n",
                                  GET ",le=\"0.25\"} 2\n", GET ",le=\"1\"} 3\n",
                                  GET ",le=\"10\"} 3\n", GET ",le=\"+Inf\"} 4\n",
                                  "_sum{" GET "} 61.000020001\n", "_count{" GET "} 4\n", NULL});
}

TEST(a_connection_may_close_on_another_loop_than_opened_it) {
    srv_metrics *metrics = new_metrics();
    for (int i = 0; i < 3; i++)
        srv_meter_count(srv_metrics_meter(metrics, 0), SRV_COUNT_CONNECTIONS_OPENED);
    srv_meter_count(srv_metrics_meter(metrics, 2), SRV_COUNT_CONNECTIONS_CLOSED);
    expect_lines(metrics, (const char *[]){"\ntopod_connections 2\n", NULL});
}

TEST(a_failed_store_operation_is_both_timed_and_counted) {
    srv_metrics *metrics = new_metrics();
    srv_meter_store(srv_metrics_meter(metrics, 0), SRV_STORE_COMMIT, false, 1000);
    srv_meter_store(srv_metrics_meter(metrics, 0), SRV_STORE_COMMIT, true, 1000);
    expect_lines(metrics,
                 (const char *[]){"topod_store_duration_seconds_count{operation=\"commit\"} 2\n",
                                  "topod_store_failures_total{operation=\"commit\"} 1\n",
                                  "topod_store_failures_total{operation=\"sync\"} 0\n", NULL});
}

TEST(a_loop_is_stuck_from_its_long_silence_until_it_beats) {
    srv_metrics *metrics = new_metrics();
    for (size_t i = 0; i < 3; i++)
        srv_meter_beat(srv_metrics_meter(metrics, i), i == 2 ? 1000 : 5000);
    size_t stuck;
    assert_false(srv_metrics_find_stuck(metrics, 999, &stuck));
    assert_false(srv_metrics_find_stuck(metrics, 999 + SRV_STUCK_AFTER_MS, &stuck));
    assert_true(srv_metrics_find_stuck(metrics, 1000 + SRV_STUCK_AFTER_MS, &stuck));
    assert_int_equal(stuck, 2);
    srv_meter_beat(srv_metrics_meter(metrics, 2), 5000);
    assert_false(srv_metrics_find_stuck(metrics, 1000 + SRV_STUCK_AFTER_MS, &stuck));
    srv_metrics_free(metrics);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_are_summed_over_loops_by_method_and_status),
        cmocka_unit_test(buckets_are_cumulative_and_include_their_bound),
        cmocka_unit_test(a_connection_may_close_on_another_loop_than_opened_it),
        cmocka_unit_test(a_failed_store_operation_is_both_timed_and_counted),
        cmocka_unit_test(a_loop_is_stuck_from_its_long_silence_until_it_beats),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
