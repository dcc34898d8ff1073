#include "client/cli/commands/hosts/standalone.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/framework/remote.h"
#include "client/cli/launch/board.h"
#include "client/cli/launch/private_daemon.h"
#include "client/cli/spec/spec.h"
#include "topod/v1/admin_service.pb-c.h"

/* The way to another daemon is of no use to exec now, nor to its workers. */
static bool forget_other_daemon(cli_context *cli) {
    static const char *const names[] = {"server", "ca", "cert", "key", "server-name", "token-file"};
    size_t kept = 0;
    for (size_t i = 0; i < cli->setting_count; i++) {
        const cli_option *option = cli->settings[i].option;
        bool forgotten = false;
        for (size_t j = 0; j < TOPO_COUNT(names); j++)
            forgotten |= strcmp(option->name, names[j]) == 0;
        if (!forgotten)
            cli->settings[kept++] = cli->settings[i];
        else if (cli->settings[i].from_variable)
            unsetenv(option->variable);
        else
            return cli_fail_usage(cli, "--standalone starts a daemon of its own; leave out --%s",
                                  option->name);
    }
    cli->setting_count = kept;
    unsetenv("TOPOD_TOKEN");
    return true;
}

static Topod__V1__JobSpec *build_spec(cli_context *cli, const Topod__V1__JoinRequest *join,
                                      cli_warnings *warnings) {
    Topod__V1__JobSpec *spec = cli_spec_build(cli, warnings);
    if (!spec)
        return NULL;
    if (!*spec->name)
        spec->name = join->job;
    /* As in torchrun, a rank for each device. */
    if (!cli_spec_given(cli) && !cli_given(cli, "file")) {
        spec->parallelism = cli_new_message(cli, &topod__v1__parallelism_info__descriptor);
        spec->parallelism->data_parallel_size = join->host->devices;
    }
    if (spec->n_hosts || (spec->devices && spec->devices->n_device))
        cli_warnings_add(cli, warnings, "the job's hosts are left aside; all ranks run here");
    spec->n_hosts = 0;
    spec->devices = NULL;
    return spec;
}

static bool apply(cli_context *cli, Topod__V1__JobSpec *spec, Topod__V1__Host *host) {
    Topod__V1__ApplyJobRequest request = TOPOD__V1__APPLY_JOB_REQUEST__INIT;
    request.spec = spec;
    const Topod__V1__ApplyJobResponse *reply = cli_call(cli, &request.base);
    if (!reply || (!reply->job && !cli_fail_reply(cli, "job")))
        return false;
    for (size_t i = 0; i < reply->n_warnings; i++)
        cli_say("warning: %s", reply->warnings[i]);
    uint32_t ranks = reply->job->rank_count;
    if (!host->devices)
        host->devices = ranks;
    return host->devices >= ranks ||
           cli_fail(
               cli,
               "the job has %u ranks, but this host's devices are %u; make the job smaller, or "
               "give --devices %u",
               ranks, host->devices, ranks);
}

bool cli_set_up_standalone(cli_context *cli, Topod__V1__JoinRequest *join, cli_keeper *daemon) {
    cli_warnings warnings = {0};
    Topod__V1__JobSpec *spec = forget_other_daemon(cli) ? build_spec(cli, join, &warnings) : NULL;
    const char *address = spec ? cli_start_private_daemon(daemon, &cli->arena, &cli->error) : NULL;
    if (!address)
        return false;
    for (size_t i = 0; i < warnings.count; i++)
        cli_say("warning: %s", warnings.texts[i]);
    if (setenv("TOPOD_SERVER", address, true) != 0)
        cli_need(NULL);
    if (!apply(cli, spec, join->host)) {
        cli_keeper_fini(daemon);
        return false;
    }
    join->job = spec->name;
    /* A laptop's name may not resolve. */
    if (!*join->host->address)
        join->host->address = "127.0.0.1";
    cli_say("job %s is served at %s while this runs", join->job, address);
    return true;
}
