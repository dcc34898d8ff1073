/* topoctl reshard: the daemon's plan for going from one revision to another. */
#include <inttypes.h>

#include "client/cli/commands/models/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

#define MAX_ROWS 256 /* of ranks */

static const char *show_source(cli_context *cli, const Topod__V1__Transfer *transfer) {
    if (transfer->source == TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_KEPT)
        return "kept";
    if (transfer->source == TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_CHECKPOINT)
        return "checkpoint";
    if (!transfer->source_device[0])
        return cli_sprintf(cli, "rank %u", transfer->source_rank);
    return cli_sprintf(cli, "%s (rank %u)", transfer->source_device, transfer->source_rank);
}

static void print_transfers(cli_context *cli, const Topod__V1__PlanReshardResponse *plan) {
    cli_table table = cli_table_start("TENSOR\tOFFSET\tSHAPE\t>BYTES\tFROM");
    for (size_t i = 0; i < plan->n_transfers; i++) {
        const Topod__V1__Transfer *transfer = plan->transfers[i];
        const Topod__V1__Box *box = transfer->box;
        bool kept = transfer->source == TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_KEPT;
        cli_cell(&table, "%s", transfer->tensor);
        cli_cell(&table, "%s", cli_show_shape(cli, box->offset, box->n_offset));
        cli_cell(&table, "%s", cli_show_shape(cli, box->shape, box->n_shape));
        cli_cell(&table, "%s", cli_show_bytes(cli, transfer->bytes));
        cli_styled_cell(&table, kept ? CLI_DIM : CLI_PLAIN, "%s", show_source(cli, transfer));
    }
    cli_table_print(&table);
}

static void print_ranks(cli_context *cli, const Topod__V1__PlanReshardResponse *plan) {
    cli_table table = cli_table_start(">RANK\tDEVICE\t>WAS\t>KEEPS\t>FETCHES\t>FROM CHECKPOINT");
    for (size_t i = 0; i < plan->n_ranks && i < MAX_ROWS; i++) {
        const Topod__V1__RankMovement *rank = plan->ranks[i];
        cli_cell(&table, "%u", rank->rank);
        cli_cell(&table, "%s", rank->device);
        cli_cell(&table, "%s", rank->from_rank < 0 ? "-" : cli_sprintf(cli, "%d", rank->from_rank));
        cli_cell(&table, "%s", cli_show_bytes(cli, rank->kept_bytes));
        cli_cell(&table, "%s", cli_show_bytes(cli, rank->moved_bytes));
        cli_cell(&table, "%s",
                 plan->checkpoint_bytes ? cli_show_bytes(cli, rank->checkpoint_bytes) : "");
    }
    cli_table_print(&table);
    if (plan->n_ranks > MAX_ROWS)
        cli_line(stdout, CLI_DIM, "and %s more; -o json lists all",
                 cli_show_number(cli, plan->n_ranks - MAX_ROWS));
}

static void print_totals(cli_context *cli, const Topod__V1__PlanReshardResponse *plan) {
    cli_line(stdout, CLI_BOLD,
             "Revision %" PRIu64 " to %" PRIu64 ": %s kept, %s fetched from other devices",
             plan->from_revision, plan->revision, cli_show_bytes(cli, plan->kept_bytes),
             cli_show_bytes(cli, plan->moved_bytes));
    if (plan->checkpoint_bytes)
        cli_line(stdout, CLI_YELLOW, "%s more is on no device, and must come from the checkpoint",
                 cli_show_bytes(cli, plan->checkpoint_bytes));
}

static bool run_reshard(cli_context *cli) {
    Topod__V1__PlanReshardRequest request = TOPOD__V1__PLAN_RESHARD_REQUEST__INIT;
    request.job = cli->args[0];
    request.from_revision = cli_number(cli, "from", 0);
    request.revision = cli_number(cli, "to", 0);
    if (!request.from_revision)
        return cli_fail_usage(cli, "give the revision that the devices hold now with --from R");
    if (!cli_who(cli, false, &request.worker))
        return false;
    const Topod__V1__PlanReshardResponse *plan = cli_call(cli, &request.base);
    if (!plan || cli_emit(cli, &plan->base))
        return plan;
    if (request.worker)
        print_transfers(cli, plan);
    else
        print_ranks(cli, plan);
    print_totals(cli, plan);
    return true;
}

static const cli_option options[] = {
    {"from", CLI_REVISION, "R", "The revision whose shards the devices hold now"},
    {"to", CLI_REVISION, "R", "The revision to go to (default: the newest)", .aliases = "revision"},
    {0},
};

const cli_command cli_reshard_command = {
    .name = "reshard",
    .usage = "JOB --from R1 --to R2 [WHO]",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show what each rank must fetch, and from whom, between two revisions",
    .description = "Without WHO, the sums of every rank. With it, each box of that worker's new "
                   "shards: kept, fetched from the nearest device that has it, or read from the "
                   "checkpoint. It is a plan: topoctl moves nothing.",
    .examples = "# The cost of a change\n"
                "topoctl reshard chat --from 1 --to 2\n"
                "# One device's transfers, for a script\n"
                "topoctl reshard chat --from 1 --to 2 --device gpu02/3 -o json\n",
    .options = {options, cli_who_options},
    .run = run_reshard,
};
