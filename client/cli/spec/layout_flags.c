#include "client/cli/spec/layout_flags.h"

#include <string.h>

#include "base/text.h"
#include "topology/layout.h"

#define VLLM TOPOD__V1__JOB_SPEC__LAYOUT_VLLM
#define MEGATRON TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON
#define MESH TOPOD__V1__JOB_SPEC__LAYOUT_MESH

typedef struct {
    cli_context *cli;
    Topod__V1__JobSpec *spec;
    Topod__V1__ParallelismInfo sizes; /* the spec's, until they are put back */
    bool sparing;
    bool resized;
} editor;

Topod__V1__JobSpec__LayoutCase cli_layout_of(const Topod__V1__JobSpec *spec) {
    return spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT__NOT_SET ? VLLM : spec->layout_case;
}

const char *cli_layout_name(const Topod__V1__JobSpec *spec) {
    return cli_layout_of(spec) == VLLM ? "vllm" : cli_layout_of(spec) == MESH ? "mesh" : "megatron";
}

/* In a spec, 0 means 1. */
static void set_size(editor *edit, const char *flag, uint32_t *size) {
    uint32_t given = (uint32_t)cli_number(edit->cli, flag, 0);
    bool differs = given && given != TOPO_MAX(*size, 1);
    edit->resized |= differs;
    if (differs || (given && !edit->sparing))
        *size = given;
}

/* ---- Choosing the layout ---- */

static bool parse_mesh(cli_context *cli, Topod__V1__MeshLayout *mesh) {
    char **pairs = cli_split(cli, cli_text(cli, "mesh"), ',', &mesh->n_axes);
    if (!mesh->n_axes)
        return cli_fail_usage(cli, "--mesh takes axes such as dp=2,tp=4, slowest first");
    Topod__V1__Axis **axes = CLI_NEW(cli, Topod__V1__Axis *, mesh->n_axes);
    for (size_t i = 0; i < mesh->n_axes; i++) {
        size_t count;
        char **parts = cli_split(cli, pairs[i], '=', &count);
        uint64_t size;
        if (count != 2 || !topo_parse_u64(parts[1], strlen(parts[1]), &size) || !size ||
            size > UINT32_MAX)
            return cli_fail_usage(cli, "--mesh takes axes such as dp=2,tp=4, not \"%s\"", pairs[i]);
        axes[i] = cli_new_message(cli, &topod__v1__axis__descriptor);
        axes[i]->name = parts[0];
        axes[i]->size = (uint32_t)size;
    }
    mesh->axes = axes;
    return true;
}

/* The flag cannot name kinds or flattened axes, so those of an earlier mesh stay. */
static bool choose_mesh(editor *edit) {
    Topod__V1__MeshLayout *mesh = cli_new_message(edit->cli, &topod__v1__mesh_layout__descriptor);
    const Topod__V1__MeshLayout *old = cli_layout_of(edit->spec) == MESH ? edit->spec->mesh : NULL;
    if (old)
        *mesh = *old;
    if (!parse_mesh(edit->cli, mesh))
        return false;
    bool same = old && old->n_axes == mesh->n_axes;
    for (size_t i = 0; old && i < mesh->n_axes; i++) {
        for (size_t j = 0; j < old->n_axes; j++) {
            if (strcmp(mesh->axes[i]->name, old->axes[j]->name) == 0)
                mesh->axes[i]->kind = old->axes[j]->kind;
        }
        same = same && mesh->axes[i]->size == old->axes[i]->size &&
               strcmp(mesh->axes[i]->name, old->axes[i]->name) == 0;
    }
    if (!same) {
        edit->resized = true;
        edit->sizes.tensor_parallel_size = edit->sizes.pipeline_parallel_size = 0;
        edit->sizes.data_parallel_size = edit->sizes.decode_context_parallel_size = 0;
    }
    edit->spec->layout_case = MESH;
    edit->spec->mesh = mesh;
    return true;
}

/* The sizes that every layout has carry over; expert parallelism means too different things. */
static void change_layout(editor *edit, Topod__V1__JobSpec__LayoutCase wanted,
                          cli_warnings *warnings) {
    cli_context *cli = edit->cli;
    topo_layout old;
    topo_report unused = {0};
    topo_layout_init(&old, edit->spec, &unused);
    topo_report_fini(&unused);
    if (old.style == TOPO_LAYOUT_MESH) {
        edit->sizes.tensor_parallel_size = old.kinds[TOPO_KIND_TENSOR].size;
        edit->sizes.pipeline_parallel_size = old.kinds[TOPO_KIND_PIPELINE].size;
        edit->sizes.data_parallel_size = old.kinds[TOPO_KIND_DATA].size;
        edit->resized = true;
    }
    const char *ep_flag = wanted == VLLM ? "enable-expert-parallel" : "ep";
    if (old.kinds[TOPO_KIND_EXPERT].size > 1 && !cli_given(cli, ep_flag))
        cli_warnings_add(cli, warnings, "ep=%u does not carry over to the %s layout; see --%s",
                         old.kinds[TOPO_KIND_EXPERT].size, cli_text(cli, "layout"), ep_flag);

    uint32_t cp = old.kinds[TOPO_KIND_CONTEXT].size > 1 ? old.kinds[TOPO_KIND_CONTEXT].size : 0;
    edit->spec->layout_case = wanted;
    if (wanted == VLLM) {
        edit->spec->vllm = cli_new_message(cli, &topod__v1__vllm_layout__descriptor);
        edit->spec->vllm->prefill_context_parallel_size = cp;
    } else {
        edit->spec->megatron = cli_new_message(cli, &topod__v1__megatron_layout__descriptor);
        edit->spec->megatron->context_parallel_size = cp;
    }
}

static bool choose_layout(editor *edit, cli_warnings *warnings) {
    const char *name = cli_text(edit->cli, "layout");
    if (cli_given(edit->cli, "mesh"))
        return name ? cli_fail_usage(edit->cli, "--mesh is a layout of its own; leave out --layout")
                    : choose_mesh(edit);
    if (name && strcmp(name, cli_layout_name(edit->spec)) != 0)
        change_layout(edit, strcmp(name, "vllm") == 0 ? VLLM : MEGATRON, warnings);
    return true;
}

/* A flag of another layout is never taken as a wish for that layout: its ranks lie differently. */
static bool check_flags_suit_layout(const editor *edit) {
    static const struct {
        const char *flag;
        Topod__V1__JobSpec__LayoutCase layout;
        const char *way_out;
    } rows[] = {
        {"ep", MEGATRON, "--layout megatron; vLLM's layout has --enable-expert-parallel instead"},
        {"etp", MEGATRON, "--layout megatron"},
        {"order", MEGATRON, "--layout megatron"},
        {"enable-expert-parallel", VLLM, "--layout vllm; Megatron's layout has --ep N instead"},
        {"no-enable-expert-parallel", VLLM, "--layout vllm"},
    };
    for (size_t i = 0; i < TOPO_COUNT(rows); i++) {
        bool names_axis = cli_layout_of(edit->spec) == MESH && strcmp(rows[i].flag, "ep") == 0;
        if (cli_given(edit->cli, rows[i].flag) && cli_layout_of(edit->spec) != rows[i].layout &&
            !names_axis)
            return cli_fail_usage(edit->cli, "the layout is %s, and --%s needs %s",
                                  cli_layout_name(edit->spec), rows[i].flag, rows[i].way_out);
    }
    return true;
}

/* ---- The sizes of each layout ---- */

static bool size_vllm(editor *edit) {
    cli_context *cli = edit->cli;
    bool on = cli_given(cli, "enable-expert-parallel");
    bool off = cli_given(cli, "no-enable-expert-parallel");
    if (on && off)
        return cli_fail_usage(cli,
                              "--enable-expert-parallel is given both with and without \"no\"");
    bool stated = edit->spec->layout_case == VLLM;
    Topod__V1__VllmLayout *vllm =
        stated ? edit->spec->vllm : cli_new_message(cli, &topod__v1__vllm_layout__descriptor);
    set_size(edit, "cp", &vllm->prefill_context_parallel_size);
    if (on || off)
        vllm->enable_expert_parallel = on;
    if (on || vllm->prefill_context_parallel_size || (cli_given(cli, "layout") && !edit->sparing)) {
        edit->spec->layout_case = VLLM;
        edit->spec->vllm = vllm;
    }
    return true;
}

static void size_megatron(editor *edit) {
    Topod__V1__MegatronLayout *megatron = edit->spec->megatron;
    set_size(edit, "cp", &megatron->context_parallel_size);
    set_size(edit, "ep", &megatron->expert_parallel_size);
    megatron->expert_tensor_parallel_size =
        (uint32_t)cli_number(edit->cli, "etp", megatron->expert_tensor_parallel_size);
    if (cli_given(edit->cli, "order"))
        megatron->order = cli_text(edit->cli, "order");
}

/* --tp resizes the mesh's one axis of that name or kind. `stated` is the size that the spec may
 * give beside the mesh, which has to stay in step. */
static bool size_mesh_axis(editor *edit, topo_kind kind, uint32_t *stated) {
    cli_context *cli = edit->cli;
    const char *flag = topo_kind_name(kind);
    uint32_t given = (uint32_t)cli_number(cli, flag, 0);
    Topod__V1__Axis *axis = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < edit->spec->mesh->n_axes; i++) {
        Topod__V1__Axis *each = edit->spec->mesh->axes[i];
        if (strcmp(each->name, flag) == 0 || (topo_kind)each->kind == kind) {
            axis = each;
            matches++;
        }
    }
    if (!given || (matches == 0 && given == 1) || (matches == 1 && axis->size == given))
        return true;
    if (matches != 1)
        return cli_fail(cli, "the mesh has %s axis for --%s to resize; give all of it with --mesh",
                        matches ? "more than one" : "no", flag);
    if (cli_given(cli, "mesh"))
        return cli_fail(cli, "--%s %u disagrees with --mesh, which has %s=%u", flag, given,
                        axis->name, axis->size);
    axis->size = given;
    edit->resized = true;
    if (stated && *stated)
        *stated = given;
    return true;
}

static bool set_sizes(editor *edit) {
    Topod__V1__ParallelismInfo *sizes = &edit->sizes;
    set_size(edit, "dcp", &sizes->decode_context_parallel_size);
    if (cli_layout_of(edit->spec) == MESH)
        return size_mesh_axis(edit, TOPO_KIND_TENSOR, &sizes->tensor_parallel_size) &&
               size_mesh_axis(edit, TOPO_KIND_PIPELINE, &sizes->pipeline_parallel_size) &&
               size_mesh_axis(edit, TOPO_KIND_DATA, &sizes->data_parallel_size) &&
               size_mesh_axis(edit, TOPO_KIND_CONTEXT, NULL) &&
               size_mesh_axis(edit, TOPO_KIND_EXPERT, NULL);
    set_size(edit, "tp", &sizes->tensor_parallel_size);
    set_size(edit, "pp", &sizes->pipeline_parallel_size);
    set_size(edit, "dp", &sizes->data_parallel_size);
    if (cli_layout_of(edit->spec) == VLLM)
        return size_vllm(edit);
    size_megatron(edit);
    return true;
}

/* These fields only restate the sizes, and no flag sets them, so they may not block a resize. */
static void drop_stale_figures(editor *edit) {
    Topod__V1__ParallelismInfo *sizes = &edit->sizes;
    sizes->world_size = 0;
    if (sizes->data_parallel_rank >= sizes->data_parallel_size)
        sizes->data_parallel_rank = 0;
    if (sizes->data_parallel_size_local > sizes->data_parallel_size)
        sizes->data_parallel_size_local = sizes->data_parallel_size;
}

bool cli_apply_layout_flags(cli_context *cli, Topod__V1__JobSpec *spec, bool sparing,
                            cli_warnings *warnings) {
    editor edit = {cli, spec, TOPOD__V1__PARALLELISM_INFO__INIT, sparing};
    if (spec->parallelism)
        edit.sizes = *spec->parallelism;
    if (!choose_layout(&edit, warnings) || !check_flags_suit_layout(&edit) || !set_sizes(&edit))
        return false;
    if (edit.resized)
        drop_stale_figures(&edit);
    if (spec->parallelism || protobuf_c_message_get_packed_size(&edit.sizes.base))
        spec->parallelism = cli_need(topo_arena_copy(&cli->arena, &edit.sizes, sizeof edit.sizes));
    return true;
}
