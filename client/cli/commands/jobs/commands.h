/* The commands that declare, change and show jobs. */
#pragma once

#include "client/cli/framework/command.h"

extern const cli_command cli_apply_command, cli_update_command, cli_rollback_command,
    cli_delete_command, cli_plan_command, cli_get_command, cli_list_command, cli_history_command,
    cli_diff_command;
