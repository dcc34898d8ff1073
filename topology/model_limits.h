/* A model's `limits`: what its engine asks of a layout, beyond what its tensors do. */
#pragma once

#include "topology/partition.h"

/* Reports each limit that the layout, or the dealing of `layers` to its stages, breaks. */
void topo_limits_check(const Topod__V1__Model *model, const topo_layout *layout,
                       const topo_partition *layers, topo_report *report);
