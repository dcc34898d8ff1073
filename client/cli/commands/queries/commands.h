/* The commands that ask what workers ask. */
#pragma once

#include "client/cli/framework/command.h"

extern const cli_command cli_rank_command, cli_groups_command, cli_shards_command,
    cli_tensor_command, cli_devices_command, cli_map_command;
