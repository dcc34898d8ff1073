#include "topology/partition.h"

#include <inttypes.h>

#include "topology/numbers.h"

static void follow_listed_stages(topo_partition *layers, const Topod__V1__Model *model,
                                 topo_arena *arena, topo_report *report) {
    size_t count = model->n_layers_per_stage;
    uint32_t *starts = topo_report_allocated(report, TOPO_ARENA_NEW(arena, uint32_t, count + 1));
    if (!starts)
        return;
    uint64_t sum = 0;
    for (size_t stage = 0; stage < count; stage++) {
        sum += model->layers_per_stage[stage];
        starts[stage + 1] = (uint32_t)sum;
    }
    layers->starts = starts;
    if (count != layers->holders)
        topo_report_add(report, "model: layers_per_stage lists %zu stages, but pp=%u", count,
                        layers->holders);
    if (sum != model->layers)
        topo_report_add(report, "model: layers_per_stage adds up to %" PRIu64 ", but layers is %u",
                        sum, model->layers);
    if (model->virtual_stages > 1)
        topo_report_add(report,
                        "model: virtual_stages is %u, which needs equal chunks; leave out "
                        "layers_per_stage",
                        model->virtual_stages);
}

static void interleave(topo_partition *layers, uint32_t virtual_stages, topo_report *report) {
    uint64_t chunks = (uint64_t)layers->holders * virtual_stages;
    layers->chunk = (uint32_t)(layers->count / chunks);
    if (layers->count % chunks)
        topo_report_add(report,
                        "model: %u layers do not form pp=%u x virtual_stages=%u equal chunks",
                        layers->count, layers->holders, virtual_stages);
}

topo_partition topo_partition_layers(const Topod__V1__Model *model, const topo_layout *layout,
                                     topo_arena *arena, topo_report *report) {
    uint32_t count = model->layers, stages = layout->kinds[TOPO_KIND_PIPELINE].size;
    topo_partition layers = {.count = count, .holders = stages};
    if (count > TOPO_MAX_LAYERS)
        topo_report_add(report, "model: %u layers are past the limit of %u", count,
                        TOPO_MAX_LAYERS);
    else if (model->n_layers_per_stage)
        follow_listed_stages(&layers, model, arena, report);
    else if (model->virtual_stages > 1)
        interleave(&layers, model->virtual_stages, report);
    else if (count && count < stages)
        topo_report_add(report,
                        "model: %u layers would leave some of pp=%u stages empty, which only "
                        "layers_per_stage may do",
                        count, stages);
    else if (layout->style == TOPO_LAYOUT_MEGATRON && count % stages)
        topo_report_add(report,
                        "model: pp=%u does not divide %u layers, as Megatron needs unless "
                        "layers_per_stage is given",
                        stages, count);
    else if (layout->style == TOPO_LAYOUT_VLLM)
        layers.first_long = stages - 1 - count % stages;
    return layers;
}

topo_partition topo_partition_experts(const Topod__V1__Model *model, const topo_layout *layout,
                                      topo_report *report) {
    topo_partition experts = {model->experts, layout->kinds[TOPO_KIND_EXPERT].size};
    if (experts.count > TOPO_MAX_EXPERTS)
        topo_report_add(report, "model: %u experts are past the limit of %u", experts.count,
                        TOPO_MAX_EXPERTS);
    switch (model->expert_placement) {
    case TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_UNSPECIFIED:
    case TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_LINEAR:
        if (layout->style == TOPO_LAYOUT_MEGATRON && experts.count % experts.holders)
            topo_report_add(report, "model: ep=%u does not divide %u experts, as Megatron needs",
                            experts.holders, experts.count);
        break;
    case TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN:
        experts.chunk = 1;
        break;
    default:
        topo_report_add(report, "model: expert_placement %d is unknown",
                        (int)model->expert_placement);
    }
    return experts;
}

/* Where the run of `holder` starts, which may be one past the last. */
static uint32_t run_start(const topo_partition *p, uint32_t holder) {
    if (p->starts)
        return p->starts[holder];
    uint32_t longer = holder > p->first_long ? holder - p->first_long : 0;
    return holder * (p->count / p->holders) + TOPO_MIN(longer, p->count % p->holders);
}

uint32_t topo_partition_size(const topo_partition *partition, uint32_t holder) {
    if (!partition->chunk)
        return run_start(partition, holder + 1) - run_start(partition, holder);
    uint32_t chunks = partition->count / partition->chunk;
    return (chunks / partition->holders + (holder < chunks % partition->holders)) *
           partition->chunk;
}

uint32_t topo_partition_next(const topo_partition *partition, uint32_t holder, uint32_t from) {
    if (!partition->chunk) {
        uint32_t start = run_start(partition, holder);
        uint32_t item = TOPO_MAX(from, start);
        return item < run_start(partition, holder + 1) ? item : partition->count;
    }
    uint32_t chunk = from / partition->chunk;
    uint32_t ahead =
        (holder + partition->holders - chunk % partition->holders) % partition->holders;
    uint32_t item = ahead ? (chunk + ahead) * partition->chunk : from;
    return TOPO_MIN(item, partition->count);
}

void topo_partition_list(const topo_partition *partition, uint32_t holder, uint32_t *items) {
    uint32_t size = topo_partition_size(partition, holder);
    uint32_t run = partition->chunk ? partition->chunk : size;
    uint32_t start = topo_partition_next(partition, holder, 0);
    for (uint32_t done = 0; done < size; done += run, start += run * partition->holders)
        for (uint32_t i = 0; i < run; i++)
            items[done + i] = start + i;
}

uint32_t topo_partition_holder(const topo_partition *partition, uint32_t item) {
    if (partition->chunk)
        return item / partition->chunk % partition->holders;
    uint32_t low = 0, high = partition->holders - 1;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (run_start(partition, middle + 1) <= item)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t topo_partition_run_end(const topo_partition *partition, uint32_t item) {
    if (partition->chunk && partition->holders > 1)
        return (item / partition->chunk + 1) * partition->chunk;
    return run_start(partition, topo_partition_holder(partition, item) + 1);
}
