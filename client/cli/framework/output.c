#include "client/cli/framework/output.h"

static bool start(const cli_context *cli, topo_writer *writer, cli_syntax json, cli_syntax yaml) {
    if (cli->format != CLI_FORMAT_JSON && cli->format != CLI_FORMAT_YAML)
        return false;
    cli_writer_start(writer, stdout, cli->format == CLI_FORMAT_JSON ? json : yaml);
    return true;
}

bool cli_emit_start(const cli_context *cli, topo_writer *writer) {
    return start(cli, writer, CLI_JSON, CLI_YAML);
}

bool cli_emit(const cli_context *cli, const ProtobufCMessage *message) {
    topo_writer writer;
    if (!cli_emit_start(cli, &writer))
        return false;
    rpc_write_fields(&writer, message);
    cli_writer_finish(&writer);
    return true;
}

bool cli_emit_event(const cli_context *cli, const ProtobufCMessage *message) {
    topo_writer writer;
    if (!start(cli, &writer, CLI_JSON_LINE, CLI_YAML_EVENT))
        return false;
    rpc_write_fields(&writer, message);
    cli_writer_finish(&writer);
    fflush(stdout);
    return true;
}
