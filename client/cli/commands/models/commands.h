/* The commands of this folder, each defined in the file of its name. */
#pragma once

#include "client/cli/framework/command.h"

extern const cli_command cli_reads_command, cli_extract_command, cli_reshard_command;
