/* Each piece of work runs in arenas of every size: it gives the whole answer, or says that it has
 * none. */
#include "rpc/encode.h"
#include "server/membership/describe.h"
#include "server/membership/run.h"
#include "server/membership/spares.h"
#include "tests/unit/membership/stage.h"
#include "tests/unit/test.h"
#include "topology/assign.h"

typedef const void *(*work_fn)(stage *s, topo_arena *arena);

static void check(stage *s, work_fn work) {
    topo_buf whole = {0}, cramped = {0};
    assert_true(rpc_encode(work(s, &s->arena), &whole));
    for (size_t limit = 1; !cramped.size; limit += 8) {
        topo_arena arena = {.limit = limit};
        const void *message = work(s, &arena);
        assert_true(message || arena.failed);
        if (!arena.failed)
            assert_true(rpc_encode(message, &cramped));
        topo_arena_fini(&arena);
    }
    assert_int_equal(cramped.size, whole.size);
    assert_memory_equal(cramped.data, whole.data, whole.size);
    topo_buf_fini(&whole);
    topo_buf_fini(&cramped);
}

static const void *assign(stage *s, topo_arena *arena) {
    topo_buf comment = {0};
    const srv_assignment *assignment = srv_spares_assign(&s->roster, arena, &comment);
    topo_buf_fini(&comment);
    return assignment;
}

static const void *advance(stage *s, topo_arena *arena) {
    return srv_run_advance(&s->roster, &(srv_run_context){1, "", "id", 1}, arena);
}

static const void *readiness(stage *s, topo_arena *arena) {
    return srv_describe_readiness(&s->roster, arena);
}

static const void *status(stage *s, topo_arena *arena) {
    return srv_describe_status(&s->roster, NULL, 0, arena);
}

static const void *carry_to_a_list(stage *s, topo_arena *arena) {
    char *names[] = {"a/0", "b/0", "c/0"};
    Topod__V1__DeviceConfigurationProto devices = {.name = "d", .n_device = 3, .device = names};
    Topod__V1__JobSpec spec = {.devices = &devices};
    srv_assignment *assignment;
    bool ok =
        topo_assign_carry(s->job->spec, s->job->assignment, &spec, 2, arena, &assignment, NULL);
    return ok ? assignment : NULL;
}

TEST(dealing_running_failing_and_replacing_survive_a_full_arena) {
    stage s;
    stage_init(&s, 2, NULL, 0);
    srv_claim_record *claims[3];
    for (size_t i = 0; i < TOPO_COUNT(claims); i++) {
        claims[i] = stage_claim(&s, (const char *[]){"a", "b", "c"}[i], 1, "spine,leaf");
        claims[i]->report->attempt = 1;
        claims[i]->report->state = SRV_WORKERS(READY);
        stage_publish(&s, claims[i]);
    }
    check(&s, assign);
    stage_decide(&s);

    stage_withdraw(&s, claims[0]);
    check(&s, readiness);
    claims[1]->report->state = SRV_WORKERS(FAILED);
    stage_publish(&s, claims[1]);
    check(&s, advance);

    stage_wait(&s, STAGE_GRACE_MS);
    check(&s, assign);
    stage_decide(&s);
    check(&s, status);
    check(&s, carry_to_a_list);
    stage_fini(&s);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dealing_running_failing_and_replacing_survive_a_full_arena),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
