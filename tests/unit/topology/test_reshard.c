/* Reshard plans, carried out on arrays. */
#include "base/map.h"
#include "tests/unit/topology/specs.h"
#include "topology/reshard.h"

#define MAX_RANKS 16
#define HOSTS 10
#define PER_HOST 2
#define KEPT TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_KEPT
#define CHECKPOINT TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_CHECKPOINT

typedef Topod__V1__PlanReshardResponse Plan;

/* A revision whose ranks have loaded their shards. */
typedef struct {
    JobSpec *spec;
    topo_job *job;
    int hosts[HOSTS]; /* the number in each one's name, in the spec's order */
    Topod__V1__GetShardsResponse shards[MAX_RANKS];
} revision;

typedef struct {
    revision old, now;
    uint32_t replaced; /* a bit for each host's number */
    size_t counts[4];  /* of transfers, by source */
} scene;

/* What the checkpoint has. It differs with the name, the shape and the position, and is never 0. */
static uint64_t value_at(const Shard *shard, const Box *box, uint64_t index) {
    uint64_t seed = position_in(shard->global_shape, box->offset, box, index);
    seed = topo_hash(seed, shard->global_shape, shard->n_global_shape * sizeof seed);
    return topo_hash(seed, shard->tensor, strlen(shard->tensor)) | 1;
}

static uint64_t *new_buffer(const Shard *shard) {
    return TOPO_ARENA_NEW(&specs_arena, uint64_t,
                          product(shard->local_shape, shard->n_local_shape));
}

static uint64_t *load(const Shard *shard) {
    uint64_t *buffer = new_buffer(shard);
    for (Box **box = shard->boxes; box < shard->boxes + shard->n_boxes; box++)
        for (uint64_t i = 0; i < product((*box)->shape, (*box)->n_shape); i++)
            buffer[position_in(shard->local_shape, (*box)->local_offset, *box, i)] =
                value_at(shard, *box, i);
    return buffer;
}

static const Shard *find_shard(const Topod__V1__GetShardsResponse *all, const char *name) {
    for (size_t i = 0; i < all->n_shards; i++)
        if (strcmp(all->shards[i]->tensor, name) == 0)
            return all->shards[i];
    return NULL;
}

static void add_placed_tensor(JobSpec *spec, const topo_job *bare, char *name,
                              const uint64_t *shape, size_t dims) {
    TensorSpec *tensor = add_tensor(spec, name, dims, shape);
    tensor->stage = strstr(name, "{layer}") ? 0 : below(2) * below(4);
    if (strstr(name, "{layer}") && below(4) == 0)
        *ADD(tensor, layers) = below(spec->model->layers);
    for (int tries = 0; tries < 8; tries++) {
        random_splits(tensor, bare);
        if (compiles(spec))
            return;
    }
    spec->model->n_tensors--;
}

/* Now and then a tensor differs from the other revision's, or is no template. */
static void random_revision(revision *r, const uint64_t *shapes) {
    JobSpec *spec = r->spec = random_layout(MAX_RANKS);
    random_partitions(spec, below(6) ? 4 : 3, below(6) ? 4 : 3);
    topo_job *bare = compile(spec);
    add_placed_tensor(spec, bare, "embed", shapes + (below(8) == 0), 2);
    add_placed_tensor(spec, bare, "scale", shapes, 0);
    add_placed_tensor(spec, bare, below(6) ? "l{layer}" : "l1", shapes + 1, 2);
    add_placed_tensor(spec, bare, "l{layer}.e{expert}", shapes + 2, 1);
    topo_job_free(bare);
    for (int i = 0, shift = (int)(below(2) * below(HOSTS)); i < HOSTS; i++) {
        int host = r->hosts[i] = (i + shift) % HOSTS;
        Topod__V1__HostGroup *group = add_hosts(spec, TEXT("h%d", host), PER_HOST);
        *ADD(group, location) = TEXT("spine%d", host % 2);
        *ADD(group, location) = TEXT("leaf%d", host % 4 / 2);
    }
}

static void load_revision(revision *r, const Topod__Store__V1__Assignment *assignment) {
    r->job = topo_job_new(r->spec, assignment, NULL);
    assert_non_null(r->job);
    for (uint32_t rank = 0; rank < r->job->layout.rank_count; rank++)
        r->shards[rank] = ask_shards(r->job, rank);
}

static Plan ask_plan(const topo_job *from, const topo_job *to, Topod__V1__Worker *worker) {
    topo_query query = query_of(to);
    Topod__V1__PlanReshardRequest *request = NEW(plan_reshard_request);
    request->worker = worker;
    request->page_size = below(2) * (1 + below(9));
    Plan all = TOPOD__V1__PLAN_RESHARD_RESPONSE__INIT, page;
    do {
        assert_true(topo_query_reshard(&query, &(topo_reshard_origin){from}, request, &page));
        if (!*request->page_token) {
            all = page;
            all.n_ranks = all.n_transfers = 0;
        }
        for (size_t i = 0; i < page.n_ranks; i++)
            *ADD(&all, ranks) = page.ranks[i];
        for (size_t i = 0; i < page.n_transfers; i++)
            *ADD(&all, transfers) = page.transfers[i];
        request->page_token = page.next_page_token;
    } while (*request->page_token);
    return all;
}

#define UNUSABLE 5

/* 0 for the same device, then the same host, leaf, spine, and anywhere. */
static int distance(const scene *s, uint32_t rank, uint32_t old_rank) {
    int host = s->now.hosts[rank / PER_HOST], other = s->old.hosts[old_rank / PER_HOST];
    if (host == other && rank % PER_HOST == old_rank % PER_HOST)
        return 0;
    if (s->replaced >> other & 1)
        return UNUSABLE;
    return host == other ? 1 : host % 4 == other % 4 ? 2 : host % 2 == other % 2 ? 3 : 4;
}

static bool has_element(const Shard *held, const Shard *wanted, const uint64_t *position) {
    size_t dims = wanted->n_global_shape;
    if (!held || (dims && memcmp(held->global_shape, wanted->global_shape, 8 * dims) != 0))
        return false;
    for (Box **box = held->boxes; box < held->boxes + held->n_boxes; box++) {
        size_t dim = 0;
        while (dim < dims && position[dim] - (*box)->offset[dim] < (*box)->shape[dim])
            dim++;
        if (dim == dims)
            return true;
    }
    return false;
}

static void check_nearest(const scene *s, const Shard *shard, const Topod__V1__Transfer *transfer) {
    int nearest = UNUSABLE;
    for (uint32_t old = 0; old < s->old.job->layout.rank_count; old++)
        if (has_element(find_shard(&s->old.shards[old], shard->tensor), shard,
                        transfer->box->offset))
            nearest = TOPO_MIN(nearest, distance(s, shard->rank, old));
    assert_int_equal(transfer->source == KEPT, nearest == 0);
    assert_int_equal(transfer->source == CHECKPOINT, nearest == UNUSABLE);
    if (transfer->source == CHECKPOINT)
        return;
    uint32_t source = transfer->source_rank;
    assert_int_equal(distance(s, shard->rank, source), nearest);
    assert_string_equal(transfer->source_device,
                        TEXT("h%d/%u", s->old.hosts[source / PER_HOST], source % PER_HOST));
}

static void carry_out(const scene *s, const Shard *shard, const Topod__V1__Transfer *transfer,
                      uint64_t *buffer) {
    const Box *box = transfer->box;
    const Shard *source = transfer->source == CHECKPOINT
                              ? NULL
                              : find_shard(&s->old.shards[transfer->source_rank], shard->tensor);
    const uint64_t *held = source ? load(source) : NULL;
    assert_int_equal(transfer->bytes, 2 * product(box->shape, box->n_shape));
    for (uint64_t i = 0; i < product(box->shape, box->n_shape); i++) {
        uint64_t *element = &buffer[position_in(shard->local_shape, box->local_offset, box, i)];
        assert_int_equal(*element, 0);
        *element = source ? held[position_in(source->local_shape, transfer->source_offset, box, i)]
                          : value_at(shard, box, i);
    }
}

static Plan check_rank(scene *s, uint32_t rank) {
    Plan plan = ask_plan(s->old.job, s->now.job, worker_of(rank));
    uint64_t bytes[4] = {0};
    size_t at = 0;
    for (size_t i = 0; i < s->now.shards[rank].n_shards; i++) {
        const Shard *shard = s->now.shards[rank].shards[i];
        uint64_t *buffer = new_buffer(shard);
        for (; at < plan.n_transfers && strcmp(plan.transfers[at]->tensor, shard->tensor) == 0;
             at++) {
            check_nearest(s, shard, plan.transfers[at]);
            carry_out(s, shard, plan.transfers[at], buffer);
            bytes[plan.transfers[at]->source] += plan.transfers[at]->bytes;
            s->counts[plan.transfers[at]->source]++;
        }
        assert_memory_equal(buffer, load(shard),
                            8 * product(shard->local_shape, shard->n_local_shape));
    }
    assert_int_equal(at, plan.n_transfers);
    assert_int_equal(plan.kept_bytes, bytes[KEPT]);
    assert_int_equal(plan.moved_bytes, bytes[TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_DEVICE]);
    assert_int_equal(plan.checkpoint_bytes, bytes[CHECKPOINT]);
    return plan;
}

static void check_job(scene *s) {
    Plan whole = ask_plan(s->old.job, s->now.job, NULL);
    Topod__V1__Movement left;
    topo_reshard_movement(s->old.job, s->now.job, &left);
    assert_int_equal(whole.moved_bytes, left.moved_bytes);
    assert_int_equal(whole.kept_bytes, left.kept_bytes);
    assert_int_equal(whole.n_ranks, s->now.job->layout.rank_count);
    for (uint32_t rank = 0; rank < whole.n_ranks; rank++) {
        Plan plan = check_rank(s, rank);
        assert_int_equal(whole.ranks[rank]->moved_bytes, plan.moved_bytes);
        left.moved_ranks -= whole.ranks[rank]->from_rank != (int32_t)rank;
        left.moved_bytes -= plan.moved_bytes;
        left.kept_bytes -= plan.kept_bytes;
        left.checkpoint_bytes -= plan.checkpoint_bytes;
    }
    assert_int_equal(topod__v1__movement__get_packed_size(&left), 0);
}

TEST(a_plan_gives_exactly_the_new_shards_from_the_nearest_live_holders) {
    scene s = {0};
    for (uint64_t seed = 0; seed < 500; seed++) {
        specs_reset(seed);
        uint64_t shapes[] = {1 + below(12), 2 + 2 * below(6), 1 + below(8)};
        random_revision(&s.old, shapes);
        random_revision(&s.now, shapes);
        Topod__Store__V1__Assignment assignment = TOPOD__STORE__V1__ASSIGNMENT__INIT;
        s.replaced = 0;
        for (uint32_t count = below(2) * below(5); count > 0; count--) {
            uint32_t out = below(HOSTS / 2), in = below(HOSTS);
            add_replacement(&assignment, TEXT("H%u", out), TEXT("h%u", in));
            s.replaced = (s.replaced | 1u << out) & ~(1u << in);
        }
        load_revision(&s.old, NULL);
        load_revision(&s.now, &assignment);
        check_job(&s);
        topo_job_free(s.old.job);
        topo_job_free(s.now.job);
    }
    for (size_t source = KEPT; source <= CHECKPOINT; source++)
        assert_true(s.counts[source] > 2000);
}

static topo_job *dense_job(uint32_t tp, uint32_t pp, uint32_t dp) {
    JobSpec *spec = vllm_spec(tp, pp, dp);
    spec->model->layers = 12;
    add_split(add_tensor(spec, "l{layer}.w", 2, (uint64_t[]){64, 8}), 0, "tp");
    add_tensor(spec, "l{layer}.norm", 1, (uint64_t[]){8});
    return compile(spec);
}

TEST(a_change_of_dp_alone_moves_nothing_to_the_ranks_that_stay) {
    specs_reset(0);
    topo_job *small = dense_job(4, 2, 2), *large = dense_job(4, 2, 5);
    Plan grow = ask_plan(small, large, NULL), shrink = ask_plan(large, small, NULL);
    for (uint32_t rank = 0; rank < 40; rank++) {
        assert_int_equal(grow.ranks[rank]->moved_bytes, rank < 16 ? 0 : 6 * (256 + 16));
        assert_int_equal(grow.ranks[rank]->kept_bytes, rank < 16 ? 6 * (256 + 16) : 0);
    }
    assert_int_equal(grow.moved_ranks, 24);
    assert_int_equal(shrink.moved_bytes + shrink.moved_ranks, 0);
    topo_job_free(small);
    topo_job_free(large);
}

TEST(replicas_serve_equal_shares) {
    specs_reset(0);
    topo_job *small = dense_job(2, 1, 3), *large = dense_job(2, 1, 10);
    uint64_t served[6] = {0};
    for (uint32_t rank = 6; rank < 20; rank++) {
        Plan plan = ask_plan(small, large, worker_of(rank));
        for (size_t i = 0; i < plan.n_transfers; i++)
            served[plan.transfers[i]->source_rank] += plan.transfers[i]->bytes;
    }
    for (size_t rank = 0; rank < 6; rank++)
        assert_int_equal(served[rank], 14 * 12 * (512 + 16) / 6);
    topo_job_free(small);
    topo_job_free(large);
}

TEST(a_job_too_large_to_sum_says_so_and_is_planned_by_worker) {
    specs_reset(0);
    JobSpec *spec = vllm_spec(1, 1, TOPO_MAX_RANKS);
    for (int i = 0; i < 200; i++)
        add_tensor(spec, TEXT("w%d", i), 0, NULL);
    topo_job *from = dense_job(1, 1, 2), *to = compile(spec);
    Topod__V1__Movement movement;
    topo_reshard_movement(from, to, &movement);
    assert_contains(movement.not_counted, "too large");
    assert_int_equal(movement.moved_ranks, TOPO_MAX_RANKS - 2);
    assert_int_equal(ask_plan(from, to, worker_of(999999)).checkpoint_bytes, 400);
    topo_job_free(from);
    topo_job_free(to);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_gives_exactly_the_new_shards_from_the_nearest_live_holders),
        cmocka_unit_test(a_change_of_dp_alone_moves_nothing_to_the_ranks_that_stay),
        cmocka_unit_test(replicas_serve_equal_shares),
        cmocka_unit_test(a_job_too_large_to_sum_says_so_and_is_planned_by_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
