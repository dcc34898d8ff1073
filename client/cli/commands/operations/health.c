/* health. */
#include "client/cli/commands/operations/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/print.h"
#include "client/cli/framework/remote.h"
#include "grpc/health/v1/health.pb-c.h"

static const cli_option health_options[] = {
    {"service", CLI_TEXT, "NAME", "Ask about one service, such as topod.v1.AdminService"},
    {0},
};

static bool run_health(cli_context *cli) {
    /* A probe wants an answer now. Only a --timeout of its own waits for a daemon to come up. */
    client_options options = cli_client_options(cli);
    options.fail_fast = !cli_typed(cli, "timeout");
    if (!(cli->client = client_new(&options, &cli->error)))
        return false;

    Grpc__Health__V1__HealthCheckRequest request = GRPC__HEALTH__V1__HEALTH_CHECK_REQUEST__INIT;
    if (cli_given(cli, "service"))
        request.service = cli_text(cli, "service");
    const Grpc__Health__V1__HealthCheckResponse *reply = cli_call(cli, &request.base);
    if (!reply)
        return false;
    bool serving =
        reply->status == GRPC__HEALTH__V1__HEALTH_CHECK_RESPONSE__SERVING_STATUS__SERVING;
    const ProtobufCEnumValue *status = protobuf_c_enum_descriptor_get_value(
        &grpc__health__v1__health_check_response__serving_status__descriptor, (int)reply->status);
    if (!cli_emit(cli, &reply->base))
        cli_line(stdout, serving ? CLI_GREEN : CLI_RED, "%s", status ? status->name : "UNKNOWN");
    if (!serving)
        cli->exit_code = CLI_EXIT_FAILURE;
    return true;
}

const cli_command cli_health_command = {
    .name = "health",
    .usage = "",
    .summary = "Exit 0 only while the daemon is serving",
    .description =
        "It needs no token. It fails at once if nothing listens, unless --timeout is given.",
    .examples = "topoctl health --server topod.internal:7433\n"
                "# Wait for a daemon that is starting\n"
                "topoctl health --timeout 10s\n",
    .options = {health_options},
    .run = run_health,
};
