/* For each axis, the widest level of the network that its groups cross. */
#pragma once

#include "client/cli/framework/output.h"
#include "client/cli/framework/table.h"
#include "topology/locality.h"

/* `job` is the description of `layout`. Nothing is shown where hosts are not known. */

/* Adds a line for each axis that matters, if there are several hosts. */
void cli_describe_crossings(cli_context *cli, cli_table *facts, const Topod__V1__Job *job,
                            const topo_layout *layout, const topo_devices *devices);

/* Ends a title line with the axes that cross hosts or, where hosts have locations, follows it with
 * those lines. */
void cli_print_crossings(cli_context *cli, const Topod__V1__Job *job, const topo_layout *layout,
                         const topo_devices *devices);

/* Writes the array `crossings`. */
void cli_write_crossings(cli_context *cli, topo_writer *writer, const topo_layout *layout,
                         const topo_devices *devices);
