#include "client/lib/api/types.h"

#include "client/lib/topod.h"
#include "grpc/health/v1/health.pb-c.h"
#include "topod/v1/admin_service.pb-c.h"
#include "topod/v1/membership_service.pb-c.h"

/* The rows of a table, for the struct that T names. Those that end in _AT give the field's path,
 * where that is not the member's name. */
// clang-format off
#define ROW(member, field) \
    .name = #member, .path = (field), .offset = offsetof(T, member), .size = sizeof(((T *)0)->member)
#define COUNT(count) .count_offset = offsetof(T, count)

#define VALUE_AT(member, field)              {ROW(member, field)}
#define ARRAY_AT(member, count, field)       {ROW(member, field), COUNT(count)}
#define STRUCT_AT(member, of, field)         {ROW(member, field), .type = &api_##of}
#define STRUCTS_AT(member, count, of, field) {ROW(member, field), COUNT(count), .type = &api_##of}
#define VALUE(member)                        VALUE_AT(member, #member)
#define ARRAY(member, count)                 ARRAY_AT(member, count, #member)
#define STRUCT(member, of)                   STRUCT_AT(member, of, #member)
#define STRUCTS(member, count, of)           STRUCTS_AT(member, count, of, #member)

#define QUOTE(name) #name
#define NAME_OF(type) QUOTE(type)
#define TYPE(descriptor, ...) \
    .name = NAME_OF(T), .size = sizeof(T), .message = (descriptor), \
    .fields = (const api_field[]){__VA_ARGS__, {0}}
// clang-format on

#define T topod_parallelism
static const api_type api_parallelism = {
    TYPE(&topod__v1__parallelism_info__descriptor, VALUE(tensor_parallel_size),
         VALUE(pipeline_parallel_size), VALUE(data_parallel_size), VALUE(data_parallel_rank),
         VALUE(decode_context_parallel_size), VALUE(data_parallel_size_local), VALUE(world_size))};
#undef T

#define T topod_axis
static const api_type api_axis = {
    TYPE(&topod__v1__axis__descriptor, VALUE(name), VALUE(size), VALUE(kind))};
#undef T

#define T topod_vllm_layout
static const api_type api_vllm_layout = {TYPE(&topod__v1__vllm_layout__descriptor,
                                              VALUE(prefill_context_parallel_size),
                                              VALUE(enable_expert_parallel))};
#undef T

#define T topod_megatron_layout
static const api_type api_megatron_layout = {
    TYPE(&topod__v1__megatron_layout__descriptor, VALUE(context_parallel_size),
         VALUE(expert_parallel_size), VALUE(expert_tensor_parallel_size), VALUE(order))};
#undef T

#define T topod_flattened_axis
static const api_type api_flattened_axis = {
    TYPE(&topod__v1__mesh_layout__flattened__descriptor, VALUE(name), ARRAY(axes, axis_count))};
#undef T

#define T topod_mesh_layout
static const api_type api_mesh_layout = {TYPE(&topod__v1__mesh_layout__descriptor,
                                              STRUCTS(axes, axis_count, axis),
                                              STRUCTS(flattened, flattened_count, flattened_axis))};
#undef T

#define T topod_device_configuration
static const api_type api_device_configuration = {
    TYPE(&topod__v1__device_configuration_proto__descriptor, VALUE(name), VALUE(num_devices),
         ARRAY_AT(devices, device_count, "device"))};
#undef T

#define T topod_host_group
static const api_type api_host_group = {TYPE(&topod__v1__host_group__descriptor, VALUE(names),
                                             VALUE(devices_per_host),
                                             ARRAY(location, location_count))};
#undef T

#define T topod_split
static const api_type api_split = {
    TYPE(&topod__v1__split__descriptor, VALUE(dim), VALUE(parts), ARRAY(axes, axis_count),
         VALUE(rule), VALUE(replicate_short), VALUE(granule), VALUE(pad_to), VALUE(pad_parts_to),
         ARRAY(sections, section_count), ARRAY(section_granules, section_granule_count),
         VALUE(groups), VALUE(whole_if_sequence_parallel))};
#undef T

#define T topod_replica_group
static const api_type api_replica_group = {
    TYPE(&topod__v1__replica_group__descriptor, ARRAY_AT(ranks, rank_count, "replica_ids"))};
#undef T

#define T topod_tensor_spec
const api_type api_tensor_spec = {
    TYPE(&topod__v1__tensor_spec__descriptor, VALUE(name), ARRAY(shape, dim_count), VALUE(dtype),
         STRUCTS(splits, split_count, split), VALUE(stage), ARRAY(layers, layer_count),
         STRUCTS_AT(device_groups, device_group_count, replica_group, "device_group"),
         VALUE(served_dtype), VALUE(packing), VALUE(auxiliary))};
#undef T

#define T topod_limit
static const api_type api_limit = {TYPE(&topod__v1__limit__descriptor, ARRAY(axes, axis_count),
                                        VALUE(divides), VALUE(at_most), ARRAY(layers, layer_count),
                                        VALUE(reason))};
#undef T

#define T topod_cache
static const api_type api_cache = {TYPE(&topod__v1__cache__descriptor, ARRAY(layers, layer_count),
                                        VALUE(heads), VALUE(query_heads), VALUE(head_size),
                                        VALUE(dtype), VALUE(window), VALUE(stride), VALUE(state))};
#undef T

#define T topod_model
static const api_type api_model = {TYPE(
    &topod__v1__model__descriptor, VALUE(layers), VALUE(virtual_stages),
    ARRAY(layers_per_stage, stage_count), VALUE(experts), VALUE(expert_placement),
    STRUCTS(tensors, tensor_count, tensor_spec), VALUE(pipeline_layout),
    STRUCTS(limits, limit_count, limit), STRUCTS(caches, cache_count, cache), VALUE(cache_dtype),
    VALUE(context_length), VALUE(unloaded_parameters), VALUE(architecture))};
#undef T

#define T topod_job_spec
const api_type api_job_spec = {
    TYPE(&topod__v1__job_spec__descriptor, VALUE(name), STRUCT(parallelism, parallelism),
         STRUCT(vllm, vllm_layout), STRUCT(megatron, megatron_layout), STRUCT(mesh, mesh_layout),
         STRUCT(devices, device_configuration), STRUCTS(hosts, host_group_count, host_group),
         STRUCT(model, model), ARRAY(keep_together, keep_together_count),
         VALUE(independent_replicas), VALUE(min_dp))};
#undef T

#define T topod_job
const api_type api_job = {TYPE(&topod__v1__job__descriptor, STRUCT(spec, job_spec), VALUE(revision),
                               VALUE(rank_count), STRUCT(parallelism, parallelism),
                               STRUCTS(axes, axis_count, axis), VALUE(update_unix_ms),
                               VALUE(updated_by), VALUE(comment))};
#undef T

#define T topod_query
const api_type api_query = {
    TYPE(NULL, VALUE(job), VALUE(revision), VALUE_AT(device, "worker.device"),
         {ROW(rank, "worker.rank"), .fallback = true}, VALUE(list_ranks), VALUE(wait),
         VALUE_AT(newest, "freshness.newest"), VALUE(kind), ARRAY(tensors, tensor_count)),
    .lenient = true};
#undef T

#define T topod_stride
static const api_type api_stride = {
    TYPE(&topod__v1__group__stride__descriptor, VALUE(size), VALUE(step))};
#undef T

#define T topod_group
static const api_type api_group = {
    TYPE(&topod__v1__group__descriptor, VALUE(name), VALUE(id), VALUE(size), VALUE(index),
         VALUE(first_rank), STRUCTS(strides, stride_count, stride), ARRAY(ranks, rank_count))};
#undef T

#define T topod_rank
const api_type api_rank = {
    TYPE(&topod__v1__get_rank_response__descriptor, VALUE(revision), VALUE(rank), VALUE(rank_count),
         STRUCT(parallelism, parallelism), STRUCTS(groups, group_count, group), VALUE(device),
         VALUE(host), VALUE(local_rank), VALUE(local_rank_count), VALUE(node_rank),
         VALUE(node_count), ARRAY(layers, layer_count), ARRAY(experts, expert_count))};
#undef T

#define T topod_groups
const api_type api_groups = {TYPE(
    &topod__v1__get_groups_response__descriptor, VALUE(revision),
    VALUE_AT(num_replica_groups, "device_list.iota_replica_group_list.num_replica_groups"),
    VALUE_AT(num_devices_per_group, "device_list.iota_replica_group_list.num_devices_per_group"),
    ARRAY_AT(iota_reshape_dims, iota_dim_count,
             "device_list.iota_replica_group_list.iota_reshape_dims"),
    ARRAY_AT(iota_transpose_perm, iota_perm_count,
             "device_list.iota_replica_group_list.iota_transpose_perm"),
    STRUCTS_AT(replica_groups, replica_group_count, replica_group, "device_list.replica_groups"),
    STRUCT(group, group))};
#undef T

#define T topod_box
static const api_type api_box = {TYPE(&topod__v1__box__descriptor, ARRAY(offset, dim_count),
                                      ARRAY(shape, dim_count), ARRAY(local_offset, dim_count))};
#undef T

#define T topod_shard
static const api_type api_shard = {TYPE(
    &topod__v1__shard__descriptor, VALUE(tensor), VALUE(dtype), VALUE(rank),
    ARRAY(local_shape, dim_count), ARRAY(global_shape, dim_count), STRUCTS(boxes, box_count, box))};
#undef T

#define T topod_shards
const api_type api_shards = {TYPE(&topod__v1__get_shards_response__descriptor, VALUE(revision),
                                  STRUCTS(shards, shard_count, shard))};
#undef T

#define T topod_tensor
const api_type api_tensor = {
    TYPE(&topod__v1__get_tensor_response__descriptor, VALUE(revision),
         VALUE_AT(name, "tensor.name"), ARRAY_AT(global_shape, dim_count, "tensor.global_shape"),
         STRUCTS_AT(splits, split_count, split, "tensor.strategy"),
         STRUCTS_AT(shards, shard_count, shard, "tensor.shards"),
         VALUE_AT(total_elements, "tensor.total_elements"),
         STRUCTS_AT(device_groups, device_group_count, replica_group, "tensor.device_group"))};
#undef T

#define T topod_devices
const api_type api_devices = {TYPE(&topod__v1__get_devices_response__descriptor, VALUE(revision),
                                   STRUCT_AT(configuration, device_configuration, "devices"),
                                   STRUCTS(hosts, host_group_count, host_group))};
#undef T

#define T topod_rank_movement
static const api_type api_rank_movement = {TYPE(&topod__v1__rank_movement__descriptor, VALUE(rank),
                                                VALUE(from_rank), VALUE(device), VALUE(moved_bytes),
                                                VALUE(kept_bytes), VALUE(checkpoint_bytes))};
#undef T

#define T topod_transfer
static const api_type api_transfer = {TYPE(
    &topod__v1__transfer__descriptor, VALUE(tensor), STRUCT(box, box), VALUE(bytes), VALUE(source),
    VALUE(source_rank), VALUE(source_device), ARRAY(source_offset, source_offset_count))};
#undef T

#define T topod_reshard
const api_type api_reshard = {
    TYPE(&topod__v1__plan_reshard_response__descriptor, VALUE(revision), VALUE(from_revision),
         VALUE(moved_ranks), VALUE(moved_bytes), VALUE(kept_bytes), VALUE(checkpoint_bytes),
         STRUCTS(ranks, rank_count, rank_movement), STRUCTS(transfers, transfer_count, transfer))};
#undef T

#define T topod_change
const api_type api_change = {TYPE(NULL, VALUE(expected_revision), VALUE(create_only),
                                  VALUE(dry_run), VALUE(force), VALUE(comment), VALUE(request_id))};
#undef T

#define T topod_movement
static const api_type api_movement = {TYPE(&topod__v1__movement__descriptor, VALUE(moved_ranks),
                                           VALUE(moved_bytes), VALUE(kept_bytes),
                                           VALUE(checkpoint_bytes), VALUE(not_counted))};
#undef T

/* A RollbackJobResponse has the same fields. */
#define T topod_applied
const api_type api_applied = {TYPE(&topod__v1__apply_job_response__descriptor, STRUCT(job, job),
                                   VALUE(changed), ARRAY(warnings, warning_count),
                                   STRUCT(movement, movement), VALUE(disturbs))};
#undef T

#define T topod_jobs
const api_type api_jobs = {
    TYPE(&topod__v1__list_jobs_response__descriptor, STRUCTS(jobs, job_count, job))};
#undef T

#define T topod_jobs
const api_type api_revisions = {TYPE(&topod__v1__list_revisions_response__descriptor,
                                     STRUCTS_AT(jobs, job_count, job, "revisions"))};
#undef T

#define T topod_backup_entry
const api_type api_backup_entry = {TYPE(&topod__v1__backup_entry__descriptor, VALUE(job),
                                        VALUE(revision), ARRAY(data, size), VALUE(last))};
#undef T

#define T topod_restored
const api_type api_restored = {TYPE(&topod__v1__restore_job_response__descriptor, VALUE(changed),
                                    VALUE(revision_count), VALUE(revision))};
#undef T

#define T topod_expectation
static const api_type api_expectation = {
    TYPE(&topod__v1__host__expectation__descriptor, VALUE(name), VALUE(size))};
#undef T

#define T topod_host
const api_type api_host = {
    TYPE(&topod__v1__host__descriptor, VALUE(name), VALUE(address), VALUE(devices),
         VALUE(max_restarts), ARRAY(location, location_count), VALUE(fingerprint),
         STRUCTS(expect, expect_count, expectation), ARRAY(aliases, alias_count), VALUE(ordinal))};
#undef T

#define T topod_readiness
static const api_type api_readiness = {
    TYPE(&topod__v1__readiness__descriptor, VALUE(ready), VALUE(present_ranks), VALUE(summary))};
#undef T

#define T topod_hang
static const api_type api_hang = {TYPE(&topod__v1__hang__descriptor, VALUE(kind),
                                       ARRAY(ranks, rank_count), VALUE(host), VALUE(waiting_ranks),
                                       VALUE(group), VALUE(group_ranks), VALUE(collective),
                                       VALUE(waited_ms), VALUE(summary))};
#undef T

#define T topod_run
static const api_type api_run = {TYPE(
    &topod__v1__run__descriptor, VALUE(id), VALUE(state), VALUE(restart_count), VALUE(max_restarts),
    VALUE(master_port), VALUE(master_address), VALUE(attempt), VALUE(revision), VALUE(cause),
    VALUE(failed_host), VALUE(exit_code), VALUE(start_unix_ms), VALUE(end_unix_ms),
    ARRAY(failed_ranks, failed_rank_count), VALUE(outcome), VALUE(planned_restarts),
    VALUE(attempt_start_unix_ms), ARRAY(ports, port_count), VALUE(replica), STRUCT(hang, hang))};
#undef T

#define T topod_replica_order
static const api_type api_replica_order = {
    TYPE(&topod__v1__replica_order__descriptor, VALUE(revision), ARRAY(ranks, local_rank_count),
         ARRAY(devices, local_rank_count), VALUE(rank_count), VALUE(node_rank), VALUE(node_count),
         VALUE(step), VALUE(attempt), STRUCT(run, run))};
#undef T

#define T topod_membership
const api_type api_membership = {TYPE(
    &topod__v1__join_response__descriptor, VALUE(revision), VALUE(host),
    ARRAY(ranks, local_rank_count), ARRAY(devices, local_rank_count), VALUE(spare),
    VALUE(rank_count), VALUE(node_rank), VALUE(node_count), STRUCT(readiness, readiness),
    VALUE(step), VALUE(attempt), STRUCT(run, run), STRUCTS(replicas, replica_count, replica_order),
    ARRAY(warnings, warning_count), VALUE(store_trouble), VALUE(dismissal))};
#undef T

#define T topod_worker_report
const api_type api_worker_report = {
    TYPE(&topod__v1__worker_report__descriptor, VALUE(attempt), VALUE(state), VALUE(master_port),
         VALUE(cause), VALUE(exit_code), ARRAY(failed_ranks, failed_rank_count),
         VALUE(failed_unix_ms), VALUE(secondary), VALUE(leaving), ARRAY(ports, port_count))};
#undef T

#define T topod_job_state
const api_type api_job_state = {TYPE(
    &topod__v1__watch_response__descriptor, VALUE(job), VALUE(revision), VALUE(rank_count),
    VALUE(ready), STRUCT(run, run), VALUE(resume_token), STRUCTS(replicas, replica_count, run))};
#undef T

#define T topod_host_set
static const api_type api_host_set = {TYPE(&topod__v1__host_set__descriptor, VALUE(count),
                                           VALUE(truncated), VALUE(names), VALUE(ranks))};
#undef T

#define T topod_refusal
static const api_type api_refusal = {TYPE(&topod__v1__refusal__descriptor, VALUE(host),
                                          VALUE(reason), VALUE(unix_ms), VALUE(second_claimant))};
#undef T

#define T topod_straggler
static const api_type api_straggler = {TYPE(&topod__v1__straggler__descriptor, VALUE(rank),
                                            VALUE(host), VALUE(waiting_percent),
                                            VALUE(others_waiting_percent))};
#undef T

#define T topod_status
const api_type api_status = {TYPE(
    &topod__v1__get_status_response__descriptor, VALUE(revision), VALUE(rank_count),
    VALUE(assigned), STRUCT(readiness, readiness), STRUCT(present, host_set),
    STRUCT(missing, host_set), STRUCT(unknown, host_set), STRUCT(done, host_set),
    STRUCT(spare, host_set), STRUCT(refused, host_set), STRUCTS(refusals, refusal_count, refusal),
    STRUCT(run, run), VALUE(fingerprint), STRUCTS(replicas, replica_count, run),
    ARRAY(warnings, warning_count), STRUCTS(displaced, displaced_count, refusal),
    STRUCTS(stragglers, straggler_count, straggler))};
#undef T

#define T topod_attempt
static const api_type api_attempt = {
    TYPE(&topod__v1__attempt__descriptor, VALUE(run_id), VALUE(attempt), VALUE(revision),
         VALUE(start_unix_ms), VALUE(end_unix_ms), VALUE(outcome), VALUE(replica), VALUE(cause),
         VALUE(failed_host), ARRAY(failed_ranks, failed_rank_count), STRUCT(hang, hang))};
#undef T

#define T topod_outcome_total
static const api_type api_outcome_total = {TYPE(&topod__v1__outcome_total__descriptor,
                                                VALUE(outcome), VALUE(replica), VALUE(count),
                                                VALUE(lost_ms))};
#undef T

#define T topod_runs
const api_type api_runs = {
    TYPE(&topod__v1__list_runs_response__descriptor, STRUCTS(attempts, attempt_count, attempt),
         STRUCTS(totals, total_count, outcome_total), VALUE(independent_replicas))};
#undef T

#define T topod_replaced
const api_type api_replaced = {TYPE(&topod__v1__replace_host_response__descriptor, VALUE(revision),
                                    VALUE(old_host), VALUE(new_host), VALUE(ranks),
                                    ARRAY(warnings, warning_count))};
#undef T

#define T topod_health
const api_type api_health = {
    TYPE(&grpc__health__v1__health_check_response__descriptor, VALUE(status))};
#undef T

#define T topod_service_health
static const api_type api_service_health = {
    TYPE(&grpc__health__v1__health_list_response__statuses_entry__descriptor,
         VALUE_AT(service, "key"), VALUE_AT(status, "value.status"))};
#undef T

#define T topod_health_list
const api_type api_health_list = {
    TYPE(&grpc__health__v1__health_list_response__descriptor,
         STRUCTS_AT(services, service_count, service_health, "statuses"))};
#undef T
