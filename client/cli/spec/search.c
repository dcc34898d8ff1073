/* Every way to factor the devices into sizes is compiled as a job, so a layout is listed exactly
 * when `apply` would take it. */
#include "client/cli/spec/search.h"

#include <stdlib.h>

#include "client/cli/framework/output.h"
#include "client/cli/framework/table.h"
#include "topology/weights.h"

#define USUAL_DEVICES_PER_HOST 8
#define MAX_ROWS 24
#define NOT_COUNTED                                                                                \
    "the KV cache, activations, gradients, optimizer state, communication buffers and the runtime"

typedef struct {
    uint32_t tp, pp, dp, ep, etp;
    bool expert_parallel; /* vLLM's switch; ep and etp then follow from it */
    bool spans_hosts;     /* a tensor-parallel group does */
    uint64_t bytes;       /* on the heaviest rank */
} layout;

typedef struct {
    cli_context *cli;
    const Topod__V1__JobSpec *spec;
    /* The spec's, or zeros. */
    Topod__V1__ParallelismInfo sizes;
    Topod__V1__VllmLayout vllm;
    Topod__V1__MegatronLayout megatron;
    bool is_megatron;
    uint32_t devices, devices_per_host;
    uint64_t memory; /* UINT64_MAX if not given */
    uint64_t parameters;
    topo_buf layouts; /* an array of all that work */
    topo_error first_refusal;
} search;

/* Adds `candidate` if the spec works with its sizes. */
static void try_layout(search *s, layout candidate) {
    Topod__V1__JobSpec spec = TOPOD__V1__JOB_SPEC__INIT;
    Topod__V1__ParallelismInfo sizes = TOPOD__V1__PARALLELISM_INFO__INIT;
    Topod__V1__VllmLayout vllm = s->vllm;
    Topod__V1__MegatronLayout megatron = s->megatron;
    sizes.tensor_parallel_size = candidate.tp;
    sizes.pipeline_parallel_size = candidate.pp;
    sizes.data_parallel_size = candidate.dp;
    sizes.decode_context_parallel_size = s->sizes.decode_context_parallel_size;
    vllm.enable_expert_parallel = candidate.expert_parallel;
    megatron.expert_parallel_size = candidate.ep;
    megatron.expert_tensor_parallel_size = candidate.etp;
    spec.name = "search";
    spec.parallelism = &sizes;
    spec.model = s->spec->model;
    if (s->is_megatron) {
        spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON;
        spec.megatron = &megatron;
    } else {
        spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
        spec.vllm = &vllm;
    }
    /* Explaining a refusal costs far more than finding it. */
    topo_job *job = topo_job_new(&spec, NULL, s->first_refusal.code ? NULL : &s->first_refusal);
    if (!job)
        return;
    candidate.ep = topo_layout_find(&job->layout, "ep")->size;
    candidate.etp = topo_layout_find(&job->layout, "etp")->size;
    candidate.spans_hosts =
        s->devices > s->devices_per_host && s->devices_per_host % candidate.tp != 0;
    candidate.bytes = topo_weights_max_rank_bytes(job);
    s->parameters = topo_weights_total(job).parameters;
    *(layout *)cli_need(topo_buf_extend(&s->layouts, sizeof candidate)) = candidate;
    topo_job_free(job);
}

/* Whether `size` divides `whole`, and is what the user gave, if anything. */
static bool allowed(uint32_t size, uint32_t whole, uint32_t given) {
    return whole % size == 0 && (!given || size == given);
}

static void try_megatron_experts(search *s, layout candidate) {
    uint32_t stage = s->devices / candidate.pp, etp = s->megatron.expert_tensor_parallel_size;
    for (candidate.ep = 1; candidate.ep <= s->spec->model->experts; candidate.ep++) {
        if (!allowed(candidate.ep, stage, s->megatron.expert_parallel_size))
            continue;
        /* Experts are in practice either whole, or cut as the rest is. */
        candidate.etp = etp ? etp : candidate.tp;
        if (stage / candidate.ep % candidate.etp == 0)
            try_layout(s, candidate);
        candidate.etp = 1;
        if (!etp && candidate.tp > 1)
            try_layout(s, candidate);
    }
}

static void try_experts(search *s, layout candidate) {
    if (!s->spec->model->experts) {
        try_layout(s, candidate);
    } else if (s->is_megatron) {
        try_megatron_experts(s, candidate);
    } else {
        bool insisted = s->vllm.enable_expert_parallel;
        if (!insisted)
            try_layout(s, candidate);
        candidate.expert_parallel = true;
        if (insisted || candidate.pp < s->devices)
            try_layout(s, candidate);
    }
}

static void try_sizes(search *s, uint32_t devices) {
    uint32_t most_stages = TOPO_MAX(s->spec->model->layers, s->sizes.pipeline_parallel_size);
    for (uint32_t tp = 1; tp <= devices; tp++) {
        if (!allowed(tp, devices, s->sizes.tensor_parallel_size))
            continue;
        for (uint32_t pp = 1; pp <= TOPO_MIN(devices / tp, TOPO_MAX(most_stages, 1)); pp++)
            if (allowed(pp, devices / tp, s->sizes.pipeline_parallel_size) &&
                allowed(devices / tp / pp, devices, s->sizes.data_parallel_size))
                try_experts(s, (layout){tp, pp, devices / tp / pp});
    }
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* The order of the communication that a layout costs. Tensor parallelism talks in every layer, so
 * it should stay in a host; replicas hardly talk at all; a pipeline has bubbles; and thin slices of
 * experts are slow to multiply. */
static int best_first(const void *left, const void *right) {
    const layout *a = left, *b = right;
    const int keys[] = {
        COMPARE(a->spans_hosts, b->spans_hosts),
        COMPARE(b->dp, a->dp),
        COMPARE(a->pp, b->pp),
        COMPARE(a->etp, b->etp),
        COMPARE(a->bytes, b->bytes),
        COMPARE(a->ep, b->ep),
    };
    for (size_t i = 0; i < TOPO_COUNT(keys); i++)
        if (keys[i])
            return keys[i];
    return 0;
}

/* The flags that ask for `l`. */
static const char *show_flags(const search *s, const layout *l) {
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
    return cli_keep(s->cli, &flags);
}

static void write_layouts(const search *s, topo_writer *writer, const layout *layouts, size_t count,
                          const cli_warnings *warnings) {
    topo_write_array(writer, "layouts");
    for (const layout *l = layouts; l < layouts + count; l++) {
        topo_write_object(writer, NULL);
        topo_write_number(writer, "tp", l->tp);
        topo_write_number(writer, "pp", l->pp);
        topo_write_number(writer, "dp", l->dp);
        topo_write_number(writer, "ep", l->ep);
        topo_write_number(writer, "etp", l->etp);
        topo_write_bool(writer, "tp_spans_hosts", l->spans_hosts);
        topo_write_number(writer, "max_rank_bytes", l->bytes);
        topo_write_text(writer, "flags", show_flags(s, l));
        topo_write_end(writer);
    }
    topo_write_end(writer);
    topo_write_number(writer, "total_parameters", s->parameters);
    topo_write_text(writer, "not_counted", NOT_COUNTED);
    topo_write_array(writer, "warnings");
    for (size_t i = 0; i < warnings->count; i++)
        topo_write_text(writer, NULL, warnings->texts[i]);
    cli_writer_finish(writer);
}

static void print_layouts(const search *s, const layout *layouts, size_t count) {
    cli_context *cli = s->cli;
    cli_table table = cli_table_start("LAYOUT\t>WEIGHTS\t>FREE\tNOTE");
    for (const layout *l = layouts; l < layouts + TOPO_MIN(count, MAX_ROWS); l++) {
        cli_cell(&table, "%s", show_flags(s, l));
        cli_cell(&table, "%s", cli_show_bytes(cli, l->bytes));
        cli_cell(&table, "%s",
                 s->memory == UINT64_MAX ? "" : cli_show_bytes(cli, s->memory - l->bytes));
        cli_styled_cell(&table, CLI_YELLOW, "%s", l->spans_hosts ? "tp spans hosts" : "");
    }
    cli_table_print(&table);
    if (count > MAX_ROWS)
        cli_line(stdout, CLI_DIM, "and %zu more; -o json lists all", count - MAX_ROWS);
    putchar('\n');
    cli_line(stdout, CLI_PLAIN,
             "Best first: tp inside a host of %u devices, then the most replicas, then the fewest "
             "stages.",
             s->devices_per_host);
    cli_line(stdout, CLI_PLAIN,
             "Only the weights on the fullest device are counted. Leave room for");
    cli_line(stdout, CLI_PLAIN, NOT_COUNTED ".");
}

static bool report(const search *s, const cli_warnings *warnings) {
    cli_context *cli = s->cli;
    layout *layouts = (layout *)s->layouts.data;
    size_t working = s->layouts.size / sizeof *layouts, count = 0;
    if (working == 0)
        return cli_fail(
            cli, "no layout of exactly %s works with this model and the sizes given%s%s",
            cli_show_count(cli, s->devices, "device"),
            s->first_refusal.code ? "; the first that was tried:\n" : "", s->first_refusal.message);
    qsort(layouts, working, sizeof *layouts, best_first);
    layout lightest = layouts[0];
    for (size_t i = 0; i < working; i++) {
        if (layouts[i].bytes < lightest.bytes)
            lightest = layouts[i];
        if (layouts[i].bytes <= s->memory)
            layouts[count++] = layouts[i];
    }
    if (count == 0)
        return cli_fail(cli,
                        "no layout fits the weights on %s of %s: the lightest, %s, needs %s "
                        "on a device; use more devices, or a quantised checkpoint",
                        cli_show_count(cli, s->devices, "device"), cli_show_bytes(cli, s->memory),
                        show_flags(s, &lightest), cli_show_bytes(cli, lightest.bytes));
    topo_writer writer;
    if (cli_emit_start(cli, &writer))
        write_layouts(s, &writer, layouts, count, warnings);
    else
        print_layouts(s, layouts, count);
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

bool cli_plan_search(cli_context *cli, const Topod__V1__JobSpec *spec,
                     const cli_warnings *warnings) {
    if (!check_request(cli, spec))
        return false;
    for (size_t i = 0; i < warnings->count; i++)
        cli_warn("%s", warnings->texts[i]);
    search s = {cli, spec, .vllm = TOPOD__V1__VLLM_LAYOUT__INIT,
                .is_megatron = spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON};
    if (spec->parallelism)
        s.sizes = *spec->parallelism;
    if (s.is_megatron)
        s.megatron = *spec->megatron;
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_VLLM)
        s.vllm = *spec->vllm;
    s.devices = (uint32_t)cli_number(cli, "devices", 0);
    s.memory = cli_number(cli, "device-memory", UINT64_MAX);
    s.devices_per_host = (uint32_t)cli_number(cli, "devices-per-host", USUAL_DEVICES_PER_HOST);
    if (spec->n_hosts && spec->hosts[0]->devices_per_host)
        s.devices_per_host = spec->hosts[0]->devices_per_host;

    uint32_t cp = TOPO_MAX(s.megatron.context_parallel_size, s.vllm.prefill_context_parallel_size);
    cp = TOPO_MAX(cp, 1);
    if (s.devices % cp == 0)
        try_sizes(&s, s.devices / cp);
    bool ok = report(&s, warnings);
    topo_buf_fini(&s.layouts);
    return ok;
}
