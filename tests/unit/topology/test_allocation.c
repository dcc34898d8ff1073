/* Fails each allocation in turn, those from an arena too, while jobs are compiled and queried. */
#include "tests/unit/topology/specs.h"
#include "topology/reshard.h"

static long countdown; /* the allocation that takes it to 0 fails */

/* Defines the function that the linker's --wrap puts in the place of `name`. */
// NOLINTBEGIN(bugprone-macro-parentheses): these are lists of parameters and arguments
#define WRAP(name, parameters, arguments)                                                          \
    void *__real_##name parameters;                                                                \
    void *__wrap_##name parameters;                                                                \
    void *__wrap_##name parameters {                                                               \
        return --countdown ? __real_##name arguments : NULL;                                       \
    }
// NOLINTEND(bugprone-macro-parentheses)

WRAP(calloc, (size_t count, size_t size), (count, size))
WRAP(realloc, (void *old, size_t size), (old, size))
WRAP(topo_arena_alloc, (topo_arena * arena, size_t size), (arena, size))
WRAP(topo_arena_calloc, (topo_arena * arena, size_t count, size_t size), (arena, count, size))
WRAP(topo_arena_copy, (topo_arena * arena, const void *bytes, size_t size), (arena, bytes, size))
WRAP(topo_arena_strdup, (topo_arena * arena, const char *text), (arena, text))

static JobSpec *rich_spec(uint32_t tp, bool listed) {
    JobSpec *spec = vllm_spec(tp, 2, 2);
    spec->model->layers = 4;
    spec->model->experts = 2;
    *ADD(spec->model, layers_per_stage) = 3;
    *ADD(spec->model, layers_per_stage) = 1;
    for (uint32_t layer = 0; layer < 2; layer++) {
        TensorSpec *fused = add_tensor(spec, "l{layer}", 1, (uint64_t[]){12});
        *ADD(fused, layers) = layer;
        Split *first = add_split(fused, 0, "tp");
        *ADD(first, sections) = 4;
        *ADD(first, sections) = 8;
        add_split(fused, 0, "dp");
    }
    Split *both = add_split(add_tensor(spec, "{expert}.{x}", 1, (uint64_t[]){9}), 0, "tp");
    *ADD(both, axes) = "dp";
    Topod__V1__ReplicaGroup *group = NEW(replica_group);
    TensorSpec *placed = add_tensor(spec, "placed", 0, NULL);
    *ADD(placed, device_group) = group;
    *ADD(group, replica_ids) = 1;
    if (!listed) {
        Topod__V1__HostGroup *hosts = add_hosts(spec, "n[0-3].ib", 3);
        *ADD(hosts, location) = "leaf";
        return spec;
    }
    spec->devices = NEW(device_configuration_proto);
    spec->devices->name = "listed";
    for (; spec->devices->num_devices < 12; spec->devices->num_devices++)
        *ADD(spec->devices, device) =
            TEXT("n%d.ib/%d", spec->devices->num_devices % 4, spec->devices->num_devices / 4);
    return spec;
}

TEST(compiling_survives_each_failure) {
    specs_reset(0);
    JobSpec *specs[] = {rich_spec(2, false), rich_spec(2, true), rich_spec(9, false),
                        rich_spec(TOPO_MAX_RANKS, true)};
    for (size_t i = 0; i < TOPO_COUNT(specs); i++) {
        for (long fail_at = 1, left = 0; left <= 0; fail_at++) {
            topo_error error;
            countdown = fail_at;
            topo_job *job = topo_job_new(specs[i], NULL, &error);
            left = countdown;
            countdown = 0;
            assert_int_equal(job != NULL, left > 0 && i < 2);
            /* A refusal stands even if its advice could not be worked out. */
            if (!job && (i < 2 || error.code != TOPO_INVALID_ARGUMENT))
                assert_string_equal(error.message, "out of memory");
            topo_job_free(job);
        }
    }
}

typedef union {
    Topod__V1__GetRankResponse rank;
    Topod__V1__GetGroupsResponse groups;
    Topod__V1__GetShardsResponse shards;
    Topod__V1__GetTensorResponse tensor;
    Topod__V1__GetDevicesResponse devices;
    Topod__V1__PlanReshardResponse plan;
} any_reply;

static bool answer(const topo_query *query, const topo_job *from, const void *request) {
    const ProtobufCMessageDescriptor *type = ((const ProtobufCMessage *)request)->descriptor;
    any_reply reply;
    if (type == &topod__v1__get_rank_request__descriptor)
        return topo_query_rank(query, request, &reply.rank);
    if (type == &topod__v1__get_groups_request__descriptor)
        return topo_query_groups(query, request, &reply.groups);
    if (type == &topod__v1__get_shards_request__descriptor)
        return topo_query_shards(query, request, &reply.shards);
    if (type == &topod__v1__get_tensor_request__descriptor)
        return topo_query_tensor(query, request, &reply.tensor);
    if (type == &topod__v1__get_devices_request__descriptor)
        return topo_query_devices(query, request, &reply.devices);
    return topo_query_reshard(query, &(topo_reshard_origin){from}, request, &reply.plan);
}

static void fail_each(const topo_job *from, const topo_job *job, const void *request) {
    topo_query query = query_of(job);
    for (long fail_at = 1, left = 0; left <= 0; fail_at++) {
        *query.error = (topo_error){0};
        countdown = fail_at;
        bool answered = answer(&query, from, request);
        left = countdown;
        countdown = 0;
        assert_int_equal(answered, left > 0);
        assert_string_equal(query.error->message, answered ? "" : "out of memory");
    }
}

TEST(each_query_survives_each_failure) {
    specs_reset(0);
    Topod__Store__V1__Assignment assignment = TOPOD__STORE__V1__ASSIGNMENT__INIT;
    add_replacement(&assignment, "n0", "spare");
    JobSpec *spec = rich_spec(3, false);
    topo_job *from = compile(rich_spec(2, false)), *job = topo_job_new(spec, &assignment, NULL);

    Topod__V1__GetRankRequest *rank = NEW(get_rank_request);
    Topod__V1__GetGroupsRequest *groups = NEW(get_groups_request);
    Topod__V1__GetShardsRequest *shards = NEW(get_shards_request);
    Topod__V1__GetTensorRequest *tensor = NEW(get_tensor_request);
    Topod__V1__GetDevicesRequest *devices = NEW(get_devices_request);
    Topod__V1__PlanReshardRequest *plan = NEW(plan_reshard_request);
    rank->worker = shards->worker = worker_of(1);
    rank->list_ranks = groups->list_ranks = true;
    *ADD(groups, axes) = "dp";
    tensor->tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME;
    tensor->name = "l1";
    shards->page_size = tensor->page_size = devices->page_size = plan->page_size = 3;
    const void *requests[] = {rank, groups, shards, tensor, devices, plan};
    for (size_t i = 0; i < TOPO_COUNT(requests); i++)
        fail_each(from, job, requests[i]);

    groups->worker = plan->worker = worker_of(1);
    *ADD(shards, tensors) = "l0";
    tensor->tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_SPEC;
    tensor->spec = spec->model->tensors[3];
    for (size_t i = 0; i < TOPO_COUNT(requests); i++)
        fail_each(from, job, requests[i]);
    topo_job_free(from);
    topo_job_free(job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compiling_survives_each_failure),
        cmocka_unit_test(each_query_survives_each_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
