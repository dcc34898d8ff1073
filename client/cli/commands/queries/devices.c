/* devices. */
#include <inttypes.h>
#include <unistd.h>

#include "client/cli/commands/queries/commands.h"
#include "client/cli/framework/output.h"
#include "client/cli/framework/remote.h"
#include "client/cli/framework/table.h"

/* topod's message is ONNX's on the wire. */
static void write_onnx(cli_context *cli, const ProtobufCMessage *devices) {
    uint8_t *bytes = CLI_NEW(cli, uint8_t, protobuf_c_message_get_packed_size(devices));
    fwrite(bytes, 1, protobuf_c_message_pack(devices, bytes), stdout);
}

static bool print_devices(cli_context *cli, const Topod__V1__GetDevicesResponse *reply) {
    const Topod__V1__DeviceConfigurationProto *devices = reply->devices;
    const Topod__V1__Job *job = cli_get_job(cli, cli->args[0], reply->revision);
    if (!job)
        return false;
    if (devices->n_device) {
        cli_table table = cli_table_start(">RANK\tDEVICE");
        for (size_t i = 0; i < devices->n_device; i++) {
            if (i < job->rank_count)
                cli_cell(&table, "%zu", i);
            else
                cli_styled_cell(&table, CLI_DIM, "spare");
            cli_cell(&table, "%s", devices->device[i]);
        }
        cli_table_print(&table);
    }
    cli_line(stdout, devices->n_device ? CLI_DIM : CLI_PLAIN,
             "configuration %s has %s for %s in revision %" PRIu64, devices->name,
             cli_show_count(cli, (uint64_t)devices->num_devices,
                            devices->n_device ? "device" : "nameless device"),
             cli_show_count(cli, job->rank_count, "rank"), reply->revision);
    return true;
}

static bool run_devices(cli_context *cli) {
    if (cli->format == CLI_FORMAT_OWN && isatty(STDOUT_FILENO))
        return cli_fail_usage(cli, "-o onnx writes binary data; send it to a file or a pipe");
    const Topod__V1__GetDevicesResponse *reply =
        cli_get_devices(cli, cli->args[0], cli_number(cli, "revision", 0));
    if (!reply || cli_emit(cli, &reply->base))
        return reply != NULL;
    if (cli->format == CLI_FORMAT_TABLE)
        return print_devices(cli, reply);
    write_onnx(cli, &reply->devices->base);
    return true;
}

const cli_command cli_devices_command = {
    .name = "devices",
    .usage = "JOB",
    .min_args = 1,
    .max_args = 1,
    .summary = "List the device of each rank, and the spares",
    .examples = "topoctl devices chat\n"
                "# As ONNX's DeviceConfigurationProto\n"
                "topoctl devices chat -o onnx > devices.pb\n",
    .format = "onnx",
    .options = {cli_revision_options},
    .run = run_devices,
};
