/* --topology-conf: gives a spec's hosts their locations, and an order that keeps groups together.
 *
 * Hosts are sorted by switch, depth first, so that neighbouring ranks share one. Those of one
 * switch keep their order, and any that the file lacks come last, with a warning. Then those that
 * the layout's groups leave over in a switch move to the end, as spares.
 */
#pragma once

#include "client/cli/formats/hostfiles/switches.h"
#include "client/cli/support/warnings.h"
#include "topod/v1/job.pb-c.h"

/* A spec without hosts gets all those of the switches, with `devices_per_host` devices each. */
TOPO_MUST_USE bool cli_locate_hosts(const cli_reader *reader, const cli_switch *leaves,
                                    uint32_t devices_per_host, Topod__V1__JobSpec *spec,
                                    cli_warnings *warnings);
