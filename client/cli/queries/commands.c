#include "client/cli/queries/commands.h"

static const cli_command *const commands[] = {
    &cli_map_command,
    &cli_rank_command,
    &cli_groups_command,
    &cli_shards_command,
    &cli_tensor_command,
    &cli_devices_command,
    NULL,
};

const cli_group cli_query_commands = {"Queries", commands};
