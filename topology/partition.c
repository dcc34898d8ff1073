#include "topology/partition.h"

#include <inttypes.h>

#include "topology/numbers.h"
#include "topology/pipeline_layout.h"

/* With virtual stages, the stages take turns, each with that share of its count. */
static void follow_listed_stages(topo_partition *layers, const Topod__V1__Model *model,
                                 topo_arena *arena, topo_report *report) {
    size_t count = model->n_layers_per_stage;
    uint32_t *starts = topo_report_allocated(report, TOPO_ARENA_NEW(arena, uint32_t, count + 1));
    if (!starts)
        return;
    uint32_t turns = TOPO_MAX(model->virtual_stages, 1);
    uint64_t sum = 0;
    size_t undivided = count;
    for (size_t stage = 0; stage < count; stage++) {
        sum += model->layers_per_stage[stage];
        starts[stage + 1] = (uint32_t)(sum / turns);
        if (undivided == count && sum % turns)
            undivided = stage;
    }
    layers->starts = starts;
    layers->runs = (uint32_t)count;
    if (count != layers->holders)
        topo_report_add(report, "model: layers_per_stage lists %zu stages, but pp=%u", count,
                        layers->holders);
    if (sum != model->layers)
        topo_report_add(report, "model: layers_per_stage adds up to %" PRIu64 ", but layers is %u",
                        sum, model->layers);
    if (undivided < count)
        topo_report_add(report,
                        "model: layers_per_stage gives stage %zu %u layers, which "
                        "virtual_stages=%u does not divide; pipeline_layout can give each chunk "
                        "its own count",
                        undivided, model->layers_per_stage[undivided], turns);
}

static void follow_pipeline_layout(topo_partition *layers, const Topod__V1__Model *model,
                                   topo_arena *arena, topo_report *report) {
    topo_pipeline_layout layout;
    if (model->n_layers_per_stage)
        topo_report_add(report, "model: give either pipeline_layout or layers_per_stage");
    if (!topo_pipeline_layout_parse(model->pipeline_layout, &layout, arena, report))
        return;
    layers->starts = layout.starts;
    layers->runs = layout.chunks;
    if (layout.starts[layout.chunks] != model->layers)
        topo_report_add(report, "model: pipeline_layout has %u layers (t), but layers is %u",
                        layout.starts[layout.chunks], model->layers);
    if (layout.chunks % layers->holders)
        topo_report_add(report, "model: pipeline_layout has %u chunks, which pp=%u does not divide",
                        layout.chunks, layers->holders);
    else if (model->virtual_stages && model->virtual_stages != layout.chunks / layers->holders)
        topo_report_add(report,
                        "model: pipeline_layout gives each of pp=%u stages %u chunks, but "
                        "virtual_stages is %u; leave it out",
                        layers->holders, layout.chunks / layers->holders, model->virtual_stages);
    else if (layout.prediction_chunk < layout.chunks - layers->holders)
        topo_report_add(report,
                        "model: pipeline_layout must have its prediction layers (m) in one of the "
                        "last pp=%u chunks",
                        layers->holders);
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
    topo_partition layers = {.count = count, .holders = stages, .runs = stages};
    if (count > TOPO_MAX_LAYERS)
        topo_report_add(report, "model: %u layers are past the limit of %u", count,
                        TOPO_MAX_LAYERS);
    else if (*model->pipeline_layout)
        follow_pipeline_layout(&layers, model, arena, report);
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
    uint32_t holders = layout->kinds[TOPO_KIND_EXPERT].size;
    topo_partition experts = {.count = model->experts, .holders = holders, .runs = holders};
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

/* Where a run starts within its round. `run` may be one past the last. */
static uint32_t run_start(const topo_partition *p, uint32_t run) {
    if (p->starts)
        return p->starts[run];
    uint32_t longer = run > p->first_long ? run - p->first_long : 0;
    return run * (p->count / p->holders) + TOPO_MIN(longer, p->count % p->holders);
}

static uint32_t round_length(const topo_partition *p) {
    return p->starts ? p->starts[p->runs] : p->count;
}

/* The run that `item` lies in, in whichever round. */
static uint32_t run_of(const topo_partition *p, uint32_t item) {
    uint32_t low = 0, high = p->runs - 1;
    item %= round_length(p);
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (run_start(p, middle + 1) <= item)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

uint32_t topo_partition_turns(const topo_partition *partition) {
    if (!partition->count)
        return 1;
    if (partition->chunk)
        return (partition->count / partition->chunk - 1) / partition->holders + 1;
    return partition->count / round_length(partition) * (partition->runs / partition->holders);
}

uint32_t topo_partition_size(const topo_partition *partition, uint32_t holder) {
    if (partition->chunk) {
        uint32_t chunks = partition->count / partition->chunk;
        return (chunks / partition->holders + (holder < chunks % partition->holders)) *
               partition->chunk;
    }
    uint32_t size = 0;
    for (uint32_t run = holder; run < partition->runs; run += partition->holders)
        size += run_start(partition, run + 1) - run_start(partition, run);
    return size ? size * (partition->count / round_length(partition)) : 0;
}

static uint32_t next_in_runs(const topo_partition *p, uint32_t holder, uint32_t from) {
    uint32_t length = round_length(p), round = from - from % length;
    for (int tried = 0; tried < 2 && round < p->count; tried++, round += length) {
        for (uint32_t run = holder; run < p->runs; run += p->holders) {
            uint32_t start = round + run_start(p, run), item = TOPO_MAX(from, start);
            if (item < round + run_start(p, run + 1))
                return item;
        }
    }
    return p->count;
}

uint32_t topo_partition_next(const topo_partition *partition, uint32_t holder, uint32_t from) {
    if (from >= partition->count)
        return partition->count;
    if (!partition->chunk)
        return next_in_runs(partition, holder, from);
    uint32_t chunk = from / partition->chunk;
    uint32_t ahead =
        (holder + partition->holders - chunk % partition->holders) % partition->holders;
    uint32_t item = ahead ? (chunk + ahead) * partition->chunk : from;
    return TOPO_MIN(item, partition->count);
}

void topo_partition_list(const topo_partition *partition, uint32_t holder, uint32_t *items) {
    uint32_t item = 0;
    while ((item = topo_partition_next(partition, holder, item)) < partition->count)
        for (uint32_t end = topo_partition_run_end(partition, item); item < end; item++)
            *items++ = item;
}

uint32_t topo_partition_holder(const topo_partition *partition, uint32_t item) {
    return (partition->chunk ? item / partition->chunk : run_of(partition, item)) %
           partition->holders;
}

uint32_t topo_partition_run_end(const topo_partition *partition, uint32_t item) {
    if (partition->holders == 1)
        return partition->count;
    if (partition->chunk)
        return (item / partition->chunk + 1) * partition->chunk;
    return item - item % round_length(partition) +
           run_start(partition, run_of(partition, item) + 1);
}
