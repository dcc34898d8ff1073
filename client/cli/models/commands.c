#include "client/cli/models/commands.h"

static const cli_command *const commands[] = {&cli_reads_command, &cli_extract_command,
                                              &cli_reshard_command, NULL};

const cli_group cli_model_commands = {"Models", commands};
