#include "client/cli/spec/memory.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/framework/print.h"
#include "topology/numbers.h"
#include "topology/tensor.h"
#include "topology/weights.h"

#define VLLM_SHARE 0.92      /* its default --gpu-memory-utilization */
#define FP8_LATENT_BYTES 656 /* fp8_ds_mla: 512 in FP8, 4 scales, and 64 in 16 bits */

const cli_option cli_memory_options[] = {
    {"max-model-len", CLI_TEXT, "N",
     "Tokens in the longest sequence: 8192, 32K or auto (default: the model's, as in vLLM)"},
    {"kv-cache-dtype", CLI_CHOICE, "auto|bfloat16|float16|fp8|fp8_e4m3|fp8_e5m2|fp8_ds_mla",
     "How the KV cache is stored (default auto, as in vLLM)"},
    {"gpu-memory-utilization", CLI_TEXT, "F",
     "The share of --device-memory that may be used (default 0.92; under Megatron 1)"},
    {"use-distributed-optimizer", CLI_FLAG, NULL, "Megatron: cut the optimizer's state over dp"},
    {0},
};

/* As in vLLM, k and m are powers of 1000, and K and M of 1024. */
static bool read_length(cli_context *cli, const char *text, cli_workload *out) {
    static const char units[] = "kKmM";
    static const double factors[] = {1e3, 0x1p10, 1e6, 0x1p20};
    out->any_length = strcmp(text, "auto") == 0 || strcmp(text, "-1") == 0;
    if (out->any_length)
        return true;
    char *end;
    double length = strtod(text, &end);
    if (*end && strchr(units, *end))
        length *= factors[strchr(units, *end++) - units];
    if (*end || !(length >= 1 && length <= UINT32_MAX))
        return cli_fail_usage(cli, "--max-model-len takes tokens, as in 8192 or 32K, not \"%s\"",
                              text);
    out->length = (uint64_t)length;
    return true;
}

static bool read_share(cli_context *cli, const char *text, cli_workload *out) {
    char *end;
    out->share = strtod(text, &end);
    return (!*end && out->share > 0 && out->share <= 1) ||
           cli_fail_usage(cli, "--gpu-memory-utilization is above 0 and at most 1, not \"%s\"",
                          text);
}

bool cli_workload_init(cli_context *cli, const Topod__V1__JobSpec *spec, cli_workload *out) {
    const char *length = cli_text(cli, "max-model-len"), *dtype = cli_text(cli, "kv-cache-dtype");
    const char *share = cli_text(cli, "gpu-memory-utilization");
    *out = (cli_workload){spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON,
                          cli_given(cli, "use-distributed-optimizer"),
                          spec->model ? spec->model->context_length : 0};
    if (out->training ? length || dtype : out->distributed_optimizer)
        return cli_fail_usage(cli, "%s",
                              out->training
                                  ? "the layout is megatron, which keeps no KV cache"
                                  : "--use-distributed-optimizer needs --layout megatron");
    out->share = !out->training && spec->model && spec->model->n_caches ? VLLM_SHARE : 1;
    if ((length && !read_length(cli, length, out)) || (share && !read_share(cli, share, out)))
        return false;
    if (dtype && strcmp(dtype, "auto") != 0)
        out->format.bits = strncmp(dtype, "fp8", 3) == 0 ? 8 : 16;
    if (dtype && strcmp(dtype, "fp8_ds_mla") == 0)
        out->format.latent_bytes = FP8_LATENT_BYTES;
    out->usable = cli_number(cli, "device-memory", UINT64_MAX);
    if (out->usable < UINT64_MAX && out->share < 1)
        out->usable = (uint64_t)((double)out->usable * out->share);
    return true;
}

const char *cli_workload_show(cli_context *cli, const cli_workload *workload) {
    if (workload->training)
        return "gradients and Adam's state";
    return cli_sprintf(cli, "the KV cache of one sequence of %s",
                       cli_show_count(cli, workload->length, "token"));
}

/* Megatron keeps Adam's two moments in float32 and, unless the weights are that, a copy of them.
 * Gradients are float32 too; with float16 they are a copy, which belongs to the optimizer. */
static uint64_t training_bytes(const topo_job *job, const cli_workload *workload,
                               topo_weights weights) {
    const Topod__V1__TensorSpec *first = job->model.tensors[0].spec;
    const char *dtype = *first->served_dtype ? first->served_dtype : first->dtype;
    bool half = strcmp(dtype, "F16") == 0;
    uint64_t gradient = half ? 2 : 4, state = half ? 16 : strcmp(dtype, "F32") == 0 ? 8 : 12;
    uint64_t dense = weights.parameters - weights.expert_parameters;
    uint64_t experts = weights.expert_parameters;
    if (workload->distributed_optimizer) {
        const topo_span *kinds = job->layout.kinds;
        dense /= (uint64_t)kinds[TOPO_KIND_DATA].size * kinds[TOPO_KIND_CONTEXT].size;
        experts /= topo_layout_find(&job->layout, "edp")->size;
    }
    return topo_capped_sum(topo_capped_product(weights.parameters, gradient),
                           topo_capped_product(dense + experts, state));
}

static uint64_t longest_in(const topo_job *job, const cli_workload *workload, uint32_t stage,
                           uint64_t room) {
    uint64_t fits = 0, fails = workload->length + 1;
    while (fails - fits > 1) {
        uint64_t length = fits + (fails - fits) / 2;
        bool fit = topo_caches_of_stage(job, stage, workload->format, length).sequence <= room;
        *(fit ? &fits : &fails) = length;
    }
    return fits;
}

cli_footprint cli_footprint_of(const topo_job *job, const cli_workload *workload) {
    cli_footprint most = {.kv_tokens = UINT64_MAX, .longest = workload->length};
    for (uint32_t stage = 0; job->model.tensor_count && stage < job->model.layers.holders;
         stage++) {
        topo_weights weights = topo_weights_of_rank(job, topo_weights_heaviest(job, stage));
        topo_cache_bytes cache =
            topo_caches_of_stage(job, stage, workload->format, workload->length);
        uint64_t beside =
            workload->training ? training_bytes(job, workload, weights) : cache.sequence;
        uint64_t room = workload->usable - TOPO_MIN(workload->usable, weights.bytes);
        most.weights = TOPO_MAX(most.weights, weights.bytes);
        most.kv_per_token = TOPO_MAX(most.kv_per_token, cache.per_token);
        most.beside = TOPO_MAX(most.beside, beside);
        most.total = TOPO_MAX(most.total, topo_capped_sum(weights.bytes, beside));
        if (cache.sequence > room)
            most.longest = TOPO_MIN(most.longest, longest_in(job, workload, stage, room));
        if (cache.sequence && workload->usable < UINT64_MAX) {
            double tokens = (double)room / (double)cache.sequence * (double)workload->length;
            most.kv_tokens = TOPO_MIN(most.kv_tokens, (uint64_t)TOPO_MIN(tokens, 0x1p53));
        }
    }
    return most;
}
