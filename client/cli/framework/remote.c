#include "client/cli/framework/remote.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "client/cli/framework/print.h"
#include "topod/v1/admin_service.pb-c.h"

const cli_option cli_who_options[] = {
    {"rank", CLI_NUMBER, "N", "WHO: the worker of this rank"},
    {"device", CLI_TEXT, "NAME", "WHO: the worker on this device, such as gpu07/3"},
    {0},
};

const cli_option cli_revision_options[] = {
    {"revision", CLI_REVISION, "N", "Ask about this revision instead of the newest"},
    {0},
};

bool cli_who(cli_context *cli, bool required, Topod__V1__Worker **out) {
    bool by_rank = cli_given(cli, "rank"), by_device = cli_given(cli, "device");
    *out = NULL;
    if (by_rank && by_device)
        return cli_fail_usage(cli, "give --rank or --device, not both");
    if (!by_rank && !by_device)
        return !required || cli_fail_usage(cli, "say which worker, with --rank N or --device NAME");

    Topod__V1__Worker *worker = *out = cli_new_message(cli, &topod__v1__worker__descriptor);
    worker->id_case = by_rank ? TOPOD__V1__WORKER__ID_RANK : TOPOD__V1__WORKER__ID_DEVICE;
    if (by_rank)
        worker->rank = (uint32_t)cli_number(cli, "rank", 0);
    else
        worker->device = cli_text(cli, "device");
    return true;
}

bool cli_revision_argument(cli_context *cli, size_t index, uint64_t *out) {
    const char *text = cli->args[index];
    *out = 0;
    return !text || (topo_parse_u64(text, strlen(text), out) && *out) ||
           cli_fail_usage(cli, "a revision is a number from 1, not \"%s\"", text);
}

client_options cli_client_options(const cli_context *cli) {
    return (client_options){
        .server = cli_text(cli, "server"),
        .ca_file = cli_text(cli, "ca"),
        .cert_file = cli_text(cli, "cert"),
        .key_file = cli_text(cli, "key"),
        .server_name = cli_text(cli, "server-name"),
        /* Of the two variables, TOPOD_TOKEN comes first. */
        .token_file = cli_typed(cli, "token-file") ? cli_text(cli, "token-file") : NULL,
        .timeout_ms = cli_number(cli, "timeout", 0),
    };
}

client_handle *cli_client(cli_context *cli) {
    if (!cli->client) {
        client_options options = cli_client_options(cli);
        cli->client = client_new(&options, &cli->error);
    }
    return cli->client;
}

static void say_waiting(int signal_number) {
    static const char line[] = "topoctl: waiting for the daemon (see --server and --timeout)\n";
    ssize_t written = write(STDERR_FILENO, line, sizeof line - 1);
    (void)written;
    (void)signal_number;
}

void *cli_call(cli_context *cli, ProtobufCMessage *request) {
    if (!cli_client(cli))
        return NULL;
    /* A call waits for a daemon that is not up yet. To a person, that must not look like a hang. */
    if (cli_is_terminal(stderr)) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = say_waiting, .sa_flags = SA_RESTART},
                  NULL);
        alarm(2);
    }
    void *reply = client_call(cli->client, request, &cli->arena, &cli->error);
    alarm(0);
    return reply;
}

Topod__V1__Job *cli_get_job(cli_context *cli, char *name, uint64_t revision) {
    Topod__V1__GetJobRequest request = TOPOD__V1__GET_JOB_REQUEST__INIT;
    request.job = name;
    request.revision = revision;
    Topod__V1__GetJobResponse *reply = cli_call(cli, &request.base);
    bool ok = reply && ((reply->job && reply->job->spec) || cli_fail_reply(cli, "job"));
    return ok ? reply->job : NULL;
}

Topod__V1__GetDevicesResponse *cli_get_devices(cli_context *cli, char *name, uint64_t revision) {
    Topod__V1__GetDevicesRequest request = TOPOD__V1__GET_DEVICES_REQUEST__INIT;
    request.job = name;
    request.revision = revision;
    Topod__V1__GetDevicesResponse *reply = cli_call(cli, &request.base);
    return reply && (reply->devices || cli_fail_reply(cli, "devices")) ? reply : NULL;
}
