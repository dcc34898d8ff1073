#include "client/cli/spec/stage_flags.h"

#include <string.h>

#include "base/text.h"
#include "client/cli/spec/layout_flags.h"
#include "topology/layout.h"
#include "topology/pipeline_layout.h"

#define LAYOUT "pipeline-model-parallel-layout"
#define FIRST "decoder-first-pipeline-num-layers"
#define LAST "decoder-last-pipeline-num-layers"

static bool gives_ends(const cli_context *cli) {
    return cli_given(cli, FIRST) || cli_given(cli, LAST);
}

static bool parse_counts(cli_context *cli, Topod__V1__Model *model) {
    char **items =
        cli_split(cli, cli_text(cli, "layers-per-stage"), ',', &model->n_layers_per_stage);
    model->layers_per_stage = CLI_NEW(cli, uint32_t, model->n_layers_per_stage);
    for (size_t i = 0; i < model->n_layers_per_stage; i++) {
        uint64_t count;
        if (!topo_parse_u64(items[i], strlen(items[i]), &count) || count > TOPO_MAX_LAYERS)
            return cli_fail_usage(
                cli, "--layers-per-stage takes counts such as 8,12,12, not \"%s\"", items[i]);
        model->layers_per_stage[i] = (uint32_t)count;
    }
    return true;
}

bool cli_apply_stage_flags(cli_context *cli, Topod__V1__JobSpec *spec) {
    bool whole = cli_given(cli, LAYOUT), listed = cli_given(cli, "layers-per-stage");
    bool interleaved = cli_given(cli, "virtual-stages");
    int ways = whole + listed + gives_ends(cli);
    if (!ways && !interleaved)
        return true;
    if (ways > 1)
        return cli_fail_usage(cli, "give only one of --layers-per-stage, --" LAYOUT
                                   " and the layers of the first and last stages");
    if (whole && *cli_text(cli, LAYOUT) && cli_layout_of(spec) == TOPOD__V1__JOB_SPEC__LAYOUT_VLLM)
        return cli_fail_usage(cli, "the layout is vllm, and --" LAYOUT " needs --layout megatron");
    if (!spec->model)
        spec->model = cli_new_message(cli, &topod__v1__model__descriptor);
    Topod__V1__Model *model = spec->model;
    if (ways) {
        model->pipeline_layout = whole ? cli_text(cli, LAYOUT) : "";
        model->n_layers_per_stage = 0;
    }
    model->virtual_stages = (uint32_t)cli_number(
        cli, "virtual-stages", *model->pipeline_layout ? 0 : model->virtual_stages);
    return !listed || parse_counts(cli, model);
}

/* A fault in the layout is left for the check of the whole spec to name. */
static uint32_t layers_dealt(cli_context *cli, const Topod__V1__Model *model) {
    topo_pipeline_layout layout;
    topo_report unused = {0};
    if (topo_pipeline_layout_parse(model->pipeline_layout, &layout, &cli->arena, &unused))
        return layout.starts[layout.chunks];
    uint32_t sum = 0;
    for (size_t i = 0; i < model->n_layers_per_stage; i++)
        sum += model->layers_per_stage[i];
    return sum;
}

/* As in Megatron: the other stages share what the ends leave. */
static bool deal_ends(cli_context *cli, Topod__V1__Model *model, uint32_t stages) {
    uint64_t first = cli_number(cli, FIRST, 0), last = cli_number(cli, LAST, 0);
    uint32_t ends = first && last ? 2 : 1;
    if (stages < 2)
        return cli_fail_usage(cli, "--%s needs --pp 2 or more", first ? FIRST : LAST);
    if (first + last > model->layers)
        return cli_fail(cli, "the first and last stages are given %u layers, but the model has %u",
                        (uint32_t)(first + last), model->layers);
    uint32_t left = model->layers - (uint32_t)(first + last), others = stages - ends;
    if (others ? left % others : left)
        return cli_fail(cli,
                        "the ends leave %u of %u layers, which the other %u stages cannot share "
                        "equally; --layers-per-stage gives each its own count",
                        left, model->layers, others);
    model->n_layers_per_stage = stages;
    model->layers_per_stage = CLI_NEW(cli, uint32_t, stages);
    for (uint32_t stage = 0; stage < stages; stage++) {
        uint64_t given = stage == 0 ? first : stage == stages - 1 ? last : 0;
        model->layers_per_stage[stage] = given || !others ? (uint32_t)given : left / others;
    }
    return true;
}

bool cli_finish_stages(cli_context *cli, Topod__V1__JobSpec *spec) {
    Topod__V1__Model *model = spec->model;
    if (!gives_ends(cli)) {
        if ((cli_given(cli, LAYOUT) || cli_given(cli, "layers-per-stage")) && model &&
            !model->layers)
            model->layers = layers_dealt(cli, model);
        return true;
    }
    if (!model || !model->layers)
        return cli_fail_usage(cli, "the layers of the first and last stages need a model's count "
                                   "of layers; give --model, or use --layers-per-stage");
    topo_layout layout;
    topo_report unused = {0};
    topo_layout_init(&layout, spec, &unused);
    return !layout.rank_count || deal_ends(cli, model, layout.kinds[TOPO_KIND_PIPELINE].size);
}
