/* The run's state machine, against launchers that are slow, fail and die at random. */
#include "server/membership/run.h"
#include "tests/unit/membership/stage.h"
#include "tests/unit/test.h"

#define HOSTS 5
#define RANKS 3
#define MAX_RESTARTS 2

static const srv_claim *report(stage *s, srv_claim_record *claim, uint64_t attempt,
                               Topod__V1__WorkerState state) {
    claim->report->attempt = attempt;
    claim->report->state = state;
    const srv_claim *published = stage_publish(s, claim);
    stage_decide(s);
    return published;
}

TEST(a_report_of_an_earlier_attempt_neither_starts_nor_fails_this_one) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    srv_claim_record *a = stage_join(&s, "a"), *b = stage_join(&s, "b");
    a->host->max_restarts = b->host->max_restarts = 5;
    report(&s, a, 1, SRV_WORKERS(READY));
    report(&s, b, 1, SRV_WORKERS(READY));
    report(&s, a, 1, SRV_WORKERS(FAILED));
    report(&s, a, 2, SRV_WORKERS(READY));
    assert_int_equal(s.roster.run->run->state, SRV_RUN(RESTARTING));
    report(&s, b, 1, SRV_WORKERS(FAILED));
    report(&s, b, 2, SRV_WORKERS(READY));
    assert_int_equal(s.roster.run->run->state, SRV_RUN(RUNNING));
    assert_int_equal(s.roster.run->run->restart_count, 1);
    stage_fini(&s);
}

TEST(a_failure_names_the_host_that_was_lost_before_it) {
    stage s;
    stage_init(&s, 2, "a,b", 1);
    srv_claim_record *a = stage_join(&s, "a"), *b = stage_join(&s, "b");
    report(&s, a, 1, SRV_WORKERS(READY));
    report(&s, b, 1, SRV_WORKERS(READY));
    stage_withdraw(&s, b);
    report(&s, a, 1, SRV_WORKERS(FAILED));
    assert_string_equal(s.roster.run->run->cause, "a: a worker failed; b had been lost");
    stage_fini(&s);
}

TEST(nobody_is_told_to_run_between_a_change_and_the_restart_for_it) {
    stage s;
    stage_init(&s, 1, "a,s", 1);
    const srv_claim *spare = report(&s, stage_join(&s, "s"), 1, SRV_WORKERS(READY));
    report(&s, stage_join(&s, "a"), 1, SRV_WORKERS(READY));
    stage_apply(&s, stage_spec(&s, 1, "s,a", 1));
    assert_int_equal(srv_run_order(&s.roster, spare).step, SRV_STEP(UNSPECIFIED));
    stage_fini(&s);
}

typedef struct {
    srv_claim_record *record; /* NULL while it is down */
    const srv_claim *claim;
    uint64_t working; /* the attempt whose worker is alive, or 0 */
    uint64_t started; /* the last attempt that it started */
    uint32_t rank;
} launcher;

typedef struct {
    stage stage;
    launcher launchers[HOSTS];
    uint64_t starts;
} world;

static void say(world *w, launcher *l, uint64_t attempt, Topod__V1__WorkerState state) {
    l->record->report->attempt = attempt;
    l->record->report->state = state;
    stage_publish(&w->stage, l->record);
}

static void go_down(world *w, launcher *l) {
    stage_withdraw(&w->stage, l->record);
    *l = (launcher){0};
}

static void start_worker(world *w, launcher *l, uint64_t attempt) {
    assert_int_equal(l->record->report->attempt, attempt);
    assert_int_equal(l->working, 0);
    for (launcher *other = w->launchers; other < w->launchers + HOSTS; other++) {
        if (other->working == attempt)
            assert_int_not_equal(other->rank, l->claim->seat);
        else if (other->working)
            assert_true(other->claim->verdict != SRV_CLAIM_STANDS || other->claim->seat >= RANKS);
    }
    l->working = l->started = attempt;
    l->rank = l->claim->seat;
    w->starts++;
}

static void obey(world *w, launcher *l) {
    if (l->claim->verdict != SRV_CLAIM_STANDS) {
        go_down(w, l);
        return;
    }
    srv_order order = srv_run_order(&w->stage.roster, l->claim);
    if (order.step == SRV_STEP(WAIT)) {
        l->working = 0;
        assert_true(order.attempt > l->started || l->claim->seat >= RANKS);
        say(w, l, order.attempt, SRV_WORKERS(READY));
    } else if (order.step == SRV_STEP(RUN) && l->started != order.attempt) {
        start_worker(w, l, order.attempt);
    } else if (order.step == SRV_STEP(FINISH) || order.step == SRV_STEP(FAIL)) {
        assert_true(order.step == SRV_STEP(FAIL) || !l->working);
        go_down(w, l);
    }
}

static void come_up(world *w, launcher *l) {
    char name[] = {(char)('a' + (l - w->launchers)), '\0'};
    l->record = stage_claim(&w->stage, name, 1, NULL);
    l->record->host->max_restarts = MAX_RESTARTS;
    l->claim = stage_publish(&w->stage, l->record);
}

/* Without `faults`, workers only succeed and time stands still. */
static void act(world *w, uint64_t *seed, bool faults) {
    launcher *l = &w->launchers[test_random(seed, HOSTS)];
    uint64_t dice = test_random(seed, faults ? 100 : 90);
    if (dice < 20) {
        stage_decide(&w->stage);
    } else if (!l->record) {
        if (dice < 50)
            come_up(w, l);
        else if (faults)
            stage_wait(&w->stage, STAGE_GRACE_MS / 8);
    } else if (dice < 80) {
        obey(w, l);
    } else if (dice >= 97) {
        go_down(w, l);
    } else if (l->working) {
        say(w, l, l->working, dice < 90 ? SRV_WORKERS(SUCCEEDED) : SRV_WORKERS(FAILED));
        l->working = 0;
    }
    assert_true(w->stage.roster.run->run->restart_count <= MAX_RESTARTS);
}

TEST(attempts_never_overlap_and_a_run_succeeds_once_the_faults_stop) {
    uint64_t replacements = 0, starts = 0;
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        world w = {0};
        stage_init(&w.stage, RANKS, round % 2 ? "a,b,c,d,e" : NULL, 1);
        for (int i = 0; i < 1000; i++)
            act(&w, &seed, true);
        uint64_t attempt = w.stage.roster.run->run->attempt;
        for (int i = 0; w.stage.roster.run->run->attempt <= attempt ||
                        w.stage.roster.run->run->state != SRV_RUN(SUCCEEDED);
             i++) {
            assert_true(i < 5000);
            act(&w, &seed, false);
        }
        replacements += w.stage.job->history.serial;
        starts += w.starts;
        stage_fini(&w.stage);
    }
    assert_true(replacements > 20 && starts > 1000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_report_of_an_earlier_attempt_neither_starts_nor_fails_this_one),
        cmocka_unit_test(a_failure_names_the_host_that_was_lost_before_it),
        cmocka_unit_test(nobody_is_told_to_run_between_a_change_and_the_restart_for_it),
        cmocka_unit_test(attempts_never_overlap_and_a_run_succeeds_once_the_faults_stop),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
