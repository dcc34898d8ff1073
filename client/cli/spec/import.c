#include "client/cli/spec/import.h"

#include "base/file.h"
#include "client/cli/formats/hostfiles/hostfile.h"
#include "client/cli/formats/hostfiles/locate.h"
#include "client/cli/formats/huggingface/model.h"
#include "client/cli/formats/onnx/job.h"

#define MAX_HOST_FILE ((size_t)64 << 20)

static bool check_usage(cli_context *cli) {
    if (cli_given(cli, "model") && cli_given(cli, "onnx"))
        return cli_fail_usage(cli, "give either --model or --onnx");
    if (cli_given(cli, "hosts") && cli_given(cli, "hostfile"))
        return cli_fail_usage(cli, "give either --hosts or --hostfile");
    if (cli_given(cli, "configuration") && !cli_given(cli, "onnx"))
        return cli_fail_usage(cli, "--configuration chooses among those of an --onnx model");
    return true;
}

static uint32_t devices_per_host(const cli_context *cli) {
    return (uint32_t)cli_number(cli, "devices-per-host", 0);
}

static bool import_hostfile(cli_context *cli, const char *path, Topod__V1__JobSpec *spec) {
    topo_buf text = {0};
    if (!topo_read_text(path, MAX_HOST_FILE, &text, &cli->error))
        return false;
    if (cli_hostfile_parse(cli_keep(cli, &text), devices_per_host(cli), spec, &cli->arena,
                           &cli->error))
        return true;
    topo_error_prefix(&cli->error, "%s", path);
    return false;
}

static bool import_switches(cli_context *cli, const char *path, Topod__V1__JobSpec *spec,
                            cli_warnings *warnings) {
    topo_buf text = {0};
    if (!topo_read_text(path, MAX_HOST_FILE, &text, &cli->error))
        return false;
    cli_reader reader = {&cli->arena, &cli->error};
    const cli_switch *leaves = cli_switches_parse(&reader, cli_keep(cli, &text));
    if (leaves && cli_locate_hosts(&reader, leaves, devices_per_host(cli), spec, warnings))
        return true;
    topo_error_prefix(&cli->error, "%s", path);
    return false;
}

static bool import_onnx(cli_context *cli, const char *path, Topod__V1__JobSpec *spec,
                        cli_warnings *warnings) {
    cli_reader reader = {&cli->arena, &cli->error};
    cli_onnx_choice choice = {cli_text(cli, "configuration"), cli_given(cli, "tp")};
    return cli_import_onnx(&reader, path, choice, spec, warnings);
}

bool cli_import(cli_context *cli, Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    const char *model = cli_text(cli, "model"), *onnx = cli_text(cli, "onnx");
    const char *hostfile = cli_text(cli, "hostfile"), *switches = cli_text(cli, "topology-conf");
    return check_usage(cli) && (!hostfile || import_hostfile(cli, hostfile, spec)) &&
           (!switches || import_switches(cli, switches, spec, warnings)) &&
           (!model || cli_import_model(cli, model, spec, warnings)) &&
           (!onnx || import_onnx(cli, onnx, spec, warnings));
}
