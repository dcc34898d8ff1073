/* What exec takes from where it runs: the machine, a Slurm allocation or a Kubernetes indexed pod.
 * Only the environment and /dev are read; no other program is asked. */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/membership_service.pb-c.h"

/* Sets the name, address, devices and location of `host`, as far as they can be told. */
void cli_describe_machine(cli_context *cli, const char *job, Topod__V1__Host *host);
