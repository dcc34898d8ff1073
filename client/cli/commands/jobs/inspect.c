/* get, list and history. */
#include <inttypes.h>

#include "client/cli/commands/jobs/commands.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "topod/v1/admin_service.pb-c.h"

static const cli_option get_options[] = {
    {"spec", CLI_FLAG, NULL, "Print only the spec, as a file that apply -f takes"},
    {0},
};

/* YAML is for people to edit, so it says only what is set. */
static void print_spec(const cli_context *cli, const Topod__V1__JobSpec *spec) {
    topo_writer writer;
    cli_writer_start(&writer, stdout, cli->format == CLI_FORMAT_JSON ? CLI_JSON : CLI_YAML);
    writer.terse = cli->format != CLI_FORMAT_JSON;
    rpc_write_fields(&writer, &spec->base);
    cli_writer_finish(&writer);
}

static bool run_get(cli_context *cli) {
    Topod__V1__GetJobResponse reply = TOPOD__V1__GET_JOB_RESPONSE__INIT;
    const Topod__V1__Job *job = reply.job =
        cli_get_job(cli, cli->args[0], cli_number(cli, "revision", 0));
    if (!job)
        return false;
    if (cli_given(cli, "spec")) {
        print_spec(cli, job->spec);
        return true;
    }
    if (cli_emit(cli, &reply.base))
        return true;

    cli_table facts = cli_facts_start();
    cli_fact(&facts, "job", "%s", job->spec->name);
    cli_fact(&facts, "revision", "%" PRIu64, job->revision);
    cli_fact(&facts, "updated", "%s%s%s", cli_show_time(cli, job->update_unix_ms),
             *job->updated_by ? " by " : "", job->updated_by);
    if (*job->comment)
        cli_fact(&facts, "comment", "%s", job->comment);
    cli_describe_job(cli, &facts, job);
    cli_table_print(&facts);
    return true;
}

/* The columns from REVISION to BY. */
static void add_revision(cli_context *cli, cli_table *table, const Topod__V1__Job *job) {
    cli_cell(table, "%" PRIu64, job->revision);
    cli_cell(table, "%s", cli_show_number(cli, job->rank_count));
    cli_cell(table, "%s", cli_show_axes(cli, job));
    cli_cell(table, "%s", cli_show_time(cli, job->update_unix_ms));
    cli_cell(table, "%s", job->updated_by);
}

static bool run_list(cli_context *cli) {
    Topod__V1__ListJobsRequest request = TOPOD__V1__LIST_JOBS_REQUEST__INIT;
    const Topod__V1__ListJobsResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    if (!reply->n_jobs) {
        cli_line(stderr, CLI_PLAIN, "There are no jobs. \"topoctl apply\" makes one.");
        return true;
    }
    cli_table table = cli_table_start("JOB\t>REVISION\t>RANKS\tAXES\tUPDATED\tBY");
    for (size_t i = 0; i < reply->n_jobs; i++) {
        cli_cell(&table, "%s", reply->jobs[i]->spec ? reply->jobs[i]->spec->name : "");
        add_revision(cli, &table, reply->jobs[i]);
    }
    cli_table_print(&table);
    return true;
}

static bool run_history(cli_context *cli) {
    Topod__V1__ListRevisionsRequest request = TOPOD__V1__LIST_REVISIONS_REQUEST__INIT;
    request.job = cli->args[0];
    const Topod__V1__ListRevisionsResponse *reply = cli_call(cli, &request.base);
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    cli_table table = cli_table_start(">REVISION\t>RANKS\tAXES\tUPDATED\tBY\tCOMMENT");
    for (size_t i = 0; i < reply->n_revisions; i++) {
        add_revision(cli, &table, reply->revisions[i]);
        cli_cell(&table, "%s", reply->revisions[i]->comment);
    }
    cli_table_print(&table);
    return true;
}

const cli_command cli_get_command = {
    .name = "get",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Show a job, or its spec",
    .examples = "topoctl get chat\n"
                "# Edit a job as a file\n"
                "topoctl get chat --spec -o yaml > chat.yaml\n",
    .options = {get_options, cli_revision_options},
    .run = run_get,
};

const cli_command cli_list_command = {
    .name = "list",
    .usage = "",
    .summary = "List the jobs",
    .examples = "topoctl list\n",
    .run = run_list,
};

const cli_command cli_history_command = {
    .name = "history",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "List a job's revisions: who, when and why",
    .examples = "topoctl history chat\n",
    .run = run_history,
};
