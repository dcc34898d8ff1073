#include "topology/tensor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "topology/dtype.h"
#include "topology/numbers.h"
#include "topology/splits.h"

#define REFUSE(context, ...) topo_report_about((context)->report, (context)->subject, __VA_ARGS__)

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

/* A placeholder must make up a whole number of the name, or names could not be read back. */
static const char *find_mark(const char *name, const char *mark, const char *field, uint32_t count,
                             const topo_tensor_context *context) {
    const char *at = strstr(name, mark);
    if (!at)
        return NULL;
    const char *after = at + strlen(mark);
    if (strstr(after, mark))
        REFUSE(context, "%s may appear only once in a name", mark);
    else if ((at > name && topo_is_digit(at[-1])) || topo_is_digit(*after) ||
             starts_with(after, TOPO_LAYER_MARK) || starts_with(after, TOPO_EXPERT_MARK))
        REFUSE(context, "%s may not be next to a digit or another placeholder", mark);
    if (!count)
        REFUSE(context, "its name has %s, but the model's `%s` is 0", mark, field);
    return at;
}

static void init_layers(topo_tensor *tensor, const topo_tensor_context *context) {
    size_t count = tensor->spec->n_layers;
    uint32_t *layers =
        topo_report_allocated(context->report, topo_arena_copy(context->arena, tensor->spec->layers,
                                                               count * sizeof *layers));
    if (!layers)
        return;
    qsort(layers, count, sizeof *layers, topo_compare_u32);
    if (layers[count - 1] >= context->model->layers.count)
        REFUSE(context, "`layers` lists %u, but the model has %u layers, counted from 0",
               layers[count - 1], context->model->layers.count);
    size_t at = 1;
    while (at < count && layers[at] != layers[at - 1])
        at++;
    if (at < count)
        REFUSE(context, "`layers` lists %u twice", layers[at]);
    tensor->layers = layers;
    tensor->layer_count = (uint32_t)count;
}

static void init_instances(topo_tensor *tensor, const topo_tensor_context *context) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    uint32_t layers = context->model->layers.count, experts = context->model->experts.count;
    size_t before = context->report->count;
    if (strlen(spec->name) > TOPO_MAX_NAME)
        REFUSE(context, "its name has %zu bytes, past the limit of %u", strlen(spec->name),
               TOPO_MAX_NAME);
    tensor->layer_mark = find_mark(spec->name, TOPO_LAYER_MARK, "layers", layers, context);
    tensor->expert_mark = find_mark(spec->name, TOPO_EXPERT_MARK, "experts", experts, context);
    tensor->layer_count = tensor->layer_mark ? layers : 1;
    tensor->expert_count = tensor->expert_mark ? experts : 1;
    if (spec->n_layers && tensor->layer_mark)
        init_layers(tensor, context);
    tensor->well_named = *spec->name && context->report->count == before;

    if (spec->n_layers && !tensor->layer_mark)
        REFUSE(context, "`layers` is only for a name with " TOPO_LAYER_MARK);
    if ((unsigned)spec->stage > TOPOD__V1__STAGE__STAGE_FIRST_AND_LAST)
        REFUSE(context, "stage %d is unknown", (int)spec->stage);
    else if (spec->stage && tensor->layer_mark)
        REFUSE(context, "`stage` is only for a name without " TOPO_LAYER_MARK);
}

static void init_dtype(topo_tensor *tensor, const topo_tensor_context *context) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    tensor->bits = topo_dtype_check(spec->dtype, context->subject, context->report);
    tensor->served_bits = *spec->served_dtype ? topo_dtype_check(spec->served_dtype,
                                                                 context->subject, context->report)
                                              : tensor->bits;
}

static void list_members(topo_tensor *tensor, topo_member *members,
                         const topo_tensor_context *context) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    uint32_t ranks = context->layout->rank_count ? context->layout->rank_count : TOPO_MAX_RANKS;
    for (uint32_t entry = 0; entry < spec->n_device_group; entry++) {
        const Topod__V1__ReplicaGroup *group = spec->device_group[entry];
        if (!group->n_replica_ids)
            REFUSE(context, "device_group[%u] has no ranks", entry);
        for (size_t i = 0; i < group->n_replica_ids; i++) {
            int64_t rank = group->replica_ids[i];
            if (rank >= 0 && rank < ranks)
                members[tensor->member_count++] = (topo_member){(uint32_t)rank, entry};
            else
                REFUSE(context, "device_group[%u] has rank %" PRId64 ", but the job's are 0 to %u",
                       entry, rank, ranks - 1);
        }
    }
}

static void init_members(topo_tensor *tensor, uint64_t shards, const topo_tensor_context *context) {
    const Topod__V1__TensorSpec *spec = tensor->spec;
    if (topo_tensor_staged(tensor) || tensor->expert_mark)
        REFUSE(context, "a device_group cannot go with a placeholder or `stage`");
    if (spec->n_splits && shards && shards != spec->n_device_group)
        REFUSE(context, "device_group has %zu entries, but the splits make %" PRIu64 " shards",
               spec->n_device_group, shards);
    size_t count = 0;
    for (size_t entry = 0; entry < spec->n_device_group; entry++)
        count += spec->device_group[entry]->n_replica_ids;
    topo_member *members =
        topo_report_allocated(context->report, TOPO_ARENA_NEW(context->arena, topo_member, count));
    if (!members)
        return;
    tensor->members = members;
    list_members(tensor, members, context);
    qsort(members, tensor->member_count, sizeof *members, topo_compare_u32);
    for (uint32_t i = 1; i < tensor->member_count; i++)
        if (members[i].rank == members[i - 1].rank &&
            (i == 1 || members[i].rank != members[i - 2].rank))
            REFUSE(context, "device_group has rank %u more than once", members[i].rank);
}

void topo_tensor_init(topo_tensor *tensor, const Topod__V1__TensorSpec *spec,
                      const topo_tensor_context *context) {
    *tensor = (topo_tensor){.spec = spec, .elements = 1};
    init_instances(tensor, context);
    init_dtype(tensor, context);
    for (size_t dim = 0; dim < spec->n_shape; dim++)
        tensor->elements = topo_capped_product(tensor->elements, spec->shape[dim]);
    uint64_t shards = 0;
    if (spec->n_shape > TOPO_MAX_DIMS)
        REFUSE(context, "its shape has %zu dimensions, past the limit of %u", spec->n_shape,
               TOPO_MAX_DIMS);
    else
        shards = topo_splits_compile(tensor, context);
    if (spec->n_device_group)
        init_members(tensor, shards, context);
}

bool topo_tensor_pinned(const topo_tensor *tensor, const topo_layout *layout, topo_span *out) {
    *out = topo_tensor_staged(tensor) ? layout->kinds[TOPO_KIND_PIPELINE] : TOPO_SPAN_EMPTY;
    if (!tensor->expert_mark)
        return true;
    if (!topo_span_fits(out, &layout->kinds[TOPO_KIND_EXPERT]))
        return false;
    topo_layout_join(layout, out, &layout->kinds[TOPO_KIND_EXPERT]);
    return true;
}

topo_span topo_tensor_replicas(const topo_tensor *tensor, const topo_layout *layout) {
    topo_span taken;
    topo_tensor_pinned(tensor, layout, &taken);
    for (uint32_t i = 0; i < tensor->cut_count; i++)
        topo_span_append(&taken, tensor->cuts[i].span);
    return topo_span_rest(&taken, layout->rank_count);
}

uint32_t topo_tensor_layer_position(const topo_tensor *tensor, uint32_t layer) {
    if (!tensor->layers)
        return TOPO_MIN(layer, tensor->layer_count);
    return (uint32_t)topo_count_below(tensor->layers, tensor->layer_count, sizeof layer, layer);
}

bool topo_tensor_has_layer(const topo_tensor *tensor, uint32_t layer) {
    uint32_t at = topo_tensor_layer_position(tensor, layer);
    return at < tensor->layer_count && topo_tensor_layer(tensor, at) == layer;
}

size_t topo_instance_name(topo_instance instance, char *name) {
    const topo_tensor *tensor = instance.tensor;
    const char *from = tensor->spec->name;
    const char *marks[] = {tensor->layer_mark, tensor->expert_mark};
    bool expert_first = marks[0] && marks[1] && marks[1] < marks[0];
    char *end = name;
    for (size_t i = 0; i < TOPO_COUNT(marks); i++) {
        bool expert = (i == 1) != expert_first;
        if (!marks[expert])
            continue;
        end = mempcpy(end, from, (size_t)(marks[expert] - from));
        end += topo_write_decimal(end, expert ? instance.expert : instance.layer, 1);
        from = marks[expert] + (expert ? strlen(TOPO_EXPERT_MARK) : strlen(TOPO_LAYER_MARK));
    }
    return (size_t)(stpcpy(end, from) - name);
}
