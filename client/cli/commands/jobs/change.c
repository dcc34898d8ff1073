/* apply, update, rollback and delete. None of them ever prompts. */
#include <inttypes.h>
#include <string.h>

#include "client/cli/commands/jobs/commands.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/spec/spec.h"
#include "topod/v1/admin_service.pb-c.h"

/* Each lost race is another's success, so this many racing updates all get through. */
#define UPDATE_ATTEMPTS 32

static const cli_option guard_options[] = {
    {"if-revision", CLI_REVISION, "N", "Refuse unless N is the job's newest revision"},
    {"force", CLI_FLAG, NULL, "Go ahead although hosts are present, and disturb them"},
    {0},
};

static const cli_option revision_options[] = {
    {"dry-run", CLI_FLAG, NULL, "Check, and show what would move, but change nothing"},
    {"comment", CLI_TEXT, "TEXT", "Why, for the history", 'm', "message"},
    {0},
};

static const cli_option apply_options[] = {
    {"create-only", CLI_FLAG, NULL, "Refuse if the job exists"},
    {0},
};

static char *comment(const cli_context *cli) {
    return cli_given(cli, "comment") ? cli_text(cli, "comment") : "";
}

/* The daemon knows the field `force`; the user needs the flag. */
static void *call_guarded(cli_context *cli, ProtobufCMessage *request) {
    void *reply = cli_call(cli, request);
    if (!reply && cli->error.code == TOPO_FAILED_PRECONDITION && !cli_given(cli, "force") &&
        strstr(cli->error.message, "force") && !strstr(cli->error.message, "--force"))
        topo_error_set(&cli->error, cli->error.code, "%s\nadd --force to go ahead",
                       cli_sprintf(cli, "%s", cli->error.message));
    return reply;
}

static void print_movement(cli_context *cli, const Topod__V1__Job *job,
                           const Topod__V1__Movement *movement) {
    cli_table facts = cli_facts_start();
    cli_fact(&facts, "  ranks that change device", "%s of %s",
             cli_show_number(cli, movement->moved_ranks), cli_show_number(cli, job->rank_count));
    if (*movement->not_counted) {
        cli_fact(&facts, "  bytes", "not counted: %s", movement->not_counted);
    } else if (job->spec->model) {
        cli_fact(&facts, "  bytes that move", "%s", cli_show_bytes(cli, movement->moved_bytes));
        cli_fact(&facts, "  bytes that stay", "%s", cli_show_bytes(cli, movement->kept_bytes));
        cli_fact(&facts, "  from the checkpoint", "%s",
                 cli_show_bytes(cli, movement->checkpoint_bytes));
    }
    cli_table_print(&facts);
}

static bool print_outcome(cli_context *cli, const Topod__V1__ApplyJobResponse *reply) {
    const Topod__V1__Job *job = reply->job;
    if (!job || !job->spec)
        return cli_fail_reply(cli, "job");
    bool dry_run = cli_given(cli, "dry-run");
    for (size_t i = 0; i < reply->n_warnings; i++)
        cli_warn("%s", reply->warnings[i]);
    if (*reply->disturbs)
        cli_warn("%s%s", reply->disturbs,
                 dry_run && !cli_given(cli, "force") ? " (the change will need --force)" : "");
    if (cli_emit(cli, &reply->base))
        return true;

    cli_put(stdout, CLI_BOLD, "%s", job->spec->name);
    cli_line(stdout, CLI_PLAIN, " %s revision %" PRIu64 ": %s%s%s%s",
             !reply->changed ? "is unchanged at"
             : dry_run       ? "would be at"
                             : "is now at",
             job->revision, cli_show_count(cli, job->rank_count, "rank"),
             job->rank_count > 1 ? ", " : "", job->rank_count > 1 ? cli_show_axes(cli, job) : "",
             dry_run ? " (dry run)" : "");
    if (reply->movement)
        print_movement(cli, job, reply->movement);
    return true;
}

static bool send_spec(cli_context *cli, Topod__V1__JobSpec *spec, uint64_t expected_revision,
                      cli_warnings *warnings) {
    Topod__V1__ApplyJobRequest request = TOPOD__V1__APPLY_JOB_REQUEST__INIT;
    request.spec = spec;
    request.expected_revision = expected_revision;
    request.create_only = cli_given(cli, "create-only");
    request.dry_run = cli_given(cli, "dry-run");
    request.comment = comment(cli);
    request.force = cli_given(cli, "force");
    Topod__V1__ApplyJobResponse *reply = call_guarded(cli, &request.base);
    if (!reply)
        return false;
    for (size_t i = 0; i < reply->n_warnings; i++)
        cli_warnings_add(cli, warnings, "%s", reply->warnings[i]);
    reply->warnings = warnings->texts;
    reply->n_warnings = warnings->count;
    return print_outcome(cli, reply);
}

static bool run_apply(cli_context *cli) {
    if (!cli_given(cli, "file") && !(cli->arg_count && cli_spec_given(cli)))
        return cli_fail_usage(cli, "give -f FILE, or a job's name and flags such as --tp 4");
    if (cli_given(cli, "create-only") && cli_given(cli, "if-revision"))
        return cli_fail_usage(cli,
                              "--create-only is for a new job, --if-revision for one that exists");
    cli_warnings warnings = {0};
    Topod__V1__JobSpec *spec = cli_spec_build(cli, &warnings);
    return spec && send_spec(cli, spec, cli_number(cli, "if-revision", 0), &warnings);
}

static bool run_update(cli_context *cli) {
    if (!cli_spec_given(cli))
        return cli_fail_usage(cli, "say what to change, with flags such as --dp 4");
    for (int attempt = 1;; attempt++) {
        Topod__V1__Job *job = cli_get_job(cli, cli->args[0], 0);
        if (!job)
            return false;
        uint64_t expected = cli_number(cli, "if-revision", job->revision);
        if (expected != job->revision)
            return cli_fail(cli, "%s is at revision %" PRIu64 ", not %" PRIu64, cli->args[0],
                            job->revision, expected);
        cli_warnings warnings = {0};
        if (!cli_spec_update(cli, job, &warnings))
            return false;
        if (send_spec(cli, job->spec, expected, &warnings))
            return true;
        if (cli->error.code != TOPO_ABORTED || attempt == UPDATE_ATTEMPTS)
            return false;
    }
}

static bool run_rollback(cli_context *cli) {
    Topod__V1__RollbackJobRequest request = TOPOD__V1__ROLLBACK_JOB_REQUEST__INIT;
    if (!cli_revision_argument(cli, 1, &request.revision))
        return false;
    request.job = cli->args[0];
    request.expected_revision = cli_number(cli, "if-revision", 0);
    request.dry_run = cli_given(cli, "dry-run");
    request.comment = comment(cli);
    request.force = cli_given(cli, "force");
    const Topod__V1__RollbackJobResponse *reply = call_guarded(cli, &request.base);
    if (!reply)
        return false;

    /* The two replies have the same fields, so they are printed alike. */
    Topod__V1__ApplyJobResponse outcome = TOPOD__V1__APPLY_JOB_RESPONSE__INIT;
    outcome.job = reply->job;
    outcome.changed = reply->changed;
    outcome.warnings = reply->warnings;
    outcome.n_warnings = reply->n_warnings;
    outcome.movement = reply->movement;
    outcome.disturbs = reply->disturbs;
    return print_outcome(cli, &outcome);
}

static bool run_delete(cli_context *cli) {
    Topod__V1__DeleteJobRequest request = TOPOD__V1__DELETE_JOB_REQUEST__INIT;
    request.job = cli->args[0];
    request.expected_revision = cli_number(cli, "if-revision", 0);
    request.force = cli_given(cli, "force");
    const ProtobufCMessage *reply = call_guarded(cli, &request.base);
    if (reply && !cli_emit(cli, reply))
        cli_line(stdout, CLI_PLAIN, "%s is deleted", request.job);
    return reply != NULL;
}

const cli_command cli_apply_command = {
    .name = "apply",
    .usage = "JOB SPEC...\n-f FILE [SPEC...]",
    .max_args = 1,
    .summary = "Create or replace a job",
    .description = "The job becomes what the file and the SPEC flags say, whole or not at all; "
                   "flags win over the file. A spec that equals the newest makes no new revision. "
                   "To change a part and keep the rest, use update.",
    .examples = "topoctl apply chat --tp 4 --pp 2 --hosts gpu01 --devices-per-host 8\n"
                "topoctl apply pretrain --layout megatron --tp 8 --dp 16 --ep 8 --model ./mixtral\n"
                "topoctl apply tune --mesh dp=2,tp=4\n"
                "# See what a change would move\n"
                "topoctl apply -f job.yaml --dry-run\n",
    .options = {cli_spec_file_options, cli_spec_options, apply_options, revision_options,
                guard_options},
    .run = run_apply,
};

const cli_command cli_update_command = {
    .name = "update",
    .usage = "JOB SPEC...",
    .min_args = 1,
    .max_args = 1,
    .summary = "Change only what is named",
    .description = "Reads the job, lays the SPEC flags over it and writes it back by "
                   "compare-and-swap. If another change comes in between, it starts again, unless "
                   "--if-revision is given. Layouts pad the vocabulary differently, so a change of "
                   "layout may ask for --model again.",
    .examples = "topoctl update chat --dp 4 --hosts 'gpu[01-04]' -m 'more replicas'\n"
                "topoctl update chat --tp 8 --dry-run\n",
    .options = {cli_spec_options, revision_options, guard_options},
    .run = run_update,
};

const cli_command cli_rollback_command = {
    .name = "rollback",
    .usage = "JOB R",
    .min_args = 2,
    .max_args = 2,
    .summary = "Apply the spec of revision R again",
    .description =
        "This makes a new revision, so the history is kept. Replaced hosts stay replaced.",
    .examples = "topoctl rollback chat 3 -m 'tp 8 was slower'\n",
    .options = {revision_options, guard_options},
    .run = run_rollback,
};

const cli_command cli_delete_command = {
    .name = "delete",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "Delete a job and its revisions",
    .examples = "topoctl delete chat\n",
    .options = {guard_options},
    .run = run_delete,
};
