#include "client/cli/operations/commands.h"

#include "client/cli/help.h"

static const cli_command *const commands[] = {
    &cli_health_command, &cli_backup_command, &cli_restore_command, &cli_help_command, NULL,
};

const cli_group cli_operation_commands = {"Operations", commands};
