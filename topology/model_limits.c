#include "topology/model_limits.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check_size(const Topod__V1__Limit *limit, const topo_layout *layout,
                       topo_report *report) {
    topo_span span = {.size = layout->rank_count};
    topo_error error;
    if (limit->n_axes && !topo_layout_combine(layout, limit->axes, limit->n_axes, &span, &error)) {
        topo_report_add(report, "model: limits: %s", error.message);
        return;
    }
    char size[80];
    if (limit->n_axes)
        snprintf(size, sizeof size, "%.32s%s=%u", limit->axes[0], limit->n_axes > 1 ? ",..." : "",
                 span.size);
    else
        snprintf(size, sizeof size, "a job of %u ranks", span.size);
    if (span.size && limit->divides % span.size)
        topo_report_add(report, "model: %s does not divide %" PRIu64 ": %.*s", size, limit->divides,
                        TOPO_QUOTED(limit->reason));
    else if (limit->at_most && span.size > limit->at_most)
        topo_report_add(report, "model: %s is more than %" PRIu64 ": %.*s", size, limit->at_most,
                        TOPO_QUOTED(limit->reason));
}

static void check_stages(const Topod__V1__Limit *limit, const topo_partition *layers,
                         topo_report *report) {
    /* Of more stages than there are listed layers, one of the first so many has none. */
    size_t stages = TOPO_MIN(layers->holders, limit->n_layers + 1), stage = 0;
    bool *served = topo_report_allocated(report, calloc(stages, sizeof *served));
    if (!served)
        return;
    for (size_t i = 0; i < limit->n_layers; i++) {
        if (limit->layers[i] >= layers->count)
            continue;
        uint32_t holder = topo_partition_holder(layers, limit->layers[i]);
        if (holder < stages)
            served[holder] = true;
    }
    while (stage < stages && served[stage])
        stage++;
    if (stage < stages)
        topo_report_add(report, "model: stage %zu of pp=%u lacks a layer that it needs: %.*s",
                        stage, layers->holders, TOPO_QUOTED(limit->reason));
    free(served);
}

void topo_limits_check(const Topod__V1__Model *model, const topo_layout *layout,
                       const topo_partition *layers, topo_report *report) {
    bool dealt = topo_report_clean(report); /* otherwise the stages' layers may mean nothing */
    for (size_t i = 0; i < model->n_limits && !topo_report_settled(report); i++) {
        check_size(model->limits[i], layout, report);
        if (dealt && model->limits[i]->n_layers)
            check_stages(model->limits[i], layers, report);
    }
}
