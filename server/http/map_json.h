/* What the page draws its map from: a job's axes, and its hosts with their locations and ranks. */
#pragma once

#include "base/buf.h"
#include "topology/job.h"

/* Appends one object. Devices are named in it only where their names cannot be worked out. */
void srv_append_map_json(topo_buf *out, const topo_job *job, uint64_t revision);
