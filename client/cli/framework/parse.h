/* topoctl's command line. Options may come before or after the command and its arguments. */
#pragma once

#include "client/cli/framework/context.h"

/* Fills in the command, arguments, settings and format of `cli`, which is all zeros, from the words
 * after the program's name. They end with NULL, and must outlive `cli`. With --help or --version,
 * nothing else is required, not even a command. Every failure is wrong usage. */
TOPO_MUST_USE bool cli_parse(cli_context *cli, char **words);

/* Fails with the nearest command's name. */
TOPO_MUST_USE bool cli_fail_unknown_command(cli_context *cli, const char *name);
