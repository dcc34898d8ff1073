/* Compiles an encoded JobSpec and, if it is accepted, asks it every kind of query. Pages start at
 * positions that the input chooses, as those of forged tokens would. */
#include <assert.h>
#include <string.h>

#include "base/map.h"
#include "rpc/decode.h"
#include "tests/fuzz/fuzz.h"
#include "topology/reply.h"
#include "topology/reshard.h"
#include "topology/weights.h"

#define PAGE_SIZE 6

/* Larger jobs are as correct as these, and would leave the fuzzer few runs a second. */
#define MOST_LISTED 512

static void check_reply(bool answered, const void *reply) {
    assert(answered);
    assert(protobuf_c_message_get_packed_size(reply) <= TOPO_MAX_REPLY);
}

static char *forged_token(const topo_query *query, uint64_t request, uint64_t dice) {
    topo_page_key key = {query->job->spec->name, query->revision, request};
    topo_page_position position = {dice & (dice & 16 ? 0x300070007 : UINT64_MAX), dice >> 60};
    return dice & 8 ? topo_page_token(&key, position, query->arena) : "";
}

static void ask_rank(const topo_query *query, Topod__V1__Worker *worker) {
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    Topod__V1__GetRankResponse reply;
    request.worker = worker;
    request.list_ranks = query->job->layout.rank_count <= MOST_LISTED;
    check_reply(topo_query_rank(query, &request, &reply), &reply);
    for (size_t i = 0; request.list_ranks && i < reply.n_groups; i++)
        assert(reply.groups[i]->ranks[reply.groups[i]->index] == worker->rank);
    uint32_t device;
    bool found = topo_devices_find(&query->job->devices, reply.device, &device, query->error);
    assert(*reply.device ? found && device == worker->rank : !found);
}

static void ask_groups(const topo_query *query, uint64_t dice) {
    const topo_layout *layout = &query->job->layout;
    Topod__V1__GetGroupsRequest request = TOPOD__V1__GET_GROUPS_REQUEST__INIT;
    Topod__V1__GetGroupsResponse reply;
    char *axes[] = {"etp", layout->axis_count ? (char *)layout->axes[dice % layout->axis_count].name
                                              : "pp"};
    request.axes = axes;
    request.n_axes = TOPO_COUNT(axes);
    request.list_ranks = layout->rank_count <= MOST_LISTED;
    if (!topo_query_groups(query, &request, &reply))
        return;
    const Topod__V1__IotaReplicaGroupListProto *iota = reply.device_list->iota_replica_group_list;
    assert(iota->num_replica_groups * iota->num_devices_per_group == layout->rank_count);
}

static void check_shard(const topo_query *query, const Topod__V1__Shard *shard) {
    for (Topod__V1__Box **box = shard->boxes; box < shard->boxes + shard->n_boxes; box++) {
        for (size_t dim = 0; dim < shard->n_global_shape; dim++) {
            uint64_t length = (*box)->shape[dim];
            assert(length && (*box)->offset[dim] + length <= shard->global_shape[dim]);
            assert((*box)->local_offset[dim] + length <= shard->local_shape[dim]);
        }
    }
    Topod__V1__GetTensorRequest request = TOPOD__V1__GET_TENSOR_REQUEST__INIT;
    Topod__V1__GetTensorResponse reply;
    request.tensor_case = TOPOD__V1__GET_TENSOR_REQUEST__TENSOR_NAME;
    request.name = shard->tensor;
    request.page_size = 2;
    check_reply(topo_query_tensor(query, &request, &reply), &reply);
    assert(reply.tensor->n_shards && reply.tensor->shards[0]->rank <= shard->rank);
}

static void ask_shards(const topo_query *query, Topod__V1__Worker *worker, uint64_t dice) {
    Topod__V1__GetShardsRequest request = TOPOD__V1__GET_SHARDS_REQUEST__INIT;
    Topod__V1__GetShardsResponse reply;
    request.worker = worker;
    request.page_size = PAGE_SIZE;
    request.page_token = forged_token(query, topo_request_hash("GetShards", worker), dice);
    check_reply(topo_query_shards(query, &request, &reply), &reply);
    for (size_t i = 0; i < reply.n_shards; i++)
        check_shard(query, reply.shards[i]);
}

static void ask_devices(const topo_query *query, uint64_t dice) {
    Topod__V1__GetDevicesRequest request = TOPOD__V1__GET_DEVICES_REQUEST__INIT;
    Topod__V1__GetDevicesResponse reply;
    request.page_size = PAGE_SIZE;
    request.page_token = forged_token(query, topo_request_hash("GetDevices", NULL), dice);
    check_reply(topo_query_devices(query, &request, &reply), &reply);
}

/* The revision before has another tp, where the spec allows that. */
static void ask_plan(const topo_query *query, Topod__V1__Worker *worker, uint64_t dice) {
    Topod__V1__JobSpec spec = *query->job->spec;
    Topod__V1__ParallelismInfo sizes = query->job->layout.parallelism;
    sizes.tensor_parallel_size = 1 + dice % 4;
    sizes.world_size = 0;
    spec.parallelism = &sizes;
    topo_job *before = topo_job_new(&spec, NULL, NULL);

    Topod__V1__PlanReshardRequest request = TOPOD__V1__PLAN_RESHARD_REQUEST__INIT;
    Topod__V1__PlanReshardResponse reply;
    request.worker = worker;
    request.page_size = PAGE_SIZE;
    request.page_token =
        forged_token(query, topo_hash(topo_request_hash("PlanReshard", worker), "", 0), dice);
    topo_reshard_origin origin = {before ? before : query->job};
    if (topo_query_reshard(query, &origin, &request, &reply))
        assert(!reply.checkpoint_bytes && (before || !reply.moved_bytes));
    else
        assert(query->error->code == TOPO_RESOURCE_EXHAUSTED);
    topo_job_free(before);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    topo_error error;
    const ProtobufCMessageDescriptor *type = &topod__v1__job_spec__descriptor;
    Topod__V1__JobSpec *spec = rpc_decode(type, type, data, size, &arena, &error);
    uint64_t dice = topo_hash(0, data, size);
    /* Advice tries many sizes, so it is asked for only now and then. */
    topo_job *job = spec ? topo_job_new(spec, NULL, dice >> 40 & 15 ? NULL : &error) : NULL;
    if (job) {
        topo_query query = {job, 1, &arena, &error};
        Topod__V1__Worker worker = TOPOD__V1__WORKER__INIT;
        worker.id_case = TOPOD__V1__WORKER__ID_RANK;
        worker.rank = (uint32_t)((dice >> 20) % job->layout.rank_count);
        ask_rank(&query, &worker);
        ask_groups(&query, dice);
        ask_shards(&query, &worker, dice);
        ask_devices(&query, dice);
        ask_plan(&query, &worker, dice);
        assert(topo_weights_of_rank(job, worker.rank).tensors <= topo_weights_total(job).tensors);
    }
    topo_job_free(job);
    topo_arena_fini(&arena);
    return 0;
}
