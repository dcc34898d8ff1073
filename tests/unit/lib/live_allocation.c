/* Fails each allocation in turn, against the daemon at TOPOD_SERVER. */
#include <stdatomic.h>

#include "client/lib/topod.h"
#include "tests/unit/test.h"

/* The allocation that takes it from 1 to 0 fails. */
static atomic_long countdown;

#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters, *__wrap_##name parameters;                                     \
    void *__wrap_##name parameters {                                                               \
        return --countdown == 0 ? NULL : __real_##name arguments;                                  \
    }
// NOLINTBEGIN(bugprone-macro-parentheses)
WRAP(malloc, (size_t size), (size))
WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
// NOLINTEND(bugprone-macro-parentheses)

static bool apply_query_and_watch(topod_error *error) {
    const topod_job_spec *spec =
        TOPOD_NEW(topod_job_spec, .name = "chat",
                  .parallelism = TOPOD_NEW(topod_parallelism, .tensor_parallel_size = 512));
    const topod_query *query = TOPOD_NEW(topod_query, .job = "chat", .rank = 3, .list_ranks = true);
    topod_client *client = topod_connect(NULL, error);
    const topod_applied *applied = topod_apply_job(client, spec, NULL, error);
    const topod_rank *me = applied ? topod_get_rank(client, query, error) : NULL;
    topod_stream *watch = me ? topod_watch(client, "chat", NULL, error) : NULL;
    const topod_job_state *state = topod_next_job_state(watch, TOPOD_FOREVER, error);
    if (me && state) {
        assert_int_equal(topod_find_group(me, "tp")->ranks[511], 511);
        assert_int_equal(state->rank_count, 512);
    }
    bool ok = state != NULL;
    topod_free(state);
    topod_stream_close(watch);
    topod_free(me);
    topod_free(applied);
    topod_disconnect(client);
    return ok;
}

TEST(a_failed_allocation_is_an_error_or_is_made_good) {
    long failures = 0;
    for (long nth = 1; countdown <= 0; nth++) {
        topod_error error;
        countdown = nth;
        if (apply_query_and_watch(&error))
            continue;
        assert_true(countdown <= 0);
        assert_contains(error.message, "memory");
        failures++;
    }
    countdown = 0;
    assert_true(failures > 10);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_allocation_is_an_error_or_is_made_good)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
