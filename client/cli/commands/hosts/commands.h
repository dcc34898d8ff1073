/* The commands about hosts, one to a file. */
#pragma once

#include "client/cli/framework/context.h"

extern const cli_command cli_exec_command, cli_status_command, cli_watch_command, cli_runs_command,
    cli_replace_command, cli_progress_command;
