/* progress. */
#include "client/lib/progress.h"

#include <string.h>

#include "base/text.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/framework/print.h"

static bool run_progress(cli_context *cli) {
    uint64_t step;
    if (!topo_parse_u64(cli->args[0], strlen(cli->args[0]), &step))
        return cli_fail_usage(cli, "STEP: \"%s\" is not a whole number", cli->args[0]);
    /* A script under `set -e` must not die of its watcher's trouble. */
    topo_error error;
    if (!client_report_step(step, &error))
        cli_line(stderr, CLI_PLAIN, "topoctl: %s", error.message);
    return true;
}

const cli_command cli_progress_command = {
    .name = "progress",
    .usage = "STEP",
    .min_args = 1,
    .max_args = 1,
    .summary = "In a worker: say that it has reached a step, so that a hang is found",
    .description = "Under exec --hang-timeout, a rank that stays that long at a step that others "
                   "have passed fails the attempt. Elsewhere this does nothing. Scripts that use "
                   "torch.distributed need not call it.",
    .examples = "# Just before the ranks meet in each step\n"
                "topoctl progress 17\n",
    .run = run_progress,
};
