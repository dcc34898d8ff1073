/* Slurm's topology.conf or topology.yaml, as a tree of switches.
 *
 *   SwitchName=leaf0 Nodes=gpu[01,03]                 spine
 *   SwitchName=leaf1 Nodes=gpu[02,04]           leaf0       leaf1
 *   SwitchName=spine Switches=leaf[0-1]      gpu01 gpu03 gpu02 gpu04
 *
 * In a fat tree several switches list the same child, which then belongs to the first of them.
 * Blocks and rings are read as switches with no parent.
 */
#pragma once

#include "client/cli/formats/reader.h"
#include "topology/hostlist.h"

typedef struct cli_switch {
    struct cli_switch *next; /* the next leaf, depth first */
    topo_hostlist nodes;
    char **location; /* outermost first, and ending with itself */
    size_t location_count;
} cli_switch;

/* Returns the first leaf, in the reader's arena, or NULL. Errors name the line, not the file. */
TOPO_MUST_USE const cli_switch *cli_switches_parse(const cli_reader *reader, const char *text);
