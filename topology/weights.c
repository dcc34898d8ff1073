#include "topology/weights.h"

#include "topology/dtype.h"
#include "topology/holding.h"
#include "topology/numbers.h"
#include "topology/shard.h"

static bool is_of_experts(const topo_tensor *tensor) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    for (size_t i = 0; i < spec->n_splits; i++)
        if (spec->splits[i]->n_axes && strcmp(spec->splits[i]->axes[0], "ep") == 0)
            return true;
    return tensor->expert_mark;
}

static void add(topo_weights *sum, const topo_tensor *tensor, uint64_t count, uint64_t elements) {
    uint64_t bytes = topo_dtype_bytes(tensor->served_bits, elements);
    uint64_t parameters = tensor->spec->auxiliary
                              ? 0
                              : topo_capped_product(elements, TOPO_MAX(tensor->spec->packing, 1));
    sum->tensors += count;
    sum->parameters = topo_capped_sum(sum->parameters, topo_capped_product(count, parameters));
    if (is_of_experts(tensor))
        sum->expert_parameters =
            topo_capped_sum(sum->expert_parameters, topo_capped_product(count, parameters));
    sum->bytes = topo_capped_sum(sum->bytes, topo_capped_product(count, bytes));
}

topo_weights topo_weights_total(const topo_job *job) {
    topo_weights sum = {.parameters = job->spec->model ? job->spec->model->unloaded_parameters : 0};
    for (uint32_t i = 0; i < job->model.tensor_count; i++) {
        const topo_tensor *tensor = &job->model.tensors[i];
        add(&sum, tensor, (uint64_t)tensor->layer_count * tensor->expert_count, tensor->elements);
    }
    return sum;
}

topo_weights topo_weights_of_rank(const topo_job *job, uint32_t rank) {
    topo_holder holder = topo_holder_of(job, rank);
    topo_weights sum = {0};
    for (uint32_t i = 0; i < job->model.tensor_count; i++) {
        const topo_tensor *tensor = &job->model.tensors[i];
        uint64_t count = topo_held_count(&holder, tensor), elements = 1;
        if (!count)
            continue;
        topo_shard shard;
        topo_shard_of(tensor, rank, NULL, &shard);
        for (size_t dim = 0; dim < tensor->spec->n_shape; dim++)
            elements *= shard.dims[dim].length;
        add(&sum, tensor, count, elements);
    }
    return sum;
}

/* No part is longer than the first of its cut, and no ep index has more experts than the first. A
 * stage's first rank has all of those, unless ranks are listed or the stage is part of an index. */
static bool first_is_heaviest(const topo_job *job) {
    const topo_span *pp = &job->layout.kinds[TOPO_KIND_PIPELINE];
    for (uint32_t i = 0; i < job->model.tensor_count; i++) {
        const topo_tensor *tensor = &job->model.tensors[i];
        if (tensor->members)
            return false;
        for (uint32_t cut = 0; cut < tensor->cut_count; cut++)
            if (!topo_span_fits(pp, tensor->cuts[cut].span))
                return false;
    }
    return topo_span_fits(pp, &job->layout.kinds[TOPO_KIND_EXPERT]);
}

uint32_t topo_weights_heaviest(const topo_job *job, uint32_t stage) {
    const topo_span *pp = &job->layout.kinds[TOPO_KIND_PIPELINE];
    uint32_t first = topo_span_offset(pp, stage), heaviest = first;
    if (first_is_heaviest(job))
        return first;
    topo_span others = topo_span_rest(pp, job->layout.rank_count);
    uint64_t most = 0;
    for (uint32_t i = 0; i < others.size; i++) {
        uint32_t rank = first + topo_span_offset(&others, i);
        uint64_t bytes = topo_weights_of_rank(job, rank).bytes;
        if (bytes > most) {
            most = bytes;
            heaviest = rank;
        }
    }
    return heaviest;
}
