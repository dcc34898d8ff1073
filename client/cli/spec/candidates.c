#include "client/cli/spec/candidates.h"

#include <stdlib.h>

#include "topology/weights.h"

/* Adds `candidate` if the spec works with its sizes. */
static void try_layout(cli_candidates *s, cli_candidate candidate) {
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    Topod__V1__VllmLayout vllm = s->vllm;
    Topod__V1__MegatronLayout megatron = s->megatron;
    sizes.tensor_parallel_size = candidate.tp;
    sizes.pipeline_parallel_size = candidate.pp;
    sizes.data_parallel_size = candidate.dp;
    sizes.decode_context_parallel_size = s->sizes.decode_context_parallel_size;
    vllm.enable_expert_parallel = candidate.expert_parallel;
    megatron.expert_parallel_size = candidate.ep;
    megatron.expert_tensor_parallel_size = candidate.etp;
    spec.name = "search";
    spec.parallelism = &sizes;
    spec.model = s->spec->model;
    if (s->is_megatron) {
        spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
        spec.megatron = &megatron;
    } else {
        spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
        spec.vllm = &vllm;
    }
    /* Explaining a refusal costs far more than finding it, so only the first is. But a layout that
     * fails for its dcp alone came nearer, and says more. */
    topo_job *job = topo_job_new(&spec, NULL, s->refusal.code ? NULL : &s->refusal);
    if (!job || !topo_caches_allow_dcp(job, &s->refusal)) {
        topo_job_free(job);
        return;
    }
    candidate.ep = topo_layout_find(&job->layout, "ep")->size;
    candidate.etp = topo_layout_find(&job->layout, "etp")->size;
    candidate.spans_hosts =
        s->devices > s->devices_per_host && s->devices_per_host % candidate.tp != 0;
    candidate.lacks_experts = candidate.ep > TOPO_MAX(job->model.experts.count, 1);
    candidate.memory = cli_footprint_of(job, s->workload);
    s->parameters = topo_weights_total(job).parameters;
    *(cli_candidate *)cli_need(topo_buf_extend(&s->found, sizeof candidate)) = candidate;
    topo_job_free(job);
}

/* Whether `size` divides `whole`, and is what the user gave, if anything. */
static bool allowed(uint32_t size, uint32_t whole, uint32_t given) {
    return whole % size == 0 && (!given || size == given);
}

static void try_megatron_experts(cli_candidates *s, cli_candidate candidate) {
    uint32_t stage = s->devices / candidate.pp, etp = s->megatron.expert_tensor_parallel_size;
    for (candidate.ep = 1; candidate.ep <= s->spec->model->experts; candidate.ep++) {
        if (!allowed(candidate.ep, stage, s->megatron.expert_parallel_size))
            continue;
        /* Experts are in practice either whole, or cut as the rest is. */
        candidate.etp = etp ? etp : candidate.tp;
        if (stage / candidate.ep % candidate.etp == 0)
            try_layout(s, candidate);
        candidate.etp = 1;
        if (!etp && candidate.tp > 1)
            try_layout(s, candidate);
    }
}

static void try_experts(cli_candidates *s, cli_candidate candidate) {
    if (!s->spec->model->experts) {
        try_layout(s, candidate);
    } else if (s->is_megatron) {
        try_megatron_experts(s, candidate);
    } else {
        bool insisted = s->vllm.enable_expert_parallel;
        if (!insisted)
            try_layout(s, candidate);
        candidate.expert_parallel = true;
        if (insisted || candidate.pp < s->devices)
            try_layout(s, candidate);
    }
}

static void try_sizes(cli_candidates *s, uint32_t devices) {
    uint32_t most_stages = TOPO_MAX(s->spec->model->layers, s->sizes.pipeline_parallel_size);
    for (uint32_t tp = 1; tp <= devices; tp++) {
        if (!allowed(tp, devices, s->sizes.tensor_parallel_size))
            continue;
        for (uint32_t pp = 1; pp <= TOPO_MIN(devices / tp, TOPO_MAX(most_stages, 1)); pp++)
            if (allowed(pp, devices / tp, s->sizes.pipeline_parallel_size) &&
                allowed(devices / tp / pp, devices, s->sizes.data_parallel_size))
                try_experts(s, (cli_candidate){tp, pp, devices / tp / pp});
    }
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The order of the communication that a layout costs. Tensor parallelism talks in every layer, so
 * it should stay in a host; replicas hardly talk at all; a pipeline has bubbles; and thin slices of
 * experts are slow to multiply. */
static int best_first(const void *left, const void *right) {
    const cli_candidate *a = left, *b = right;
    const int keys[] = {
        COMPARE(a->lacks_experts, b->lacks_experts),
        COMPARE(a->spans_hosts, b->spans_hosts),
        COMPARE(b->dp, a->dp),
        COMPARE(a->pp, b->pp),
        COMPARE(a->etp, b->etp),
        COMPARE(a->memory.total, b->memory.total),
        COMPARE(a->ep, b->ep),
    };
    for (size_t i = 0; i < TOPO_COUNT(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

void cli_candidates_find(cli_candidates *s) {
    const Topod__V1__JobSpec *spec = s->spec;
    s->is_megatron = spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    topod__v1__vllm_layout__init(&s->vllm);
    if (spec->parallelism)
        s->sizes = *spec->parallelism;
    if (s->is_megatron)
        s->megatron = *spec->megatron;
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_VLLM)
        s->vllm = *spec->vllm;
    uint32_t cp =
        TOPO_MAX(s->megatron.context_parallel_size, s->vllm.prefill_context_parallel_size);
    cp = TOPO_MAX(cp, 1);
    topo_buf_truncate(&s->found, 0);
    if (s->devices % cp == 0)
        try_sizes(s, s->devices / cp);
    if (s->found.size)
        qsort(s->found.data, s->found.size / sizeof(cli_candidate), sizeof(cli_candidate),
              best_first);
}
