#include "client/cli/formats/onnx/sharding.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool read_split(const cli_reader *reader, const Onnx__ShardedDimProto *sharded,
                       const Topod__V1__TensorSpec *tensor, Topod__V1__Split *split) {
    int64_t dims = (int64_t)tensor->n_shape, axis = sharded->axis;
    if (axis < -dims || axis >= dims)
        return cli_refuse(reader, "has %" PRId64 " dimensions, and so no axis %" PRId64, dims,
                          axis);
    if (sharded->n_simple_sharding != 1)
        return cli_refuse(reader,
                          "axis %" PRId64 " has %zu simple shardings; only one is supported", axis,
                          sharded->n_simple_sharding);
    const Onnx__SimpleShardedDimProto *simple = sharded->simple_sharding[0];
    topod__v1__split__init(split);
    split->dim = (int32_t)(axis < 0 ? axis + dims : axis);
    uint64_t length = tensor->shape[split->dim];
    if (simple->has_dim_value && (uint64_t)simple->dim_value != length)
        return cli_refuse(reader,
                          "axis %" PRId64 " is %" PRIu64 " long, but its sharding says %" PRId64,
                          axis, length, simple->dim_value);
    if (simple->num_shards < 1 || simple->num_shards > INT32_MAX)
        return cli_refuse(reader, "axis %" PRId64 " cannot have %" PRId64 " shards", axis,
                          simple->num_shards);
    split->parts = (uint32_t)simple->num_shards;
    split->rule = TOPOD__V1__SPLIT_RULE__SPLIT_RULE_EVEN;
    if (length % split->parts != 0)
        return cli_refuse(reader,
                          "axis %" PRId64 " is %" PRIu64 " long, which %u shards do not divide, "
                          "and ONNX has no rule for uneven ones; pad the tensor, or give it a "
                          "rule in a spec file",
                          axis, length, split->parts);
    return true;
}

/* Sets the splits of `cut`, which has the tensor's shape. */
static bool read_splits(const cli_reader *reader, const Onnx__ShardingSpecProto *sharding,
                        Topod__V1__TensorSpec *cut) {
    cut->splits = CLI_ARENA_NEW(reader->arena, Topod__V1__Split *, sharding->n_sharded_dim);
    cut->n_splits = 0;
    uint64_t shards = 1;
    for (size_t i = 0; i < sharding->n_sharded_dim && shards <= sharding->n_device; i++) {
        Topod__V1__Split *split = CLI_ARENA_NEW(reader->arena, Topod__V1__Split, 1);
        if (!read_split(reader, sharding->sharded_dim[i], cut, split))
            return false;
        for (size_t j = 0; j < cut->n_splits; j++)
            if (cut->splits[j]->dim == split->dim)
                return cli_refuse(reader, "axis %d is sharded twice", split->dim);
        if (split->parts > 1)
            cut->splits[cut->n_splits++] = split;
        shards *= split->parts;
    }
    if (sharding->n_device == 0)
        return cli_refuse(reader, "its sharding spec lists no device");
    if (cut->n_splits && shards != sharding->n_device)
        return cli_refuse(reader,
                          "its sharding spec lists %zu devices or groups for %" PRIu64 " shards",
                          sharding->n_device, shards);
    return true;
}

static bool cut_alike(const Topod__V1__TensorSpec *a, const Topod__V1__TensorSpec *b) {
    for (size_t i = 0; i < a->n_splits && i < b->n_splits; i++)
        if (a->splits[i]->dim != b->splits[i]->dim || a->splits[i]->parts != b->splits[i]->parts)
            return false;
    return a->n_splits == b->n_splits;
}

static int ascending(const void *left, const void *right) {
    const int64_t *a = left, *b = right;
    return (*a > *b) - (*a < *b);
}

static int by_key(const void *left, const void *right) {
    const Onnx__IntIntListEntryProto *const *a = left, *const *b = right;
    return ascending(&(*a)->key, &(*b)->key);
}

/* The devices that the entry at `index` of the spec's list stands for. Its map has been sorted. */
static const int64_t *holders_of(const Onnx__ShardingSpecProto *sharding, size_t index,
                                 size_t *count) {
    const Onnx__IntIntListEntryProto wanted = {.key = sharding->device[index]}, *key = &wanted;
    Onnx__IntIntListEntryProto **group = NULL;
    if (sharding->index_to_device_group_map)
        group = bsearch(&key, sharding->index_to_device_group_map,
                        sharding->n_index_to_device_group_map, sizeof key, by_key);
    *count = group ? (*group)->n_value : 1;
    return group ? (*group)->value : &sharding->device[index];
}

/* Sorts the map, and bounds the work of following it. */
static bool check_groups(const cli_reader *reader, const Onnx__ShardingSpecProto *sharding,
                         uint32_t device_count) {
    Onnx__IntIntListEntryProto **map = sharding->index_to_device_group_map;
    if (map)
        qsort(map, sharding->n_index_to_device_group_map, sizeof *map, by_key);
    for (size_t i = 1; map && i < sharding->n_index_to_device_group_map; i++)
        if (map[i]->key == map[i - 1]->key)
            return cli_refuse(reader, "two of its device groups have the key %" PRId64,
                              map[i]->key);
    size_t total = 0;
    for (size_t i = 0, count; i < sharding->n_device; i++, total += count)
        holders_of(sharding, i, &count);
    return total <= device_count ||
           cli_refuse(reader, "its sharding spec lists %zu devices, of %u", total, device_count);
}

/* Adds the entries from `first` to before `end` to `group`, which stays ascending. */
static bool add_holders(const cli_reader *reader, const Onnx__ShardingSpecProto *sharding,
                        size_t first, size_t end, uint32_t device_count,
                        Topod__V1__ReplicaGroup *group) {
    topo_buf all = {0};
    topo_buf_append(&all, group->replica_ids, group->n_replica_ids * sizeof(int64_t));
    for (size_t i = first, count; i < end; i++) {
        const int64_t *holders = holders_of(sharding, i, &count);
        topo_buf_append(&all, holders, count * sizeof *holders);
    }
    size_t count = all.size / sizeof(int64_t);
    int64_t *ids =
        cli_need(all.failed ? NULL : topo_arena_copy(reader->arena, topo_buf_text(&all), all.size));
    topo_buf_fini(&all);
    qsort(ids, count, sizeof *ids, ascending);
    group->replica_ids = ids;
    group->n_replica_ids = 0;
    for (size_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= device_count)
            return cli_refuse(reader,
                              "%" PRId64 " is neither one of the %u devices nor a key of "
                              "index_to_device_group_map",
                              ids[i], device_count);
        if (group->n_replica_ids == 0 || ids[i] != ids[group->n_replica_ids - 1])
            ids[group->n_replica_ids++] = ids[i];
    }
    return count > 0 || cli_refuse(reader, "one of its device groups is empty");
}

static bool check_one_shard_each(const cli_reader *reader, const Topod__V1__TensorSpec *tensor,
                                 uint32_t device_count) {
    bool *holds = cli_need(calloc(device_count, sizeof *holds)), ok = true;
    for (size_t i = 0; ok && i < tensor->n_device_group; i++) {
        const Topod__V1__ReplicaGroup *group = tensor->device_group[i];
        for (size_t j = 0; ok && j < group->n_replica_ids; j++) {
            int64_t device = group->replica_ids[j];
            ok = !holds[device] ||
                 cli_refuse(reader, "device %" PRId64 " would hold two shards of it", device);
            holds[device] = true;
        }
    }
    free(holds);
    return ok;
}

bool cli_onnx_place(const cli_reader *reader, const Onnx__ShardingSpecProto *sharding,
                    uint32_t device_count, Topod__V1__TensorSpec *tensor) {
    Topod__V1__TensorSpec cut = *tensor;
    if (!read_splits(reader, sharding, &cut) || !check_groups(reader, sharding, device_count))
        return false;
    if (tensor->n_device_group && !cut_alike(tensor, &cut))
        return cli_refuse(reader,
                          "two nodes shard it differently, and a job has one placement of it");
    if (!tensor->n_device_group) {
        *tensor = cut;
        tensor->n_device_group = cut.n_splits ? sharding->n_device : 1;
        tensor->device_group =
            CLI_ARENA_NEW(reader->arena, Topod__V1__ReplicaGroup *, tensor->n_device_group);
        for (size_t i = 0; i < tensor->n_device_group; i++) {
            tensor->device_group[i] = CLI_ARENA_NEW(reader->arena, Topod__V1__ReplicaGroup, 1);
            topod__v1__replica_group__init(tensor->device_group[i]);
        }
    }
    for (size_t i = 0; i < tensor->n_device_group; i++)
        if (!add_holders(reader, sharding, i, cut.n_splits ? i + 1 : sharding->n_device,
                         device_count, tensor->device_group[i]))
            return false;
    return check_one_shard_each(reader, tensor, device_count);
}
