/* plan: checks a spec with the daemon's own library, and shows what each stage and rank holds. */
#include <string.h>

#include "client/cli/commands/jobs/commands.h"
#include "client/cli/commands/jobs/crossings.h"
#include "client/cli/commands/jobs/describe.h"
#include "client/cli/framework/output.h"
#include "client/cli/spec/search.h"
#include "client/cli/spec/spec.h"
#include "topology/weights.h"

/* Without --all-ranks. */
enum {
    RANKS_IN_TABLE = 32,
    RANKS_IN_DOCUMENT = 4096,
    TENSORS_WEIGHED = 1 << 21, /* fewer ranks are listed where each has very many tensor specs */
    LIST_WIDTH = 40,
};

static const cli_option plan_options[] = {
    {"all-ranks", CLI_FLAG, NULL, "List every rank, not only the first 32 (in JSON, up to 4,096)"},
    {"devices", CLI_COUNT, "N", "List the layouts for N devices; sizes that are given stay fixed"},
    {"device-memory", CLI_BYTES, "SIZE", "With --devices: the memory of each: 80GiB"},
    {0},
};

typedef struct {
    cli_context *cli;
    const topo_job *job;
    cli_workload workload;
    cli_footprint memory;
    uint32_t *items; /* room for the layers of a stage, or the experts of a rank */
} plan;

static uint32_t stage_count(const plan *view) {
    return view->job->layout.kinds[TOPO_KIND_PIPELINE].size;
}

static uint32_t ranks_listed(const plan *view, uint32_t most) {
    uint32_t all = view->job->layout.rank_count;
    most = TOPO_MIN(most, TENSORS_WEIGHED / (view->job->model.tensor_count + 1));
    return cli_given(view->cli, "all-ranks") ? all : TOPO_MIN(all, most);
}

static uint32_t index_of(const plan *view, topo_kind kind, uint32_t rank) {
    return topo_layout_index(&view->job->layout, kind, rank);
}

static uint32_t list_items(const plan *view, const topo_partition *partition, uint32_t holder) {
    if (!partition->count)
        return 0;
    topo_partition_list(partition, holder, view->items);
    return topo_partition_size(partition, holder);
}

/* ---- For scripts ---- */

static void write_items(const plan *view, topo_writer *writer, const char *key,
                        const topo_partition *partition, uint32_t holder) {
    topo_write_row(writer, key);
    for (uint32_t i = 0, count = list_items(view, partition, holder); i < count; i++)
        topo_write_number(writer, NULL, view->items[i]);
    topo_write_end(writer);
}

static void write_stages(const plan *view, topo_writer *writer) {
    topo_write_array(writer, "stages");
    for (uint32_t stage = 0; stage < stage_count(view); stage++) {
        uint32_t heaviest = topo_weights_heaviest(view->job, stage);
        topo_write_object(writer, NULL);
        topo_write_number(writer, "stage", stage);
        write_items(view, writer, "layers", &view->job->model.layers, stage);
        topo_write_number(writer, "heaviest_rank", heaviest);
        topo_write_number(writer, "max_rank_bytes",
                          topo_weights_of_rank(view->job, heaviest).bytes);
        topo_write_end(writer);
    }
    topo_write_end(writer);
}

static void write_ranks(const plan *view, topo_writer *writer) {
    const topo_job *job = view->job;
    uint32_t listed = ranks_listed(view, RANKS_IN_DOCUMENT);
    topo_write_bool(writer, "ranks_truncated", listed < job->layout.rank_count);
    topo_write_array(writer, "ranks");
    for (uint32_t rank = 0; rank < listed; rank++) {
        char device[TOPO_MAX_NAME + 1];
        uint32_t stage = index_of(view, TOPO_KIND_PIPELINE, rank);
        topo_devices_name(&job->devices, rank, device);
        topo_write_object(writer, NULL);
        topo_write_number(writer, "rank", rank);
        topo_write_text(writer, "device", device);
        topo_write_number(writer, "stage", stage);
        write_items(view, writer, "layers", &job->model.layers, stage);
        write_items(view, writer, "experts", &job->model.experts,
                    index_of(view, TOPO_KIND_EXPERT, rank));
        topo_write_number(writer, "bytes", topo_weights_of_rank(job, rank).bytes);
        topo_write_end(writer);
    }
    topo_write_end(writer);
}

static void write_plan(const plan *view, topo_writer *writer, const Topod__V1__Job *described,
                       const cli_warnings *warnings) {
    topo_weights total = topo_weights_total(view->job);
    rpc_write_message(writer, "job", &described->base);
    topo_write_array(writer, "warnings");
    for (size_t i = 0; i < warnings->count; i++)
        topo_write_text(writer, NULL, warnings->texts[i]);
    topo_write_end(writer);
    topo_write_number(writer, "total_parameters", total.parameters);
    topo_write_number(writer, "total_bytes", total.bytes);
    cli_write_crossings(view->cli, writer, &view->job->layout, &view->job->devices);
    cli_write_footprint(writer, &view->workload, &view->memory);
    topo_write_number(writer, "max_model_len", view->workload.length);
    topo_write_text(writer, "not_counted", CLI_NOT_COUNTED);
    write_stages(view, writer);
    write_ranks(view, writer);
    cli_writer_finish(writer);
}

/* ---- For people ---- */

static const char *show_items(const plan *view, const topo_partition *partition, uint32_t holder) {
    uint32_t count = list_items(view, partition, holder);
    return cli_show_brief(view->cli, cli_show_ranges(view->cli, view->items, count), LIST_WIDTH);
}

static const char *show_weights(const plan *view, uint32_t rank) {
    if (!view->job->model.tensor_count)
        return "";
    return cli_show_bytes(view->cli, topo_weights_of_rank(view->job, rank).bytes);
}

static void print_stages(const plan *view) {
    const topo_model *model = &view->job->model;
    cli_table table =
        cli_table_start(">STAGE\t>RANKS\tLAYERS\t>EXPERTS A RANK\t>MOST WEIGHTS A RANK");
    for (uint32_t stage = 0; stage < stage_count(view); stage++) {
        uint32_t heaviest = topo_weights_heaviest(view->job, stage);
        uint32_t experts =
            list_items(view, &model->experts, index_of(view, TOPO_KIND_EXPERT, heaviest));
        cli_cell(&table, "%u", stage);
        cli_cell(&table, "%s",
                 cli_show_number(view->cli, view->job->layout.rank_count / stage_count(view)));
        cli_cell(&table, "%s", show_items(view, &model->layers, stage));
        cli_cell(&table, "%s", model->experts.count ? cli_show_number(view->cli, experts) : "");
        cli_cell(&table, "%s", show_weights(view, heaviest));
    }
    putchar('\n');
    cli_table_print(&table);
}

static void print_ranks(const plan *view) {
    const topo_job *job = view->job;
    uint32_t listed = ranks_listed(view, RANKS_IN_TABLE);
    cli_table table = cli_table_start(">RANK\tDEVICE\t>DP\t>PP\t>TP\tLAYERS\tEXPERTS\t>WEIGHTS");
    for (uint32_t rank = 0; rank < listed; rank++) {
        static const topo_kind kinds[] = {TOPO_KIND_DATA, TOPO_KIND_PIPELINE, TOPO_KIND_TENSOR};
        char device[TOPO_MAX_NAME + 1];
        topo_devices_name(&job->devices, rank, device);
        cli_cell(&table, "%u", rank);
        cli_cell(&table, "%s", device);
        for (size_t i = 0; i < TOPO_COUNT(kinds); i++)
            cli_cell(&table, "%s",
                     job->layout.kinds[kinds[i]].size > 1
                         ? cli_show_number(view->cli, index_of(view, kinds[i], rank))
                         : "");
        cli_cell(&table, "%s",
                 show_items(view, &job->model.layers, index_of(view, TOPO_KIND_PIPELINE, rank)));
        cli_cell(&table, "%s",
                 show_items(view, &job->model.experts, index_of(view, TOPO_KIND_EXPERT, rank)));
        cli_cell(&table, "%s", show_weights(view, rank));
    }
    putchar('\n');
    cli_table_print(&table);
    if (listed < job->layout.rank_count)
        cli_line(stdout, CLI_DIM, "... and %s; --all-ranks lists them",
                 cli_show_count(view->cli, job->layout.rank_count - listed, "more rank"));
}

static void print_plan(const plan *view, const Topod__V1__Job *described, bool named) {
    cli_context *cli = view->cli;
    cli_table facts = cli_facts_start();
    if (named)
        cli_fact(&facts, "job", "%s", described->spec->name);
    cli_describe_job(cli, &facts, described);
    cli_describe_crossings(cli, &facts, described, &view->job->layout, &view->job->devices);
    if (view->job->model.tensor_count) {
        topo_weights total = topo_weights_total(view->job);
        cli_fact(&facts, "weights", "%s in %s, %s; at most %s on a rank",
                 cli_show_count(cli, total.parameters, "parameter"),
                 cli_show_count(cli, total.tensors, "tensor"), cli_show_bytes(cli, total.bytes),
                 cli_show_bytes(cli, view->memory.weights));
    }
    if (view->memory.beside)
        cli_fact(&facts, "memory", "at most %s on a rank, with %s; not counted: " CLI_NOT_COUNTED,
                 cli_show_bytes(cli, view->memory.total), cli_workload_show(cli, &view->workload));
    cli_table_print(&facts);
    if (described->spec->model)
        print_stages(view);
    print_ranks(view);
}

/* The daemon's refusal must fit in a status. Here there is room for every violation. */
static bool refuse(cli_context *cli, const Topod__V1__JobSpec *spec) {
    if (cli->error.code != TOPO_INVALID_ARGUMENT)
        return false;
    topo_buf lines = {0};
    topo_job_explain(spec, &lines);
    cli_report(cli_keep(cli, &lines));
    cli->error.message[0] = '\0';
    return false;
}

static bool run_plan(cli_context *cli) {
    if (!cli_given(cli, "file") && !cli_spec_given(cli))
        return cli_fail_usage(cli, "give -f FILE, or flags such as --tp 4 or --model PATH");
    cli_warnings warnings = {0};
    Topod__V1__JobSpec *spec = cli_spec_build(cli, &warnings);
    cli_workload workload;
    if (!spec || !cli_workload_init(cli, spec, &workload))
        return false;
    if (spec->model && spec->model->context_length && workload.length > spec->model->context_length)
        cli_warnings_add(cli, &warnings,
                         "--max-model-len is above this model's default of %s; vLLM refuses that "
                         "unless the config's positions reach so far",
                         cli_show_number(cli, spec->model->context_length));
    bool named = *spec->name;
    if (!named)
        spec->name = "plan";
    if (cli_given(cli, "devices") || cli_given(cli, "device-memory"))
        return cli_plan_search(cli, spec, workload, &warnings);

    topo_job *job = topo_job_new(spec, NULL, &cli->error);
    for (size_t i = 0; job && i < job->warning_count; i++)
        cli_warnings_add(cli, &warnings, "%s", job->warnings[i]);
    for (size_t i = 0; i < warnings.count; i++)
        cli_warn("%s", warnings.texts[i]);
    if (!job)
        return refuse(cli, spec);

    Topod__V1__Job described = TOPOD__V1__JOB__INIT;
    described.spec = spec;
    topo_job_describe(job, &described);
    plan view = {
        cli, job, workload, cli_footprint_of(job, &workload),
        CLI_NEW(cli, uint32_t, TOPO_MAX(job->model.layers.count, job->model.experts.count))};
    topo_writer writer;
    if (cli_emit_start(cli, &writer))
        write_plan(&view, &writer, &described, &warnings);
    else
        print_plan(&view, &described, named);
    topo_job_free(job);
    return true;
}

const cli_command cli_plan_command = {
    .name = "plan",
    .usage = "SPEC...\n-f FILE [SPEC...]\n--model PATH --devices N --device-memory SIZE",
    .max_args = 1,
    .summary = "Check a spec and show it, with no daemon",
    .description = "Shows the layers, experts and weight bytes of each stage and rank, as the "
                   "daemon would place them. A refusal lists every violation and the nearest sizes "
                   "that work. With --devices it lists the layouts that fit, best first: "
                   "weights, and the KV cache of one sequence or, under Megatron, gradients and "
                   "optimizer state.",
    .examples = "topoctl plan --model ./llama-3.1-8b --tp 4 --pp 2\n"
                "topoctl plan -f job.yaml -o json\n"
                "# Which layouts hold this model on 64 GPUs?\n"
                "topoctl plan --model ./qwen3-235b --devices 64 --device-memory 80GiB\n",
    .options = {cli_spec_file_options, cli_spec_options, plan_options, cli_memory_options},
    .run = run_plan,
};
