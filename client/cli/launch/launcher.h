/* exec's loop: do the step that the daemon asks for, and report how the workers end.
 *
 *   WAIT     stop any workers, then report READY with a free port
 *   RUN      start the attempt's workers, once; report SUCCEEDED or the first FAILED
 *   FINISH   leave
 *   FAIL     stop any workers, and leave with the failure's code
 *
 * The daemon counts the restarts and chooses the master, so all hosts agree. Losing the daemon is
 * no step: workers carry on, and the report is repeated when it is back.
 */
#pragma once

#include "client/cli/framework/context.h"
#include "client/cli/launch/workers.h"
#include "topod/v1/membership_service.pb-c.h"

typedef struct {
    const Topod__V1__JoinRequest *join;
    uint64_t wait_ms;     /* for the daemon and the other hosts, before each attempt */
    uint64_t job_wait_ms; /* for the job to exist */
    uint16_t master_port; /* 0 for a free one */
    const char *check;    /* a shell command that must succeed before each attempt, or NULL */
    uint64_t check_limit_ms;
    cli_workers_options workers;
} cli_launch_options;

/* Joins, and runs the context's program until the run is over. Sets the context's exit code. */
TOPO_MUST_USE bool cli_launch(cli_context *cli, const cli_launch_options *options);
