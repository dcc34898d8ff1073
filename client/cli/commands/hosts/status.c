/* topoctl status: who is present, missing, spare and refused. */
#include <inttypes.h>

#include "client/cli/commands/hosts/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"
#include "rpc/address.h"

const char *cli_show_run(topo_arena *arena, const Topod__V1__Run *run) {
    switch (run ? run->state : TOPOD__V1__RUN_STATE__RUN_STATE_UNSPECIFIED) {
    case TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING:
        if (run->restart_count == 0)
            return "running";
        return cli_need(topo_arena_printf(arena, "running, restart %u of %u", run->restart_count,
                                          run->max_restarts));
    case TOPOD__V1__RUN_STATE__RUN_STATE_RESTARTING:
        return cli_need(topo_arena_printf(arena, "restarting: %s", run->cause));
    case TOPOD__V1__RUN_STATE__RUN_STATE_SUCCEEDED:
        return "succeeded";
    case TOPOD__V1__RUN_STATE__RUN_STATE_FAILED:
        return cli_need(topo_arena_printf(arena, "failed: %s", run->cause));
    default:
        return NULL;
    }
}

static void print_facts(cli_context *cli, const Topod__V1__GetStatusResponse *status) {
    cli_table facts = cli_facts_start();
    cli_fact(&facts, "Job", "%s, revision %" PRIu64, cli->args[0], status->revision);
    if (status->readiness)
        cli_fact(&facts, status->readiness->ready ? "Ready" : "Not ready", "%s",
                 status->readiness->summary);
    const Topod__V1__Run *run = status->run;
    const char *state = cli_show_run(&cli->arena, run);
    if (state) {
        char master[RPC_ADDRESS_SIZE];
        cli_fact(&facts, "Run", "%s", state);
        cli_fact(&facts, "Started", "%s", cli_show_time(cli, run->start_unix_ms));
        if (run->end_unix_ms)
            cli_fact(&facts, "Ended", "%s", cli_show_time(cli, run->end_unix_ms));
        else
            cli_fact(&facts, "Master", "%s",
                     rpc_address_format(run->master_address, (uint16_t)run->master_port, master));
    }
    if (*status->fingerprint)
        cli_fact(&facts, "Fingerprint", "%s", status->fingerprint);
    cli_table_print(&facts);
}

static void print_hosts(cli_context *cli, const Topod__V1__GetStatusResponse *status) {
    const struct {
        const char *state;
        cli_style style;
        const Topod__V1__HostSet *hosts;
    } sets[] = {
        {"present", CLI_GREEN, status->present},  {"missing", CLI_RED, status->missing},
        {"unknown", CLI_YELLOW, status->unknown}, {"done", CLI_PLAIN, status->done},
        {"spare", CLI_CYAN, status->spare},       {"refused", CLI_RED, status->refused},
    };
    cli_table table = cli_table_start("STATE\t>COUNT\tHOSTS\tRANKS");
    for (size_t i = 0; i < TOPO_COUNT(sets); i++) {
        const Topod__V1__HostSet *hosts = sets[i].hosts;
        uint32_t count = hosts ? hosts->count : 0;
        if (count == 0 && i > 0)
            continue;
        cli_styled_cell(&table, sets[i].style, "%s", sets[i].state);
        cli_cell(&table, "%s", cli_show_number(cli, count));
        cli_cell(&table, "%s%s", count ? hosts->names : "",
                 count && hosts->truncated ? ",..." : "");
        cli_cell(&table, "%s", count ? hosts->ranks : "");
    }
    putchar('\n');
    cli_table_print(&table);
}

static void print_refusals(cli_context *cli, const Topod__V1__GetStatusResponse *status) {
    cli_table table = cli_table_start("REFUSED\tWHEN\tWHY");
    for (size_t i = 0; i < status->n_refusals; i++) {
        const Topod__V1__Refusal *refusal = status->refusals[i];
        cli_cell(&table, "%s", refusal->host);
        cli_cell(&table, "%s", refusal->unix_ms ? cli_show_time(cli, refusal->unix_ms) : "");
        cli_cell(&table, "%s", refusal->reason);
    }
    putchar('\n');
    cli_table_print(&table);
}

static bool run_status(cli_context *cli) {
    Topod__V1__GetStatusRequest request = TOPOD__V1__GET_STATUS_REQUEST__INIT;
    request.job = cli->args[0];
    const Topod__V1__GetStatusResponse *status = cli_call(cli, &request.base);
    if (!status || cli_emit(cli, &status->base))
        return status != NULL;
    print_facts(cli, status);
    print_hosts(cli, status);
    if (status->n_refusals > 0)
        print_refusals(cli, status);
    return true;
}

const cli_command cli_status_command = {
    .name = "status",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show which hosts are present, missing, spare and refused",
    .description = "A host is unknown while it may still be reconnecting to a daemon that has just "
                   "started, and done once it has finished the latest run and left.",
    .examples = "# Who is a launch waiting for?\n"
                "topoctl status chat\n"
                "# The missing hosts as a Slurm host list\n"
                "topoctl status chat -o json | jq -r .missing.names\n",
    .run = run_status,
};
