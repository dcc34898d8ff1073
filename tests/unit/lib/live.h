/* Tests of the shared library against real daemons. `live NAME` runs one, and
 * tests/e2e/test_libtopod.py sets up what each needs, which it finds through the environment. */
#pragma once

#include <topod.h>

#include "tests/unit/test.h"

#define PATIENCE_MS 60000

extern topod_client *client;
extern topod_error error;

/* Fails the test, with the error's message, if `result` is NULL. Frees it after the test. */
const void *keep(const void *result) __attribute__((returns_nonnull));
#define KEEP(call) ((__typeof__(call))keep(call))

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if (!(call))                                                                               \
            fail_msg("%s", error.message);                                                         \
    } while (0)

#define assert_refused(call, status, words)                                                        \
    do {                                                                                           \
        assert_false(call);                                                                        \
        assert_contains(error.message, words);                                                     \
        assert_int_equal(error.code, status);                                                      \
    } while (0)

/* Has the Python side do something to the daemons, and waits until it has. */
void ask(const char *action);

/* Applies a job with one tensor, "w", of 8 rows that are cut over tp. */
const topod_applied *try_apply(const char *name, uint32_t tp, uint32_t dp,
                               const topod_change *change);
#define apply(name, tp, dp) KEEP(try_apply(name, tp, dp, NULL))

/* Each ends with an entry that has no name. */
extern const struct CMUnitTest call_tests[], fault_tests[], host_tests[];
