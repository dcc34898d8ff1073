/* --help, from the tables of command.h. */
#pragma once

#include "client/cli/context.h"

/* The help of `command`, or for NULL the overview, on stdout. */
void cli_print_help(cli_context *cli, const cli_command *command);

/* "-f, --file FILE" */
const char *cli_option_synopsis(cli_context *cli, const cli_option *option);

/* Its help, with its other names and its variable. */
const char *cli_option_help(cli_context *cli, const cli_option *option);

/* The examples of the overview, written as a command's are. */
extern const char cli_overview_examples[];

extern const cli_command cli_help_command;
