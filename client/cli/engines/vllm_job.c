#include "client/cli/engines/vllm_job.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/engines/numbering.h"
#include "client/cli/support/alloc.h"

#define STAGES_VARIABLE "VLLM_PP_LAYER_PARTITION"

#define refuse(job, error, format, ...)                                                            \
    topo_fail(error, TOPO_FAILED_PRECONDITION, "vLLM cannot run job %s: " format, (job)->name,     \
              __VA_ARGS__)

bool cli_vllm_expert_parallel(const cli_engine_job *job) {
    return cli_engine_size(job, TOPO_KIND_EXPERT) > 1;
}

bool cli_vllm_check_job(const cli_engine_job *job, topo_arena *arena, topo_error *error) {
    Topod__V1__ParallelismInfo sizes = cli_engine_sizes(job);
    Topod__V1__VllmLayout layout = TOPOD__V1__VLLM_LAYOUT__INIT;
    layout.prefill_context_parallel_size = cli_engine_size(job, TOPO_KIND_CONTEXT);
    layout.enable_expert_parallel = cli_vllm_expert_parallel(job);
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    spec.parallelism = &sizes;
    spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
    spec.vllm = &layout;
    const char *difference = cli_numbering_difference(job, &spec, arena);
    if (difference)
        return refuse(job, error, "%s; --layout vllm %s%s would work", difference,
                      cli_engine_size_flags(job, arena),
                      layout.enable_expert_parallel ? " --enable-expert-parallel" : "");
    if (layout.enable_expert_parallel && job->dense)
        return refuse(
            job, error,
            "ep is %u, but the model has no experts; --no-enable-expert-parallel would work",
            cli_engine_size(job, TOPO_KIND_EXPERT));
    uint32_t turns = topo_partition_turns(&job->layers);
    return turns == 1 || job->layers.holders == 1 ||
           refuse(job, error,
                  "it gives each stage one run of layers, and the job has %u; "
                  "--virtual-stages 1 would work",
                  turns);
}

/* The most ranks, up to `most` if that can be, that vLLM can give every host. */
static uint32_t share_near(uint32_t most, uint32_t replica, uint32_t pcp) {
    if (most >= replica)
        return most - most % replica;
    while (most > pcp && (replica % most || most % pcp))
        most--;
    return TOPO_MAX(most, pcp);
}

/* Without experts each replica is an engine of its own, yet all are given one master. */
static bool replicas_may_span_hosts(const cli_engine_job *job) {
    return !job->dense || cli_engine_size(job, TOPO_KIND_DATA) == 1;
}

bool cli_vllm_check_host(const cli_engine_job *job, const cli_engine_host *host,
                         topo_error *error) {
    uint32_t replica = job->replica_size, world = job->layout.rank_count;
    uint32_t count = host->rank_count, first = host->ranks[0], last = host->ranks[count - 1];
    uint32_t start = cli_engine_rank(job, first);
    if (cli_engine_rank(job, last) - start + 1 != count)
        return refuse(job, error,
                      "it gives a host consecutive ranks, and %s has %u of ranks %u-%u; listing "
                      "each host's devices together would work",
                      host->name, count, first, last);
    if (count % replica == 0 && start % replica == 0)
        return true;
    /* It leaves pcp out of the ranks that it divides by --nnodes. */
    uint32_t pcp = cli_engine_size(job, TOPO_KIND_CONTEXT);
    if (replica % count == 0 && count % pcp == 0 && (uint64_t)count * host->node_count == world &&
        start == count * host->node_rank)
        return replicas_may_span_hosts(job) ||
               refuse(job, error,
                      "without experts, several replicas cannot span hosts in one engine, and %s "
                      "has %u of a replica's %u ranks; --independent-replicas would work",
                      host->name, count, replica);
    uint32_t share = share_near((world - 1) / host->node_count + 1, replica, pcp);
    return refuse(
        job, error,
        "a replica has %u ranks, and it gives every host whole replicas or an equal part "
        "of one%s, but %s has ranks %u-%u; %s--devices-per-host %u on %u hosts would work",
        replica, pcp > 1 ? " that cp divides" : "", host->name, first, last,
        share < replica && !replicas_may_span_hosts(job) ? "--independent-replicas with " : "",
        share, (job->rank_count - 1) / share + 1);
}

bool cli_vllm_stages(const cli_engine_job *job, const char **out, topo_arena *arena,
                     topo_error *error) {
    const topo_partition *layers = &job->layers;
    *out = NULL;
    if (!layers->count)
        return true;
    topo_buf counts = {0};
    for (uint32_t stage = 0; stage < layers->holders; stage++)
        topo_buf_printf(&counts, "%s%u", stage ? "," : "", topo_partition_size(layers, stage));
    const char *needed = cli_arena_keep(arena, &counts), *given = getenv(STAGES_VARIABLE);
    if (given && strcmp(given, needed) != 0)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         STAGES_VARIABLE " is \"%s\", but the job's stages have %s layers; unset "
                                         "it, or change the job with --layers-per-stage",
                         given, needed);
    /* Where a remainder goes has changed between its releases, so any uneven count is spelt out. */
    for (uint32_t stage = 1; stage < layers->holders && !*out; stage++)
        if (topo_partition_size(layers, stage) != topo_partition_size(layers, 0))
            *out = cli_arena_printf(arena, STAGES_VARIABLE "=%s", needed);
    return true;
}
