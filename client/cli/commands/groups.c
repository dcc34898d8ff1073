/* Every command, under its heading in the help. */
#include "client/cli/commands/engines/commands.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/commands/jobs/commands.h"
#include "client/cli/commands/models/commands.h"
#include "client/cli/commands/operations/commands.h"
#include "client/cli/commands/queries/commands.h"
#include "client/cli/framework/help.h"

static const cli_command *const jobs[] = {
    &cli_plan_command,   &cli_apply_command,
    &cli_update_command, &cli_get_command,
    &cli_list_command,   &cli_history_command,
    &cli_diff_command,   &cli_rollback_command,
    &cli_delete_command, NULL,
};

static const cli_command *const queries[] = {
    &cli_map_command,
    &cli_rank_command,
    &cli_groups_command,
    &cli_shards_command,
    &cli_tensor_command,
    &cli_devices_command,
    NULL,
};

static const cli_command *const hosts[] = {
    &cli_exec_command,
    &cli_status_command,
    &cli_watch_command,
    &cli_runs_command,
    &cli_replace_command,
    &cli_progress_command,
    NULL,
};

static const cli_command *const engines[] = {&cli_flags_command, &cli_verify_command, NULL};

static const cli_command *const models[] = {
    &cli_reads_command,
    &cli_extract_command,
    &cli_reshard_command,
    NULL,
};

static const cli_command *const operations[] = {
    &cli_health_command, &cli_backup_command, &cli_restore_command, &cli_help_command, NULL,
};

const cli_group *const cli_groups[] = {
    &(const cli_group){"Jobs", jobs},
    &(const cli_group){"Queries", queries},
    &(const cli_group){"Hosts", hosts},
    &(const cli_group){"Engines", engines},
    &(const cli_group){"Models", models},
    &(const cli_group){"Operations", operations},
    NULL,
};
