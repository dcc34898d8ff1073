/* Groups in closed form, against brute force on random layouts. */
#include "tests/unit/topology/specs.h"
#include "topology/group.h"
#include "topology/xla.h"

#define MAX_RANKS 96

typedef Topod__V1__GetGroupsRequest Request;
typedef Topod__V1__GetGroupsResponse Reply;

/* Up to three different axes; `picked` gets their positions in the layout. */
static Request *random_request(const topo_job *job, uint32_t picked[3]) {
    Request *request = NEW(get_groups_request);
    request->list_ranks = true;
    uint64_t used = 0;
    for (uint32_t i = below(3) + 1; i > 0; i--) {
        uint32_t axis = below(job->layout.axis_count);
        if (used >> axis & 1)
            continue;
        used |= (uint64_t)1 << axis;
        picked[request->n_axes] = axis;
        *ADD(request, axes) = (char *)job->layout.axes[axis].name;
    }
    return request;
}

static int64_t member(const Reply *reply, uint64_t position) {
    Topod__V1__ReplicaGroup **groups = reply->device_list->replica_groups;
    size_t size = groups[0]->n_replica_ids;
    return groups[position / size]->replica_ids[position % size];
}

static void check_partition(const topo_job *job, const Reply *reply) {
    const Topod__V1__CollectiveDeviceListProto *list = reply->device_list;
    bool seen[MAX_RANKS] = {0};
    size_t size = list->replica_groups[0]->n_replica_ids;
    assert_int_equal(list->n_replica_groups * size, job->layout.rank_count);
    for (uint32_t i = 0; i < job->layout.rank_count; i++) {
        assert_in_range(member(reply, i), 0, job->layout.rank_count - 1);
        assert_false(seen[member(reply, i)]);
        seen[member(reply, i)] = true;
        if (i && i % size == 0)
            assert_true(member(reply, i) > member(reply, i - size));
    }
}

static void check_iota(const topo_job *job, const Reply *reply) {
    const Topod__V1__IotaReplicaGroupListProto *iota = reply->device_list->iota_replica_group_list;
    size_t dims = iota->n_iota_reshape_dims;
    const uint64_t *sizes = (const uint64_t *)iota->iota_reshape_dims;
    assert_int_equal(iota->num_replica_groups, reply->device_list->n_replica_groups);
    assert_int_equal(product(sizes, dims), job->layout.rank_count);
    for (size_t i = 0; i < dims; i++) {
        assert_true(sizes[i] > 1 || dims == 1);
        assert_true(!i || iota->iota_transpose_perm[i] != iota->iota_transpose_perm[i - 1] + 1);
    }
    for (uint32_t position = 0; position < job->layout.rank_count; position++) {
        uint64_t rank = 0, left = position;
        for (size_t i = dims; i-- > 0;) {
            size_t dim = (size_t)iota->iota_transpose_perm[i];
            rank += left % sizes[dim] * product(sizes + dim + 1, dims - dim - 1);
            left /= sizes[dim];
        }
        assert_int_equal(rank, member(reply, position));
    }
}

/* A worker's group is one of the listed ones, and its index counts the axes slowest first. */
static void check_own_group(const topo_job *job, Request *request, const uint32_t *picked,
                            const Reply *all, uint32_t rank) {
    topo_query query = query_of(job);
    Reply reply;
    request->worker = worker_of(rank);
    assert_true(topo_query_groups(&query, request, &reply));
    const Topod__V1__Group *group = reply.group;
    uint32_t index = 0;
    for (size_t i = 0; i < request->n_axes; i++) {
        const Topod__V1__Group *one = ask_rank(job, rank).groups[picked[i]];
        index = index * one->size + one->index;
    }
    assert_int_equal(group->index, index);
    assert_int_equal(group->ranks[index], rank);
    for (uint32_t i = 0; i < group->size; i++) {
        uint32_t walked = group->first_rank, left = i;
        for (size_t at = group->n_strides; at-- > 0; left /= group->strides[at]->size)
            walked += left % group->strides[at]->size * group->strides[at]->step;
        assert_int_equal(group->ranks[i], walked);
        assert_int_equal(group->ranks[i], member(all, group->id * group->size + i));
    }
}

TEST(groups_partition_the_ranks_and_all_their_forms_agree) {
    size_t answered = 0;
    for (uint64_t seed = 0; seed < 1500; seed++) {
        specs_reset(seed);
        topo_job *job = compile(random_layout(MAX_RANKS));
        topo_query query = query_of(job);
        uint32_t picked[3] = {0};
        Request *request = random_request(job, picked);
        Reply reply;
        if (topo_query_groups(&query, request, &reply)) {
            answered++;
            check_partition(job, &reply);
            check_iota(job, &reply);
            check_own_group(job, request, picked, &reply, below(job->layout.rank_count));
        } else {
            assert_contains(query.error->message, "overlap");
        }
        topo_job_free(job);
    }
    assert_in_range(answered, 1000, 1499);
}

TEST(a_mesh_group_is_the_ranks_whose_other_coordinates_agree) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        specs_reset(seed);
        JobSpec *spec = random_layout(MAX_RANKS);
        if (spec->layout_case != TOPOD__V1__JOB_SPEC__LAYOUT_MESH)
            continue;
        topo_job *job = compile(spec);
        uint32_t coordinates[5] = {0};
        size_t count = spec->mesh->n_axes;
        for (uint32_t rank = 0; rank < job->layout.rank_count; rank++) {
            Topod__V1__GetRankResponse reply = ask_rank(job, rank);
            for (size_t axis = 0; axis < count; axis++) {
                uint32_t id = 0;
                for (size_t other = 0; other < count; other++)
                    id = other == axis ? id
                                       : id * spec->mesh->axes[other]->size + coordinates[other];
                assert_int_equal(reply.groups[axis]->index, coordinates[axis]);
                assert_int_equal(reply.groups[axis]->id, id);
            }
            for (size_t axis = count; axis-- > 0;)
                if ((coordinates[axis] = (coordinates[axis] + 1) % spec->mesh->axes[axis]->size))
                    break;
        }
        topo_job_free(job);
    }
}

static size_t size_of(const topo_job *job, const Request *request, Reply *reply) {
    topo_query query = query_of(job);
    assert_true(topo_query_groups(&query, request, reply));
    return topod__v1__get_groups_response__get_packed_size(reply);
}

TEST(the_size_of_listed_ranks_is_known_to_the_byte_before_they_are_listed) {
    specs_reset(0);
    topo_job *job = compile(vllm_spec(7, 50, 61));
    for (const topo_axis *axis = job->layout.axes; axis < job->layout.axes + 7; axis++) {
        for (int with_worker = 0; with_worker < 2; with_worker++) {
            Request *request = NEW(get_groups_request);
            *ADD(request, axes) = (char *)axis->name;
            request->worker = with_worker ? worker_of(16390) : NULL;
            Reply reply;
            size_t expected = size_of(job, request, &reply);
            expected += with_worker ? topo_group_list_growth(reply.group, axis)
                                    : topo_groups_list_growth(reply.device_list, axis);
            request->list_ranks = true;
            assert_int_equal(size_of(job, request, &reply), expected);
        }
    }
    topo_job_free(job);
}

TEST(groups_print_as_xla_prints_them) {
    specs_reset(0);
    topo_job *job = compile(vllm_spec(2, 1, 4));
    topo_buf text = {0};
    for (uint32_t kind = TOPO_KIND_TENSOR; kind <= TOPO_KIND_DATA; kind += 3) {
        Request *request = NEW(get_groups_request);
        request->kind = kind;
        request->list_ranks = true;
        Reply reply;
        size_of(job, request, &reply);
        topo_append_xla_iota(&text, reply.device_list->iota_replica_group_list);
        topo_append_xla_groups(&text, reply.device_list->replica_groups,
                               reply.device_list->n_replica_groups);
    }
    assert_string_equal(text.data, "[4,2]<=[8]{{0,1},{2,3},{4,5},{6,7}}"
                                   "[2,4]<=[4,2]T(1,0){{0,2,4,6},{1,3,5,7}}");
    topo_buf_fini(&text);
    topo_job_free(job);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(groups_partition_the_ranks_and_all_their_forms_agree),
        cmocka_unit_test(a_mesh_group_is_the_ranks_whose_other_coordinates_agree),
        cmocka_unit_test(the_size_of_listed_ranks_is_known_to_the_byte_before_they_are_listed),
        cmocka_unit_test(groups_print_as_xla_prints_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
