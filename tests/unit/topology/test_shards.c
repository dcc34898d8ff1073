/* Shards in closed form, against cutting lists of elements one by one as tensor.proto describes. */
#include "tests/unit/topology/specs.h"
#include "topology/weights.h"

#define MAX_RANKS 36
#define MAX_LENGTH 256
#define PADDING (-1)

/* One dimension of a shard: the global position of each element. */
typedef struct {
    int elements[MAX_LENGTH];
    uint32_t length;
} buffer;

/* Appends part `index` of the elements. False if the split does not allow their number. */
static bool deal(buffer *out, const int *elements, uint32_t length, const Split *split,
                 uint32_t parts, uint32_t index) {
    uint32_t granule = split->granule ? (uint32_t)split->granule : 1, units = length / granule;
    bool copies = split->replicate_short && units && units < parts;
    bool even = split->rule == TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN;
    if (length % granule || (copies ? parts % units : even && units % parts))
        return false;
    uint32_t part = 0, filled = 0;
    for (uint32_t unit = 0; unit < units; unit++) {
        uint32_t room = split->rule == TOPOD__V1__SPLIT_RULE__SPLIT_RULE_BALANCED
                            ? units / parts + (part < units % parts)
                            : (units + parts - 1) / parts;
        for (uint32_t i = 0;
             (copies ? index * units / parts == unit : part == index) && i < granule; i++)
            out->elements[out->length++] = elements[unit * granule + i];
        if (++filled == room) {
            part++;
            filled = 0;
        }
    }
    return true;
}

static bool cut(buffer *dim, const Split *split, uint32_t parts, uint32_t index) {
    while (split->pad_to && dim->length % split->pad_to)
        dim->elements[dim->length++] = PADDING;
    while (split->pad_parts_to && dim->length % (split->pad_parts_to * parts))
        dim->elements[dim->length++] = PADDING;
    buffer out = {0};
    uint32_t groups = TOPO_MAX(split->groups, 1), each = dim->length / groups;
    if (groups > 1 && groups % parts == 0) {
        out.length = dim->length / parts;
        memmove(out.elements, &dim->elements[(size_t)index * out.length], out.length * sizeof(int));
        *dim = out;
        return true;
    }
    if (parts % groups)
        return false;
    parts /= groups;
    bool allowed = split->n_sections || deal(&out, dim->elements, dim->length, split, parts, index);
    const int *section = &dim->elements[(size_t)(index / parts) * each];
    for (size_t i = 0; i < split->n_sections; section += split->sections[i++]) {
        Split own = *split;
        own.granule = split->n_section_granules ? split->section_granules[i] : split->granule;
        allowed &= deal(&out, section, (uint32_t)split->sections[i], &own, parts, index % parts);
    }
    *dim = out;
    return allowed;
}

/* The entry of the device_group that has `rank`, or -1. */
static int entry_of(const TensorSpec *tensor, uint32_t rank) {
    for (size_t entry = 0; entry < tensor->n_device_group; entry++)
        for (size_t i = 0; i < tensor->device_group[entry]->n_replica_ids; i++)
            if (tensor->device_group[entry]->replica_ids[i] == rank)
                return (int)entry;
    return -1;
}

static Topod__V1__Group *group_of(const topo_job *job, char **axes, size_t count, uint32_t rank) {
    topo_query query = query_of(job);
    Topod__V1__GetGroupsRequest *request = NEW(get_groups_request);
    Topod__V1__GetGroupsResponse reply;
    request->axes = axes;
    request->n_axes = count;
    request->worker = worker_of(rank);
    return topo_query_groups(&query, request, &reply) ? reply.group : NULL;
}

static bool brute_force(const topo_job *job, const TensorSpec *tensor, uint32_t rank,
                        buffer *dims) {
    for (size_t dim = 0; dim < tensor->n_shape; dim++)
        for (dims[dim].length = 0; dims[dim].length < tensor->shape[dim]; dims[dim].length++)
            dims[dim].elements[dims[dim].length] = (int)dims[dim].length;
    uint32_t entries = (uint32_t)tensor->n_device_group;
    for (size_t i = 0; i < tensor->n_splits; i++) {
        const Split *split = tensor->splits[i];
        uint32_t parts = split->parts, index;
        if (parts) {
            entries /= parts;
            index = (uint32_t)entry_of(tensor, rank) / entries % parts;
        } else {
            const Topod__V1__Group *group = group_of(job, split->axes, split->n_axes, rank);
            parts = group->size;
            index = group->index;
        }
        if (!cut(&dims[split->dim + (split->dim < 0 ? (int)tensor->n_shape : 0)], split, parts,
                 index))
            return false;
    }
    return true;
}

static void check_shard(const Shard *shard, const buffer *dims) {
    uint64_t real = 1, boxes = 1, covered = 0;
    for (size_t dim = 0; dim < shard->n_local_shape; dim++) {
        assert_int_equal(shard->local_shape[dim], dims[dim].length);
        uint64_t elements = 0, runs = 0;
        for (const int *at = dims[dim].elements; at < dims[dim].elements + dims[dim].length; at++) {
            elements += *at != PADDING;
            runs += *at != PADDING && (at == dims[dim].elements || at[-1] != *at - 1);
        }
        real *= elements;
        boxes *= runs;
    }
    assert_int_equal(shard->n_boxes, boxes);
    for (size_t i = 0; i < shard->n_boxes; i++) {
        const Box *box = shard->boxes[i];
        covered += product(box->shape, box->n_shape);
        for (size_t dim = 0; dim < box->n_shape; dim++)
            for (uint64_t at = 0; at < box->shape[dim]; at++)
                assert_int_equal(dims[dim].elements[box->local_offset[dim] + at],
                                 box->offset[dim] + at);
        const Box *before = shard->boxes[i - (i > 0)];
        assert_true(!i || position_in(shard->local_shape, before->local_offset, before, 0) <
                              position_in(shard->local_shape, box->local_offset, box, 0));
    }
    assert_int_equal(covered, real);
}

static Topod__V1__DistributedTensor ask_tensor(const topo_job *job, char *name) {
    topo_query query = query_of(job);
    Topod__V1__GetTensorRequest *request = NEW(get_tensor_request);
    Topod__V1__DistributedTensor all = TOPOD__V1__DISTRIBUTED_TENSOR__INIT;
    request->tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME;
    request->name = name;
    request->page_size = below(5);
    do {
        Topod__V1__GetTensorResponse page;
        assert_true(topo_query_tensor(&query, request, &page));
        for (size_t i = 0; i < page.tensor->n_shards; i++)
            *ADD(&all, shards) = page.tensor->shards[i];
        request->page_token = page.next_page_token;
    } while (*request->page_token);
    return all;
}

static TensorSpec *random_tensor(JobSpec *spec, char *name, const topo_job *layout) {
    uint64_t shape[] = {below(4) ? 2 * (1 + below(12)) : below(14), 1 + below(12), 1 + below(4)};
    TensorSpec *tensor = add_tensor(spec, name, below(8) ? 1 + below(3) : 0, shape);
    tensor->stage = strstr(name, "{layer}") || below(2) ? 0 : below(4);
    random_splits(tensor, layout);
    return tensor;
}

/* Whether the splits are over axes that can all be combined. */
static bool axes_fit(const topo_job *job, const TensorSpec *tensor) {
    Split *all = NEW(split);
    for (size_t i = 0; i < tensor->n_splits; i++)
        for (size_t axis = 0; axis < tensor->splits[i]->n_axes; axis++)
            if (topo_layout_find(&job->layout, tensor->splits[i]->axes[axis])->size > 1)
                *ADD(all, axes) = tensor->splits[i]->axes[axis];
    return !all->n_axes || group_of(job, all->axes, all->n_axes, 0);
}

/* Replicated units are the exception: a section of them is held more often than the others. */
static void check_even_cover(const TensorSpec *tensor, const Topod__V1__DistributedTensor *all) {
    for (size_t i = 0; i < tensor->n_splits; i++)
        if (tensor->splits[i]->replicate_short || tensor->n_device_group)
            return;
    uint64_t elements = product(tensor->shape, tensor->n_shape);
    uint32_t *held = TOPO_ARENA_NEW(&specs_arena, uint32_t, elements);
    for (Shard **shard = all->shards; shard < all->shards + all->n_shards; shard++)
        for (Box **box = (*shard)->boxes; box < (*shard)->boxes + (*shard)->n_boxes; box++)
            for (uint64_t i = 0; i < product((*box)->shape, (*box)->n_shape); i++)
                held[position_in(tensor->shape, (*box)->offset, *box, i)]++;
    for (uint64_t i = 0; i < elements; i++)
        assert_true(held[i] && held[i] == held[0]);
}

TEST(a_tensor_is_accepted_and_cut_just_as_brute_force_does) {
    size_t accepted = 0, refused = 0;
    for (uint64_t seed = 0; seed < 6000; seed++) {
        specs_reset(seed);
        JobSpec *spec = random_layout(MAX_RANKS);
        topo_job *bare = compile(spec);
        TensorSpec *tensor = random_tensor(spec, "w", bare);
        tensor->stage = 0;
        buffer dims[3] = {0};
        bool allowed = axes_fit(bare, tensor);
        size_t holders = 0;
        for (uint32_t rank = 0; allowed && rank < bare->layout.rank_count; rank++) {
            if (tensor->n_device_group && entry_of(tensor, rank) < 0)
                continue;
            allowed = brute_force(bare, tensor, rank, dims);
            holders++;
        }
        topo_error error;
        topo_job *job = topo_job_new(spec, NULL, seed % 16 ? NULL : &error);
        if (allowed != (job != NULL))
            fail_msg("seed %d", (int)seed);
        if (job) {
            Topod__V1__DistributedTensor all = ask_tensor(job, "w");
            assert_int_equal(all.n_shards, holders);
            for (size_t i = 0; i < all.n_shards; i++) {
                assert_true(brute_force(bare, tensor, all.shards[i]->rank, dims));
                check_shard(all.shards[i], dims);
            }
            check_even_cover(tensor, &all);
        }
        ++*(job ? &accepted : &refused);
        topo_job_free(job);
        topo_job_free(bare);
    }
    assert_true(accepted > 2000 && refused > 1000);
}

static JobSpec *random_model(void) {
    static char *const NAMES[] = {"a", "l{layer}", "e{expert}", "b", "x{expert}.{layer}"};
    JobSpec *spec = random_layout(MAX_RANKS);
    random_partitions(spec, 1 + below(12), 1 + below(7));
    topo_job *bare = compile(spec);
    for (size_t i = 0; i < TOPO_COUNT(NAMES); i++) {
        TensorSpec *tensor = random_tensor(spec, NAMES[i], bare);
        for (uint32_t layer = spec->model->layers; strstr(NAMES[i], "{layer}") && layer-- > 0;)
            if (below(5) == 0)
                *ADD(tensor, layers) = layer;
        spec->model->n_tensors -= !compiles(spec);
    }
    topo_job_free(bare);
    return spec;
}

static bool lists(const uint32_t *numbers, size_t count, uint32_t number) {
    for (size_t i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

static bool holds(const topo_job *job, uint32_t rank, const TensorSpec *tensor, uint32_t layer,
                  uint32_t expert) {
    Topod__V1__GetRankResponse place = ask_rank(job, rank);
    uint32_t stage = topo_layout_index(&job->layout, TOPO_KIND_PIPELINE, rank);
    uint32_t ends =
        (stage == 0 ? 1u : 0) | (stage + 1 == place.parallelism->pipeline_parallel_size ? 2u : 0);
    return (!tensor->n_device_group || entry_of(tensor, rank) >= 0) &&
           (!tensor->stage || tensor->stage & ends) &&
           (!strstr(tensor->name, "{layer}") || lists(place.layers, place.n_layers, layer)) &&
           (!strstr(tensor->name, "{expert}") || lists(place.experts, place.n_experts, expert));
}

/* `next` has each rank's next shard, in the model's order. */
static void check_instance(const topo_job *job, const TensorSpec *tensor, uint32_t layer,
                           uint32_t expert, Topod__V1__GetShardsResponse *next) {
    char kind = tensor->name[0];
    char *name = kind == 'x'       ? TEXT("x%u.%u", expert, layer)
                 : tensor->name[1] ? TEXT("%c%u", kind, layer + expert)
                                   : tensor->name;
    Topod__V1__DistributedTensor all = ask_tensor(job, name);
    size_t holders = 0;
    for (uint32_t rank = 0; rank < job->layout.rank_count; rank++) {
        if (!holds(job, rank, tensor, layer, expert))
            continue;
        assert_true(holders < all.n_shards && next[rank].n_shards--);
        assert_int_equal(all.shards[holders++]->rank, rank);
        const Shard *shard = *next[rank].shards++;
        buffer dims[3] = {0};
        assert_string_equal(shard->tensor, name);
        assert_true(brute_force(job, tensor, rank, dims));
        check_shard(shard, dims);
    }
    assert_true(holders && holders == all.n_shards);
}

TEST(a_ranks_shards_and_a_tensors_holders_follow_its_layers_and_experts) {
    for (uint64_t seed = 0; seed < 250; seed++) {
        specs_reset(seed);
        JobSpec *spec = random_model();
        topo_job *job = compile(spec);
        Topod__V1__GetShardsResponse next[MAX_RANKS] = {0};
        for (uint32_t rank = 0; rank < job->layout.rank_count; rank++)
            next[rank] = ask_shards(job, rank);
        for (size_t i = 0; i < spec->model->n_tensors; i++) {
            const TensorSpec *tensor = spec->model->tensors[i];
            uint32_t layers = strstr(tensor->name, "{layer}") ? spec->model->layers : 1;
            uint32_t experts = strstr(tensor->name, "{expert}") ? spec->model->experts : 1;
            for (uint32_t at = 0; at < layers * experts; at++)
                if (!tensor->n_layers || lists(tensor->layers, tensor->n_layers, at / experts))
                    check_instance(job, tensor, at / experts, at % experts, next);
        }
        for (uint32_t rank = 0; rank < job->layout.rank_count; rank++)
            assert_int_equal(next[rank].n_shards, 0);
        topo_job_free(job);
    }
}

/* Each third of this model would be too much work for a loop, if rank 1 had to look at it. */
TEST(a_rank_pays_nothing_for_the_tensors_of_other_ranks_and_stages) {
    enum {
        THIRD = 20000
    };
    specs_reset(0);
    JobSpec *spec = vllm_spec(1, 3, 1);
    spec->model->layers = 3;
    static TensorSpec others[3 * THIRD];
    static TensorSpec *all[3 * THIRD + 1];
    Topod__V1__ReplicaGroup *first_rank = NEW(replica_group);
    *ADD(first_rank, replica_ids) = 0;
    for (uint32_t i = 0; i < 3 * THIRD; i++) {
        TensorSpec *tensor = all[i] = &others[i];
        topod__v1__tensor_spec__init(tensor);
        tensor->name = TEXT("t%u%s", i, i % 3 ? "" : ".{layer}");
        if (i % 3 == 0)
            *ADD(tensor, layers) = 2;
        else if (i % 3 == 1)
            tensor->stage = TOPOD__V1__STAGE__STAGE_FIRST_AND_LAST;
        else
            *ADD(tensor, device_group) = first_rank;
    }
    all[TOPO_COUNT(others)] = add_tensor(spec, "everywhere", 0, NULL);
    spec->model->tensors = all;
    spec->model->n_tensors = TOPO_COUNT(all);
    topo_job *job = compile(spec);

    bool too_slow = false;
    topo_query query = query_of(job);
    query.too_slow = &too_slow;
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    Topod__V1__GetShardsResponse reply;
    request.worker = worker_of(1);
    assert_true(topo_query_shards(&query, &request, &reply));
    assert_int_equal(reply.n_shards, 1);
    assert_string_equal(reply.shards[0]->tensor, "everywhere");
    request.worker = worker_of(2);
    assert_false(topo_query_shards(&query, &request, &reply));
    assert_true(too_slow);
    topo_job_free(job);
}

TEST(weights_are_the_sums_of_the_listed_shards) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        specs_reset(seed);
        topo_job *job = compile(random_model());
        for (uint32_t rank = 0; rank < job->layout.rank_count; rank++) {
            Topod__V1__GetShardsResponse all = ask_shards(job, rank);
            uint64_t elements = 0;
            for (size_t i = 0; i < all.n_shards; i++)
                elements += product(all.shards[i]->local_shape, all.shards[i]->n_local_shape);
            topo_weights weights = topo_weights_of_rank(job, rank);
            assert_int_equal(weights.tensors, all.n_shards);
            assert_int_equal(weights.bytes, 2 * elements);
            uint32_t stage = topo_layout_index(&job->layout, TOPO_KIND_PIPELINE, rank);
            assert_true(weights.bytes <=
                        topo_weights_of_rank(job, topo_weights_heaviest(job, stage)).bytes);
        }
        topo_job_free(job);
    }
}

TEST(the_total_counts_each_element_once_and_saturates) {
    specs_reset(0);
    JobSpec *spec = vllm_spec(2, 1, 3);
    spec->model->layers = 5;
    add_split(add_tensor(spec, "l{layer}", 2, (uint64_t[]){3, 7}), 0, "tp")->pad_to = 64;
    add_tensor(spec, "nibbles", 1, (uint64_t[]){5})->dtype = "F4";
    topo_job *job = compile(spec);
    assert_int_equal(topo_weights_total(job).parameters, 5 * 21 + 5);
    assert_int_equal(topo_weights_total(job).bytes, 5 * 42 + 3);
    topo_job_free(job);
    add_tensor(spec, "huge", 1, (uint64_t[]){INT64_MAX})->dtype = "F64";
    job = compile(spec);
    assert_int_equal(topo_weights_total(job).bytes, UINT64_MAX);
    topo_job_free(job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tensor_is_accepted_and_cut_just_as_brute_force_does),
        cmocka_unit_test(a_ranks_shards_and_a_tensors_holders_follow_its_layers_and_experts),
        cmocka_unit_test(a_rank_pays_nothing_for_the_tensors_of_other_ranks_and_stages),
        cmocka_unit_test(weights_are_the_sums_of_the_listed_shards),
        cmocka_unit_test(the_total_counts_each_element_once_and_saturates),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
