/* A model, placed on a layout. Templates stay templates: nothing is stored for each layer or
 * expert. */
#pragma once

#include "base/arena.h"
#include "topod/v1/tensor.pb-c.h"
#include "topology/layout.h"
#include "topology/partition.h"
#include "topology/report.h"

typedef struct topo_tensor topo_tensor;

typedef struct {
    topo_partition layers;  /* over TOPO_KIND_PIPELINE */
    topo_partition experts; /* over TOPO_KIND_EXPERT */
    topo_tensor *tensors;   /* one for each TensorSpec */
    uint32_t tensor_count;
    uint64_t instance_count; /* with templates expanded */
} topo_model;

/* Checks all of `spec`, which may be NULL, except that its names differ (see names.h). The model
 * points into `spec` and `arena`, and is of use only if the report is clean. */
void topo_model_init(topo_model *model, const Topod__V1__Model *spec, const topo_layout *layout,
                     topo_arena *arena, topo_report *report);
