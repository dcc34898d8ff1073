/* Each call gives the daemon's answer. */
#include "tests/unit/lib/live.h"

static const topod_job_spec *apply_experts(void) {
    const topod_split *fused[] = {TOPOD_NEW(topod_split, .axes = (const char *[]){"tp"},
                                            .axis_count = 1, .rule = TOPOD_SPLIT_EVEN,
                                            .sections = (uint64_t[]){8, 4}, .section_count = 2)};
    const topod_tensor_spec *tensors[] = {
        TOPOD_NEW(topod_tensor_spec, .name = "l{layer}.qk", .shape = (uint64_t[]){12, 5},
                  .dim_count = 2, .dtype = "BF16", .splits = fused, .split_count = 1),
        TOPOD_NEW(topod_tensor_spec, .name = "head", .shape = (uint64_t[]){7}, .dim_count = 1,
                  .stage = TOPOD_STAGE_LAST),
    };
    const topod_host_group *hosts[] = {
        TOPOD_NEW(topod_host_group, .names = "gpu[1-3]", .devices_per_host = 4)};
    const topod_job_spec *spec =
        TOPOD_NEW(topod_job_spec, .name = "moe",
                  .parallelism = TOPOD_NEW(topod_parallelism, .tensor_parallel_size = 2,
                                           .pipeline_parallel_size = 2, .data_parallel_size = 3),
                  .vllm = TOPOD_NEW(topod_vllm_layout, .enable_expert_parallel = true),
                  .hosts = hosts, .host_group_count = 1,
                  .model = TOPOD_NEW(topod_model, .layers = 4, .experts = 6, .tensors = tensors,
                                     .tensor_count = 2));
    return KEEP(topod_apply_job(client, spec, NULL, &error))->job->spec;
}

TEST(a_worker_learns_its_rank_and_groups) {
    apply_experts();
    topod_query query = {sizeof query, .job = "moe", .device = "gpu2/2", .list_ranks = true};
    const topod_rank *me = KEEP(topod_get_rank(client, &query, &error));
    assert_int_equal(me->rank, 6);
    assert_int_equal(me->rank_count, 12);
    assert_string_equal(me->host, "gpu2");
    assert_int_equal(me->local_rank, 2);
    assert_int_equal(me->node_rank, 1);
    assert_int_equal(me->parallelism->data_parallel_rank, 1);
    assert_int_equal(me->layer_count, 2);
    assert_int_equal(me->layers[0], 2);
    assert_int_equal(me->experts[0], 2);
    assert_null(topod_find_group(me, "sp"));
    const topod_group *ep = topod_find_group(me, "ep");
    const uint32_t members[] = {2, 3, 6, 7, 10, 11};
    assert_int_equal(ep->index, 2);
    assert_int_equal(ep->rank_count, 6);
    assert_memory_equal(ep->ranks, members, sizeof members);
    assert_int_equal(ep->strides[0]->step, 4);

    const topod_groups *mine = KEEP(topod_get_group(client, &query, "dp, tp", &error));
    assert_memory_equal(mine->group->ranks, members, sizeof members);
    query.kind = TOPOD_AXIS_PIPELINE;
    const topod_groups *all = KEEP(topod_get_groups(client, &query, NULL, &error));
    assert_null(all->group);
    assert_int_equal(all->num_replica_groups, 6);
    assert_int_equal(all->replica_group_count, 6);
    assert_int_equal(all->replica_groups[5]->ranks[1], 11);
    assert_memory_equal(all->iota_reshape_dims, ((int64_t[]){3, 2, 2}), 3 * sizeof(int64_t));
    assert_memory_equal(all->iota_transpose_perm, ((int32_t[]){0, 2, 1}), 3 * sizeof(int32_t));
}

TEST(a_worker_learns_its_shards) {
    apply_experts();
    topod_query query = {sizeof query, .job = "moe", .rank = 7};
    const topod_shards *mine = KEEP(topod_get_shards(client, &query, &error));
    assert_int_equal(mine->shard_count, 3);
    const topod_shard *qk = mine->shards[0];
    assert_string_equal(qk->tensor, "l2.qk");
    assert_int_equal(qk->local_shape[0], 6);
    assert_int_equal(qk->box_count, 2);
    assert_int_equal(qk->boxes[1]->offset[0], 10);
    assert_int_equal(qk->boxes[1]->shape[0], 2);
    assert_int_equal(qk->boxes[1]->local_offset[0], 4);

    query.tensors = (const char *[]){"head"};
    query.tensor_count = 1;
    assert_int_equal(KEEP(topod_get_shards(client, &query, &error))->shard_count, 1);
    const topod_tensor *head = KEEP(topod_get_tensor(client, &query, "head", &error));
    assert_int_equal(head->shard_count, 6);
    assert_int_equal(head->total_elements, 7);
    const topod_tensor_spec *scalar = TOPOD_NEW(topod_tensor_spec, .name = "step");
    assert_int_equal(KEEP(topod_place_tensor(client, &query, scalar, &error))->shard_count, 12);
}

TEST(a_spec_that_was_read_applies_unchanged) {
    apply_experts();
    topod_job_spec spec = *KEEP(topod_get_job(client, "moe", 0, &error))->spec;
    assert_null(spec.mesh);
    assert_false(KEEP(topod_apply_job(client, &spec, NULL, &error))->changed);

    const topod_axis *axes[] = {TOPOD_NEW(topod_axis, .name = "pp", .size = 2),
                                TOPOD_NEW(topod_axis, .name = "tp", .size = 4)};
    spec.parallelism = NULL;
    spec.vllm = NULL;
    spec.mesh = TOPOD_NEW(topod_mesh_layout, .axes = axes, .axis_count = 2);
    const topod_job *job = KEEP(topod_apply_job(client, &spec, NULL, &error))->job;
    assert_int_equal(job->revision, 2);
    assert_int_equal(job->parallelism->tensor_parallel_size, 4);
    assert_int_equal(job->axes[0]->kind, TOPOD_AXIS_PIPELINE);
}

TEST(pages_are_joined) {
    topod_job_spec spec = *apply("big", 8, 16384)->job->spec;
    spec.hosts = (const topod_host_group *[]){
        TOPOD_NEW(topod_host_group, .names = "node[00000-16383]", .devices_per_host = 8)};
    spec.host_group_count = 1;
    KEEP(topod_apply_job(client, &spec, NULL, &error));
    topod_query query = {sizeof query, .job = "big"};
    const topod_device_configuration *devices =
        KEEP(topod_get_devices(client, &query, &error))->configuration;
    assert_int_equal(devices->device_count, 131072);
    assert_string_equal(devices->devices[131071], "node16383/7");

    const topod_tensor *tensor = KEEP(topod_get_tensor(client, &query, "w", &error));
    assert_int_equal(tensor->dim_count, 2);
    assert_int_equal(tensor->split_count, 1);
    assert_int_equal(tensor->shard_count, 131072);
    for (uint32_t rank = 0; rank < tensor->shard_count; rank++)
        assert_int_equal(tensor->shards[rank]->rank, rank);
}

TEST(a_job_is_changed_rolled_back_and_deleted) {
    apply("chat", 2, 1);
    assert_refused(try_apply("chat", 4, 1, TOPOD_NEW(topod_change, .create_only = true)),
                   TOPOD_ALREADY_EXISTS, "chat");
    assert_refused(try_apply("chat", 4, 1, TOPOD_NEW(topod_change, .expected_revision = 9)),
                   TOPOD_ABORTED, "9");
    assert_non_null(
        KEEP(try_apply("chat", 4, 1, TOPOD_NEW(topod_change, .dry_run = true)))->movement);
    KEEP(try_apply("chat", 4, 1, TOPOD_NEW(topod_change, .comment = "wider")));
    assert_int_equal(KEEP(topod_rollback_job(client, "chat", 1, NULL, &error))->job->rank_count, 2);

    const topod_jobs *history = KEEP(topod_list_revisions(client, "chat", &error));
    assert_int_equal(history->job_count, 3);
    assert_string_equal(history->jobs[1]->comment, "wider");
    assert_string_equal(KEEP(topod_list_jobs(client, &error))->jobs[0]->spec->name, "chat");

    assert_ok(topod_delete_job(client, "chat", NULL, &error));
    assert_refused(topod_get_rank(client, TOPOD_NEW(topod_query, .job = "chat"), &error),
                   TOPOD_NOT_FOUND, "chat");
    apply("chat", 1, 1);
    assert_int_equal(
        KEEP(topod_get_rank(client, TOPOD_NEW(topod_query, .job = "chat"), &error))->revision, 4);
}

TEST(a_reshard_is_planned) {
    apply("chat", 2, 1);
    apply("chat", 4, 1);
    topod_query query = {sizeof query, .job = "chat", .rank = 1};
    const topod_reshard *all = KEEP(topod_plan_reshard(client, &query, 1, &error));
    assert_int_equal(all->rank_count, 4);
    assert_int_equal(all->kept_bytes, 2 * 3 * 4);
    assert_int_equal(all->ranks[3]->from_rank, -1);
    const topod_reshard *mine = KEEP(topod_plan_transfers(client, &query, 1, &error));
    assert_int_equal(mine->transfer_count, 1);
    assert_int_equal(mine->transfers[0]->source, TOPOD_SOURCE_DEVICE);
    assert_int_equal(mine->transfers[0]->source_rank, 0);
    assert_int_equal(mine->transfers[0]->source_offset[0], 2);
}

typedef struct {
    topod_backup_entry entries[8];
    const topod_backup_entry *pointers[8];
    size_t count, room;
} saved_backup;

static bool save_entry(const topod_backup_entry *entry, void *user) {
    saved_backup *saved = user;
    if (saved->count == saved->room)
        return false;
    topod_backup_entry *copy = &saved->entries[saved->count];
    *copy = *entry;
    copy->job = "chat";
    copy->data = memcpy(test_malloc(entry->size), entry->data, entry->size);
    saved->pointers[saved->count++] = copy;
    return true;
}

TEST(a_backup_restores_into_an_empty_daemon) {
    apply("chat", 2, 1);
    apply("chat", 4, 1);
    saved_backup saved = {0};
    assert_refused(topod_backup(client, save_entry, &saved, &error), TOPOD_CANCELLED, "stopped");
    saved.room = 8;
    assert_ok(topod_backup(client, save_entry, &saved, &error));
    ask("wipe");
    assert_false(topod_restore_job(client, saved.pointers, saved.count - 1, &error));
    assert_int_equal(error.code, TOPOD_INVALID_ARGUMENT);
    const topod_restored *restored =
        KEEP(topod_restore_job(client, saved.pointers, saved.count, &error));
    assert_true(restored->changed);
    assert_int_equal(restored->revision_count, 2);
    assert_int_equal(KEEP(topod_get_job(client, "chat", 1, &error))->rank_count, 2);
    while (saved.count > 0)
        test_free((void *)saved.entries[--saved.count].data);
}

TEST(health_is_checked_listed_and_watched) {
    assert_int_equal(KEEP(topod_check_health(client, NULL, &error))->status, TOPOD_HEALTH_SERVING);
    assert_refused(topod_check_health(client, "nope", &error), TOPOD_NOT_FOUND, "");
    const topod_health_list *list = KEEP(topod_list_health(client, &error));
    assert_true(list->service_count > 1);
    assert_int_equal(list->services[0]->status, TOPOD_HEALTH_SERVING);

    topod_stream *watch = topod_watch_health(client, "", &error);
    assert_int_equal(KEEP(topod_next_health(watch, 0, &error))->status, TOPOD_HEALTH_SERVING);
    assert_refused(topod_next_health(watch, 0, &error), TOPOD_DEADLINE_EXCEEDED, "");
    assert_refused(topod_next_job_state(watch, 0, &error), TOPOD_INVALID_ARGUMENT, "topod_health");
    ask("kill");
    assert_refused(topod_next_health(watch, PATIENCE_MS, &error), TOPOD_UNAVAILABLE, "");
    topod_stream_close(watch);
}

TEST(a_chain_of_calls_keeps_its_first_error) {
    topod_client *none = topod_connect(TOPOD_NEW(topod_options, .server = "a:b"), &error);
    assert_refused(topod_wait_ready(topod_join(none, "chat", NULL, &error), 0, &error),
                   TOPOD_INVALID_ARGUMENT, "a:b");
    assert_null(topod_get_rank(client, NULL, NULL));
}

const struct CMUnitTest call_tests[] = {
    cmocka_unit_test(a_worker_learns_its_rank_and_groups),
    cmocka_unit_test(a_worker_learns_its_shards),
    cmocka_unit_test(a_spec_that_was_read_applies_unchanged),
    cmocka_unit_test(pages_are_joined),
    cmocka_unit_test(a_job_is_changed_rolled_back_and_deleted),
    cmocka_unit_test(a_reshard_is_planned),
    cmocka_unit_test(a_backup_restores_into_an_empty_daemon),
    cmocka_unit_test(health_is_checked_listed_and_watched),
    cmocka_unit_test(a_chain_of_calls_keeps_its_first_error),
    {0},
};
