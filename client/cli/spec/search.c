#include "client/cli/spec/search.h"

#include "client/cli/framework/output.h"
#include "client/cli/framework/table.h"
#include "client/cli/spec/candidates.h"

#define USUAL_DEVICES_PER_HOST 8
#define MAX_ROWS 24

static cli_candidate *first_of(const cli_candidates *s) {
    return (cli_candidate *)s->found.data;
}

static size_t count_of(const cli_candidates *s) {
    return s->found.size / sizeof(cli_candidate);
}

/* The flags that ask for `l`. */
static const char *show_flags(cli_context *cli, const cli_candidates *s, const cli_candidate *l) {
    topo_buf flags = {0};
    topo_buf_printf(&flags, "%s--tp %u --pp %u --dp %u", s->is_megatron ? "--layout megatron " : "",
                    l->tp, l->pp, l->dp);
    if (s->megatron.context_parallel_size > 1 || s->vllm.prefill_context_parallel_size > 1)
        topo_buf_printf(&flags, " --cp %u", s->devices / (l->tp * l->pp * l->dp));
    if (s->sizes.decode_context_parallel_size > 1)
        topo_buf_printf(&flags, " --dcp %u", s->sizes.decode_context_parallel_size);
    if (l->expert_parallel)
        topo_buf_puts(&flags, " --enable-expert-parallel");
    if (s->is_megatron && s->spec->model->experts)
        topo_buf_printf(&flags, " --ep %u --etp %u", l->ep, l->etp);
    return cli_keep(cli, &flags);
}

void cli_write_footprint(topo_writer *writer, const cli_workload *workload,
                         const cli_footprint *memory) {
    topo_write_number(writer, "max_rank_bytes", memory->weights);
    topo_write_number(writer, "kv_bytes_per_token", memory->kv_per_token);
    topo_write_number(writer, workload->training ? "training_bytes" : "kv_bytes_per_sequence",
                      memory->beside);
    topo_write_number(writer, "needed_bytes", memory->total);
    if (!workload->training && memory->kv_tokens < UINT64_MAX)
        topo_write_number(writer, "kv_tokens", memory->kv_tokens);
}

static void write_layouts(cli_context *cli, const cli_candidates *s, topo_writer *writer,
                          const cli_warnings *warnings) {
    topo_write_array(writer, "layouts");
    for (const cli_candidate *l = first_of(s); l < first_of(s) + count_of(s); l++) {
        topo_write_object(writer, NULL);
        topo_write_number(writer, "tp", l->tp);
        topo_write_number(writer, "pp", l->pp);
        topo_write_number(writer, "dp", l->dp);
        topo_write_number(writer, "ep", l->ep);
        topo_write_number(writer, "etp", l->etp);
        topo_write_bool(writer, "tp_spans_hosts", l->spans_hosts);
        cli_write_footprint(writer, s->workload, &l->memory);
        topo_write_text(writer, "flags", show_flags(cli, s, l));
        topo_write_end(writer);
    }
    topo_write_end(writer);
    topo_write_number(writer, "total_parameters", s->parameters);
    topo_write_number(writer, "max_model_len", s->workload->length);
    topo_write_text(writer, "not_counted", CLI_NOT_COUNTED);
    topo_write_array(writer, "warnings");
    for (size_t i = 0; i < warnings->count; i++)
        topo_write_text(writer, NULL, warnings->texts[i]);
    cli_writer_finish(writer);
}

static void print_layouts(cli_context *cli, const cli_candidates *s) {
    const cli_workload *workload = s->workload;
    bool bounded = workload->usable < UINT64_MAX;
    cli_table table =
        cli_table_start(workload->training ? "LAYOUT\t>WEIGHTS\t>TRAINING\t>FREE\t>TOKENS\tNOTE"
                                           : "LAYOUT\t>WEIGHTS\t>KV CACHE\t>FREE\t>TOKENS\tNOTE");
    for (size_t i = 0; i < TOPO_MIN(count_of(s), MAX_ROWS); i++) {
        const cli_candidate *l = &first_of(s)[i];
        bool has_tokens = !workload->training && l->memory.kv_tokens < UINT64_MAX;
        cli_cell(&table, "%s", show_flags(cli, s, l));
        cli_cell(&table, "%s", cli_show_bytes(cli, l->memory.weights));
        cli_cell(&table, "%s", l->memory.beside ? cli_show_bytes(cli, l->memory.beside) : "");
        cli_cell(&table, "%s",
                 bounded ? cli_show_bytes(cli, workload->usable - l->memory.total) : "");
        cli_cell(&table, "%s", has_tokens ? cli_show_number(cli, l->memory.kv_tokens) : "");
        cli_styled_cell(&table, CLI_YELLOW, "%s",
                        l->lacks_experts ? "ranks without experts"
                        : l->spans_hosts ? "tp spans hosts"
                                         : "");
    }
    cli_table_print(&table);
    if (count_of(s) > MAX_ROWS)
        cli_line(stdout, CLI_DIM, "and %zu more; -o json lists all", count_of(s) - MAX_ROWS);
    putchar('\n');
    cli_line(stdout, CLI_PLAIN,
             "Best first: tp inside a host of %u devices, then the most replicas, then the fewest "
             "stages.",
             s->devices_per_host);
    if (workload->training || s->spec->model->n_caches)
        cli_line(stdout, CLI_PLAIN, "Counted on the fullest device: weights, and %s.",
                 cli_workload_show(cli, workload));
    else
        cli_line(stdout, CLI_PLAIN, "Only weights are counted: the spec describes no KV cache.");
    if (bounded && !workload->training && s->spec->model->n_caches)
        cli_line(
            stdout, CLI_PLAIN,
            "FREE is what is left of %g%% of a device. TOKENS is what a replica's cache holds.",
            100 * workload->share);
    cli_line(stdout, CLI_PLAIN, "Not counted: " CLI_NOT_COUNTED ".");
}

/* The best of those that hold the longest sequence. */
static const cli_candidate *roomiest(const cli_candidates *s) {
    const cli_candidate *best = first_of(s);
    for (const cli_candidate *l = best; l < first_of(s) + count_of(s); l++)
        if (l->memory.longest > best->memory.longest)
            best = l;
    return best;
}

static const char *way_out(cli_context *cli, const cli_candidates *s) {
    const cli_candidate *best = roomiest(s);
    if (s->workload->training)
        return s->workload->distributed_optimizer
                   ? "use more devices"
                   : "use more devices, or --use-distributed-optimizer";
    if (!s->spec->model->n_caches || !best->memory.longest)
        return "use more devices, or a quantised checkpoint";
    return cli_sprintf(cli, "the longest context that fits is --max-model-len %u, with %s",
                       (uint32_t)best->memory.longest, show_flags(cli, s, best));
}

static bool refuse_memory(cli_context *cli, const cli_candidates *s) {
    const cli_candidate *lightest = first_of(s);
    for (const cli_candidate *l = lightest; l < first_of(s) + count_of(s); l++)
        if (l->memory.total < lightest->memory.total)
            lightest = l;
    const char *beside = "";
    if (lightest->memory.beside)
        beside = cli_sprintf(cli, " and %s for %s", cli_show_bytes(cli, lightest->memory.beside),
                             cli_workload_show(cli, s->workload));
    return cli_fail(cli,
                    "no layout fits on %s, of which %s each can be used: the lightest, %s, needs "
                    "%s for weights%s; %s",
                    cli_show_count(cli, s->devices, "device"),
                    cli_show_bytes(cli, s->workload->usable), show_flags(cli, s, lightest),
                    cli_show_bytes(cli, lightest->memory.weights), beside, way_out(cli, s));
}

static bool keep_fitting(cli_context *cli, cli_candidates *s) {
    if (count_of(s) == 0)
        return cli_fail(cli,
                        "no layout of exactly %s works with this model and the sizes given%s%s",
                        cli_show_count(cli, s->devices, "device"),
                        s->refusal.code ? "; one that was tried:\n" : "", s->refusal.message);
    size_t kept = 0;
    for (size_t i = 0; i < count_of(s); i++)
        if (first_of(s)[i].memory.total <= s->workload->usable)
            first_of(s)[kept++] = first_of(s)[i];
    if (kept == 0)
        return refuse_memory(cli, s);
    topo_buf_truncate(&s->found, kept * sizeof(cli_candidate));
    return true;
}

static bool check_request(cli_context *cli, const Topod__V1__JobSpec *spec) {
    if (!cli_given(cli, "devices"))
        return cli_fail_usage(cli, "--device-memory needs --devices N, the devices to lay out");
    if (!spec->model || spec->model->n_tensors == 0 || cli_given(cli, "onnx"))
        return cli_fail_usage(cli, "--devices searches for a model's layouts; give --model PATH");
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MESH)
        return cli_fail_usage(cli, "--devices searches the vllm and megatron layouts, not meshes");
    return cli_number(cli, "devices", 0) <= TOPO_MAX_RANKS ||
           cli_fail(cli, "--devices: a job has at most %u", TOPO_MAX_RANKS);
}

bool cli_plan_search(cli_context *cli, const Topod__V1__JobSpec *spec, cli_workload workload,
                     const cli_warnings *warnings) {
    if (!check_request(cli, spec))
        return false;
    for (size_t i = 0; i < warnings->count; i++)
        cli_warn("%s", warnings->texts[i]);
    cli_candidates s = {spec, &workload, (uint32_t)cli_number(cli, "devices", 0),
                        (uint32_t)cli_number(cli, "devices-per-host", USUAL_DEVICES_PER_HOST)};
    if (spec->n_hosts && spec->hosts[0]->devices_per_host)
        s.devices_per_host = spec->hosts[0]->devices_per_host;
    cli_candidates_find(&s);
    if (workload.any_length && count_of(&s) && roomiest(&s)->memory.longest) {
        workload.length = roomiest(&s)->memory.longest;
        cli_candidates_find(&s);
    }
    topo_writer writer;
    bool ok = keep_fitting(cli, &s);
    if (ok && cli_emit_start(cli, &writer))
        write_layouts(cli, &s, &writer, warnings);
    else if (ok)
        print_layouts(cli, &s);
    topo_buf_fini(&s.found);
    return ok;
}
