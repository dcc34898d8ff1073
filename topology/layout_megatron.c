/* Megatron's layout: one order of five places, filled in twice over the same ranks.
 *
 *   order           tp    cp   ep   dp    pp
 *   dense grid      tp    cp   1    dp    pp
 *   expert grid     etp   1    ep   edp   pp      edp is what the other three leave
 */
#include <string.h>
#include <strings.h>

#include "topology/layout_styles.h"

enum {
    TP,
    CP,
    EP,
    DP,
    PP,
    PLACES
};

static const char *const DENSE_NAMES[PLACES] = {"tp", "cp", "ep", "dp", "pp"};
static const char *const EXPERT_NAMES[PLACES] = {"etp", "cp", "ep", "edp", "pp"};
static const char DEFAULT_ORDER[] = "tp-cp-ep-dp-pp";

typedef struct {
    uint32_t sizes[PLACES];
    uint32_t steps[PLACES]; /* 0 for a place that the order leaves out */
} grid;

static size_t place_of(const char *name, size_t length) {
    size_t place = 0;
    while (place < PLACES && (length != 2 || strncasecmp(name, DENSE_NAMES[place], 2) != 0))
        place++;
    return place;
}

/* Gives both grids their steps. */
static bool follow_order(const char *order, grid *dense, grid *expert, topo_report *report) {
    uint32_t dense_step = 1, expert_step = 1;
    for (const char *name = order;; name++) {
        size_t length = strcspn(name, "-");
        size_t place = place_of(name, length);
        if (place == PLACES || dense->steps[place]) {
            topo_report_add(report,
                            "order \"%.*s\" must name each of tp, cp, ep, dp and pp at most once, "
                            "as in \"%s\"",
                            TOPO_QUOTED(order), DEFAULT_ORDER);
            return false;
        }
        dense->steps[place] = dense_step;
        expert->steps[place] = expert_step;
        dense_step = topo_size_product(dense_step, dense->sizes[place]);
        expert_step = topo_size_product(expert_step, expert->sizes[place]);
        name += length;
        if (!*name)
            return true;
    }
}

static bool check_left_out(const char *order, const grid *dense, const grid *expert,
                           topo_report *report) {
    size_t before = report->count;
    for (size_t place = 0; place < PLACES; place++) {
        bool in_dense = dense->sizes[place] > 1;
        if (!dense->steps[place] && (in_dense || expert->sizes[place] > 1))
            topo_report_add(report, "order \"%s\" leaves out %s, but %s=%u", order,
                            DENSE_NAMES[place], (in_dense ? DENSE_NAMES : EXPERT_NAMES)[place],
                            (in_dense ? dense : expert)->sizes[place]);
    }
    return report->count == before;
}

static bool check_pipelines(const char *order, const grid *dense, const grid *expert,
                            topo_report *report) {
    if (dense->sizes[PP] == 1 || dense->steps[PP] == expert->steps[PP])
        return true;
    topo_report_add(report,
                    "order \"%s\" puts pipeline stages %u ranks apart for dense layers and %u for "
                    "experts, but both must have the same pipeline groups; put pp last",
                    order, dense->steps[PP], expert->steps[PP]);
    return false;
}

static bool fill_expert_replicas(const topo_layout *layout, grid *expert, topo_report *report) {
    uint32_t stage_ranks = layout->rank_count / expert->sizes[PP];
    uint32_t replica = topo_size_product(expert->sizes[TP], expert->sizes[EP]);
    if (stage_ranks % replica == 0) {
        expert->sizes[DP] = stage_ranks / replica;
        return true;
    }
    topo_report_add(report,
                    "etp=%u x ep=%u (expert_tensor_parallel_size x expert_parallel_size) does not "
                    "divide the %u ranks of a pipeline stage (tp x cp x dp)",
                    expert->sizes[TP], expert->sizes[EP], stage_ranks);
    return false;
}

static void add_place(topo_layout *layout, const char *name, const grid *from, size_t place) {
    topo_layout_add(layout, name, topo_kind_of_name(name),
                    topo_layout_digit(layout, from->sizes[place], from->steps[place]));
}

void topo_layout_fill_megatron(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                               const Topod__V1__MegatronLayout *megatron, topo_report *report) {
    uint32_t tp = topo_size_or_1(given->tensor_parallel_size);
    uint32_t pp = topo_size_or_1(given->pipeline_parallel_size);
    uint32_t dp = topo_size_or_1(given->data_parallel_size);
    uint32_t cp = topo_size_or_1(megatron->context_parallel_size);
    uint32_t ep = topo_size_or_1(megatron->expert_parallel_size);
    uint32_t etp =
        megatron->expert_tensor_parallel_size ? megatron->expert_tensor_parallel_size : tp;
    const char *order = *megatron->order ? megatron->order : DEFAULT_ORDER;
    grid dense = {.sizes = {tp, cp, 1, dp, pp}};
    grid expert = {.sizes = {etp, 1, ep, 1, pp}};

    layout->style = TOPO_LAYOUT_MEGATRON;
    topo_layout_count_ranks(layout, DENSE_NAMES, dense.sizes, PLACES, report);
    bool sized = !layout->sizes_only && fill_expert_replicas(layout, &expert, report);
    bool ordered = follow_order(order, &dense, &expert, report) &&
                   check_left_out(order, &dense, &expert, report);
    layout->sizes_only = !(sized && ordered && check_pipelines(order, &dense, &expert, report));

    add_place(layout, "tp", &dense, TP);
    add_place(layout, "cp", &dense, CP);
    add_place(layout, "dp", &dense, DP);
    add_place(layout, "pp", &dense, PP);
    add_place(layout, "etp", &expert, TP);
    add_place(layout, "ep", &expert, EP);
    add_place(layout, "edp", &expert, DP);
}
