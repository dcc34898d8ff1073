/* What a layout needs of a device's memory: its weights, and then the cache of one sequence or,
 * under Megatron, gradients and optimizer state. */
#pragma once

#include "client/cli/framework/context.h"
#include "topology/caches.h"

extern const cli_option cli_memory_options[];

/* What the job is to do, and in how much memory. */
typedef struct {
    bool training;
    bool distributed_optimizer;
    uint64_t length; /* of a sequence, in tokens */
    bool any_length; /* --max-model-len auto: `length` is only the most that is wanted */
    topo_cache_format format;
    double share;    /* of a device that may be used */
    uint64_t usable; /* that, in bytes; UINT64_MAX if no memory was given */
} cli_workload;

/* Each figure is that of the rank where it is most. */
typedef struct {
    uint64_t weights;
    uint64_t kv_per_token;
    uint64_t beside; /* the cache of one sequence, or gradients and optimizer state */
    uint64_t total;
    /* These two are the least of any rank, and need a memory. */
    uint64_t kv_tokens; /* that the cache holds, in sequences of the workload's length */
    uint64_t longest;   /* sequence that fits, up to that length */
} cli_footprint;

/* Reads cli_memory_options and --device-memory. */
TOPO_MUST_USE bool cli_workload_init(cli_context *cli, const Topod__V1__JobSpec *spec,
                                     cli_workload *out);

cli_footprint cli_footprint_of(const topo_job *job, const cli_workload *workload);

/* "the KV cache of one sequence of 8,192 tokens", or what training needs. */
const char *cli_workload_show(cli_context *cli, const cli_workload *workload);

#define CLI_NOT_COUNTED "activations, communication buffers and the runtime"
