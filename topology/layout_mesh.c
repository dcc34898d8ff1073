/* A row-major mesh of named axes, with further names for combinations of them. */
#include <string.h>

#include "topology/layout_styles.h"

static void check_name(const topo_layout *layout, const char *name, topo_report *report) {
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (name[0] < 'a' || name[0] > 'z' || name[length])
        topo_report_add(report, "mesh: axis name \"%.*s\" must match [a-z][a-z0-9_]*",
                        TOPO_QUOTED(name));
    else if (length > TOPO_MAX_NAME)
        topo_report_add(report, "mesh: an axis name has %zu bytes, past the limit of %u", length,
                        TOPO_MAX_NAME);
    else if (topo_layout_axis(layout, name))
        topo_report_add(report, "mesh: two axes are named %s", name);
}

static topo_kind kind_of_axis(const Topod__V1__Axis *axis, topo_report *report) {
    topo_kind implied = topo_kind_of_name(axis->name);
    if ((unsigned)axis->kind >= TOPO_KIND_COUNT) {
        topo_report_add(report, "mesh: axis %.*s has the unknown kind %d", TOPO_QUOTED(axis->name),
                        (int)axis->kind);
        return implied;
    }
    topo_kind given = (topo_kind)axis->kind;
    if (implied && given && given != implied)
        topo_report_add(report,
                        "mesh: axis %s has the kind of %s; rename it, or leave its kind out",
                        axis->name, topo_kind_name(given));
    return implied ? implied : given;
}

static size_t count_within_limit(size_t count, const char *what, topo_report *report) {
    if (count <= TOPO_MAX_MESH_AXES)
        return count;
    topo_report_add(report, "mesh: %zu %s are past the limit of %u", count, what,
                    TOPO_MAX_MESH_AXES);
    return TOPO_MAX_MESH_AXES;
}

static void add_axes(topo_layout *layout, const Topod__V1__MeshLayout *mesh, topo_report *report) {
    size_t count = count_within_limit(mesh->n_axes, "axes", report);
    const char *names[TOPO_MAX_MESH_AXES] = {0};
    uint32_t sizes[TOPO_MAX_MESH_AXES] = {0};
    for (size_t i = 0; i < count; i++) {
        names[i] = mesh->axes[i]->name;
        sizes[i] = topo_size_or_1(mesh->axes[i]->size);
        if (!mesh->axes[i]->size)
            topo_report_add(report, "mesh: axis %.*s has size 0; give it at least 1",
                            TOPO_QUOTED(names[i]));
    }
    topo_layout_count_ranks(layout, names, sizes, count, report);
    uint32_t step = layout->rank_count;
    for (size_t i = 0; i < count; i++) {
        step /= sizes[i];
        check_name(layout, names[i], report);
        topo_layout_add(layout, names[i], kind_of_axis(mesh->axes[i], report),
                        topo_layout_digit(layout, sizes[i], step));
    }
}

static bool has_kind(const topo_layout *layout, topo_kind kind) {
    for (uint32_t i = 0; i < layout->axis_count; i++)
        if (layout->axes[i].kind == kind)
            return true;
    return false;
}

/* Whether the meaning of `name` depends on a flattened axis from `at` on, as yet unknown. */
static bool undecided(const topo_layout *layout, const Topod__V1__MeshLayout *mesh, size_t at,
                      const char *name) {
    if (topo_layout_axis(layout, name))
        return false;
    bool means_tp = strcmp(name, "etp") == 0 && !has_kind(layout, TOPO_KIND_TENSOR);
    for (; at < TOPO_MIN(mesh->n_flattened, TOPO_MAX_MESH_AXES); at++) {
        const char *later = mesh->flattened[at]->name;
        if (strcmp(later, name) == 0 || (means_tp && strcmp(later, "tp") == 0))
            return true;
    }
    return false;
}

static bool flatten(const topo_layout *layout, const Topod__V1__MeshLayout *mesh, size_t at,
                    topo_span *span, topo_error *error) {
    const Topod__V1__MeshLayout__Flattened *flat = mesh->flattened[at];
    if (!flat->n_axes)
        return topo_fail(error, TOPO_INVALID_ARGUMENT, "it lists no axes");
    for (size_t i = 0; i < flat->n_axes; i++)
        if (undecided(layout, mesh, at, flat->axes[i]))
            return topo_fail(error, TOPO_INVALID_ARGUMENT, "%.*s must be declared before it",
                             TOPO_QUOTED(flat->axes[i]));
    return topo_layout_combine(layout, flat->axes, flat->n_axes, span, error);
}

static void add_flattened(topo_layout *layout, const Topod__V1__MeshLayout *mesh, size_t at,
                          topo_report *report) {
    const char *name = mesh->flattened[at]->name;
    topo_axis axis = {name, topo_kind_of_name(name), TOPO_SPAN_EMPTY};
    topo_error error;
    check_name(layout, name, report);
    if (!flatten(layout, mesh, at, &axis.span, &error))
        topo_report_add(report, "mesh: flattened axis %.*s: %s", TOPO_QUOTED(name), error.message);
    if (axis.kind != TOPO_KIND_NONE && !has_kind(layout, axis.kind))
        layout->kinds[axis.kind] = axis.span;
    layout->axes[layout->axis_count++] = axis;
}

static void check_agrees(const topo_layout *layout, const char *field, uint32_t given,
                         topo_kind kind, topo_report *report) {
    if (given && given != layout->kinds[kind].size)
        topo_report_add(report,
                        "%s is %u, but the mesh has %s=%u; make them agree, or leave it out", field,
                        given, topo_kind_name(kind), layout->kinds[kind].size);
}

void topo_layout_fill_mesh(topo_layout *layout, const Topod__V1__ParallelismInfo *given,
                           const Topod__V1__MeshLayout *mesh, topo_report *report) {
    layout->style = TOPO_LAYOUT_MESH;
    add_axes(layout, mesh, report);
    size_t count = count_within_limit(mesh->n_flattened, "flattened axes", report);
    for (size_t i = 0; i < count; i++)
        add_flattened(layout, mesh, i, report);
    check_agrees(layout, "tensor_parallel_size", given->tensor_parallel_size, TOPO_KIND_TENSOR,
                 report);
    check_agrees(layout, "pipeline_parallel_size", given->pipeline_parallel_size,
                 TOPO_KIND_PIPELINE, report);
    check_agrees(layout, "data_parallel_size", given->data_parallel_size, TOPO_KIND_DATA, report);
}
