/* topoctl replace: give one host's ranks to another. */
#include <inttypes.h>

#include "client/cli/commands/hosts/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"
#include "topod/v1/membership_service.pb-c.h"

static bool run_replace(cli_context *cli) {
    Topod__V1__ReplaceHostRequest request = TOPOD__V1__REPLACE_HOST_REQUEST__INIT;
    request.job = cli->args[0];
    request.old_host = cli->args[1];
    if (cli->arg_count > 2)
        request.new_host = cli->args[2];
    request.expected_revision = cli_number(cli, "if-revision", 0);
    if (cli_given(cli, "comment"))
        request.comment = cli_text(cli, "comment");
    const Topod__V1__ReplaceHostResponse *reply = cli_call(cli, &request.base);
    for (size_t i = 0; reply && i < reply->n_warnings; i++)
        cli_warn("%s", reply->warnings[i]);
    if (reply && !cli_emit(cli, &reply->base))
        cli_line(stdout, CLI_PLAIN, "%s: %s replaces %s (ranks %s) in revision %" PRIu64,
                 request.job, reply->new_host, reply->old_host, reply->ranks, reply->revision);
    return reply != NULL;
}

static const cli_option options[] = {
    {"if-revision", CLI_REVISION, "N", "Only if this is the job's newest revision"},
    {"comment", CLI_TEXT, "TEXT", "Say why, for the job's history", 'm'},
    {0},
};

const cli_command cli_replace_command = {
    .name = "replace",
    .usage = "JOB OLD [NEW]",
    .min_args = 2,
    .max_args = 3,
    .summary = "Give a host's ranks to another host, or to a spare",
    .description = "Without NEW, the spare that is nearest to OLD takes them. No other rank moves. "
                   "A run in progress stops, and starts again if it has a restart left.\n"
                   "OLD is refused from then on, until it is the NEW of another replacement.",
    .examples = "# Take a faulty host out\n"
                "topoctl replace chat gpu07 -m 'ECC errors'\n"
                "# Bring it back once it is mended\n"
                "topoctl replace chat gpu12 gpu07\n",
    .options = {options},
    .run = run_replace,
};
