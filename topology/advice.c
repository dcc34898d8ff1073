/* Sizes are tried on a copy of the spec, through the checks that refused it, so advice can never
 * disagree with them. */
#include "topology/advice.h"

#include <stdio.h>
#include <string.h>

#include "topology/model.h"

/* What all trials together may cost, in bytes of spec checked. */
#define BUDGET ((size_t)24 << 20)
#define TRIAL_OVERHEAD 2048
#define FARTHEST 256 /* from a size, for one alone */
#define FARTHEST_PAIR 16
#define SMALLER_OFFERED 4
#define LARGER_OFFERED 2

typedef struct {
    const char *name;
    uint32_t *field;
    uint32_t size; /* as it was given, with 0 filled in */
} knob;

typedef struct {
    Topod__V1__JobSpec spec;
    Topod__V1__ParallelismInfo sizes;
    Topod__V1__VllmLayout vllm;
    Topod__V1__MegatronLayout megatron;
    Topod__V1__MeshLayout mesh;
    Topod__V1__Axis axes[TOPO_MAX_MESH_AXES];
    Topod__V1__Axis *axis_pointers[TOPO_MAX_MESH_AXES];
    knob knobs[TOPO_MAX_MESH_AXES];
    size_t knob_count;
    uint32_t device_count;
    size_t trials_left;
    topo_buf *out;
    size_t out_start;
} search;

static void add_knob(search *s, const char *name, uint32_t *field, uint32_t if_unset) {
    s->knobs[s->knob_count++] = (knob){name, field, *field ? *field : if_unset};
}

static void copy_mesh(search *s) {
    s->mesh = *s->spec.mesh;
    for (size_t i = 0; i < TOPO_MIN(s->mesh.n_axes, TOPO_MAX_MESH_AXES); i++) {
        s->axes[i] = *s->mesh.axes[i];
        s->axis_pointers[i] = &s->axes[i];
        if (s->axes[i].size)
            add_knob(s, s->axes[i].name, &s->axes[i].size, 1);
    }
    s->mesh.axes = s->axis_pointers;
    s->spec.mesh = &s->mesh;
}

/* Of ParallelismInfo, only what places ranks is copied. The rest follows from that. */
static void copy_sizes(search *s, const Topod__V1__ParallelismInfo *given) {
    if (given) {
        s->sizes.tensor_parallel_size = given->tensor_parallel_size;
        s->sizes.pipeline_parallel_size = given->pipeline_parallel_size;
        s->sizes.data_parallel_size = given->data_parallel_size;
        s->sizes.decode_context_parallel_size = given->decode_context_parallel_size;
    }
    add_knob(s, "tp", &s->sizes.tensor_parallel_size, 1);
    add_knob(s, "pp", &s->sizes.pipeline_parallel_size, 1);
    add_knob(s, "dp", &s->sizes.data_parallel_size, 1);
    if (s->spec.layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MEGATRON) {
        s->megatron = *s->spec.megatron;
        s->spec.megatron = &s->megatron;
        add_knob(s, "ep", &s->megatron.expert_parallel_size, 1);
        add_knob(s, "etp", &s->megatron.expert_tensor_parallel_size, s->knobs[0].size);
        if (s->megatron.context_parallel_size > 1)
            add_knob(s, "cp", &s->megatron.context_parallel_size, 1);
        return;
    }
    if (s->spec.layout_case)
        s->vllm = *s->spec.vllm;
    s->spec.layout_case = TOPOD__V1__JOB_SPEC__LAYOUT_VLLM;
    s->spec.vllm = &s->vllm;
    if (s->sizes.decode_context_parallel_size > 1)
        add_knob(s, "dcp", &s->sizes.decode_context_parallel_size, 1);
    if (s->vllm.prefill_context_parallel_size > 1)
        add_knob(s, "cp", &s->vllm.prefill_context_parallel_size, 1);
}

static bool works(search *s) {
    if (!s->trials_left)
        return false;
    s->trials_left--;
    topo_report report = {0};
    topo_layout layout;
    topo_layout_init(&layout, &s->spec, &report);
    if (!topo_report_clean(&report) || (s->device_count && layout.rank_count > s->device_count))
        return false;
    topo_arena arena = {0};
    topo_model model;
    topo_model_init(&model, s->spec.model, &layout, &arena, &report);
    topo_arena_fini(&arena);
    return topo_report_clean(&report);
}

static bool works_with(search *s, const knob *k, uint32_t size) {
    uint32_t given = *k->field;
    *k->field = size;
    bool result = works(s);
    *k->field = given;
    return result;
}

static void offer(const search *s, const char *text) {
    size_t used = s->out->size - s->out_start;
    if (used + strlen(text) + strlen(";  would work") <= TOPO_ADVICE_MAX)
        topo_buf_printf(s->out, "%s%s would work", used ? "; " : "", text);
}

/* Sizes past twice the one given, or past 8, are no longer near it. */
static uint32_t largest_near(const knob *k, uint32_t farthest) {
    uint64_t size = k->size;
    return (uint32_t)TOPO_MIN(TOPO_MIN(TOPO_MAX(2 * size, 8), size + farthest), TOPO_MAX_RANKS);
}

static uint32_t smallest_near(const knob *k, uint32_t farthest) {
    return k->size > farthest ? k->size - farthest : 1;
}

static void turn_one(search *s, const knob *k) {
    uint32_t sizes[SMALLER_OFFERED + LARGER_OFFERED];
    size_t first = SMALLER_OFFERED, end = SMALLER_OFFERED;
    for (uint32_t size = k->size - 1; size >= smallest_near(k, FARTHEST) && first; size--)
        if (works_with(s, k, size))
            sizes[--first] = size;
    for (uint32_t size = k->size; size < largest_near(k, FARTHEST) && end < TOPO_COUNT(sizes);)
        if (works_with(s, k, ++size))
            sizes[end++] = size;
    if (first == end)
        return;
    char text[160];
    int used = snprintf(text, sizeof text, "%.32s %u", k->name, sizes[first]);
    for (size_t i = first + 1; i < end; i++)
        used += snprintf(text + used, sizeof text - (size_t)used, "%s%u",
                         i + 1 == end ? " or " : ", ", sizes[i]);
    offer(s, text);
}

/* The best change of two sizes so far: the one whose ratios to those given are nearest to 1. */
typedef struct {
    double distance;
    char text[128];
} pair;

static double ratio(uint32_t a, uint32_t b) {
    return (double)TOPO_MAX(a, b) / TOPO_MIN(a, b);
}

static void turn_two(search *s, const knob *a, const knob *b, pair *best) {
    uint32_t given = *a->field;
    for (uint32_t x = smallest_near(a, FARTHEST_PAIR); x <= largest_near(a, FARTHEST_PAIR); x++) {
        *a->field = x;
        for (uint32_t y = smallest_near(b, FARTHEST_PAIR); y <= largest_near(b, FARTHEST_PAIR);
             y++) {
            double distance = ratio(x, a->size) * ratio(y, b->size);
            if ((*best->text && distance >= best->distance) || !works_with(s, b, y))
                continue;
            best->distance = distance;
            snprintf(best->text, sizeof best->text, "%.32s %u with %.32s %u", a->name, x, b->name,
                     y);
        }
    }
    *a->field = given;
}

static void turn_pairs(search *s) {
    pair best = {0};
    for (const knob *a = s->knobs; a < s->knobs + s->knob_count; a++)
        for (const knob *b = a + 1; b < s->knobs + s->knob_count; b++)
            if (a->size > 1 || b->size > 1)
                turn_two(s, a, b, &best);
    if (*best.text)
        offer(s, best.text);
}

static void try_expert_parallel(search *s) {
    if (s->spec.layout_case != TOPOD__V1__JOB_SPEC__LAYOUT_VLLM || s->vllm.enable_expert_parallel)
        return;
    s->vllm.enable_expert_parallel = true;
    if (works(s))
        offer(s, "expert parallelism (--enable-expert-parallel)");
    s->vllm.enable_expert_parallel = false;
}

void topo_advise(const Topod__V1__JobSpec *spec, uint32_t device_count, topo_buf *out) {
    size_t model_size = spec->model ? topod__v1__model__get_packed_size(spec->model) : 0;
    search s = {
        .spec = *spec,
        .sizes = TOPOD__V1__PARALLELISM_INFO__INIT,
        .vllm = TOPOD__V1__VLLM_LAYOUT__INIT,
        .device_count = device_count,
        .trials_left = BUDGET / (model_size + TRIAL_OVERHEAD),
        .out = out,
        .out_start = out->size,
    };
    s.spec.parallelism = &s.sizes;
    if (spec->layout_case == TOPOD__V1__JOB_SPEC__LAYOUT_MESH)
        copy_mesh(&s);
    else
        copy_sizes(&s, spec->parallelism);
    if (works(&s))
        return;
    try_expert_parallel(&s);
    for (size_t i = 0; i < s.knob_count; i++)
        turn_one(&s, &s.knobs[i]);
    if (out->size == s.out_start)
        turn_pairs(&s);
}
