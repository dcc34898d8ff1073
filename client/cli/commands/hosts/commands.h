/* The commands about hosts, one to a file. */
#pragma once

#include "client/cli/framework/context.h"
#include "topod/v1/membership_service.pb-c.h"

extern const cli_command cli_exec_command, cli_status_command, cli_watch_command,
    cli_replace_command;

/* "running, restart 1 of 3", or "failed: gpu10: rank 17 exited with code 7"; NULL if the job has
 * never been run. The result lies in `arena`. */
const char *cli_show_run(topo_arena *arena, const Topod__V1__Run *run);
