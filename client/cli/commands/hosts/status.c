/* topoctl status: how a job's run stands, and who is present, missing, spare and refused. */
#include <inttypes.h>

#include "client/cli/commands/hosts/commands.h"
#include "client/cli/commands/hosts/run_text.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

static void add_run(cli_context *cli, cli_table *facts, const Topod__V1__Run *run) {
    const char *state = cli_show_run(&cli->arena, run);
    if (!state)
        return;
    cli_fact(facts, "Run", "%s", state);
    cli_fact(facts, "Started", "%s", cli_show_time(cli, run->start_unix_ms));
    if (run->end_unix_ms)
        cli_fact(facts, "Ended", "%s", cli_show_time(cli, run->end_unix_ms));
    if (run->state != TOPOD__V1__RUN_STATE__RUN_STATE_RUNNING)
        return;
    cli_fact(facts, run->n_ports ? "Serves at" : "Master", "%s",
             cli_show_address(&cli->arena, run));
    if (*run->cause)
        cli_fact(facts, "Restarted", "%s, after %s", cli_show_time(cli, run->attempt_start_unix_ms),
                 run->cause);
}

static void print_facts(cli_context *cli, const Topod__V1__GetStatusResponse *status) {
    cli_table facts = cli_facts_start();
    cli_fact(&facts, "Job", "%s, revision %" PRIu64, cli->args[0], status->revision);
    if (status->readiness)
        cli_fact(&facts, status->readiness->ready ? "Ready" : "Not ready", "%s",
                 status->readiness->summary);
    if (status->n_replicas > 0)
        cli_fact(&facts, "Run", "%s",
                 cli_show_replicas(&cli->arena, status->replicas, status->n_replicas));
    else
        add_run(cli, &facts, status->run);
    for (size_t i = 0; i < status->n_stragglers; i++) {
        const Topod__V1__Straggler *last = status->stragglers[i];
        cli_fact(&facts, "Usually last",
                 "rank %u on %s, which waits %u%% of the time; the others %u%%", last->rank,
                 last->host, last->waiting_percent, last->others_waiting_percent);
    }
    if (*status->fingerprint)
        cli_fact(&facts, "Fingerprint", "%s", status->fingerprint);
    for (size_t i = 0; i < status->n_warnings; i++)
        cli_fact(&facts, "Warning", "%s", status->warnings[i]);
    cli_table_print(&facts);
}

static void print_replicas(cli_context *cli, const Topod__V1__GetStatusResponse *status) {
    if (status->n_replicas == 0)
        return;
    cli_table table = cli_table_start(">REPLICA\tLAST STARTED\tADDRESS\tSTATE");
    for (size_t i = 0; i < status->n_replicas; i++) {
        const Topod__V1__Run *run = status->replicas[i];
        const char *state = cli_show_run(&cli->arena, run);
        cli_cell(&table, "%u", run->replica);
        cli_cell(&table, "%s",
                 run->attempt_start_unix_ms ? cli_show_time(cli, run->attempt_start_unix_ms) : "");
        cli_cell(&table, "%s", cli_show_address(&cli->arena, run));
        cli_styled_cell(&table, cli_run_style(run), "%s", state ? state : "waiting");
    }
    putchar('\n');
    cli_table_print(&table);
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

static void print_refusals(cli_context *cli, const char *headings,
                           Topod__V1__Refusal *const *refusals, size_t count) {
    if (count == 0)
        return;
    cli_table table = cli_table_start(headings);
    for (size_t i = 0; i < count; i++) {
        const Topod__V1__Refusal *refusal = refusals[i];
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
    print_replicas(cli, status);
    print_refusals(cli, "REFUSED\tWHEN\tWHY", status->refusals, status->n_refusals);
    print_refusals(cli, "GAVE WAY\tWHEN\tWHY", status->displaced, status->n_displaced);
    return true;
}

const cli_command cli_status_command = {
    .name = "status",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show how a run stands, and which hosts are present or missing",
    .description = "A host is unknown while it may still be reconnecting to a daemon that has just "
                   "started, and done once it has finished the latest run and left. One that gave "
                   "way lost its ranks to a spare, and may come back as one.",
    .examples = "# Who is a launch waiting for?\n"
                "topoctl status chat\n"
                "# The missing hosts as a Slurm host list\n"
                "topoctl status chat -o json | jq -r .missing.names\n",
    .run = run_status,
};
