#include "topology/layout.h"

#include <inttypes.h>
#include <string.h>

#include "topology/layout_styles.h"

static const char *const KIND_NAMES[TOPO_KIND_COUNT] = {"", "tp", "pp", "ep", "dp", "cp"};

const char *topo_kind_name(topo_kind kind) {
    return KIND_NAMES[kind];
}

topo_kind topo_kind_of_name(const char *name) {
    for (topo_kind kind = TOPO_KIND_TENSOR; kind < TOPO_KIND_COUNT; kind++)
        if (strcmp(name, KIND_NAMES[kind]) == 0)
            return kind;
    return TOPO_KIND_NONE;
}

void topo_layout_count_ranks(topo_layout *layout, const char *const *names, const uint32_t *sizes,
                             size_t count, topo_report *report) {
    layout->rank_count = 1;
    for (size_t i = 0; i < count; i++)
        layout->rank_count = topo_size_product(layout->rank_count, sizes[i]);
    if (layout->rank_count <= TOPO_MAX_RANKS)
        return;
    topo_buf product = {0};
    for (size_t i = 0; i < count; i++)
        if (sizes[i] > 1)
            topo_buf_printf(&product, "%s%.64s=%u", product.size ? " x " : "", names[i], sizes[i]);
    topo_report_add(report, "%s is past the limit of %u ranks in a job", topo_buf_text(&product),
                    TOPO_MAX_RANKS);
    report->out_of_memory |= product.failed;
    topo_buf_fini(&product);
    layout->sizes_only = true;
    layout->rank_count = 0;
}

topo_span topo_layout_digit(const topo_layout *layout, uint32_t size, uint32_t step) {
    return layout->sizes_only ? (topo_span){.size = size} : topo_span_of_digit(size, step);
}

void topo_layout_join(const topo_layout *layout, topo_span *span, const topo_span *faster) {
    if (layout->sizes_only)
        span->size = topo_size_product(span->size, faster->size);
    else
        topo_span_append(span, faster);
}

void topo_layout_add(topo_layout *layout, const char *name, topo_kind kind, topo_span span) {
    layout->axes[layout->axis_count++] = (topo_axis){.name = name, .kind = kind, .span = span};
    if (kind != TOPO_KIND_NONE)
        topo_layout_join(layout, &layout->kinds[kind], &span);
}

/* The fields of ParallelismInfo that place no rank must still agree with those that do. */
static void check_derived_sizes(const topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                                topo_report *report) {
    uint32_t replicas = layout->parallelism.data_parallel_size;
    uint64_t replica_ranks = layout->parallelism.world_size;
    if (layout->rank_count && given->world_size && given->world_size != replica_ranks &&
        given->world_size != layout->rank_count)
        topo_report_add(report,
                        "world_size is %" PRIu64 ", but the job has %u ranks and one data-parallel "
                        "replica has %" PRIu64 "; give either, or leave it out",
                        given->world_size, layout->rank_count, replica_ranks);
    if (given->data_parallel_rank >= replicas)
        topo_report_add(report, "data_parallel_rank is %u, but with dp=%u the last replica is %u",
                        given->data_parallel_rank, replicas, replicas - 1);
    if (given->data_parallel_size_local > replicas)
        topo_report_add(report, "data_parallel_size_local is %u, which is more than dp=%u",
                        given->data_parallel_size_local, replicas);
    if (given->decode_context_parallel_size > 1 && layout->style != TOPO_LAYOUT_VLLM)
        topo_report_add(report,
                        "decode_context_parallel_size is %u, but only the vllm layout has it",
                        given->decode_context_parallel_size);
}

static void fill_parallelism(topo_layout *layout, const Topod__V1__ParallelismInfo *given) {
    Topod__V1__ParallelismInfo *info = &layout->parallelism;
    topod__v1__parallelism_info__init(info);
    info->tensor_parallel_size = layout->kinds[TOPO_KIND_TENSOR].size;
    info->pipeline_parallel_size = layout->kinds[TOPO_KIND_PIPELINE].size;
    info->data_parallel_size = layout->kinds[TOPO_KIND_DATA].size;
    info->decode_context_parallel_size = topo_size_or_1(given->decode_context_parallel_size);
    info->world_size = layout->rank_count / info->data_parallel_size;
    info->data_parallel_size_local = topo_size_or_1(given->data_parallel_size_local);
}

void topo_layout_init(topo_layout *layout, const Topod__V1__JobSpec *spec, topo_report *report) {
    static const Topod__V1__ParallelismInfo NO_SIZES = TOPOD__V1__PARALLELISM_INFO__INIT;
    static const Topod__V1__VllmLayout PLAIN_VLLM = TOPOD__V1__VLLM_LAYOUT__INIT;
    const Topod__V1__ParallelismInfo *given = spec->parallelism ? spec->parallelism : &NO_SIZES;

    layout->axis_count = 0;
    layout->sizes_only = false;
    for (size_t kind = 0; kind < TOPO_KIND_COUNT; kind++)
        layout->kinds[kind] = TOPO_SPAN_EMPTY;
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MESH)
        topo_layout_fill_mesh(layout, given, spec->mesh, report);
    else if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON)
        topo_layout_fill_megatron(layout, given, spec->megatron, report);
    else
        topo_layout_fill_vllm(layout, given, spec->layout_case ? spec->vllm : &PLAIN_VLLM, report);

    for (topo_axis *axis = layout->axes; axis < layout->axes + layout->axis_count; axis++)
        axis->rest = topo_span_rest(&axis->span, layout->rank_count);
    fill_parallelism(layout, given);
    check_derived_sizes(layout, given, report);
}

const topo_axis *topo_layout_axis(const topo_layout *layout, const char *name) {
    for (const topo_axis *axis = layout->axes; axis < layout->axes + layout->axis_count; axis++)
        if (strcmp(axis->name, name) == 0)
            return axis;
    return NULL;
}

const topo_span *topo_layout_find(const topo_layout *layout, const char *name) {
    const topo_axis *axis = topo_layout_axis(layout, name);
    if (axis)
        return &axis->span;
    topo_kind kind = strcmp(name, "etp") == 0 ? TOPO_KIND_TENSOR : topo_kind_of_name(name);
    return kind == TOPO_KIND_NONE ? NULL : &layout->kinds[kind];
}

static bool refuse_unknown(const topo_layout *layout, const char *name, topo_error *error) {
    if (!error)
        return false;
    topo_buf known = {0};
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it takes &layout->kinds[i] for NULL
    for (uint32_t i = 0; i < layout->axis_count; i++)
        topo_buf_printf(&known, "%s%.64s", i ? ", " : "", layout->axes[i].name);
    topo_error_set(error, TOPO_INVALID_ARGUMENT, "no axis \"%.*s\"; the job has %s",
                   TOPO_QUOTED(name), known.size ? known.data : "none");
    topo_buf_fini(&known);
    return false;
}

/* names[last] does not fit those before it, and so not some one of them. */
static bool refuse_misfit(const topo_layout *layout, char *const *names, size_t last,
                          topo_error *error) {
    size_t other = 0;
    while (other + 1 < last && topo_span_fits(topo_layout_find(layout, names[other]),
                                              topo_layout_find(layout, names[last])))
        other++;
    return topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "axes %s and %s overlap or do not form a grid, so they cannot be combined",
                     names[other], names[last]);
}

bool topo_layout_combine(const topo_layout *layout, char *const *names, size_t count,
                         topo_span *out, topo_error *error) {
    *out = TOPO_SPAN_EMPTY;
    /* There are few known names, so a long list soon fails. */
    for (size_t i = 0; i < count; i++) {
        const topo_span *span = topo_layout_find(layout, names[i]);
        if (!span)
            return refuse_unknown(layout, names[i], error);
        for (size_t before = 0; before < i; before++)
            if (strcmp(names[before], names[i]) == 0)
                return topo_fail(error, TOPO_INVALID_ARGUMENT, "axis %s is named twice", names[i]);
        if (!topo_span_fits(out, span))
            return refuse_misfit(layout, names, i, error);
        topo_layout_join(layout, out, span);
    }
    return true;
}
