/* Megatron-LM's size flags, as in megatron/training/arguments.py of August 2026. It takes dp from
 * WORLD_SIZE, so plain exec launches it. */
#include <string.h>

#include "client/cli/engines/arguments.h"
#include "client/cli/engines/numbering.h"
#include "client/cli/support/alloc.h"

enum {
    TP,
    PP,
    CP,
    EP,
    ETP,
    PP_BEFORE_DP,
    VIRTUAL_STAGES,
    CHUNK,
    FIRST,
    LAST,
    LAYOUT,
    LAYERS,
    EXPERTS,
    FLAGS
};

static const cli_flag flags[FLAGS] = {
    [TP] = {"--tensor-model-parallel-size"},
    [PP] = {"--pipeline-model-parallel-size"},
    [CP] = {"--context-parallel-size"},
    [EP] = {"--expert-model-parallel-size"},
    [ETP] = {"--expert-tensor-parallel-size"},
    [PP_BEFORE_DP] = {"--use-tp-pp-dp-mapping", .is_switch = true},
    [VIRTUAL_STAGES] = {"--num-virtual-stages-per-pipeline-rank"},
    [CHUNK] = {"--num-layers-per-virtual-pipeline-stage"},
    [FIRST] = {"--decoder-first-pipeline-num-layers"},
    [LAST] = {"--decoder-last-pipeline-num-layers"},
    [LAYOUT] = {"--pipeline-model-parallel-layout"},
    [LAYERS] = {"--num-layers"},
    [EXPERTS] = {"--num-experts"},
};
static const cli_flag_table table = {flags, FLAGS};

static uint32_t expert_tp(const cli_engine_job *job) {
    bool matters = cli_engine_has_experts(job) || job->layout.style == TOPO_LAYOUT_MEGATRON;
    return topo_layout_find(&job->layout, matters ? "etp" : "tp")->size;
}

static const char *difference_in(const cli_engine_job *job, const char *order, topo_arena *arena) {
    Topod__V1__ParallelismInfo sizes = cli_engine_sizes(job);
    Topod__V1__MegatronLayout layout = TOPOD__V1__MEGATRON_LAYOUT__INIT;
    layout.context_parallel_size = cli_engine_size(job, TOPO_KIND_CONTEXT);
    layout.expert_parallel_size = cli_engine_size(job, TOPO_KIND_EXPERT);
    layout.expert_tensor_parallel_size = expert_tp(job);
    layout.order = (char *)order;
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    spec.parallelism = &sizes;
    spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
    spec.megatron = &layout;
    return cli_numbering_difference(job, &spec, arena);
}

/* Its flags can choose two orders. */
static void choose_order(cli_arguments *args, const cli_engine_job *job) {
    const char *usual = difference_in(job, "tp-cp-ep-dp-pp", args->arena);
    const char *other = difference_in(job, "tp-cp-ep-pp-dp", args->arena);
    if (usual && other)
        cli_arguments_fail(args,
                           "Megatron cannot run job %s: %s; --layout megatron %s --order "
                           "tp-cp-ep-dp-pp would work",
                           job->name, usual, cli_engine_size_flags(job, args->arena));
    else if (usual || other)
        cli_flag_require_switch(args, PP_BEFORE_DP, usual);
}

static void check_job(cli_arguments *args, const cli_engine_job *job) {
    uint32_t ep = cli_engine_size(job, TOPO_KIND_EXPERT), experts = job->model->experts;
    const char *fault = NULL;
    if (job->layout.parallelism.decode_context_parallel_size > 1)
        fault = "it has no decode-context parallelism; --dcp 1 would work";
    else if (job->layers.holders == 1 && topo_partition_turns(&job->layers) > 1)
        fault = "it interleaves only with pp above 1; --virtual-stages 1 would work";
    else if (ep > 1 && job->dense)
        fault = "the model has no experts; --ep 1 would work";
    else if (ep > 1 && experts &&
             job->model->expert_placement ==
                 TOPOD__V1__EXPERT_PLACEMENT__EXPERT_PLACEMENT_ROUND_ROBIN)
        fault = "it deals experts in runs; expert_placement linear would work";
    else if (experts % ep)
        fault = cli_arena_printf(args->arena,
                                 "ep=%u does not divide the %u experts; one that does would work",
                                 ep, experts);
    if (fault)
        cli_arguments_fail(args, "Megatron cannot run job %s: %s", job->name, fault);
}

/* For stages whose chunks are alike. */
static const char *spell_layout(const topo_partition *layers, topo_arena *arena) {
    uint32_t turns = topo_partition_turns(layers);
    topo_buf text = {0};
    topo_buf_putc(&text, 'E');
    for (uint32_t turn = 0; turn < turns; turn++) {
        for (uint32_t stage = 0; stage < layers->holders; stage++) {
            uint32_t count = topo_partition_size(layers, stage) / turns;
            topo_buf_puts(&text, turn || stage ? "|" : "");
            if (count)
                topo_buf_printf(&text, "t*%u", count);
        }
    }
    topo_buf_putc(&text, 'L');
    return cli_arena_keep(arena, &text);
}

/* Its flags for the ends serve where no stage is empty and those between are alike. With two stages
 * the first counts as between, since giving both ends breaks its interleaving. */
static void deal_layers(cli_arguments *args, const cli_engine_job *job) {
    const topo_partition *layers = &job->layers;
    uint32_t stages = layers->holders, turns = topo_partition_turns(layers);
    uint32_t first = topo_partition_size(layers, 0), last = topo_partition_size(layers, stages - 1);
    uint32_t between = topo_partition_size(layers, stages > 2);
    bool simple = !*job->model->pipeline_layout && first && last && between;
    for (uint32_t stage = 2; simple && stage + 1 < stages; stage++)
        simple = topo_partition_size(layers, stage) == between;
    if (!simple) {
        cli_flag_require(args, LAYOUT,
                         *job->model->pipeline_layout ? job->model->pipeline_layout
                                                      : spell_layout(layers, args->arena),
                         false);
        for (size_t flag = VIRTUAL_STAGES; flag <= LAST; flag++)
            cli_flag_forbid(args, flag, "the job needs a layout string");
        return;
    }
    cli_flag_forbid(args, LAYOUT, "the job has no pipeline_layout");
    if (cli_flag_given(args, CHUNK) && first == between && last == between)
        cli_flag_require_number(args, CHUNK, between / turns, true);
    else {
        cli_flag_forbid(args, CHUNK, "the job's stages are uneven");
        cli_flag_require_number(args, VIRTUAL_STAGES, turns, turns == 1);
    }
    cli_flag_require_number(args, FIRST, first, first == between);
    cli_flag_require_number(args, LAST, last, last == between);
}

static bool plan(const cli_engine_job *job, const cli_engine_host *host, char *const *words,
                 cli_engine_processes *out, topo_arena *arena, topo_error *error) {
    (void)host;
    uint32_t tp = cli_engine_size(job, TOPO_KIND_TENSOR),
             cp = cli_engine_size(job, TOPO_KIND_CONTEXT);
    uint32_t ep = cli_engine_size(job, TOPO_KIND_EXPERT), etp = expert_tp(job);
    cli_arguments args;
    cli_arguments_init(&args, &table, words, arena, error);
    check_job(&args, job);
    cli_flag_require_number(&args, TP, tp, false);
    cli_flag_require_number(&args, PP, cli_engine_size(job, TOPO_KIND_PIPELINE), false);
    cli_flag_require_number(&args, CP, cp, cp == 1);
    cli_flag_require_number(&args, EP, ep, ep == 1);
    cli_flag_require_number(&args, ETP, etp, etp == tp && ep == 1);
    choose_order(&args, job);
    if (job->model->experts)
        cli_flag_require_number(&args, EXPERTS, job->model->experts, true);
    if (job->layers.count) {
        cli_flag_require_number(&args, LAYERS, job->layers.count, true);
        deal_layers(&args, job);
    }
    *out = (cli_engine_processes){CLI_ARENA_NEW(arena, cli_engine_process, 1), 1};
    return (out->items->args = cli_arguments_finish(&args)) != NULL;
}

const cli_engine cli_megatron_engine = {"megatron", .plan = plan};
