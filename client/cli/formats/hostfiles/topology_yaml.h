/* Slurm's topology.yaml: a list of topologies, of which the cluster's default counts.
 *
 *   - topology: racks
 *     cluster_default: true
 *     block:
 *       blocks:
 *         - {block: rack1, nodes: "gpu[01-18]"}
 */
#pragma once

#include "client/cli/formats/hostfiles/switch_tree.h"

/* Adds the switches, blocks or rings of `text` to `tree`. */
TOPO_MUST_USE bool cli_topology_yaml_read(cli_switch_tree *tree, const char *text);
