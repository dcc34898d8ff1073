#include "client/cli/engines/numbering.h"

#include "client/cli/support/alloc.h"

Topod__V1__ParallelismInfo cli_engine_sizes(const cli_engine_job *job) {
    Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    sizes.tensor_parallel_size = cli_engine_size(job, TOPO_KIND_TENSOR);
    sizes.pipeline_parallel_size = cli_engine_size(job, TOPO_KIND_PIPELINE);
    sizes.data_parallel_size = cli_engine_size(job, TOPO_KIND_DATA);
    return sizes;
}

const char *cli_engine_size_flags(const cli_engine_job *job, topo_arena *arena) {
    uint32_t tp = cli_engine_size(job, TOPO_KIND_TENSOR),
             cp = cli_engine_size(job, TOPO_KIND_CONTEXT);
    uint32_t pp = cli_engine_size(job, TOPO_KIND_PIPELINE);
    /* A mesh may have axes that no engine knows. Their ranks are nearest to being replicas. */
    uint32_t dp = job->rank_count / tp / pp / cp;
    return cli_arena_printf(arena, "--tp %u --pp %u --dp %u%s", tp, pp, TOPO_MAX(dp, 1),
                            cp > 1 ? cli_arena_printf(arena, " --cp %u", cp) : "");
}

bool cli_engine_has_experts(const cli_engine_job *job) {
    return job->model->experts || cli_engine_size(job, TOPO_KIND_EXPERT) > 1;
}

static const char *compare_axis(const char *name, const topo_span *ours, const topo_span *theirs,
                                topo_arena *arena) {
    if (ours->size != theirs->size)
        return cli_arena_printf(arena, "it would have %s=%u, where the job has %u", name,
                                theirs->size, ours->size);
    for (uint32_t index = 1; index < ours->size; index++) {
        uint32_t a = topo_span_offset(ours, index), b = topo_span_offset(theirs, index);
        if (a != b)
            return cli_arena_printf(
                arena,
                "it would number the ranks differently: index %u of rank 0's %s "
                "group would be rank %u, where the job has rank %u",
                index, name, b, a);
    }
    return NULL;
}

const char *cli_numbering_difference(const cli_engine_job *job, const Topod__V1__JobSpec *theirs,
                                     topo_arena *arena) {
    static const char *const AXES[] = {"tp", "pp", "dp", "cp", "ep", "etp"};
    topo_layout layout;
    topo_report report = {.room = TOPO_REPORT_ERROR_ROOM};
    topo_layout_init(&layout, theirs, &report);
    const char *difference = NULL;
    if (!topo_report_clean(&report))
        difference = cli_arena_printf(arena, "%s", topo_buf_text(&report.lines));
    else if (layout.rank_count != job->layout.rank_count)
        difference =
            cli_arena_printf(arena, "its tp, pp, dp and cp make %u ranks, where the job has %u",
                             layout.rank_count, job->layout.rank_count);
    topo_report_fini(&report);
    size_t count = TOPO_COUNT(AXES) - (cli_engine_has_experts(job) ? 0 : 2);
    for (size_t i = 0; i < count && !difference; i++)
        difference = compare_axis(AXES[i], topo_layout_find(&job->layout, AXES[i]),
                                  topo_layout_find(&layout, AXES[i]), arena);
    return difference;
}
