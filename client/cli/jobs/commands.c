#include "client/cli/jobs/commands.h"

static const cli_command *const commands[] = {
    &cli_plan_command,   &cli_apply_command,
    &cli_update_command, &cli_get_command,
    &cli_list_command,   &cli_history_command,
    &cli_diff_command,   &cli_rollback_command,
    &cli_delete_command, NULL,
};

const cli_group cli_job_commands = {"Jobs", commands};
