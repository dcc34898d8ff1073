#include "tests/unit/hang/cluster.h"

#define STATE(name) TOPOD__V1__STALL__STATE__STATE_##name
#define KIND(name) TOPOD__V1__HANG__KIND__KIND_##name

static long countdown; /* the allocation that takes it to 0 fails */

void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    return --countdown ? __real_calloc(count, size) : NULL;
}

void *__wrap_realloc(void *old, size_t size) {
    return --countdown ? __real_realloc(old, size) : NULL;
}

static const char *const tp_then_dp[] = {"tp", "dp", "tp", "dp"};

/* tp groups 0-1 on n0 and 2-3 on n1. Rank 2 waits in tp, ranks 0 and 1 in dp, and rank 3 sleeps. */
static void start_chain(cluster *c, uint64_t still_ms) {
    cluster_init(c, vllm_spec(2, 1, 2), 2);
    cluster_run(c, tp_then_dp, TOPO_COUNT(tp_then_dp), 3, 2, still_ms);
}

static Topod__V1__Hang *expect(cluster *c, bool failed, Topod__V1__Hang__Kind kind,
                               const char *ranks) {
    Topod__V1__Hang *hang = cluster_verdict(c, failed);
    assert_non_null(hang);
    const char *found = "";
    for (size_t i = 0; i < hang->n_ranks; i++)
        found = TEXT("%s%s%u", found, i ? " " : "", hang->ranks[i]);
    assert_string_equal(found, ranks);
    assert_int_equal(hang->kind, kind);
    return hang;
}

TEST(a_chain_of_waits_is_followed_to_its_end) {
    cluster c;
    start_chain(&c, TIMEOUT_MS);
    Topod__V1__Hang *hang = expect(&c, false, KIND(BEHIND), "3");
    assert_string_equal(hang->host, "n1");
    assert_string_equal(hang->waiting_ranks, "0-2");
    assert_string_equal(hang->group, "dp");
    assert_string_equal(hang->group_ranks, "1,3");
    assert_string_equal(hang->collective, "all_reduce #2");
    assert_string_equal(hang->summary,
                        "rank 3 hangs: it is waited for in all_reduce #2 of dp group "
                        "1,3; 3 ranks have waited for 10.0s");
    cluster_fini(&c);
}

TEST(nothing_hangs_before_the_time_out_or_while_nobody_waits) {
    cluster c;
    start_chain(&c, TIMEOUT_MS - 1);
    cluster_stall(&c, 3, 100 * TIMEOUT_MS);
    assert_null(cluster_verdict(&c, false));
    assert_null(cluster_verdict(&c, true));
    for (uint32_t rank = 0; rank < 4; rank++)
        cluster_stall(&c, rank, 100 * TIMEOUT_MS)->collectives->n_pending = 0;
    c.stalls[3]->state = STATE(SILENT);
    assert_null(cluster_verdict(&c, false));
    cluster_fini(&c);
}

TEST(a_collectives_own_time_out_counts_only_after_a_failure) {
    cluster c;
    start_chain(&c, 2000);
    c.stalls[0]->timed_out = true;
    c.stalls[0]->state = STATE(EXITED);
    assert_null(cluster_verdict(&c, false));
    assert_string_equal(expect(&c, true, KIND(BEHIND), "3")->group, "tp");
    cluster_fini(&c);
}

TEST(a_silent_rank_is_at_fault_even_if_it_had_entered) {
    cluster c;
    cluster_init(&c, vllm_spec(1, 1, 3), 1);
    for (uint32_t rank = 0; rank < 3; rank++)
        cluster_wait(&c, rank, NULL, "barrier", 9, TIMEOUT_MS);
    assert_string_equal(expect(&c, false, KIND(STUCK), "")->summary,
                        "barrier #9 of dp group 0-2 hangs, and no rank is known to be missing from "
                        "it; 3 ranks have waited for 10.0s");
    assert_null(cluster_verdict(&c, true));
    c.stalls[2]->still_ms--;
    assert_null(cluster_verdict(&c, false));
    c.stalls[1]->state = STATE(SILENT);
    assert_contains(expect(&c, false, KIND(BEHIND), "1")->summary, "holds the GIL");
    cluster_fini(&c);
}

TEST(many_silent_ranks_are_victims_of_one_that_is_idle) {
    cluster c;
    cluster_init(&c, vllm_spec(1, 1, 4), 1);
    cluster_wait(&c, 0, NULL, "barrier", 9, TIMEOUT_MS);
    for (uint32_t rank = 1; rank < 4; rank++)
        cluster_stall(&c, rank, TIMEOUT_MS)->state = rank == 3 ? STATE(ALIVE) : STATE(SILENT);
    expect(&c, false, KIND(BEHIND), "3");
    c.stalls[1]->state = STATE(ALIVE);
    assert_contains(expect(&c, false, KIND(BEHIND), "2 1 3")->summary, "2 more are behind");
    cluster_fini(&c);
}

TEST(a_rank_that_is_not_listed_is_blamed_only_when_its_host_would_have_spoken) {
    cluster c;
    start_chain(&c, SETTLED_MS - 1);
    cluster_advance(&c, 3);
    assert_null(cluster_verdict(&c, false));
    c.stalls[0]->still_ms++;
    assert_contains(expect(&c, false, KIND(BEHIND), "3")->summary, "busy elsewhere");
    c.hosts[1]->partial = true;
    expect(&c, false, KIND(STUCK), "");
    c.hosts[1] = (Progress *)&srv_no_progress;
    expect(&c, false, KIND(STUCK), "");
    c.hosts[1] = NULL;
    assert_null(cluster_verdict(&c, false));
    assert_null(cluster_verdict(&c, true));
    cluster_fini(&c);
}

TEST(a_host_is_not_believed_about_the_ranks_of_another) {
    cluster c;
    start_chain(&c, TIMEOUT_MS);
    Stall *hearsay = *ADD(c.hosts[1], stalls) = NEW(stall);
    hearsay->state = STATE(SILENT);
    hearsay->rank = 1;
    Stall *beyond = *ADD(c.hosts[1], stalls) = NEW(stall);
    beyond->rank = 4;
    assert_string_equal(expect(&c, false, KIND(BEHIND), "3")->waiting_ranks, "0-2");
    cluster_fini(&c);
}

TEST(a_mismatch_blames_the_minority_or_else_both) {
    for (uint32_t odd = 0; odd < 3; odd++) {
        cluster c;
        cluster_init(&c, vllm_spec(1, 1, 3), 1);
        for (uint32_t rank = 0; rank < 3; rank++)
            cluster_wait(&c, rank, "dp", rank == odd ? "broadcast" : "all_reduce", 5, TIMEOUT_MS);
        const char *summary = expect(&c, false, KIND(MISMATCH), TEXT("%u", odd))->summary;
        assert_contains(summary, TEXT("rank %u hangs in a mismatch: it entered broadcast", odd));
        assert_contains(summary, "entered all_reduce #5 of dp group 0-2");
        /* Until the third is heard of, either of the others may be the odd one. */
        cluster_advance(&c, (odd + 1) % 3);
        assert_null(cluster_verdict(&c, false));
        c.stalls[odd]->still_ms = SETTLED_MS;
        assert_int_equal(cluster_verdict(&c, false)->n_ranks, 2);
        cluster_fini(&c);
    }
}

TEST(a_deadlock_across_groups_names_first_the_rank_that_most_wait_for) {
    cluster c;
    cluster_init(&c, vllm_spec(2, 1, 2), 2);
    for (uint32_t rank = 0; rank < 3; rank++)
        cluster_wait(&c, rank, NULL, "barrier", 2, TIMEOUT_MS);
    cluster_wait(&c, 3, "tp", "all_gather", 7, TIMEOUT_MS);
    assert_string_equal(
        expect(&c, false, KIND(DEADLOCK), "3 2")->summary,
        "rank 3 hangs in a deadlock: it waits for rank 2 in all_gather, and is "
        "waited for in barrier #2 of world group 0-3; 2 ranks have waited for 10.0s");
    cluster_fini(&c);
}

TEST(a_receive_leads_to_its_peer) {
    cluster c;
    start_chain(&c, TIMEOUT_MS);
    c.stalls[0]->collectives->n_pending = 0;
    Topod__V1__PendingOperation *receive = cluster_wait(&c, 3, NULL, "recv", 0, TIMEOUT_MS);
    receive->n_sizes = receive->n_steps = 0;
    assert_string_equal(expect(&c, false, KIND(BEHIND), "0")->collective, "recv");
    /* With the peer unknown, the waiting can be followed no further. */
    receive->n_firsts = 0;
    expect(&c, false, KIND(BEHIND), "3");
    cluster_fini(&c);
}

static void stall_at_step(cluster *c, uint32_t rank, uint64_t step, uint64_t still_ms) {
    Stall *stall = cluster_stall(c, rank, still_ms);
    stall->state = STATE(UNSPECIFIED);
    stall->reported_case = TOPOD__V1__STALL__REPORTED_STEP;
    stall->step = step;
}

TEST(reported_steps_blame_the_rank_that_the_others_have_long_passed) {
    cluster c;
    cluster_init(&c, vllm_spec(1, 1, 3), 1);
    for (uint32_t rank = 0; rank < 3; rank++)
        stall_at_step(&c, rank, 7, 100 * TIMEOUT_MS);
    assert_null(cluster_verdict(&c, false));
    /* After a long pause of all, one is the first to move on. */
    cluster_advance(&c, 0);
    assert_null(cluster_verdict(&c, false));
    stall_at_step(&c, 0, 8, TIMEOUT_MS - 1);
    assert_null(cluster_verdict(&c, false));
    stall_at_step(&c, 0, 8, TIMEOUT_MS);
    stall_at_step(&c, 1, 8, TIMEOUT_MS);
    assert_string_equal(expect(&c, false, KIND(BEHIND), "2")->summary,
                        "rank 2 hangs: it is waited for at step 8; 2 ranks have waited for 10.0s");
    cluster_advance(&c, 0);
    cluster_advance(&c, 1);
    c.hosts[0]->stepping = true;
    expect(&c, false, KIND(BEHIND), "2");
    c.stalls[2]->state = STATE(EXITED);
    assert_null(cluster_verdict(&c, false));
    cluster_fini(&c);
}

TEST(an_independent_replica_is_judged_in_its_own_ranks) {
    cluster c;
    JobSpec *spec = vllm_spec(2, 1, 2);
    spec->independent_replicas = true;
    cluster_init(&c, spec, 1);
    c.world.replica = 1;
    cluster_wait(&c, 0, NULL, "all_reduce", 1, TIMEOUT_MS);
    cluster_stall(&c, 1, TIMEOUT_MS);
    Topod__V1__Hang *hang = expect(&c, false, KIND(BEHIND), "3");
    assert_string_equal(hang->host, "n3");
    assert_string_equal(hang->group, "tp");
    assert_string_equal(hang->group_ranks, "2-3");
    cluster_fini(&c);
}

/* In any layout and program, and whichever hosts have been heard so far, nobody else is blamed. */
TEST(only_the_rank_that_stopped_is_ever_blamed) {
    for (uint64_t seed = 0; seed < 500; seed++) {
        specs_reset(seed);
        cluster c;
        cluster_init(&c, random_layout(200), 1 + below(8));
        const topo_layout *layout = &c.job->layout;
        const char *axes[12];
        for (size_t i = 0; i < TOPO_COUNT(axes); i++)
            axes[i] = layout->axes[below(layout->axis_count)].name;
        uint32_t culprit = below(layout->rank_count), hosts = c.job->devices.node_count;
        cluster_run(&c, axes, TOPO_COUNT(axes), culprit, below(TOPO_COUNT(axes) + 1), TIMEOUT_MS);
        c.stalls[culprit]->state = below(2) ? STATE(ALIVE) : STATE(SILENT);

        Progress **said = c.hosts, *all_is_well = NEW(progress);
        c.hosts = TOPO_ARENA_NEW(&specs_arena, Progress *, hosts);
        for (uint32_t i = 0; i < hosts; i++)
            c.hosts[i] = below(2) ? all_is_well : NULL;
        for (uint32_t heard = 0; heard < TOPO_MIN(hosts, 8); heard++) {
            uint32_t host = below(hosts);
            c.hosts[host] = said[host];
            if (cluster_verdict(&c, false))
                expect(&c, false, KIND(BEHIND), TEXT("%u", culprit));
        }
        c.hosts = said;
        if (layout->rank_count > 1)
            expect(&c, false, KIND(BEHIND), TEXT("%u", culprit));
        cluster_fini(&c);
    }
}

TEST(long_lists_are_cut) {
    cluster c;
    cluster_init(&c, vllm_spec(2, 1, 2048), 8);
    cluster_run(&c, (const char *[]){"dp"}, 1, 4094, 0, TIMEOUT_MS);
    Topod__V1__Hang *hang = expect(&c, false, KIND(BEHIND), "4094");
    assert_in_range(strlen(hang->group_ranks), 500, 512);
    assert_contains(hang->group_ranks, ",...");
    assert_in_range(strlen(hang->summary), 100, 256);
    cluster_fini(&c);
}

TEST(running_out_of_memory_gives_no_verdict_and_says_so) {
    cluster c;
    start_chain(&c, TIMEOUT_MS);
    for (int by_limit = 0; by_limit < 2; by_limit++) {
        bool failed = true;
        for (long turn = 1; failed; turn++) {
            topo_arena arena = {.limit = by_limit ? (size_t)turn : 0};
            countdown = by_limit ? 0 : turn;
            Topod__V1__Hang *hang = srv_hang_find(&c.world, false, &arena);
            countdown = 0;
            failed = arena.failed;
            assert_true(failed ? !hang : turn > 1 && strstr(hang->summary, "waited for 10.0s"));
            topo_arena_fini(&arena);
        }
    }
    cluster_fini(&c);
}

#define UNTOLD UINT32_MAX

static const char *straggler_of(cluster *c, uint32_t *percents) {
    for (size_t i = 0; i < 2; i++) {
        c->hosts[i]->waiting_percent = percents + 2 * i;
        c->hosts[i]->n_waiting_percent = percents[2 * i] == UNTOLD ? 0 : 2;
    }
    Topod__V1__Straggler *found = srv_straggler_find(&c->world, &specs_arena);
    return found ? TEXT("%u on %s: %u, %u", found->rank, found->host, found->waiting_percent,
                        found->others_waiting_percent)
                 : "none";
}

TEST(the_straggler_is_the_one_rank_that_waits_much_less) {
    cluster c;
    cluster_init(&c, vllm_spec(2, 1, 2), 2);
    assert_string_equal(straggler_of(&c, (uint32_t[]){60, 70, 5, 80}), "2 on n1: 5, 70");
    assert_string_equal(straggler_of(&c, (uint32_t[]){0, 0, 0, 0}), "none");
    assert_string_equal(straggler_of(&c, (uint32_t[]){60, 70, 64, 66}), "none");
    assert_string_equal(straggler_of(&c, (uint32_t[]){60, 70, 0, 0}), "none");
    assert_string_equal(straggler_of(&c, (uint32_t[]){0, 70, 60, 80}), "0 on n0: 0, 70");
    assert_string_equal(straggler_of(&c, (uint32_t[]){0, 70, UNTOLD, UNTOLD}), "none");
    cluster_fini(&c);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_chain_of_waits_is_followed_to_its_end),
        cmocka_unit_test(nothing_hangs_before_the_time_out_or_while_nobody_waits),
        cmocka_unit_test(a_collectives_own_time_out_counts_only_after_a_failure),
        cmocka_unit_test(a_silent_rank_is_at_fault_even_if_it_had_entered),
        cmocka_unit_test(many_silent_ranks_are_victims_of_one_that_is_idle),
        cmocka_unit_test(a_rank_that_is_not_listed_is_blamed_only_when_its_host_would_have_spoken),
        cmocka_unit_test(a_host_is_not_believed_about_the_ranks_of_another),
        cmocka_unit_test(a_mismatch_blames_the_minority_or_else_both),
        cmocka_unit_test(a_deadlock_across_groups_names_first_the_rank_that_most_wait_for),
        cmocka_unit_test(a_receive_leads_to_its_peer),
        cmocka_unit_test(reported_steps_blame_the_rank_that_the_others_have_long_passed),
        cmocka_unit_test(an_independent_replica_is_judged_in_its_own_ranks),
        cmocka_unit_test(only_the_rank_that_stopped_is_ever_blamed),
        cmocka_unit_test(long_lists_are_cut),
        cmocka_unit_test(running_out_of_memory_gives_no_verdict_and_says_so),
        cmocka_unit_test(the_straggler_is_the_one_rank_that_waits_much_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
