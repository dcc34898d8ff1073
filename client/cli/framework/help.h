/* --help, from the tables of command.h. */
#pragma once

#include "client/cli/framework/context.h"

/* The help of `command`, or for NULL the overview, on stdout. */
void cli_print_help(cli_context *cli, const cli_command *command);

extern const cli_command cli_help_command;
