#include "client/cli/spec/import.h"

#include <string.h>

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
    if ((cli_given(cli, "rules") || cli_given(cli, "dtype")) && !cli_given(cli, "model"))
        return cli_fail_usage(cli, "--rules and --dtype say how to read a model; give --model too");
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

static bool import_model(cli_context *cli, const char *path, Topod__V1__JobSpec *spec,
                         cli_warnings *warnings) {
    cli_model_choices choices = {.dtype = cli_text(cli, "dtype")};
    char **paths = cli_list(cli, "rules", &choices.rule_count);
    cli_rule_source *rules = CLI_NEW(cli, cli_rule_source, choices.rule_count);
    for (size_t i = 0; i < choices.rule_count; i++) {
        topo_buf text = {0};
        if (!topo_read_text(paths[i], CLI_MAX_RULE_FILE, &text, &cli->error))
            return false;
        rules[i] = (cli_rule_source){paths[i], cli_keep(cli, &text)};
    }
    choices.rules = rules;
    return cli_import_model(&(cli_reader){&cli->arena, &cli->error}, path, &choices, spec,
                            warnings);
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
           (!model || import_model(cli, model, spec, warnings)) &&
           (!onnx || import_onnx(cli, onnx, spec, warnings));
}

cli_model_setting cli_model_setting_of(const Topod__V1__JobSpec *spec) {
    topo_layout layout;
    topo_report unused = {0};
    topo_layout_init(&layout, spec, &unused);
    topo_report_fini(&unused);
    return (cli_model_setting){layout.style, topo_layout_is_sequence_parallel(&layout)};
}

static bool has_shared_experts(const Topod__V1__Model *model) {
    for (size_t i = 0; i < model->n_tensors; i++)
        if (strstr(model->tensors[i]->name, ".mlp.shared_experts."))
            return true;
    return false;
}

/* The split of an imported model's embedding, whose padding shows which layout it was made for. */
static const Topod__V1__Split *vocabulary_split(const Topod__V1__Model *model) {
    const Topod__V1__TensorSpec *first = model->n_tensors ? model->tensors[0] : NULL;
    const Topod__V1__Split *split = first && first->n_splits ? first->splits[0] : NULL;
    return split && (split->pad_to || split->pad_parts_to) ? split : NULL;
}

/* Models that version 0.1.0 imported have no `architecture`, and cut shared experts always. */
bool cli_model_suits_layout(cli_context *cli, const Topod__V1__JobSpec *spec,
                            cli_model_setting before) {
    const Topod__V1__Model *model = spec->model;
    const Topod__V1__Split *split = vocabulary_split(model);
    bool by_rules = *model->architecture;
    if (!by_rules && (!split || strcmp(model->tensors[0]->name, "model.embed_tokens.weight") != 0))
        return true;
    cli_model_setting now = cli_model_setting_of(spec);
    bool megatron = now.style == TOPO_LAYOUT_MEGATRON;
    if (megatron != (before.style == TOPO_LAYOUT_MEGATRON) &&
        (!split || (megatron ? split->pad_to : split->pad_parts_to)))
        return cli_fail(
            cli, "the job's model was cut for the old layout, and Megatron pads the "
                 "vocabulary and fills its stages differently from vLLM; give --model again");
    if (by_rules && now.style == TOPO_LAYOUT_VLLM && before.style != now.style &&
        model->expert_placement == TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN)
        return cli_fail(cli, "the job's experts are dealt round_robin, which vLLM does only for "
                             "some models; give --model again");
    if (!by_rules && now.sequence_parallel && !before.sequence_parallel && split->pad_to &&
        has_shared_experts(model))
        return cli_fail(cli,
                        "the job's model cuts its shared experts, which vLLM keeps whole under "
                        "expert parallelism with tp and dp above 1; give --model again");
    return true;
}
