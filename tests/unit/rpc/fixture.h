/* What the tests on a pair share. */
#pragma once

#include "tests/unit/rpc/pair.h"
#include "tests/unit/test.h"

static pair ends;
static sample_result result, other;

static inline int open_pair(void **state) {
    (void)state;
    return !pair_init(&ends, (rpc_limits){0}, 0);
}

/* Whatever a test did, every call that began is done once, and nothing stays counted. */
static inline int close_pair(void **state) {
    (void)state;
    pair_fini(&ends);
    assert_int_equal(ends.server.done_after_begin, ends.server.begun);
    assert_int_equal(ends.service.engine.held, 0);
    assert_int_equal(ends.connection.session.held, 0);
    assert_int_equal(ends.connection.session.queued, 0);
    assert_int_equal(ends.connection.session.expected, 0);
    assert_null(ends.service.engine.timers.first);
    assert_true(result.done <= 1 && other.done <= 1);
    return 0;
}

static inline void reopen_pair(rpc_limits limits, uint32_t keepalive_ms) {
    close_pair(NULL);
    assert_true(pair_init(&ends, limits, keepalive_ms));
}

#define PAIR_TEST(name) cmocka_unit_test_setup_teardown(name, open_pair, close_pair)
