#include "topology/group.h"

#include "topology/numbers.h"

bool topo_group_init(Topod__V1__Group *group, const topo_axis *axis, topo_arena *arena) {
    const topo_span *span = &axis->span;
    topod__v1__group__init(group);
    group->name = (char *)axis->name;
    group->size = span->size;
    group->n_strides = span->count;
    group->strides = TOPO_ARENA_NEW(arena, Topod__V1__Group__Stride *, span->count);
    Topod__V1__Group__Stride *strides =
        TOPO_ARENA_NEW(arena, Topod__V1__Group__Stride, span->count);
    if (!group->strides || !strides)
        return false;
    for (uint32_t i = 0; i < span->count; i++) {
        topod__v1__group__stride__init(&strides[i]);
        strides[i].size = span->digits[i].size;
        strides[i].step = span->digits[i].step;
        group->strides[i] = &strides[i];
    }
    return true;
}

/* The bytes of a packed field of a group's ranks. A rank takes three, or fewer if it is small. */
static size_t packed_ranks_size(const topo_span *sorted, uint32_t first) {
    _Static_assert(TOPO_MAX_RANKS <= 1 << 21, "a rank may take more than three bytes");
    return topo_field_size(3 * (size_t)sorted->size - topo_span_count_below(sorted, first, 1 << 7) -
                           topo_span_count_below(sorted, first, 1 << 14));
}

size_t topo_group_list_growth(const Topod__V1__Group *group, const topo_axis *axis) {
    topo_span sorted = topo_span_sorted(&axis->span);
    size_t size = protobuf_c_message_get_packed_size(&group->base);
    return topo_field_size(size + packed_ranks_size(&sorted, group->first_rank)) -
           topo_field_size(size);
}

bool topo_group_list(Topod__V1__Group *group, const topo_axis *axis, topo_arena *arena) {
    group->ranks = topo_arena_alloc(arena, group->size * sizeof *group->ranks);
    if (!group->ranks)
        return false;
    group->n_ranks = group->size;
    for (uint32_t i = 0; i < group->size; i++)
        group->ranks[i] = group->first_rank + topo_span_offset(&axis->span, i);
    return true;
}

Topod__V1__CollectiveDeviceListProto *topo_groups_new(const topo_axis *axis, topo_arena *arena) {
    struct parts {
        Topod__V1__CollectiveDeviceListProto groups;
        Topod__V1__IotaReplicaGroupListProto iota;
        int64_t dims[TOPO_MAX_DIGITS];
        int32_t perm[TOPO_MAX_DIGITS];
    } *out = topo_arena_alloc(arena, sizeof *out);
    if (!out)
        return NULL;
    topo_iota iota = topo_span_iota(&axis->span, axis->span.size * axis->rest.size);
    for (uint32_t i = 0; i < iota.count; i++) {
        out->dims[i] = iota.dims[i];
        out->perm[i] = (int32_t)iota.perm[i];
    }
    topod__v1__iota_replica_group_list_proto__init(&out->iota);
    out->iota.num_replica_groups = axis->rest.size;
    out->iota.num_devices_per_group = axis->span.size;
    out->iota.n_iota_reshape_dims = out->iota.n_iota_transpose_perm = iota.count;
    out->iota.iota_reshape_dims = out->dims;
    out->iota.iota_transpose_perm = out->perm;
    topod__v1__collective_device_list_proto__init(&out->groups);
    out->groups.iota_replica_group_list = &out->iota;
    return &out->groups;
}

size_t topo_groups_list_growth(const Topod__V1__CollectiveDeviceListProto *groups,
                               const topo_axis *axis) {
    topo_span sorted = topo_span_sorted(&axis->span);
    size_t size = protobuf_c_message_get_packed_size(&groups->base);
    /* Groups ascend by their first member, so from some point on all ranks take three bytes. */
    uint32_t small = topo_span_count_below(&axis->rest, 0, 1 << 14);
    size_t lists = (axis->rest.size - small) * topo_field_size(packed_ranks_size(&sorted, 1 << 14));
    for (uint32_t id = 0; id < small; id++)
        lists += topo_field_size(packed_ranks_size(&sorted, topo_span_offset(&axis->rest, id)));
    return topo_field_size(size + lists) - topo_field_size(size);
}

bool topo_groups_list(Topod__V1__CollectiveDeviceListProto *groups, const topo_axis *axis,
                      topo_arena *arena) {
    size_t count = axis->rest.size, size = axis->span.size;
    Topod__V1__ReplicaGroup *all = topo_arena_alloc(arena, count * sizeof *all);
    int64_t *ranks = topo_arena_alloc(arena, count * size * sizeof *ranks);
    groups->replica_groups = TOPO_ARENA_NEW(arena, Topod__V1__ReplicaGroup *, count);
    if (!all || !ranks || !groups->replica_groups)
        return false;
    groups->n_replica_groups = count;
    for (uint32_t id = 0; id < count; id++) {
        Topod__V1__ReplicaGroup *group = groups->replica_groups[id] = &all[id];
        topod__v1__replica_group__init(group);
        group->n_replica_ids = size;
        group->replica_ids = ranks + id * size;
        /* Every group is the first one, shifted. */
        uint32_t first = topo_span_offset(&axis->rest, id);
        for (uint32_t i = 0; i < size; i++)
            group->replica_ids[i] = id ? first + ranks[i] : topo_span_offset(&axis->span, i);
    }
    return true;
}
