#include "client/cli/spec/spec.h"

#include <string.h>

#include "client/cli/codec/decode.h"
#include "client/cli/formats/hostfiles/hostfile.h"
#include "client/cli/spec/layout_flags.h"
#include "client/cli/spec/placement_flags.h"
#include "client/cli/spec/stage_flags.h"

const cli_option cli_spec_options[] = {
    {"tp", CLI_COUNT, "N", "Tensor-parallel size",
     .aliases = "tensor-parallel-size tensor-model-parallel-size"},
    {"pp", CLI_COUNT, "N", "Pipeline-parallel size",
     .aliases = "pipeline-parallel-size pipeline-model-parallel-size"},
    {"dp", CLI_COUNT, "N", "Data-parallel size", .aliases = "data-parallel-size"},
    {"cp", CLI_COUNT, "N", "Context-parallel size; in vLLM, that of the prefill",
     .aliases = "context-parallel-size prefill-context-parallel-size pcp"},
    {"dcp", CLI_COUNT, "N", "vLLM: decode-context-parallel size",
     .aliases = "decode-context-parallel-size"},
    {"layout", CLI_CHOICE, "vllm|megatron", "Whose order the ranks follow (default vllm)"},
    {"enable-expert-parallel", CLI_FLAG, NULL, "vLLM: spread the experts over dp, cp and tp"},
    {"no-enable-expert-parallel", CLI_FLAG, NULL, "vLLM: cut each expert instead (the default)"},
    {"ep", CLI_COUNT, "N", "Megatron: expert-parallel size",
     .aliases = "expert-model-parallel-size expert-parallel-size"},
    {"etp", CLI_NUMBER, "N", "Megatron: tensor-parallel size inside an expert (default 0, as tp)",
     .aliases = "expert-tensor-parallel-size"},
    {"order", CLI_TEXT, "S", "Megatron: the axes, fastest first (default tp-cp-ep-dp-pp)"},
    {"mesh", CLI_TEXT, "A=N,...", "A mesh of named axes as the layout, slowest first: dp=2,tp=4"},
    {"layers-per-stage", CLI_TEXT, "N,...", "How many layers each pipeline stage has"},
    {"virtual-stages", CLI_COUNT, "N", "Interleave: each stage takes its layers in N turns",
     .aliases = "num-virtual-stages-per-pipeline-rank virtual-pipeline-model-parallel-size vpp"},
    {"decoder-first-pipeline-num-layers", CLI_COUNT, "N", "The layers of the first stage"},
    {"decoder-last-pipeline-num-layers", CLI_COUNT, "N", "The layers of the last stage"},
    {"pipeline-model-parallel-layout", CLI_TEXT, "S", "Megatron: what each chunk has: 'Et*3|t*4L'",
     .aliases = "pipeline-layout"},
    {"hosts", CLI_TEXT, "LIST", "The hosts in rank order, as a Slurm host list: 'gpu[01-08]'"},
    {"devices-per-host", CLI_COUNT, "N", "How many devices each host has"},
    {"hostfile", CLI_PATH, "FILE", "The hosts, from an MPI, DeepSpeed or PBS host file"},
    {"topology-conf", CLI_PATH, "FILE", "Slurm's topology.conf or .yaml, to order the hosts by"},
    {"keep-together", CLI_TEXT, "AXES", "Each group of these axes must lie in one location: tp,ep"},
    {"min-dp", CLI_NUMBER, "N",
     "Without spares, go on with as few as N replicas (default 0, never)"},
    {"independent-replicas", CLI_FLAG, NULL, "Each dp replica starts and restarts alone"},
    {"no-independent-replicas", CLI_FLAG, NULL, "All ranks start together (the default)"},
    {"model", CLI_PATH, "PATH", "A Hugging Face model's folder, or its config.json"},
    {"rules", CLI_PATH, "FILE", "With --model: rules for an architecture that topoctl lacks"},
    {"dtype", CLI_CHOICE, "auto|bfloat16|float16|half|float32|float",
     "With --model: the type that weights are served in (default auto, as in vLLM)"},
    {"onnx", CLI_PATH, "FILE", "An ONNX model, for its devices and sharding"},
    {"configuration", CLI_TEXT, "NAME", "Which device configuration of the ONNX model"},
    {0},
};

const cli_option cli_spec_file_options[] = {
    {"file", CLI_PATH, "FILE", "A JobSpec in YAML or JSON; - is standard input", 'f', "filename"},
    {0},
};

bool cli_spec_given(const cli_context *cli) {
    const cli_option *option = cli_spec_options;
    while (option->name && !cli_given(cli, option->name))
        option++;
    return option->name != NULL;
}

/* What all the spec's hosts have, or 0. */
static uint32_t common_devices_per_host(const Topod__V1__JobSpec *spec) {
    for (size_t i = 1; i < spec->n_hosts; i++) {
        if (spec->hosts[i]->devices_per_host != spec->hosts[0]->devices_per_host)
            return 0;
    }
    return spec->n_hosts ? spec->hosts[0]->devices_per_host : 0;
}

/* The hosts now say what the devices are, so of the configuration only its name stays. */
static void forget_devices(Topod__V1__JobSpec *spec) {
    if (spec->devices) {
        spec->devices->num_devices = 0;
        spec->devices->n_device = 0;
    }
}

static bool set_hosts(cli_context *cli, Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    Topod__V1__HostGroup *group = cli_new_message(cli, &topod__v1__host_group__descriptor);
    uint32_t before = common_devices_per_host(spec);
    group->names = cli_text(cli, "hosts");
    group->devices_per_host = (uint32_t)cli_number(cli, "devices-per-host", before);
    bool counted = cli_hostlist_has_counts(group->names);
    if (!counted && !group->devices_per_host)
        return cli_fail_usage(cli, "--hosts needs --devices-per-host N");
    if (!counted && spec->n_hosts == 1 && group->devices_per_host == before &&
        strcmp(spec->hosts[0]->names, group->names) == 0)
        return true;
    if (spec->n_hosts && spec->hosts[0]->n_location && !cli_given(cli, "topology-conf"))
        cli_warnings_add(cli, warnings,
                         "the old hosts had locations and these have none; see --topology-conf");
    if (counted)
        return cli_counted_hostlist_parse(group->names, group->devices_per_host, spec, &cli->arena,
                                          &cli->error);
    spec->hosts = CLI_NEW(cli, Topod__V1__HostGroup *, 1);
    spec->hosts[0] = group;
    spec->n_hosts = 1;
    forget_devices(spec);
    return true;
}

static bool apply_host_flags(cli_context *cli, Topod__V1__JobSpec *spec, cli_warnings *warnings) {
    uint32_t devices = (uint32_t)cli_number(cli, "devices-per-host", 0);
    if (cli_given(cli, "hostfile"))
        return true;
    if (cli_given(cli, "hosts"))
        return set_hosts(cli, spec, warnings);
    if (!devices || devices == common_devices_per_host(spec))
        return true;
    if (!spec->n_hosts)
        return cli_given(cli, "topology-conf") || cli_given(cli, "devices") ||
               cli_fail_usage(cli,
                              "--devices-per-host needs --hosts, --hostfile or --topology-conf");
    for (size_t i = 0; i < spec->n_hosts; i++)
        spec->hosts[i]->devices_per_host = devices;
    forget_devices(spec);
    return true;
}

static bool apply_flags(cli_context *cli, Topod__V1__JobSpec *spec, bool sparing,
                        cli_warnings *warnings) {
    cli_model_setting before = cli_model_setting_of(spec);
    if (!cli_apply_layout_flags(cli, spec, sparing, warnings) ||
        !cli_apply_stage_flags(cli, spec) || !apply_host_flags(cli, spec, warnings) ||
        !cli_apply_placement_flags(cli, spec))
        return false;
    bool keeps_model = spec->model && !cli_given(cli, "model") && !cli_given(cli, "onnx");
    if (keeps_model && !cli_model_suits_layout(cli, spec, before))
        return false;
    if (!cli_import(cli, spec, warnings) || !cli_finish_stages(cli, spec))
        return false;
    cli_review_shares(cli, spec, warnings);
    return true;
}

Topod__V1__JobSpec *cli_spec_build(cli_context *cli, cli_warnings *warnings) {
    const ProtobufCMessageDescriptor *type = &topod__v1__job_spec__descriptor;
    const char *path = cli_text(cli, "file");
    Topod__V1__JobSpec *spec =
        path ? cli_decode_file(type, path, &cli->arena, &cli->error) : cli_new_message(cli, type);
    if (!spec)
        return NULL;
    char *name = cli->args[0];
    if (name && *spec->name && strcmp(name, spec->name) != 0) {
        (void)cli_fail_usage(cli, "%s names the job %s, not %s", path, spec->name, name);
        return NULL;
    }
    if (name)
        spec->name = name;
    return apply_flags(cli, spec, false, warnings) ? spec : NULL;
}

bool cli_spec_update(cli_context *cli, Topod__V1__Job *job, cli_warnings *warnings) {
    return apply_flags(cli, job->spec, true, warnings);
}
