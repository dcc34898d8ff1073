/* What the page draws its map from: a job's axes, and its hosts with their locations and ranks. */
#pragma once

#include "base/writer.h"
#include "topology/job.h"

/* Writes into the object that is open. Devices are named only where their names cannot be worked
 * out. */
void srv_write_map(topo_writer *out, const topo_job *job);
