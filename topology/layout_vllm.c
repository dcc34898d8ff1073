/* vLLM's layout: one grid of dp, pp, pcp and tp, slowest first. The other axes regroup these.
 *
 *   tp=4, pcp=2      0 1 2 3      dcp=2 is a column; dcp=8 is 0 4 1 5 2 6 3 7
 *                    4 5 6 7      (with pcp=1, dcp=2 would be 0 1 and 2 3)
 */
#include "topology/layout_styles.h"

static topo_span decode_context(const topo_layout *layout, uint32_t size, topo_report *report) {
    const topo_span *tp = &layout->kinds[TOPO_KIND_TENSOR];
    const topo_span *pcp = &layout->kinds[TOPO_KIND_CONTEXT];
    if (size == 1 || (pcp->size == 1 && tp->size % size == 0))
        return topo_layout_digit(layout, size, 1);
    if (size == pcp->size)
        return *pcp;
    topo_span both = *tp;
    topo_layout_join(layout, &both, pcp);
    if (size == both.size)
        return both;
    if (pcp->size == 1)
        topo_report_add(report, "decode_context_parallel_size is %u, which does not divide tp=%u",
                        size, tp->size);
    else
        topo_report_add(report,
                        "decode_context_parallel_size is %u, but with pcp=%u it must be 1, %u or "
                        "%u (tp x pcp)",
                        size, pcp->size, pcp->size, both.size);
    return TOPO_SPAN_EMPTY;
}

void topo_layout_fill_vllm(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                           const Topod__V1__VllmLayout *vllm, topo_report *report) {
    static const char *const NAMES[] = {"dp", "pp", "pcp", "tp"};
    static const topo_kind KINDS[] = {TOPO_KIND_DATA, TOPO_KIND_PIPELINE, TOPO_KIND_CONTEXT,
                                      TOPO_KIND_TENSOR};
    const uint32_t sizes[] = {
        topo_size_or_1(given->data_parallel_size),
        topo_size_or_1(given->pipeline_parallel_size),
        topo_size_or_1(vllm->prefill_context_parallel_size),
        topo_size_or_1(given->tensor_parallel_size),
    };
    layout->style = TOPO_LAYOUT_VLLM;
    topo_layout_count_ranks(layout, NAMES, sizes, TOPO_COUNT(sizes), report);

    topo_span stage = TOPO_SPAN_EMPTY; /* all ranks of one pipeline stage */
    uint32_t step = layout->rank_count;
    for (size_t i = 0; i < TOPO_COUNT(sizes); i++) {
        step /= sizes[i];
        topo_span span = topo_layout_digit(layout, sizes[i], step);
        topo_layout_add(layout, NAMES[i], KINDS[i], span);
        if (KINDS[i] != TOPO_KIND_PIPELINE)
            topo_layout_join(layout, &stage, &span);
    }
    uint32_t dcp = topo_size_or_1(given->decode_context_parallel_size);
    bool whole_experts = vllm->enable_expert_parallel;
    topo_layout_add(layout, "dcp", TOPO_KIND_NONE, decode_context(layout, dcp, report));
    topo_layout_add(layout, "ep", TOPO_KIND_EXPERT, whole_experts ? stage : TOPO_SPAN_EMPTY);
    topo_layout_add(layout, "etp", TOPO_KIND_NONE, whole_experts ? TOPO_SPAN_EMPTY : stage);
}
