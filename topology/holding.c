#include "topology/holding.h"

#include "topology/numbers.h"

topo_holder topo_holder_of(const topo_job *job, uint32_t rank) {
    return (topo_holder){&job->model, rank,
                         topo_layout_index(&job->layout, TOPO_KIND_PIPELINE, rank),
                         topo_layout_index(&job->layout, TOPO_KIND_EXPERT, rank)};
}

static bool next_member(const topo_tensor *tensor, uint32_t *rank) {
    size_t at = topo_count_below(tensor->members, tensor->member_count, sizeof(topo_member), *rank);
    if (at == tensor->member_count)
        return false;
    *rank = tensor->members[at].rank;
    return true;
}

static bool holds_outside_layers(const topo_holder *holder, const topo_tensor *tensor) {
    uint32_t member = holder->rank;
    if (tensor->members)
        return next_member(tensor, &member) && member == holder->rank;
    return !topo_tensor_staged(tensor) ||
           (topo_tensor_on_first_stage(tensor) && holder->stage == 0) ||
           (topo_tensor_on_last_stage(tensor) &&
            holder->stage == holder->model->layers.holders - 1);
}

bool topo_held_layer(const topo_holder *holder, const topo_tensor *tensor, uint32_t *layer) {
    if (!tensor->layer_mark)
        return *layer == 0 && holds_outside_layers(holder, tensor);
    /* The stage and the tensor's list each skip to their next, until they agree. */
    for (uint32_t from = *layer;;) {
        *layer = topo_partition_next(&holder->model->layers, holder->stage, from);
        uint32_t at = topo_tensor_layer_position(tensor, *layer);
        if (at == tensor->layer_count)
            return false;
        from = topo_tensor_layer(tensor, at);
        if (from == *layer)
            return true;
    }
}

bool topo_held_expert(const topo_holder *holder, const topo_tensor *tensor, uint32_t *expert) {
    if (tensor->expert_mark)
        *expert = topo_partition_next(&holder->model->experts, holder->ep_index, *expert);
    return *expert < tensor->expert_count;
}

bool topo_held_instance(const topo_holder *holder, topo_instance *instance) {
    uint32_t layer = instance->layer;
    if (!topo_held_expert(holder, instance->tensor, &instance->expert))
        instance->layer++;
    if (!topo_held_layer(holder, instance->tensor, &instance->layer))
        return false;
    if (instance->layer == layer)
        return true;
    instance->expert = 0;
    return topo_held_expert(holder, instance->tensor, &instance->expert);
}

bool topo_holds(const topo_holder *holder, topo_instance instance) {
    const topo_model *model = holder->model;
    if (instance.tensor->expert_mark &&
        topo_partition_next(&model->experts, holder->ep_index, instance.expert) != instance.expert)
        return false;
    if (!instance.tensor->layer_mark)
        return holds_outside_layers(holder, instance.tensor);
    return topo_partition_next(&model->layers, holder->stage, instance.layer) == instance.layer;
}

uint64_t topo_held_count(const topo_holder *holder, const topo_tensor *tensor) {
    const topo_model *model = holder->model;
    uint64_t layers = 0;
    if (tensor->layer_mark && !tensor->layers)
        layers = topo_partition_size(&model->layers, holder->stage);
    else
        for (uint32_t layer = 0; topo_held_layer(holder, tensor, &layer); layer++)
            layers++;
    return layers *
           (tensor->expert_mark ? topo_partition_size(&model->experts, holder->ep_index) : 1);
}

uint32_t topo_instance_offsets(const topo_job *job, topo_instance instance, uint32_t offsets[2]) {
    const topo_tensor *tensor = instance.tensor;
    const topo_span *pp = &job->layout.kinds[TOPO_KIND_PIPELINE];
    uint32_t base = 0, count = 0;
    if (tensor->expert_mark)
        base = topo_span_offset(&job->layout.kinds[TOPO_KIND_EXPERT],
                                topo_partition_holder(&job->model.experts, instance.expert));
    if (tensor->layer_mark)
        base += topo_span_offset(pp, topo_partition_holder(&job->model.layers, instance.layer));
    bool at_the_ends = tensor->spec->stage && pp->size > 1;
    if (!at_the_ends || topo_tensor_on_first_stage(tensor))
        offsets[count++] = base;
    if (at_the_ends && topo_tensor_on_last_stage(tensor))
        offsets[count++] = base + topo_span_offset(pp, pp->size - 1);
    return count;
}

void topo_holders_init(topo_holders *holders, const topo_job *job, topo_instance instance) {
    topo_span pinned;
    topo_tensor_pinned(instance.tensor, &job->layout, &pinned);
    holders->tensor = instance.tensor;
    holders->free = topo_span_rest(&pinned, job->layout.rank_count);
    holders->offset_count = topo_instance_offsets(job, instance, holders->offsets);
}

bool topo_holders_next(const topo_holders *holders, uint32_t *rank) {
    if (holders->tensor->members)
        return next_member(holders->tensor, rank);
    uint32_t next = UINT32_MAX;
    for (uint32_t i = 0; i < holders->offset_count; i++) {
        uint32_t at = topo_span_count_below(&holders->free, holders->offsets[i], *rank);
        if (at == holders->free.size)
            continue;
        uint32_t holder = holders->offsets[i] + topo_span_offset(&holders->free, at);
        next = TOPO_MIN(next, holder);
    }
    *rank = next;
    return next != UINT32_MAX;
}
