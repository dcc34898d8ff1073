/* Dealing, replacing, shrinking and growing, and carrying an assignment to the next revision. */
#include "tests/unit/topology/specs.h"
#include "topology/assign.h"
#include "topology/hostlist.h"
#include "topology/replicas.h"
#include "topology/scope.h"

/* A job's revisions, each made from the one before. */
static struct {
    topo_job *jobs[64];
    size_t count;
    topo_candidate *spares;
    size_t n_spares;
    uint32_t devices_each; /* what the hosts with ranks say */
    topo_assign_result result;
} made;

#define JOB (made.jobs[made.count - 1])

static int forget(void **state) {
    (void)state;
    while (made.count)
        topo_job_free(made.jobs[--made.count]);
    made.n_spares = made.devices_each = 0;
    specs_reset(1);
    return 0;
}

static void revise(const JobSpec *spec, const topo_assignment *assignment) {
    topo_error error;
    assert_true(made.count < TOPO_COUNT(made.jobs));
    if (!(made.jobs[made.count++] = topo_job_new(spec, assignment, &error)))
        fail_msg("%s", error.message);
}

static void apply(const JobSpec *spec) {
    topo_assignment *carried = NULL;
    topo_job *plain = compile(spec);
    assert_true(!made.count ||
                topo_assign_carry(JOB->spec, JOB->assignment, spec, plain->layout.rank_count,
                                  &specs_arena, &carried, NULL));
    topo_job_free(plain);
    revise(spec, carried);
}

static JobSpec *listed(JobSpec *spec, char *names, uint32_t devices) {
    add_hosts(spec, names, devices);
    return spec;
}

static JobSpec *elastic(JobSpec *spec, uint32_t min_dp) {
    spec->min_dp = min_dp;
    return spec;
}

static char **expand(const char *names, size_t *count) {
    topo_hostlist list = {0};
    assert_true(!*names || topo_hostlist_parse(&list, names, &specs_arena, NULL));
    char **all = TOPO_ARENA_NEW(&specs_arena, char *, list.count);
    for (*count = 0; *count < list.count; ++*count) {
        char name[TOPO_MAX_HOST_NAME + 1];
        topo_hostlist_name(&list, (uint32_t)*count, name);
        all[*count] = TEXT("%s", name);
    }
    return all;
}

static uint32_t number_of(const char *name) {
    uint32_t host;
    return topo_devices_find_host(&JOB->devices, name, &host, NULL) ? host : UINT32_MAX;
}

/* Spares for the next `lose`. `location` has commas between its levels, or is NULL. */
static void offer(const char *names, uint32_t devices, const char *location) {
    size_t count, levels = 0;
    char **all = expand(names, &count), **path = location ? expand(location, &levels) : NULL;
    topo_candidate *spares = TOPO_ARENA_NEW(&specs_arena, topo_candidate, made.n_spares + count);
    for (size_t i = 0; i < made.n_spares + count; i++)
        spares[i] = i < made.n_spares
                        ? made.spares[i]
                        : (topo_candidate){all[i - made.n_spares], devices, path, levels};
    made.spares = spares;
    made.n_spares += count;
}

static topo_assign_request request_for(const char *names) {
    size_t count;
    char **all = expand(names, &count);
    topo_vacancy *vacancies = TOPO_ARENA_NEW(&specs_arena, topo_vacancy, count);
    for (size_t i = 0; i < count; i++)
        vacancies[i] = (topo_vacancy){.host = number_of(all[i]), .why = "was lost"};
    uint32_t *said = TOPO_ARENA_NEW(&specs_arena, uint32_t, JOB->devices.node_count);
    for (size_t i = 0; i < JOB->devices.node_count; i++)
        said[i] = made.devices_each;
    return (topo_assign_request){vacancies, count, made.spares, made.n_spares, true, true, said};
}

/* Returns whether that made a revision. */
static bool lose(const char *names) {
    topo_assign_request request = request_for(names);
    assert_true(topo_assign(JOB, &request, &specs_arena, &made.result));
    made.n_spares = 0;
    if (made.result.assignment)
        revise(JOB->spec, made.result.assignment);
    return made.result.assignment;
}

static void replace(const char *old_host, const char *new_host, uint32_t devices) {
    topo_assignment *assignment = topo_assign_replace(
        JOB, number_of(old_host), &(topo_candidate){new_host, devices}, &specs_arena, NULL);
    assert_non_null(assignment);
    revise(JOB->spec, assignment);
}

/* Those with ranks as a host list, and after " + " the listed spares. */
static const char *hosts(void) {
    const topo_devices *devices = &JOB->devices;
    const char **names = TOPO_ARENA_NEW(&specs_arena, const char *, devices->host_count);
    for (uint32_t i = 0; i < devices->host_count; i++) {
        topo_host host;
        topo_devices_host(devices, i, &host);
        names[i] = TEXT("%s", host.name);
    }
    topo_buf text = {0};
    topo_hostlist_compress(&text, names, devices->node_count);
    topo_buf_puts(&text, devices->host_count > devices->node_count ? " + " : "");
    topo_hostlist_compress(&text, names + devices->node_count,
                           devices->host_count - devices->node_count);
    const char *kept = TEXT("%s", topo_buf_text(&text));
    topo_buf_fini(&text);
    return kept;
}

static uint32_t dp(void) {
    return JOB->layout.parallelism.data_parallel_size;
}

/* ---- Dealing ---- */

TEST(hosts_are_dealt_by_location_then_name_and_the_rest_are_left) {
    apply(vllm_spec(1, 1, 6));
    offer("nowhere", 1, NULL);
    offer("vague", 2, "s10");
    offer("n66", 0, "s9,l1");
    offer("n1", 2, "s10,l1");
    offer("n7", 2, "s9,l1");
    lose("");
    assert_string_equal(hosts(), "n[7,66,1],vague");
}

TEST(a_host_that_would_cut_tensor_groups_is_left_a_spare) {
    apply(vllm_spec(8, 1, 2));
    offer("a", 7, NULL);
    offer("b,c", 8, NULL);
    assert_true(lose(""));
    assert_string_equal(hosts(), "b,c");
    assert_null(made.result.warning);
}

TEST(ordinals_give_the_order_only_if_all_differ) {
    for (uint32_t last = 3; last >= 2; last--) {
        forget(NULL);
        apply(vllm_spec(1, 1, 3));
        offer("job-0,pool-1,job-2", 1, NULL);
        for (uint32_t i = 0; i < 3; i++)
            made.spares[i].ordinal = TOPO_MIN(i + 1, last);
        lose("");
        assert_string_equal(hosts(), last == 3 ? "job-0,pool-1,job-2" : "job-[0,2],pool-1");
    }
}

static JobSpec *together(JobSpec *spec) {
    *ADD(spec, keep_together) = "tp";
    return spec;
}

TEST(keep_together_waits_and_says_which_rack_lacks_hosts) {
    apply(together(vllm_spec(16, 1, 8)));
    for (int round = 0; round < 2; round++) {
        offer("n[01-18]", 4, "rack1");
        offer(round ? "n[19-34]" : "n[19-32]", 4, "rack2");
        assert_int_equal(lose(""), round);
        if (!round)
            assert_string_equal(made.result.obstacle, "rack2 lacks 2 hosts");
    }
    assert_string_equal(hosts(), "n[01-16,19-34]");
    offer("n[17-18]", 4, "rack1");
    assert_false(lose("n20"));
    assert_string_equal(made.result.obstacle, "rack2 lacks 1 host");
    char *rack1 = "rack1";
    assert_null(topo_assign_replace(JOB, number_of("n20"), &(topo_candidate){"n17", 4, &rack1, 1},
                                    &specs_arena, NULL));
}

TEST(a_new_layout_is_dealt_anew_if_the_old_order_would_cut_its_groups) {
    apply(vllm_spec(1, 1, 4));
    offer("a[1-3]", 1, "a");
    offer("b1", 1, "b");
    lose("");
    apply(vllm_spec(1, 2, 2));
    assert_string_equal(hosts(), "a[1-3],b1");
    apply(vllm_spec(2, 1, 2));
    assert_string_equal(hosts(), "");
    offer("a[1-3]", 1, "a");
    offer("b[1-2]", 1, "b");
    lose("");
    assert_string_equal(hosts(), "a[1-2],b[1-2]");
}

TEST(a_job_that_grows_keeps_its_hosts_first_whatever_the_names) {
    apply(vllm_spec(1, 1, 3));
    offer("y,z", 2, NULL);
    lose("");
    apply(vllm_spec(1, 1, 4));
    assert_string_equal(hosts(), "y,z");
    apply(vllm_spec(1, 1, 5));
    offer("y,z", 2, NULL);
    assert_false(lose(""));
    offer("a,y,z", 2, NULL);
    lose("");
    assert_string_equal(hosts(), "y,z,a");
    apply(vllm_spec(1, 1, 2));
    assert_string_equal(hosts(), "y");
}

TEST(a_job_grows_onto_the_idle_devices_of_a_larger_stand_in) {
    apply(vllm_spec(1, 1, 1));
    offer("small", 1, NULL);
    lose("");
    replace("small", "large", 8);
    apply(vllm_spec(1, 1, 2));
    offer("large", 8, NULL);
    lose("");
    assert_string_equal(hosts(), "large");
    assert_false(lose(""));
}

TEST(listing_hosts_ends_a_deal_and_dropping_the_list_starts_one) {
    apply(vllm_spec(1, 1, 1));
    offer("a", 1, NULL);
    lose("");
    apply(listed(vllm_spec(1, 1, 1), "b", 1));
    assert_null(JOB->assignment);
    replace("b", "c", 1);
    apply(vllm_spec(1, 1, 1));
    assert_string_equal(hosts(), "");
    assert_non_null(topo_assign_barring(JOB, "b"));
}

/* ---- Replacing ---- */

TEST(a_whole_group_moves_if_a_spare_alone_would_cut_it) {
    apply(vllm_spec(2, 1, 2));
    offer("a[1-4]", 1, "a");
    lose("");
    offer("b[1-2]", 1, "b");
    lose("a1");
    assert_string_equal(hosts(), "b[1-2],a[3-4]");
    offer("b3", 1, "b");
    lose("a4");
    assert_string_equal(hosts(), "b[1-2],a3,b3");
    assert_non_null(strstr(made.result.warning, "ranks 2-3 are in a (a3) and b (b3)"));
}

TEST(thousands_of_vacancies_get_spares_of_their_own_racks_at_once) {
    apply(vllm_spec(16, 1, 4000));
    for (int rack = 0; rack < 100; rack++)
        offer(TEXT("r%d-[1-80]", rack), 8, TEXT("spine%d,rack%d", rack / 10, rack));
    lose("");
    for (int rack = 0; rack < 100; rack++)
        offer(TEXT("s%d-[1-80]", 99 - rack), 8, TEXT("spine%d,rack%d", rack / 10, rack));
    assert_true(lose("r[0-99]-[1-80]"));
    for (uint32_t rack = 0; rack < 100; rack++)
        assert_int_equal(number_of(TEXT("s%u-1", 99 - rack)), rack * 80);
}

TEST(spares_that_do_not_reach_fill_what_they_can_and_small_ones_nothing) {
    apply(listed(vllm_spec(1, 1, 6), "a,b,c", 2));
    offer("s", 2, NULL);
    offer("t,u", 1, NULL);
    lose("b,c");
    assert_string_equal(hosts(), "a,s,c + b");
    assert_string_equal(made.result.comment, "b was lost, and s takes its ranks");
}

TEST(a_lost_host_stays_listed_and_only_an_operator_bars_one) {
    apply(listed(vllm_spec(1, 1, 2), "a,b.ib,s,t", 1));
    offer("s", 0, NULL);
    lose("a");
    assert_string_equal(hosts(), "s,b.ib + t,a");
    assert_true(!topo_assign_barring(JOB, "a") && topo_assign_is_stand_in(JOB, 0));
    replace("b", "t", 0);
    assert_true(topo_assign_barring(JOB, "B") && !topo_assign_is_stand_in(JOB, 1));
    assert_null(topo_assign_barring(JOB, "b.eth"));
    apply(listed(vllm_spec(1, 1, 2), "a,b.ib,s,t,u", 1));
    assert_string_equal(hosts(), "s,t + a,u");
    apply(listed(vllm_spec(1, 1, 2), "a,b.ib,s", 1));
    assert_string_equal(hosts(), "a,t + s");
}

static uint32_t lost_ranks(const topo_job *from) {
    topo_scope lost;
    assert_true(topo_scope_lost(&lost, from, (const topo_job *[]){JOB, NULL}, &specs_arena));
    uint32_t bits = 0;
    for (uint32_t i = 0; i < lost.count; i++)
        bits |= (1U << lost.ranges[i].end) - (1U << lost.ranges[i].first);
    return bits;
}

TEST(a_host_that_has_come_back_holds_nothing_from_before) {
    apply(listed(vllm_spec(1, 1, 3), "a,b,c,s", 1));
    offer("s", 0, NULL);
    lose("a");
    offer("a", 0, NULL);
    lose("b");
    apply(listed(vllm_spec(3, 1, 1), "a,b,c,s", 1));
    assert_string_equal(hosts(), "s,a,c + b");
    assert_int_equal(lost_ranks(made.jobs[0]), 0x3);
    assert_int_equal(topo_rank_before(made.jobs[0], JOB, 1), TOPO_NO_RANK);
    assert_int_equal(lost_ranks(made.jobs[2]), 0);
    assert_int_equal(topo_rank_before(made.jobs[2], JOB, 1), 1);
}

TEST(the_history_stays_bounded_and_what_is_forgotten_is_no_source) {
    apply(vllm_spec(1, 1, 101));
    offer("keeper,pod0-[1-100]", 1, NULL);
    lose("");
    for (int round = 0; round < 30; round++) {
        offer(TEXT("pod%d-[1-100]", round + 1), 1, NULL);
        lose(TEXT("pod%d-[1-100]", round));
        assert_true(JOB->assignment->n_replacements <= 100 + TOPO_REMEMBERED_REPLACEMENTS);
    }
    assert_int_equal(topo_rank_before(made.jobs[1], JOB, 0), TOPO_NO_RANK);
    assert_int_equal(topo_rank_before(made.jobs[made.count - 5], JOB, 0), 0);
}

static JobSpec *named(uint32_t ranks, char **names, size_t count) {
    JobSpec *spec = vllm_spec(1, 1, ranks);
    spec->devices = NEW(device_configuration_proto);
    spec->devices->name = "mine";
    spec->devices->device = names;
    spec->devices->num_devices = (int32_t)(spec->devices->n_device = count);
    return spec;
}

static const char *devices(void) {
    const char *list = "";
    for (uint32_t i = 0; i < JOB->devices.count; i++) {
        char name[TOPO_MAX_NAME + 1];
        topo_devices_name(&JOB->devices, i, name);
        list = TEXT("%s%s%s", list, i ? " " : "", name);
    }
    return list;
}

TEST(named_devices_are_replaced_by_the_spares_own_or_by_their_like) {
    char *names[] = {"a/x", "b/x", "A/y", "b/y", "s/u", "s/v"};
    apply(named(4, names, 6));
    offer("s", 0, NULL);
    lose("a");
    assert_string_equal(devices(), "s/u b/x s/v b/y a/x a/y");
    replace("b", "t", 0);
    apply(named(3, names, 6));
    assert_string_equal(devices(), "s/u t/x s/v t/y a/x a/y");
    apply(named(2, names, 2));
    assert_string_equal(devices(), "a/x t/x");
}

TEST(a_host_with_just_enough_devices_gets_no_more_than_it_has) {
    apply(listed(vllm_spec(1, 1, 4), "a,b,s", 3));
    replace("b", "t", 1);
    assert_string_equal(devices(), "a/0 a/1 a/2 t/0 s/0 s/1 s/2");
}

TEST(a_job_that_grows_into_a_used_spare_moves_nobody) {
    apply(listed(vllm_spec(1, 1, 2), "a,b,s,t", 1));
    replace("a", "s", 1);
    apply(listed(vllm_spec(1, 1, 3), "a,b,s,t", 1));
    assert_string_equal(hosts(), "s,b,t");
    apply(listed(vllm_spec(1, 1, 5), "a,b,s,t,u", 1));
    assert_string_equal(hosts(), "s,b,t,u,a");
    assert_non_null(topo_assign_barring(JOB, "a"));
    replace("a", "a", 1);
    assert_null(topo_assign_barring(JOB, "a"));
}

TEST(a_list_that_its_author_has_brought_up_to_date_is_taken_as_it_is) {
    apply(listed(vllm_spec(1, 1, 2), "a,b", 1));
    replace("b", "s", 1);
    replace("a", "b", 1);
    apply(listed(vllm_spec(1, 1, 2), "b,s", 1));
    assert_string_equal(hosts(), "b,s");
}

/* The model is an array of names, of which the first six have the ranks. */
TEST(random_replacements_move_only_what_they_must_and_outlast_an_apply) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        forget(NULL);
        specs_reset(seed);
        apply(listed(vllm_spec(1, 1, 6), "n[0-8]", 1));
        uint32_t model[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
        for (int step = 0; step < 10; step++) {
            uint32_t *seated = &model[below(6)], *other = &model[6 + below(6)], leaving = *seated;
            replace(TEXT("n%u", leaving), TEXT("n%u", *other), 1);
            *seated = *other;
            *other = leaving;
            apply(listed(vllm_spec(1, 1, 6), "n[0-8]", 1));
            for (uint32_t rank = 0; rank < 6; rank++) {
                assert_int_equal(number_of(TEXT("n%u", model[rank])), rank);
                assert_null(topo_assign_barring(JOB, TEXT("n%u", model[rank])));
            }
        }
    }
}

/* ---- Shrinking and growing ---- */

TEST(the_last_replica_fills_the_gap_and_comes_back_at_the_end) {
    apply(elastic(listed(vllm_spec(8, 1, 4), "gpu[1-4]", 8), 3));
    lose("gpu2");
    assert_string_equal(hosts(), "gpu[1,4,3] + gpu2");
    assert_string_equal(made.result.comment,
                        "gpu2 was lost, and gpu4 takes its ranks; dp shrinks from 4 to 3");
    assert_true(topo_job_is_shrunk(JOB) && JOB->layout.rank_count == 24);
    assert_false(lose("gpu1"));
    apply(JOB->spec);
    assert_int_equal(dp(), 3);
    offer("gpu2", 0, NULL);
    lose("");
    assert_string_equal(hosts(), "gpu[1,4,3,2]");
    assert_false(topo_job_is_shrunk(JOB));
    lose("gpu1");
    apply(listed(vllm_spec(8, 1, 4), "gpu[1-4]", 8));
    assert_string_equal(hosts(), "gpu[2,4,3,1]");
}

static JobSpec *megatron(uint32_t tp, uint32_t pp, uint32_t replicas, uint32_t ep) {
    JobSpec *spec = elastic(vllm_spec(tp, pp, replicas), 1);
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    spec->megatron = NEW(megatron_layout);
    spec->megatron->expert_parallel_size = ep;
    return spec;
}

TEST(hosts_keep_their_stages_where_dp_is_not_the_slowest_axis) {
    apply(listed(megatron(2, 2, 3, 1), "a[1-3],b[1-3]", 2));
    lose("b1");
    assert_string_equal(hosts(), "a[1-3],b2 + b[1,3]");
    offer("b[1,3]", 0, NULL);
    lose("");
    assert_string_equal(hosts(), "a[1-2],b1,a3,b[2-3]");
}

TEST(a_dp_that_the_layout_refuses_is_passed_over) {
    apply(listed(megatron(1, 1, 6, 2), "n[1-6]", 1));
    lose("n6");
    assert_int_equal(dp(), 4);

    forget(NULL);
    JobSpec *spec = elastic(listed(vllm_spec(0, 0, 0), "n[1-6]", 1), 1);
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MESH;
    spec->mesh = NEW(mesh_layout);
    for (uint32_t size = 2; size <= 3; size++) {
        Topod__V1__Axis *axis = *ADD(spec->mesh, axes) = NEW(axis);
        axis->name = size == 2 ? "replicate" : "shard";
        axis->size = size;
        axis->kind = TOPOD__V1__PARALLEL_AXIS__PARALLEL_AXIS_DATA;
    }
    apply(spec);
    lose("n1");
    assert_true(dp() == 3 && topo_layout_find(&JOB->layout, "shard")->size == 3);
}

TEST(a_shrink_moves_a_whole_replica_rather_than_cut_it) {
    apply(elastic(vllm_spec(2, 1, 2), 1));
    offer("a[1-2]", 1, "a");
    offer("b[1-2]", 1, "b");
    lose("");
    lose("a1");
    assert_string_equal(hosts(), "b[1-2]");
}

/* Hosts of any layout go and come. The job always has the most replicas that it can. */
TEST(random_losses_and_returns_use_every_host_that_can_be_used) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        forget(NULL);
        specs_reset(seed);
        JobSpec *spec = elastic(random_layout(48), 1);
        topo_job *plain = compile(spec);
        uint32_t each = 1 << below(3), count = (plain->layout.rank_count + each - 1) / each;
        uint32_t full = plain->layout.parallelism.data_parallel_size;
        made.devices_each = each;
        apply(seed % 2 ? listed(spec, TEXT("n[0-%u]", count - 1), each) : spec);
        for (int round = 0; round < 8; round++) {
            const char *lost = "";
            uint32_t up = 0;
            for (uint32_t i = 0; i < count; i++) {
                bool has_ranks = number_of(TEXT("n%u", i)) < JOB->devices.node_count;
                bool present = round % 4 == 0 || below(count) > 0;
                up += present;
                if (present && !has_ranks)
                    offer(TEXT("n%u", i), each, NULL);
                if (!present && has_ranks)
                    lost = TEXT("%s%sn%u", lost, *lost ? "," : "", i);
            }
            uint32_t best = full;
            topo_layout layout;
            while (best && (topo_replicas_resize(&layout, spec, best) != TOPO_RESIZE_DONE ||
                            layout.rank_count > up * each))
                best--;
            lose(lost);
            if (best && dp() != best)
                fail_msg("seed %u round %d: dp=%u, not %u", (unsigned)seed, round, dp(), best);
            size_t gone;
            for (char **names = expand(lost, &gone); best && gone--;)
                assert_true(number_of(names[gone]) >= JOB->devices.node_count);
        }
        topo_job_free(plain);
    }
}

TEST(a_full_arena_is_a_failure_and_never_a_wrong_answer) {
    apply(together(elastic(vllm_spec(2, 1, 3), 1)));
    offer("a[1-4]", 1, "a");
    offer("b[1-2]", 1, "b");
    lose("");
    offer("c1", 1, "c");
    topo_assign_request request = request_for("a1");
    for (bool done = false; !done;) {
        static size_t limit;
        topo_arena arena = {.limit = limit += 8};
        if ((done = topo_assign(JOB, &request, &arena, &made.result))) {
            revise(JOB->spec, made.result.assignment);
            assert_string_equal(hosts(), "b[1-2],a[3-4]");
        }
        topo_arena_fini(&arena);
    }
}

TEST(independent_replicas_number_their_ranks_as_a_job_of_one_would) {
    JobSpec *spec = megatron(2, 2, 3, 1);
    spec->min_dp = 0;
    apply(spec);
    assert_true(topo_job_replica_count(JOB) == 1 && topo_job_rank_of(JOB, 0, 9) == 9);
    spec->independent_replicas = true;
    apply(spec);
    assert_int_equal(topo_job_replica_count(JOB), 3);
    assert_int_equal(topo_job_replica_of(JOB, 9), 1);
    assert_int_equal(topo_job_rank_of(JOB, 1, 3), 9);
    add_split(add_tensor(spec, "w", 1, (uint64_t[]){6}), 0, "dp");
    assert_false(compiles(spec));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(hosts_are_dealt_by_location_then_name_and_the_rest_are_left,
                                  forget),
        cmocka_unit_test_teardown(a_host_that_would_cut_tensor_groups_is_left_a_spare, forget),
        cmocka_unit_test_teardown(ordinals_give_the_order_only_if_all_differ, forget),
        cmocka_unit_test_teardown(keep_together_waits_and_says_which_rack_lacks_hosts, forget),
        cmocka_unit_test_teardown(a_new_layout_is_dealt_anew_if_the_old_order_would_cut_its_groups,
                                  forget),
        cmocka_unit_test_teardown(a_job_that_grows_keeps_its_hosts_first_whatever_the_names,
                                  forget),
        cmocka_unit_test_teardown(a_job_grows_onto_the_idle_devices_of_a_larger_stand_in, forget),
        cmocka_unit_test_teardown(listing_hosts_ends_a_deal_and_dropping_the_list_starts_one,
                                  forget),
        cmocka_unit_test_teardown(a_whole_group_moves_if_a_spare_alone_would_cut_it, forget),
        cmocka_unit_test_teardown(thousands_of_vacancies_get_spares_of_their_own_racks_at_once,
                                  forget),
        cmocka_unit_test_teardown(
            spares_that_do_not_reach_fill_what_they_can_and_small_ones_nothing, forget),
        cmocka_unit_test_teardown(a_lost_host_stays_listed_and_only_an_operator_bars_one, forget),
        cmocka_unit_test_teardown(a_host_that_has_come_back_holds_nothing_from_before, forget),
        cmocka_unit_test_teardown(the_history_stays_bounded_and_what_is_forgotten_is_no_source,
                                  forget),
        cmocka_unit_test_teardown(named_devices_are_replaced_by_the_spares_own_or_by_their_like,
                                  forget),
        cmocka_unit_test_teardown(a_host_with_just_enough_devices_gets_no_more_than_it_has, forget),
        cmocka_unit_test_teardown(a_job_that_grows_into_a_used_spare_moves_nobody, forget),
        cmocka_unit_test_teardown(a_list_that_its_author_has_brought_up_to_date_is_taken_as_it_is,
                                  forget),
        cmocka_unit_test_teardown(random_replacements_move_only_what_they_must_and_outlast_an_apply,
                                  forget),
        cmocka_unit_test_teardown(the_last_replica_fills_the_gap_and_comes_back_at_the_end, forget),
        cmocka_unit_test_teardown(hosts_keep_their_stages_where_dp_is_not_the_slowest_axis, forget),
        cmocka_unit_test_teardown(a_dp_that_the_layout_refuses_is_passed_over, forget),
        cmocka_unit_test_teardown(a_shrink_moves_a_whole_replica_rather_than_cut_it, forget),
        cmocka_unit_test_teardown(random_losses_and_returns_use_every_host_that_can_be_used,
                                  forget),
        cmocka_unit_test_teardown(a_full_arena_is_a_failure_and_never_a_wrong_answer, forget),
        cmocka_unit_test_teardown(independent_replicas_number_their_ranks_as_a_job_of_one_would,
                                  forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
