#include "client/cli/command.h"

static const cli_command *const commands[] = {NULL};

const cli_group cli_model_commands = {"Models", commands};
