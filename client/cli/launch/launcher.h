/* exec's loop: it feeds the machine in core/steps.h with what the daemon, the workers, other hosts
 * and signals say, and carries out what that decides. */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/launch/workers.h"
#include "topod/v1/membership_service.pb-c.h"

typedef struct {
    const Topod__V1__JoinRequest *join;
    uint64_t wait_ms;     /* for the daemon and the other hosts, before each attempt */
    uint64_t job_wait_ms; /* for the job to exist */
    uint16_t master_port; /* these two: 0 for a free one */
    uint16_t peer_port;
    const char *check; /* a shell command that must succeed before each attempt, or NULL */
    uint64_t check_limit_ms;
    bool alone; /* no other host can come to take its place */
    cli_workers_options workers;
} cli_launch_options;

/* Joins, and runs the context's program until the run is over. Sets the context's exit code. */
TOPO_MUST_USE bool cli_launch(cli_context *cli, const cli_launch_options *options);
