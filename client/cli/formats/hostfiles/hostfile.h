/* --hostfile: the host files of Open MPI, DeepSpeed, MPICH and PBS.
 *
 *   ml@gpu1 slots=4 max-slots=8      4 devices; the user is dropped
 *   gpu2:4                           4 devices
 *   gpu3                             --devices-per-host; or one for each line, if it is repeated
 *
 * Hosts keep the order of their first lines.
 */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/job.pb-c.h"

/* Makes the hosts of `text` the spec's. `devices_per_host` is 0 if it was not given. Errors name
 * the line, but not the file. */
TOPO_MUST_USE bool cli_hostfile_parse(cli_context *cli, const char *text, uint32_t devices_per_host,
                                      Topod__V1__JobSpec *spec);
