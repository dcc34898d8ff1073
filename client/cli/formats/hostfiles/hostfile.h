/* The host files of Open MPI, DeepSpeed, MPICH and PBS, and the host lists of mpirun and Horovod.
 *
 *   ml@gpu1 slots=4 max-slots=8      4 devices; the user is dropped
 *   gpu2:4 ifhn=gpu2-ib              4 devices; what says how to log in or bind is dropped
 *   head slots=0                     left out
 *   gpu3                             `devices_per_host`; without that, one a line if it is repeated
 *
 * Hosts keep the order of their first lines. `devices_per_host` is 0 if it was not given. What the
 * spec gains lies in the arena.
 */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "topod/v1/job.pb-c.h"

/* Makes the hosts of `text` the spec's. Errors name the line, but not the file. */
TOPO_MUST_USE bool cli_hostfile_parse(const char *text, uint32_t devices_per_host,
                                      Topod__V1__JobSpec *spec, topo_arena *arena,
                                      topo_error *error);

/* Whether a host list gives some host its devices, as "gpu1:4,gpu[2-3]:8" does. */
bool cli_hostlist_has_counts(const char *text);

/* Makes the hosts of such a list the spec's. */
TOPO_MUST_USE bool cli_counted_hostlist_parse(const char *text, uint32_t devices_per_host,
                                              Topod__V1__JobSpec *spec, topo_arena *arena,
                                              topo_error *error);
