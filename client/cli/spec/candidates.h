/* The layouts of a number of devices that work with a model. Every way to factor the devices into
 * sizes is compiled as a job, so a layout is found only if `apply` would take it. */
#pragma once

#include "client/cli/spec/memory.h"

typedef struct {
    uint32_t tp, pp, dp, ep, etp;
    bool expert_parallel; /* vLLM's switch; ep and etp then follow from it */
    bool spans_hosts;     /* a tensor-parallel group does */
    bool lacks_experts;   /* on some ranks, as ep is above their number */
    cli_footprint memory;
} cli_candidate;

/* Set the first four and zero the rest. The sizes that the spec leaves at 0 are searched. */
typedef struct {
    const Topod__V1__JobSpec *spec;
    const cli_workload *workload;
    uint32_t devices, devices_per_host;

    /* The spec's, or zeros. */
    Topod__V1__ParallelismInfo sizes;
    Topod__V1__VllmLayout vllm;
    Topod__V1__MegatronLayout megatron;
    bool is_megatron;

    topo_buf found; /* an array of cli_candidate, best first */
    uint64_t parameters;
    topo_error refusal; /* of one layout that was not found */
} cli_candidates;

/* Replaces what was found before. The caller frees `found`. */
void cli_candidates_find(cli_candidates *search);
