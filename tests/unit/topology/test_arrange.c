/* Groups stay together: the hosts that are dealt, against every order and share that there is. */
#include "tests/unit/topology/specs.h"
#include "topology/assign.h"

#define MAX_HOSTS 6
#define MAX_RANKS 16

/* The groups of tp, and then of ep, that leave their host, their rack and their spine. */
typedef struct {
    uint32_t cut[2][3];
} outcome;

typedef struct {
    const topo_layout *layout;
    topo_candidate hosts[MAX_HOSTS];
    uint32_t host_count;
    bool used[MAX_HOSTS];
    const topo_candidate *host_of[MAX_RANKS];
    unsigned best_wishes;
    uint32_t fewest_rack_cuts; /* of tp */
    bool experts_fit;          /* in racks */
} search;

static bool apart(const topo_candidate *a, const topo_candidate *b, size_t level) {
    return level == 0 ? strcmp(a->name, b->name) != 0
                      : strcmp(a->location[2 - level], b->location[2 - level]) != 0;
}

static outcome judge(const search *s) {
    static const topo_kind KINDS[] = {TOPO_KIND_TENSOR, TOPO_KIND_EXPERT};
    outcome out = {0};
    for (size_t kind = 0; kind < 2; kind++) {
        const topo_span *span = &s->layout->kinds[KINDS[kind]];
        for (uint32_t first = 0; first < s->layout->rank_count; first++) {
            for (size_t level = 0; level < 3 && !topo_span_index(span, first); level++) {
                bool cut = false;
                for (uint32_t i = 1; i < span->size; i++)
                    cut |= apart(s->host_of[first], s->host_of[first + topo_span_offset(span, i)],
                                 level);
                out.cut[kind][level] += cut;
            }
        }
    }
    return out;
}

/* A bit for each wish that is met in full, the most important highest. */
static unsigned wishes_met(const outcome *out) {
    unsigned bits = 0;
    for (size_t kind = 0; kind < 2; kind++)
        for (size_t level = 0; level < 3; level++)
            bits = bits << 1 | !out->cut[kind][level];
    return bits;
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as there are hosts
static void try_all(search *s, uint32_t rank) {
    if (rank == s->layout->rank_count) {
        outcome out = judge(s);
        s->best_wishes = TOPO_MAX(s->best_wishes, wishes_met(&out));
        s->fewest_rack_cuts = TOPO_MIN(s->fewest_rack_cuts, out.cut[0][1]);
        s->experts_fit |= !out.cut[1][1];
        return;
    }
    for (uint32_t i = 0; i < s->host_count; i++) {
        if (s->used[i])
            continue;
        s->used[i] = true;
        for (uint32_t n = 0; n < s->hosts[i].devices && rank + n < s->layout->rank_count; n++) {
            s->host_of[rank + n] = &s->hosts[i];
            try_all(s, rank + n + 1);
        }
        s->used[i] = false;
    }
}

/* `devices` of 0 makes the hosts unequal. Returns their sum. */
static uint32_t random_hosts(search *s, uint32_t count, uint32_t devices) {
    uint32_t sum = 0;
    for (s->host_count = 0; s->host_count < count; s->host_count++) {
        uint32_t rack = below(3);
        char **location = TOPO_ARENA_NEW(&specs_arena, char *, 2);
        location[0] = TEXT("spine%u", rack / 2);
        location[1] = TEXT("rack%u", rack);
        s->hosts[s->host_count] = (topo_candidate){TEXT("n%u", s->host_count),
                                                   devices ? devices : 1 + below(4), location, 2};
        sum += s->hosts[s->host_count].devices;
    }
    return sum;
}

/* Deals the hosts, and then searches. Returns false if they were not dealt. */
static bool deal_and_search(search *s, const JobSpec *spec, outcome *dealt) {
    topo_job *job = compile(spec);
    topo_assign_request request = {.spares = s->hosts, .spare_count = s->host_count};
    topo_assign_result result;
    assert_true(topo_assign(job, &request, &specs_arena, &result));
    s->layout = &job->layout;
    if (result.assignment) {
        topo_job *next = topo_job_new(spec, result.assignment, NULL);
        assert_non_null(next);
        for (uint32_t rank = 0; rank < job->layout.rank_count; rank++) {
            topo_host host;
            topo_devices_host(&next->devices, topo_devices_seat(&next->devices, rank).host, &host);
            s->host_of[rank] = &s->hosts[host.name[1] - '0'];
            assert_true(host.device_count <= s->host_of[rank]->devices);
        }
        *dealt = judge(s);
        assert_int_equal(result.warning != NULL, dealt->cut[0][0] || dealt->cut[1][1]);
        topo_job_free(next);
    }
    s->fewest_rack_cuts = UINT32_MAX;
    try_all(s, 0);
    topo_job_free(job);
    return result.assignment;
}

static JobSpec *megatron_spec(uint32_t tp, uint32_t ep, uint32_t dp) {
    JobSpec *spec = vllm_spec(tp, 1, dp);
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    spec->megatron = NEW(megatron_layout);
    spec->megatron->expert_parallel_size = ep;
    spec->megatron->expert_tensor_parallel_size = 1;
    return spec;
}

/* Its groups are runs of consecutive ranks, which need not nest. */
static JobSpec *random_spec(uint32_t devices) {
    uint32_t tp = 1 + below(TOPO_MIN(devices, 4));
    uint32_t dp = TOPO_MAX(TOPO_MIN(devices, 12) / tp - below(2), 1), ep;
    while (tp * dp % (ep = 1 + below(6)))
        continue;
    return megatron_spec(tp, ep, dp);
}

TEST(no_order_meets_a_more_important_wish) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        specs_reset(seed);
        search s = {0};
        outcome dealt = {0};
        JobSpec *spec = random_spec(random_hosts(&s, 2 + below(4), seed % 2 ? 0 : 1 + below(3)));
        assert_true(deal_and_search(&s, spec, &dealt));
        if (wishes_met(&dealt) != s.best_wishes)
            fail_msg("seed %u: %o, not %o", (unsigned)seed, wishes_met(&dealt), s.best_wishes);
    }
}

TEST(where_racks_must_be_crossed_no_order_of_equal_hosts_cuts_fewer_groups) {
    unsigned crossed = 0;
    for (uint64_t seed = 0; seed < 60; seed++) {
        specs_reset(seed);
        search s = {0};
        outcome dealt = {0};
        uint32_t tp = 2 + below(2), count = random_hosts(&s, MAX_HOSTS, 1);
        assert_true(deal_and_search(&s, vllm_spec(tp, 1, count / tp), &dealt));
        assert_int_equal(dealt.cut[0][1], s.fewest_rack_cuts);
        crossed += s.fewest_rack_cuts > 0;
    }
    assert_true(crossed > 20);
}

TEST(keep_together_waits_exactly_when_no_order_meets_it) {
    unsigned waits = 0;
    for (uint64_t seed = 0; seed < 400; seed++) {
        specs_reset(seed);
        search s = {0};
        outcome dealt = {0};
        JobSpec *spec;
        if (seed % 2) {
            spec = random_spec(random_hosts(&s, 2 + below(4), 0));
        } else {
            /* Here the hosts of an expert group are not neighbours. */
            uint32_t devices = 1 + below(2);
            random_hosts(&s, 4 + below(devices == 1 ? 3 : 2), devices);
            spec = vllm_spec(devices, 2, 2);
            spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
            spec->vllm = NEW(vllm_layout);
            spec->vllm->enable_expert_parallel = true;
        }
        *ADD(spec, keep_together) = "ep";
        bool dealt_at_all = deal_and_search(&s, spec, &dealt);
        if (dealt_at_all != s.experts_fit || (dealt_at_all && dealt.cut[1][1]))
            fail_msg("seed %u", (unsigned)seed);
        waits += !dealt_at_all;
    }
    assert_in_range(waits, 40, 360);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_order_meets_a_more_important_wish),
        cmocka_unit_test(where_racks_must_be_crossed_no_order_of_equal_hosts_cuts_fewer_groups),
        cmocka_unit_test(keep_together_waits_exactly_when_no_order_meets_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
