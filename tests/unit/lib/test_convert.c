#include "client/lib/api/types.h"

#include "client/lib/message.h"
#include "client/lib/topod.h"
#include "rpc/protobuf.h"
#include "tests/unit/test.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/topology_service.pb-c.h"

static topo_arena arena;
static topo_error error;

static int reset(void **state) {
    (void)state;
    topo_arena_fini(&arena);
    return 0;
}

static const api_type *const roots[] = {
    &api_job_spec,    &api_backup_entry, &api_host,     &api_worker_report, &api_job,
    &api_rank,        &api_groups,       &api_shards,   &api_tensor,        &api_devices,
    &api_reshard,     &api_applied,      &api_jobs,     &api_revisions,     &api_restored,
    &api_status,      &api_membership,   &api_replaced, &api_job_state,     &api_health,
    &api_health_list, &api_runs,
};

static void visit(const api_type *type, void (*check)(const api_type *)) {
    check(type);
    for (const api_field *member = type->fields; member->name; member++)
        if (member->type)
            visit(member->type, check);
}

static void check_members(const api_type *type) {
    ProtobufCMessage *message = client_message_new(type->message, &arena), *owner;
    for (const api_field *member = type->fields; member->name; member++) {
        const ProtobufCFieldDescriptor *field = client_field(message, member->path, &arena, &owner);
        if (!field) {
            fail_msg("%s.%s has no field", type->name, member->name);
            return;
        }
        bool array =
            field->label == PROTOBUF_C_LABEL_REPEATED || field->type == PROTOBUF_C_TYPE_BYTES;
        size_t size = array                                 ? sizeof(void *)
                      : field->type == PROTOBUF_C_TYPE_BOOL ? sizeof(bool)
                                                            : rpc_value_size(field->type);
        const void *inner = field->type == PROTOBUF_C_TYPE_MESSAGE ? field->descriptor : NULL;
        if (size != member->size || array != (member->count_offset != 0) ||
            inner != (member->type ? member->type->message : NULL))
            fail_msg("%s.%s differs in type from its field", type->name, member->name);
    }
}

TEST(every_member_has_the_type_of_its_field) {
    for (size_t i = 0; i < TOPO_COUNT(roots); i++)
        visit(roots[i], check_members);
}

/* Fields that the library sees to itself, or that only `topoctl exec` and the daemon use. */
static bool is_private(const api_type *type, const char *name) {
    static const char *const names[] = {
        "next_page_token", "process_id", "heartbeats", "heartbeat_ms",    "grace_period_ms",
        "ticket",          "recorded",   "peer_port",  "peer_key",        "peer_lost",
        "peers",           "endings",    "progress",   "admitted_unix_ms"};
    for (size_t i = 0; i < TOPO_COUNT(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return (type == &api_worker_report && strcmp(name, "replica") == 0) ||
           (type == &api_membership && strcmp(name, "unix_ms") == 0);
}

static void check_fields(const api_type *type) {
    for (unsigned i = 0; i < type->message->n_fields; i++) {
        const char *name = type->message->fields[i].name;
        bool found = is_private(type, name);
        for (const api_field *member = type->fields; member->name; member++)
            found |= strcspn(member->path, ".") == strlen(name) &&
                     strncmp(member->path, name, strlen(name)) == 0;
        if (!found)
            fail_msg("%s lacks the field %s: add it to topod.h and types.c", type->name, name);
    }
}

TEST(every_field_has_a_member) {
    for (size_t i = 0; i < TOPO_COUNT(roots); i++)
        visit(roots[i], check_fields);
}

TEST(an_older_struct_lacks_the_later_members) {
    topod_axis axis = {
        .struct_size = offsetof(topod_axis, kind), .size = 4, .kind = TOPOD_AXIS_DATA};
    topod_axis whole;
    assert_true(API_WIDEN(topod_axis, &axis, &whole, &error));
    assert_int_equal(whole.size, 4);
    assert_int_equal(whole.kind, TOPOD_AXIS_UNSPECIFIED);
}

static const char *refusal(const topod_job_spec *spec) {
    assert_null(api_to_message(&api_job_spec, spec, &arena, &error));
    assert_int_equal(error.code, TOPO_INVALID_ARGUMENT);
    return error.message;
}

TEST(a_bad_struct_is_refused_with_its_path) {
    assert_contains(refusal(NULL), "topod_job_spec is NULL");
    assert_contains(refusal(&(topod_job_spec){0}), "set it to sizeof(topod_job_spec)");
    assert_contains(refusal(&(topod_job_spec){.struct_size = 4096}), "newer library");
    assert_contains(refusal(TOPOD_NEW(topod_job_spec, .model = &(topod_model){0})),
                    "topod_job_spec.model: topod_model.struct_size is 0");
    assert_contains(refusal(TOPOD_NEW(topod_job_spec, .host_group_count = 2)),
                    "topod_job_spec.hosts: is NULL, but its count is 2");
    const topod_host_group *hosts[] = {NULL};
    assert_contains(refusal(TOPOD_NEW(topod_job_spec, .hosts = hosts, .host_group_count = 1)),
                    "item 0 is NULL");
}

TEST(two_layouts_are_refused) {
    assert_contains(refusal(TOPOD_NEW(topod_job_spec, .vllm = TOPOD_NEW(topod_vllm_layout),
                                      .mesh = TOPOD_NEW(topod_mesh_layout))),
                    "topod_job_spec.mesh: give this or vllm, not both");
}

TEST(rank_zero_is_a_worker_unless_a_device_is_given) {
    Topod__V1__GetRankRequest request = TOPOD__V1__GET_RANK_REQUEST__INIT;
    assert_true(
        api_fill_message(&api_query, TOPOD_NEW(topod_query), &request.base, &arena, &error));
    assert_int_equal(request.worker->id_case, TOPOD__V1__WORKER__ID_RANK);

    request.worker = NULL;
    assert_true(api_fill_message(&api_query,
                                 TOPOD_NEW(topod_query, .device = "a/1", .newest = true),
                                 &request.base, &arena, &error));
    assert_string_equal(request.worker->device, "a/1");
    assert_true(request.freshness->newest);
}

TEST(a_delete_refuses_to_be_a_dry_run) {
    Topod__V1__DeleteJobRequest request = TOPOD__V1__DELETE_JOB_REQUEST__INIT;
    assert_false(api_fill_message(&api_change, TOPOD_NEW(topod_change, .dry_run = true),
                                  &request.base, &arena, &error));
    assert_contains(error.message, "topod_change.dry_run");
}

TEST(arrays_that_share_a_length_must_agree) {
    Topod__V1__Shard shard = TOPOD__V1__SHARD__INIT;
    shard.local_shape = shard.global_shape = (uint64_t[]){4, 4};
    shard.n_local_shape = 1;
    shard.n_global_shape = 2;
    Topod__V1__GetShardsResponse reply = TOPOD__V1__GET_SHARDS_RESPONSE__INIT;
    reply.shards = (Topod__V1__Shard *[]){&shard};
    reply.n_shards = 1;
    topod_shards result = {0};
    assert_false(api_fill_struct(&api_shards, &reply.base, &result, &arena, &error));
    assert_contains(error.message, "global_shape");
}

TEST(joining_pages_repeats_nothing_but_the_items) {
    Topod__V1__Shard shards[3];
    Topod__V1__Shard *items[] = {&shards[0], &shards[1], &shards[2]};
    Topod__V1__DistributedTensor tensors[2];
    Topod__V1__GetTensorResponse pages[2];
    uint64_t shape[] = {8};
    for (size_t i = 0; i < 2; i++) {
        topod__v1__distributed_tensor__init(&tensors[i]);
        tensors[i].global_shape = shape;
        tensors[i].n_global_shape = 1;
        tensors[i].shards = items + i;
        tensors[i].n_shards = 1 + i;
        topod__v1__get_tensor_response__init(&pages[i]);
        pages[i].tensor = &tensors[i];
    }
    assert_true(
        client_join_pages((ProtobufCMessage *[]){&pages[0].base, &pages[1].base}, 2, &arena));
    assert_int_equal(tensors[0].n_global_shape, 1);
    assert_int_equal(tensors[0].n_shards, 3);
    assert_memory_equal(tensors[0].shards, items, sizeof items);
}

#define CASE(name) cmocka_unit_test_teardown(name, reset)

int main(void) {
    const struct CMUnitTest tests[] = {
        CASE(every_member_has_the_type_of_its_field),
        CASE(every_field_has_a_member),
        CASE(an_older_struct_lacks_the_later_members),
        CASE(a_bad_struct_is_refused_with_its_path),
        CASE(two_layouts_are_refused),
        CASE(rank_zero_is_a_worker_unless_a_device_is_given),
        CASE(a_delete_refuses_to_be_a_dry_run),
        CASE(arrays_that_share_a_length_must_agree),
        CASE(joining_pages_repeats_nothing_but_the_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
