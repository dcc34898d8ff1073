/* --topology-conf: gives a spec's hosts their places in the network.
 *
 * Hosts are sorted by switch, depth first, so that neighbouring ranks share one. Those of one
 * switch keep their order, and any that the file lacks come last, with a warning.
 */
#pragma once

#include "client/cli/formats/hostfiles/switches.h"
#include "client/cli/spec/import.h"

/* A spec without hosts gets all those of the switches, with `devices_per_host` devices each. */
TOPO_MUST_USE bool cli_locate_hosts(cli_context *cli, const cli_switch *leaves,
                                    uint32_t devices_per_host, Topod__V1__JobSpec *spec,
                                    cli_warnings *warnings);
