/* Checks a tensor's splits, and turns them into cuts. Private to tensor.c. */
#pragma once

#include "topology/tensor.h"

/* Sets the tensor's padded, cuts, cut_count and max_runs. Its shape has at most TOPO_MAX_DIMS
 * dimensions, and its placeholders are known. Returns the number of shards, capped; 0 if a
 * violation leaves that unknown. */
uint64_t topo_splits_compile(topo_tensor *tensor, const topo_tensor_context *context);
