/* What exec says of its host: its flags, and else what it takes from where it runs: the machine, a
 * Slurm allocation or a Kubernetes indexed pod. No other program is asked. */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/launch/devices.h"
#include "topod/v1/membership_service.pb-c.h"

/* Kubernetes starts such a pod while the one that it replaces, of the same name, may still run. */
bool cli_is_indexed_pod(void);

/* Fills in `host`, as far as that can be told, and `devices`. */
TOPO_MUST_USE bool cli_describe_host(cli_context *cli, const char *job, Topod__V1__Host *host,
                                     cli_devices *devices);
