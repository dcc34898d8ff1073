#include "topology/replicas.h"

#include "topology/assign.h"

static const topo_span *replica_span(const topo_job *job) {
    static const topo_span WHOLE = {.size = 1};
    return job->spec->independent_replicas ? &job->layout.kinds[TOPO_KIND_DATA] : &WHOLE;
}

static topo_span data_span(const Topod__V1__JobSpec *spec, uint32_t *rank_count) {
    topo_layout layout;
    topo_report report = {0};
    topo_layout_init(&layout, spec, &report);
    topo_report_fini(&report);
    *rank_count = layout.rank_count;
    return layout.kinds[TOPO_KIND_DATA];
}

uint32_t topo_replicas_full(const Topod__V1__JobSpec *spec) {
    uint32_t rank_count;
    return data_span(spec, &rank_count).size;
}

uint32_t topo_replicas_least(const Topod__V1__JobSpec *spec) {
    if (!spec->independent_replicas || !topo_spec_is_dealt(spec))
        return spec->min_dp;
    uint32_t rank_count;
    topo_span data = data_span(spec, &rank_count);
    return data.count && data.digits[0].step * data.size == rank_count && data.count == 1 ? 1 : 0;
}

uint32_t topo_job_replica_count(const topo_job *job) {
    return replica_span(job)->size;
}

uint32_t topo_job_replica_of(const topo_job *job, uint32_t rank) {
    return topo_span_index(replica_span(job), rank);
}

uint32_t topo_job_rank_of(const topo_job *job, uint32_t replica, uint32_t rank_in_replica) {
    topo_span rest = topo_span_rest(replica_span(job), job->layout.rank_count);
    return topo_span_offset(replica_span(job), replica) + topo_span_offset(&rest, rank_in_replica);
}

/* The number of the mesh's axis that ends where the slowest digit of dp does. */
static size_t slowest_data_axis(const topo_layout *layout) {
    const topo_digit *top = &layout->kinds[TOPO_KIND_DATA].digits[0];
    const topo_axis *axis = layout->axes;
    while (!axis->span.count ||
           axis->span.digits[0].step * axis->span.size != top->step * top->size)
        axis++;
    return (size_t)(axis - layout->axes);
}

void topo_replicas_layout(topo_layout *layout, const Topod__V1__JobSpec *spec, uint32_t dp,
                          topo_report *report) {
    topo_layout_init(layout, spec, report);
    uint32_t full = layout->kinds[TOPO_KIND_DATA].size;
    if (!dp || dp == full || !topo_report_clean(report))
        return;
    if (dp > full) {
        topo_report_add(report, "the assignment has dp=%u, but the spec only %u", dp, full);
        return;
    }
    Topod__V1__JobSpec smaller = *spec;
    Topod__V1__ParallelismInfo sizes = layout->parallelism;
    sizes.data_parallel_size = dp;
    sizes.data_parallel_size_local = TOPO_MIN(sizes.data_parallel_size_local, dp);
    smaller.parallelism = &sizes;

    Topod__V1__MeshLayout mesh;
    Topod__V1__Axis axis, *axes[TOPO_MAX_MESH_AXES];
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MESH) {
        size_t slowest = slowest_data_axis(layout);
        axis = *spec->mesh->axes[slowest];
        uint32_t step = full / axis.size;
        if (dp % step) {
            topo_report_add(report, "dp=%u is no multiple of the %u replicas in a step of axis %s",
                            dp, step, axis.name);
            return;
        }
        axis.size = dp / step;
        mesh = *spec->mesh;
        mesh.axes = memcpy(axes, mesh.axes, mesh.n_axes * sizeof *axes);
        axes[slowest] = &axis;
        smaller.mesh = &mesh;
    }
    topo_layout_init(layout, &smaller, report);
}

topo_resize topo_replicas_resize(topo_layout *layout, const Topod__V1__JobSpec *spec, uint32_t dp) {
    uint32_t least = topo_replicas_least(spec);
    if (!least || dp < least)
        return TOPO_RESIZE_REFUSED;
    topo_report report = {0};
    topo_arena arena = {0};
    topo_model model;
    topo_replicas_layout(layout, spec, dp, &report);
    if (topo_report_clean(&report))
        topo_model_init(&model, spec->model, layout, &arena, &report);
    topo_resize result = report.out_of_memory ? TOPO_RESIZE_NO_MEMORY
                         : report.count       ? TOPO_RESIZE_REFUSED
                                              : TOPO_RESIZE_DONE;
    topo_arena_fini(&arena);
    topo_report_fini(&report);
    return result;
}

static bool spans_replicas(const topo_layout *layout, const char *axis) {
    const topo_span *span = topo_layout_find(layout, axis);
    return span && !topo_span_fits(span, &layout->kinds[TOPO_KIND_DATA]);
}

static void check_tensors(const Topod__V1__Model *model, const topo_layout *layout,
                          topo_report *report) {
    for (size_t i = 0; model && i < model->n_tensors; i++) {
        const Topod__V1__TensorSpec *tensor = model->tensors[i];
        for (size_t j = 0; j < tensor->n_splits; j++) {
            const Topod__V1__Split *split = tensor->splits[j];
            for (size_t k = 0; k < split->n_axes; k++) {
                if (!spans_replicas(layout, split->axes[k]))
                    continue;
                topo_report_add(report,
                                "independent_replicas: %.*s is split over %s, which spans the "
                                "replicas, so none holds all of it; use %sone job for each replica",
                                TOPO_QUOTED(tensor->name), split->axes[k],
                                strcmp(split->axes[k], "etp") == 0 ? "a mesh, or " : "");
                return;
            }
        }
    }
}

static void check_independent(const Topod__V1__JobSpec *spec, const topo_layout *layout,
                              topo_report *report) {
    const char *data_axes[2] = {0};
    for (const topo_axis *axis = layout->axes; axis < layout->axes + layout->axis_count; axis++)
        if (axis->kind == TOPO_KIND_DATA && axis->span.size > 1 &&
            axis->span.size < layout->kinds[TOPO_KIND_DATA].size)
            data_axes[data_axes[0] != NULL] = axis->name;
    if (spec->min_dp)
        topo_report_add(report, "independent_replicas: each replica starts and stops alone, so "
                                "min_dp has no meaning; leave one of them out");
    if (data_axes[1])
        topo_report_add(report,
                        "independent_replicas: %s and %s are both data axes, so a replica's ranks "
                        "cannot be told; give only one of them that kind",
                        data_axes[0], data_axes[1]);
    else if (spans_replicas(layout, "ep"))
        topo_report_add(report,
                        "independent_replicas: expert groups (ep=%u) span the replicas, which so "
                        "must run together; leave it out, or use one job for each replica",
                        layout->kinds[TOPO_KIND_EXPERT].size);
    else
        check_tensors(spec->model, layout, report);
}

void topo_replicas_check(const Topod__V1__JobSpec *spec, const topo_layout *layout,
                         topo_report *report) {
    uint32_t dp = layout->kinds[TOPO_KIND_DATA].size;
    if (spec->min_dp > dp)
        topo_report_add(report, "min_dp is %u, which is more than dp=%u", spec->min_dp, dp);
    if (spec->min_dp && !spec->n_hosts && spec->devices && spec->devices->n_device)
        topo_report_add(report, "min_dp: a job that names its devices one by one cannot shrink; "
                                "list `hosts` instead, or let them join");
    if (spec->independent_replicas)
        check_independent(spec, layout, report);
}
