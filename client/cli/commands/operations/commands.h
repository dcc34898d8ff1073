/* The commands about the daemon as a whole, and about topoctl itself. */
#pragma once

#include "client/cli/framework/command.h"

extern const cli_command cli_health_command, cli_backup_command, cli_restore_command;
