#include "topology/caches.h"

#include <inttypes.h>

#include "topology/dtype.h"
#include "topology/numbers.h"

#define BLOCK_TOKENS 16   /* vLLM's --block-size */
#define BATCH_TOKENS 8192 /* its --max-num-batched-tokens, for a server on a device of 80 GB */

void topo_caches_check(const Topod__V1__Model *model, topo_report *report) {
    topo_dtype_check(model->cache_dtype, "model: cache_dtype", report);
    for (size_t i = 0; i < model->n_caches && !topo_report_settled(report); i++) {
        const Topod__V1__Cache *cache = model->caches[i];
        topo_dtype_check(cache->dtype, "model: caches", report);
        size_t at = 0;
        while (at < cache->n_layers && cache->layers[at] < model->layers)
            at++;
        if (at < cache->n_layers)
            topo_report_add(report,
                            "model: caches[%zu] lists layer %u, but the model has %u layers", i,
                            cache->layers[at], model->layers);
    }
}

/* The ranks of a dcp group share out a cache of which each would otherwise hold a copy. */
static bool allows_dcp(const Topod__V1__Cache *cache, uint32_t tp, uint32_t dcp,
                       topo_error *cause) {
    uint64_t least = (uint64_t)cache->heads * dcp;
    if (cache->state)
        return true;
    if (tp < least)
        return topo_fail(cause, TOPO_INVALID_ARGUMENT,
                         "with %u KV heads, vLLM refuses dcp=%u unless tp is at least %" PRIu64,
                         cache->heads, dcp, least);
    if (cache->heads && cache->query_heads / cache->heads % dcp)
        return topo_fail(cause, TOPO_INVALID_ARGUMENT,
                         "vLLM refuses dcp=%u, which does not divide the %u query heads of a KV "
                         "head",
                         dcp, cache->query_heads / cache->heads);
    return !cache->window || topo_fail(cause, TOPO_INVALID_ARGUMENT,
                                       "vLLM refuses dcp=%u for a model with sliding windows", dcp);
}

bool topo_caches_allow_dcp(const topo_job *job, topo_error *cause) {
    const Topod__V1__Model *model = job->spec->model;
    const Topod__V1__ParallelismInfo *sizes = &job->layout.parallelism;
    for (size_t i = 0; model && sizes->decode_context_parallel_size > 1 && i < model->n_caches; i++)
        if (!allows_dcp(model->caches[i], sizes->tensor_parallel_size,
                        sizes->decode_context_parallel_size, cause))
            return false;
    return true;
}

static uint64_t divide_up(uint64_t count, uint64_t divisor) {
    return count / divisor + (count % divisor > 0);
}

static uint64_t layers_on(const topo_job *job, const Topod__V1__Cache *cache, uint32_t stage) {
    uint64_t count = cache->n_layers ? 0 : topo_partition_size(&job->model.layers, stage);
    for (size_t i = 0; i < cache->n_layers; i++)
        count += topo_partition_holder(&job->model.layers, cache->layers[i]) == stage;
    return count;
}

/* Of one layer, on one rank. */
static uint64_t entry_bytes(const topo_job *job, const Topod__V1__Cache *cache,
                            topo_cache_format format) {
    if (!*cache->dtype && !cache->heads && format.latent_bytes)
        return format.latent_bytes;
    if (*cache->dtype || !format.bits)
        format.bits = topo_dtype_bits(*cache->dtype ? cache->dtype : job->spec->model->cache_dtype);
    uint64_t heads = divide_up(TOPO_MAX(cache->heads, 1), job->layout.kinds[TOPO_KIND_TENSOR].size);
    return topo_dtype_bytes(format.bits, topo_capped_product(heads, cache->head_size));
}

/* A window also keeps the tokens of the batches in flight, and may start inside a block. */
static uint64_t tokens_kept(const topo_job *job, const Topod__V1__Cache *cache, uint64_t length,
                            uint64_t sharers) {
    if (!cache->window)
        return topo_capped_product(divide_up(divide_up(length, sharers), BLOCK_TOKENS),
                                   BLOCK_TOKENS);
    uint64_t batches = TOPO_MAX(job->layout.kinds[TOPO_KIND_PIPELINE].size, 2);
    uint64_t tokens = TOPO_MIN(length, cache->window - 1 + batches * BATCH_TOKENS);
    return (divide_up(tokens, BLOCK_TOKENS) + 1) * BLOCK_TOKENS;
}

topo_cache_bytes topo_caches_of_stage(const topo_job *job, uint32_t stage, topo_cache_format format,
                                      uint64_t length) {
    const Topod__V1__Model *model = job->spec->model;
    uint64_t sharers = (uint64_t)TOPO_MAX(job->layout.parallelism.decode_context_parallel_size, 1) *
                       job->layout.kinds[TOPO_KIND_CONTEXT].size;
    topo_cache_bytes sum = {0};
    for (size_t i = 0; model && i < model->n_caches; i++) {
        const Topod__V1__Cache *cache = model->caches[i];
        uint64_t stride = TOPO_MAX(cache->stride, 1);
        uint64_t bytes =
            topo_capped_product(layers_on(job, cache, stage), entry_bytes(job, cache, format));
        uint64_t entries =
            cache->state ? 1 : divide_up(tokens_kept(job, cache, length, sharers), stride);
        sum.sequence = topo_capped_sum(sum.sequence, topo_capped_product(entries, bytes));
        if (!cache->state && !cache->window)
            sum.per_token = topo_capped_sum(sum.per_token, divide_up(bytes, stride));
    }
    sum.per_token = divide_up(sum.per_token, sharers);
    return sum;
}
