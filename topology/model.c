#include "topology/model.h"

#include <inttypes.h>
#include <stdio.h>

#include "topology/caches.h"
#include "topology/model_limits.h"
#include "topology/numbers.h"
#include "topology/tensor.h"

void topo_model_init(topo_model *model, const Topod__V1__Model *spec, const topo_layout *layout,
                     topo_arena *arena, topo_report *report) {
    static const Topod__V1__Model NO_MODEL = TOPOD__V1__MODEL__INIT;
    spec = spec ? spec : &NO_MODEL;
    *model = (topo_model){0};
    model->layers = topo_partition_layers(spec, layout, arena, report);
    model->experts = topo_partition_experts(spec, layout, report);
    topo_limits_check(spec, layout, &model->layers, report);
    topo_caches_check(spec, report);
    model->tensors =
        topo_report_allocated(report, TOPO_ARENA_NEW(arena, topo_tensor, spec->n_tensors));
    if (!model->tensors)
        return;

    topo_tensor_context context = {layout, model, arena, report};
    for (size_t i = 0; i < spec->n_tensors && !topo_report_settled(report); i++) {
        char position[32];
        context.subject = spec->tensors[i]->name;
        if (!*context.subject) {
            snprintf(position, sizeof position, "tensors[%zu]", i);
            context.subject = position;
            topo_report_about(report, position, "it has no name");
        }
        topo_tensor *tensor = &model->tensors[model->tensor_count++];
        topo_tensor_init(tensor, spec->tensors[i], &context);
        model->instance_count = topo_capped_sum(
            model->instance_count, (uint64_t)tensor->layer_count * tensor->expert_count);
    }
    if (model->instance_count > TOPO_MAX_TENSORS)
        topo_report_add(report,
                        "model: %" PRIu64 " tensors, with templates expanded, are past the limit "
                        "of %u",
                        model->instance_count, TOPO_MAX_TENSORS);
}
