/* topoctl runs: a job's attempts, and what its failures have cost. */
#include <inttypes.h>

#include "base/clock.h"
#include "client/cli/commands/hosts/commands.h"
#include "client/cli/commands/hosts/run_text.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

#define RUN_ID_SHOWN 8

static void keep_replica(Topod__V1__ListRunsResponse *runs, uint32_t replica) {
    size_t attempts = 0, totals = 0;
    for (size_t i = 0; i < runs->n_attempts; i++)
        if (runs->attempts[i]->replica == replica)
            runs->attempts[attempts++] = runs->attempts[i];
    for (size_t i = 0; i < runs->n_totals; i++)
        if (runs->totals[i]->replica == replica)
            runs->totals[totals++] = runs->totals[i];
    runs->n_attempts = attempts;
    runs->n_totals = totals;
}

static cli_style style_of(Topod__V1__Outcome outcome) {
    switch (outcome) {
    case TOPOD__V1__OUTCOME__OUTCOME_UNSPECIFIED:
        return CLI_GREEN;
    case TOPOD__V1__OUTCOME__OUTCOME_SUCCEEDED:
    case TOPOD__V1__OUTCOME__OUTCOME_PLANNED:
        return CLI_PLAIN;
    default:
        return CLI_RED;
    }
}

static void print_attempts(cli_context *cli, const Topod__V1__ListRunsResponse *runs) {
    cli_table table = cli_table_start(
        ">REPLICA\tRUN\t>ATTEMPT\t>REVISION\tSTARTED\t>LENGTH\tOUTCOME\tHOST\tRANKS\tCAUSE");
    for (size_t i = 0; i < runs->n_attempts; i++) {
        const Topod__V1__Attempt *attempt = runs->attempts[i];
        int64_t start = attempt->start_unix_ms;
        int64_t end = attempt->end_unix_ms ? attempt->end_unix_ms : topo_unix_ms();
        cli_cell(&table, "%s",
                 runs->independent_replicas ? cli_show_number(cli, attempt->replica) : "");
        cli_cell(&table, "%.*s", RUN_ID_SHOWN, attempt->run_id);
        cli_cell(&table, "%" PRIu64, attempt->attempt);
        cli_cell(&table, "%" PRIu64, attempt->revision);
        cli_cell(&table, "%s", cli_show_time(cli, start));
        cli_cell(&table, "%s",
                 cli_show_duration(&cli->arena, end > start ? (uint64_t)end - (uint64_t)start : 0));
        cli_styled_cell(&table, style_of(attempt->outcome), "%s",
                        cli_show_outcome(&cli->arena, attempt->outcome));
        cli_cell(&table, "%s", attempt->failed_host);
        cli_cell(&table, "%s",
                 attempt->n_failed_ranks
                     ? cli_show_ranges(cli, attempt->failed_ranks, attempt->n_failed_ranks)
                     : "");
        cli_cell(&table, "%s", attempt->cause);
    }
    cli_table_print(&table);
}

/* A row for each outcome, over all replicas. */
static void print_totals(cli_context *cli, const Topod__V1__ListRunsResponse *runs) {
    const ProtobufCEnumDescriptor *outcomes = &topod__v1__outcome__descriptor;
    cli_table table = cli_table_start("SINCE THE JOB WAS MADE\t>ATTEMPTS\t>TIME LOST");
    for (unsigned kind = 0; kind < outcomes->n_values; kind++) {
        Topod__V1__Outcome outcome = outcomes->values[kind].value;
        uint64_t count = 0, lost_ms = 0;
        for (size_t i = 0; i < runs->n_totals; i++) {
            if (runs->totals[i]->outcome == outcome) {
                count += runs->totals[i]->count;
                lost_ms += runs->totals[i]->lost_ms;
            }
        }
        if (count == 0)
            continue;
        cli_cell(&table, "%s", cli_show_outcome(&cli->arena, outcome));
        cli_cell(&table, "%s", cli_show_number(cli, count));
        cli_cell(&table, "%s", lost_ms ? cli_show_duration(&cli->arena, lost_ms) : "");
    }
    putchar('\n');
    cli_table_print(&table);
}

static bool run_runs(cli_context *cli) {
    Topod__V1__ListRunsRequest request = TOPOD__V1__LIST_RUNS_REQUEST__INIT;
    request.job = cli->args[0];
    Topod__V1__ListRunsResponse *runs = cli_call(cli, &request.base);
    if (!runs)
        return false;
    bool one_replica = cli_given(cli, "replica");
    if (one_replica && !runs->independent_replicas)
        return topo_fail(&cli->error, TOPO_FAILED_PRECONDITION,
                         "the replicas of job %s run together; leave out --replica", request.job);
    if (one_replica)
        keep_replica(runs, (uint32_t)cli_number(cli, "replica", 0));
    if (cli_emit(cli, &runs->base))
        return true;
    if (runs->n_attempts > 0)
        print_attempts(cli, runs);
    else
        cli_line(stdout, CLI_PLAIN, "%s%s has not been run", one_replica ? "that replica of " : "",
                 request.job);
    if (runs->n_totals > 0)
        print_totals(cli, runs);
    return true;
}

static const cli_option options[] = {
    {"replica", CLI_NUMBER, "N", "Only those of this independent replica"},
    {0},
};

const cli_command cli_runs_command = {
    .name = "runs",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "List a job's attempts, why each ended and who was at fault",
    .description = "The latest 50 attempts of the job, or of each independent replica, come newest "
                   "first. The totals below them also count older ones. Time is lost from the end "
                   "of an attempt until its run has started again.",
    .examples = "topoctl runs chat\n"
                "# Which hosts fail most often?\n"
                "topoctl runs chat -o json | jq -r '.attempts[].failed_host' | sort | uniq -c\n",
    .options = {options},
    .run = run_runs,
};
