/* The picture that `topoctl map` draws. A few hosts are drawn in full, a column for each device:
 *
 *   gpu01  rank  0  1  2  3   4  5  6  7
 *            pp  0---------   1---------
 *            tp  0  1  2  3   0  1  2  3
 *
 * Many get a line each, and of very many only the first and the last are shown.
 */
#pragma once

#include "client/cli/framework/context.h"
#include "topology/devices.h"
#include "topology/layout.h"

typedef struct {
    cli_context *cli;
    const topo_layout *layout;
    const topo_devices *devices;
    const topo_span *grouping; /* gaps and colours mark the groups of this axis */
    const topo_axis *axes[2 * TOPO_MAX_MESH_AXES]; /* those that are drawn */
    size_t axis_count;
} cli_picture;

/* A row is a host or, where hosts are not known, a run of ranks. */
uint32_t cli_picture_rows(const cli_picture *picture);

/* Draws the rows in full, or a line each, whichever suits. With `all`, none is left out. */
void cli_picture_draw(const cli_picture *picture, const uint32_t *rows, uint32_t count, bool all);
