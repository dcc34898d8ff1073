#include "tests/unit/topology/specs.h"

topo_arena specs_arena;
static uint64_t random_state;

void specs_reset(uint64_t seed) {
    topo_arena_fini(&specs_arena);
    random_state = seed;
}

uint32_t below(uint32_t bound) {
    return bound > 1 ? (uint32_t)test_random(&random_state, bound) : 0;
}

void *new_message(const ProtobufCMessageDescriptor *type) {
    void *message = topo_arena_alloc(&specs_arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

void *grown(void *items, size_t count, size_t size) {
    if (count & (count - 1))
        return items;
    void *larger = topo_arena_calloc(&specs_arena, 2 * count + 1, size);
    return count ? memcpy(larger, items, count * size) : larger;
}

JobSpec *vllm_spec(uint32_t tp, uint32_t pp, uint32_t dp) {
    JobSpec *spec = NEW(job_spec);
    spec->name = "job";
    spec->model = NEW(model);
    spec->parallelism = NEW(parallelism_info);
    spec->parallelism->tensor_parallel_size = tp;
    spec->parallelism->pipeline_parallel_size = pp;
    spec->parallelism->data_parallel_size = dp;
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
    spec->vllm = NEW(vllm_layout);
    return spec;
}

Topod__V1__HostGroup *add_hosts(JobSpec *spec, char *names, uint32_t devices_per_host) {
    Topod__V1__HostGroup *group = *ADD(spec, hosts) = NEW(host_group);
    group->names = names;
    group->devices_per_host = devices_per_host;
    return group;
}

TensorSpec *add_tensor(JobSpec *spec, char *name, size_t dims, const uint64_t *shape) {
    TensorSpec *tensor = *ADD(spec->model, tensors) = NEW(tensor_spec);
    tensor->name = name;
    tensor->dtype = "F16";
    for (size_t dim = 0; dim < dims; dim++)
        *ADD(tensor, shape) = shape[dim];
    return tensor;
}

Split *add_split(TensorSpec *tensor, int32_t dim, char *axis) {
    Split *split = *ADD(tensor, splits) = NEW(split);
    split->dim = dim;
    if (axis)
        *ADD(split, axes) = axis;
    return split;
}

void add_replacement(Topod__Store__V1__Assignment *assignment, char *old_host, char *new_host) {
    Topod__Store__V1__Assignment__Replacement *swap = *ADD(assignment, replacements) =
        new_message(&topod__store__v1__assignment__replacement__descriptor);
    swap->old_host = old_host;
    swap->new_host = new_host;
}

static void shuffle(uint32_t *numbers, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = below(i + 1);
        numbers[i] = other < i ? numbers[other] : i;
        numbers[other] = i;
    }
}

static void make_megatron(JobSpec *spec) {
    static const char *const NAMES[] = {"tp", "cp", "ep", "dp", "pp"};
    uint32_t at[5];
    shuffle(at, 5);
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    spec->megatron = NEW(megatron_layout);
    spec->megatron->context_parallel_size = below(3);
    spec->megatron->expert_parallel_size = below(5);
    spec->megatron->expert_tensor_parallel_size = below(4);
    if (below(2))
        spec->megatron->order = TEXT("%s-%s-%s-%s-%s", NAMES[at[0]], NAMES[at[1]], NAMES[at[2]],
                                     NAMES[at[3]], NAMES[at[4]]);
}

static void make_mesh(JobSpec *spec) {
    static char *const NAMES[] = {"tp", "pp", "dp", "x", "y"};
    uint32_t at[5];
    shuffle(at, 5);
    spec->parallelism = NULL;
    spec->layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MESH;
    spec->mesh = NEW(mesh_layout);
    for (uint32_t i = 0, count = 1 + below(5); i < count; i++) {
        Topod__V1__Axis *axis = *ADD(spec->mesh, axes) = NEW(axis);
        axis->name = NAMES[at[i]];
        axis->size = 1 + below(4);
        axis->kind = at[i] >= 3 ? below(6) : 0;
    }
    Topod__V1__MeshLayout__Flattened *flat = *ADD(spec->mesh, flattened) =
        NEW(mesh_layout__flattened);
    flat->name = "ep";
    for (uint32_t i = 0, count = 1 + below(2); i < count; i++)
        *ADD(flat, axes) = spec->mesh->axes[below((uint32_t)spec->mesh->n_axes)]->name;
}

JobSpec *random_layout(uint32_t max_ranks) {
    for (uint32_t style = below(3);;) {
        uint32_t tp = below(5), pp = below(4), dp = below(5);
        JobSpec *spec = vllm_spec(tp, pp, dp);
        if (style == 0) {
            spec->vllm->prefill_context_parallel_size = below(4);
            spec->vllm->enable_expert_parallel = below(2) == 0;
            spec->parallelism->decode_context_parallel_size = below(7);
        } else {
            (style == 1 ? make_megatron : make_mesh)(spec);
        }
        topo_job *job = topo_job_new(spec, NULL, NULL);
        bool fits = job && job->layout.rank_count <= max_ranks;
        topo_job_free(job);
        if (fits)
            return spec;
    }
}

/* Any count of chunks, some of them empty. */
static char *random_pipeline_layout(uint32_t layers, uint32_t chunks) {
    char *text = "E";
    for (; chunks > 1; chunks--) {
        uint32_t taken = below(TOPO_MIN(layers, 3) + 1);
        text = TEXT("%st*%u|", text, taken);
        layers -= taken;
    }
    return TEXT("%st*%uL", text, layers);
}

void random_partitions(JobSpec *spec, uint32_t layers, uint32_t experts) {
    topo_job *job = compile(spec);
    uint32_t stages = job->layout.kinds[TOPO_KIND_PIPELINE].size;
    topo_job_free(job);
    do {
        Topod__V1__Model *model = spec->model = NEW(model);
        model->layers = layers;
        model->experts = experts;
        model->expert_placement = below(3);
        model->virtual_stages = below(4);
        if (below(5) == 0)
            model->pipeline_layout = random_pipeline_layout(layers, stages * (1 + below(3)));
        if (*model->pipeline_layout || below(3))
            continue;
        for (uint32_t stage = 0; stage < stages; stage++)
            *ADD(model, layers_per_stage) = 0;
        for (uint32_t layer = 0; layer < layers; layer++)
            model->layers_per_stage[below(stages)]++;
    } while (!compiles(spec));
}

static void random_first_split(Split *split, uint64_t length) {
    switch (below(5)) {
    case 0:
        split->pad_to = below(6);
        split->pad_parts_to = below(3) * TOPO_MAX(split->granule, 1);
        break;
    case 1:
    case 2:
        for (uint32_t i = below(3); i > 0; i--)
            length -= *ADD(split, sections) = below((uint32_t)length + 1);
        *ADD(split, sections) = length;
        break;
    default:
        break;
    }
}

static void random_device_group(TensorSpec *tensor, uint32_t rank_count) {
    uint32_t *ranks = TOPO_ARENA_NEW(&specs_arena, uint32_t, rank_count), entries = 1;
    shuffle(ranks, rank_count);
    for (size_t i = 0; i < tensor->n_splits; i++) {
        tensor->splits[i]->n_axes = 0;
        entries *= tensor->splits[i]->parts = 1 + below(TOPO_MIN(rank_count / entries, 4));
    }
    entries = tensor->n_splits ? entries : 1 + below(rank_count);
    for (uint32_t i = 0; i < entries; i++)
        *ADD(tensor, device_group) = NEW(replica_group);
    for (uint32_t i = 0; i < rank_count; i++) {
        Topod__V1__ReplicaGroup *group = tensor->device_group[i < entries ? i : below(entries)];
        if (i < entries || below(2))
            *ADD(group, replica_ids) = ranks[i];
    }
}

/* For a tensor with one split. */
static void random_groups(TensorSpec *tensor) {
    Split *split = tensor->splits[0];
    uint64_t length = tensor->shape[split->dim + (split->dim < 0 ? (int)tensor->n_shape : 0)];
    split->groups = 1 + below(4);
    while (length % split->groups)
        split->groups--;
    length /= split->groups;
    split->pad_to = split->pad_parts_to = split->n_sections = 0;
    length -= *ADD(split, sections) = below((uint32_t)length + 1);
    *ADD(split, sections) = length;
    for (size_t i = below(2) ? split->n_sections : 0; i > 0; i--)
        *ADD(split, section_granules) = below(3);
}

void random_splits(TensorSpec *tensor, const topo_job *job) {
    const topo_layout *layout = &job->layout;
    uint32_t dims = (uint32_t)tensor->n_shape, cut_dims = 0;
    tensor->n_splits = tensor->n_device_group = 0;
    for (uint32_t i = dims ? below(4) : 0; i > 0; i--) {
        uint32_t dim = below(dims);
        Split *split = add_split(tensor, (int32_t)dim - (below(2) ? (int32_t)dims : 0), NULL);
        for (uint32_t axes = 1 + (below(4) == 0); axes > 0; axes--) {
            char *name = (char *)layout->axes[below(layout->axis_count)].name;
            if (!split->n_axes || split->axes[0] != name)
                *ADD(split, axes) = name;
        }
        split->rule = below(4);
        split->granule = below(3);
        split->replicate_short = below(2) == 0;
        if (!(cut_dims >> dim & 1))
            random_first_split(split, tensor->shape[dim]);
        cut_dims |= 1u << dim;
    }
    if (!tensor->stage && !strchr(tensor->name, '{') && below(3) == 0)
        random_device_group(tensor, layout->rank_count);
    else if (tensor->n_splits == 1 && below(2))
        random_groups(tensor);
}

bool compiles(const JobSpec *spec) {
    topo_job *job = topo_job_new(spec, NULL, NULL);
    bool compiled = job;
    topo_job_free(job);
    return compiled;
}

topo_job *compile(const JobSpec *spec) {
    topo_error error;
    topo_job *job = topo_job_new(spec, NULL, &error);
    if (!job)
        fail_msg("%s", error.message);
    return job;
}

topo_query query_of(const topo_job *job) {
    static topo_error error;
    return (topo_query){job, 1, &specs_arena, &error};
}

Topod__V1__Worker *worker_of(uint32_t rank) {
    Topod__V1__Worker *worker = NEW(worker);
    worker->id_case = TOPOD__V1__WORKER__ID_RANK;
    worker->rank = rank;
    return worker;
}

Topod__V1__GetRankResponse ask_rank(const topo_job *job, uint32_t rank) {
    topo_query query = query_of(job);
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    Topod__V1__GetRankResponse reply;
    request.worker = worker_of(rank);
    assert_true(topo_query_rank(&query, &request, &reply));
    return reply;
}

Topod__V1__GetShardsResponse ask_shards(const topo_job *job, uint32_t rank) {
    topo_query query = query_of(job);
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    Topod__V1__GetShardsResponse all = TOPOD__V1__GET_SHARDS_RESPONSE__INIT, page;
    request.worker = worker_of(rank);
    request.page_size = below(4);
    do {
        assert_true(topo_query_shards(&query, &request, &page));
        assert_true(!request.page_size || page.n_shards <= request.page_size);
        for (size_t i = 0; i < page.n_shards; i++)
            *ADD(&all, shards) = page.shards[i];
        request.page_token = page.next_page_token;
    } while (*request.page_token);
    return all;
}

uint64_t product(const uint64_t *numbers, size_t count) {
    uint64_t result = 1;
    for (size_t i = 0; i < count; i++)
        result *= numbers[i];
    return result;
}

uint64_t position_in(const uint64_t *shape, const uint64_t *offset, const Box *box,
                     uint64_t index) {
    uint64_t position = 0, stride = 1;
    for (size_t dim = box->n_shape; dim-- > 0;) {
        assert_true(offset[dim] + box->shape[dim] <= shape[dim]);
        position += (offset[dim] + index % box->shape[dim]) * stride;
        index /= box->shape[dim];
        stride *= shape[dim];
    }
    return position;
}
