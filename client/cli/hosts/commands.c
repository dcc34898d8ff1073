#include "client/cli/hosts/commands.h"

static const cli_command *const commands[] = {
    &cli_exec_command, &cli_status_command, &cli_watch_command, &cli_replace_command, NULL,
};

const cli_group cli_host_commands = {"Hosts", commands};
