/* A rank's sums need no transfer to be listed. What it keeps is the overlap of its two shards, and
 * what it lacks has a holder unless a host was replaced.
 *
 * Nor need templates be expanded. Usually the old revision has the same template, its twin, and
 * then all instances that one old stage and one old ep index hold are alike: they are summed as a
 * block.
 */
#include "topology/plan.h"

#include <string.h>

#include "topology/dtype.h"
#include "topology/holding.h"
#include "topology/names.h"
#include "topology/numbers.h"

/* In the steps of pieces.h, each a few tens of nanoseconds. */
#define MAX_WORK ((uint64_t)1 << 27)
#define SHARD_WORK 4
#define NAME_WORK 16

static topo_run *new_runs(const topo_model *model, topo_arena *arena) {
    uint32_t most = 0;
    for (uint32_t i = 0; i < model->tensor_count; i++)
        most = TOPO_MAX(most, model->tensors[i].max_runs);
    return TOPO_ARENA_NEW(arena, topo_run, most);
}

bool topo_plan_init(topo_plan *plan, const topo_reshard_origin *origin, const topo_job *to,
                    topo_error *error) {
    const topo_job *from = origin->from, *later[] = {to, origin->newest};
    *plan = (topo_plan){from, to, .error = error};
    plan->new_runs = new_runs(&to->model, &plan->arena);
    plan->old_runs = new_runs(&from->model, &plan->arena);
    plan->twins = TOPO_ARENA_NEW(&plan->arena, topo_twin, to->model.tensor_count);
    return (plan->new_runs && plan->old_runs && plan->twins &&
            topo_scope_lost(&plan->lost, from, later, &plan->arena) &&
            topo_scope_live(&plan->live, from, &plan->lost, &plan->arena)) ||
           topo_fail_memory(error);
}

void topo_plan_fini(topo_plan *plan) {
    topo_pieces_fini(&plan->pieces);
    topo_arena_fini(&plan->arena);
}

static bool same_numbers(const void *a, size_t a_count, const void *b, size_t b_count,
                         size_t size) {
    return a_count == b_count && (!a_count || memcmp(a, b, a_count * size) == 0);
}

static bool same_contents(const Topod__V1__TensorSpec *a, const Topod__V1__TensorSpec *b) {
    return strcmp(a->dtype, b->dtype) == 0 &&
           same_numbers(a->shape, a->n_shape, b->shape, b->n_shape, sizeof *a->shape);
}

static bool same_instances(const topo_tensor *a, const topo_tensor *b) {
    return strcmp(a->spec->name, b->spec->name) == 0 && a->expert_count == b->expert_count &&
           a->layer_count == b->layer_count &&
           same_numbers(a->layers, a->spec->n_layers, b->layers, b->spec->n_layers,
                        sizeof *a->layers);
}

static topo_instance find_by_name(topo_plan *plan, topo_instance instance) {
    char name[TOPO_MAX_NAME + 1];
    plan->pieces.work += NAME_WORK + topo_instance_name(instance, name) / 8;
    return topo_names_find(plan->from->names, name, &instance) ? instance : (topo_instance){0};
}

static const topo_twin *twin_of(topo_plan *plan, const topo_tensor *tensor) {
    topo_twin *twin = &plan->twins[tensor - plan->to->model.tensors];
    if (twin->sought)
        return twin;
    const topo_tensor *old =
        find_by_name(plan, (topo_instance){tensor, topo_tensor_layer(tensor, 0)}).tensor;
    bool single = !tensor->layer_mark && !tensor->expert_mark;
    twin->sought = true;
    twin->uniform = old ? same_instances(tensor, old) : single || !plan->from->model.tensor_count;
    twin->tensor = old && same_contents(tensor->spec, old->spec) ? old : NULL;
    return twin;
}

topo_instance topo_plan_before(topo_plan *plan, topo_instance instance) {
    const topo_twin *twin = twin_of(plan, instance.tensor);
    if (twin->uniform)
        return (topo_instance){twin->tensor, instance.layer, instance.expert};
    topo_instance old = find_by_name(plan, instance);
    return old.tensor && same_contents(instance.tensor->spec, old.tensor->spec)
               ? old
               : (topo_instance){0};
}

/* The sums of one rank, and its shard of the tensor that they have come to. */
typedef struct {
    topo_plan *plan;
    topo_holder holder;
    topo_holder old_holder; /* its rank may be TOPO_NO_RANK */
    topo_plan_sums *sums;
    const topo_tensor *tensor;
    topo_shard shard;
    uint64_t elements;
} tally;

static bool refuse_work(const topo_plan *plan) {
    return topo_fail(plan->error, TOPO_RESOURCE_EXHAUSTED,
                     "the plan is too large to sum in a few seconds; plan a worker at a time");
}

static bool affordable(topo_plan *plan, uint64_t work) {
    plan->pieces.work += work;
    return plan->pieces.work <= MAX_WORK || refuse_work(plan);
}

/* Counts the elements of the shard that neither the device nor any live rank has. */
static bool count_lost(const tally *t, topo_instance old, uint64_t *lost) {
    topo_plan *plan = t->plan;
    topo_rank_range own = {t->old_holder.rank, t->old_holder.rank + 1};
    topo_scope itself = {&own, own.first != TOPO_NO_RANK};
    if (!topo_pieces_cut(&plan->pieces, &t->shard, plan->from, old.tensor, plan->error))
        return false;
    for (uint64_t i = 0; i < plan->pieces.count; i++) {
        topo_piece piece;
        topo_source source;
        topo_pieces_at(&plan->pieces, i, &piece);
        if (!topo_piece_source(&plan->pieces, &piece, old, &plan->live, 0, &source) &&
            !topo_piece_source(&plan->pieces, &piece, old, &itself, 0, &source))
            *lost += piece.elements;
        if (!affordable(plan, SHARD_WORK))
            return false;
    }
    return true;
}

static void add_bytes(uint64_t *sum, const topo_tensor *tensor, uint64_t elements, uint64_t count) {
    uint64_t bytes = topo_dtype_bytes(tensor->bits, elements);
    *sum = topo_capped_sum(*sum, topo_capped_product(bytes, count));
}

/* Adds `count` instances that are like this one. */
static bool add_alike(const tally *t, topo_instance instance, uint64_t count) {
    topo_plan *plan = t->plan;
    topo_instance old = topo_plan_before(plan, instance);
    uint64_t kept = 0, lost = old.tensor ? 0 : t->elements;
    if (old.tensor && t->old_holder.rank != TOPO_NO_RANK && topo_holds(&t->old_holder, old)) {
        topo_shard before;
        topo_shard_of(old.tensor, t->old_holder.rank, plan->old_runs, &before);
        kept = topo_shard_overlap(&t->shard, &before);
        plan->pieces.work += old.tensor->max_runs + t->tensor->max_runs;
    }
    if (old.tensor && kept < t->elements && plan->lost.count && !count_lost(t, old, &lost))
        return false;
    add_bytes(&t->sums->kept, t->tensor, kept, count);
    add_bytes(&t->sums->checkpoint, t->tensor, lost, count);
    add_bytes(&t->sums->moved, t->tensor, t->elements - kept - lost, count);
    return affordable(plan, SHARD_WORK);
}

/* How far on from `item` one holder of each revision has every item. */
static uint32_t block_end(const topo_partition *now, const topo_partition *before, uint32_t item) {
    uint32_t end = topo_partition_run_end(now, item);
    uint32_t old_end = item < before->count ? topo_partition_run_end(before, item) : end;
    return TOPO_MIN(end, old_end);
}

static bool add_tensor(const tally *t) {
    const topo_model *now = &t->plan->to->model, *before = &t->plan->from->model;
    const topo_tensor *tensor = t->tensor;
    bool uniform = twin_of(t->plan, tensor)->uniform;
    for (uint32_t layer = 0, layer_end; topo_held_layer(&t->holder, tensor, &layer);
         layer = layer_end) {
        layer_end = uniform && tensor->layer_mark ? block_end(&now->layers, &before->layers, layer)
                                                  : layer + 1;
        uint64_t layers = topo_tensor_layer_position(tensor, layer_end) -
                          topo_tensor_layer_position(tensor, layer);
        for (uint32_t expert = 0, end; topo_held_expert(&t->holder, tensor, &expert);
             expert = end) {
            end = uniform && tensor->expert_mark
                      ? block_end(&now->experts, &before->experts, expert)
                      : expert + 1;
            if (!add_alike(t, (topo_instance){tensor, layer, expert}, layers * (end - expert)))
                return false;
        }
    }
    return true;
}

static bool add_rank(topo_plan *plan, uint32_t rank, uint32_t old_rank, topo_plan_sums *sums) {
    const topo_model *model = &plan->to->model;
    tally t;
    t.plan = plan;
    t.holder = topo_holder_of(plan->to, rank);
    t.old_holder = topo_holder_of(plan->from, old_rank);
    t.sums = sums;
    sums->moved_ranks += rank != old_rank;
    for (t.tensor = model->tensors; t.tensor < model->tensors + model->tensor_count; t.tensor++) {
        topo_instance first = {t.tensor};
        if (!affordable(plan, 1))
            return false;
        if (!t.tensor->bits || !topo_held_instance(&t.holder, &first))
            continue;
        topo_shard_of(t.tensor, rank, plan->new_runs, &t.shard);
        t.elements = topo_shard_elements(&t.shard);
        plan->pieces.work += t.tensor->max_runs;
        if (t.elements && !add_tensor(&t))
            return false;
    }
    return true;
}

bool topo_plan_sum_rank(topo_plan *plan, uint32_t rank, uint32_t old_rank, topo_plan_sums *out) {
    *out = (topo_plan_sums){0};
    return add_rank(plan, rank, old_rank, out);
}

bool topo_plan_sum_job(topo_plan *plan, topo_plan_sums *out) {
    uint32_t count = plan->to->layout.rank_count;
    *out = (topo_plan_sums){0};
    if ((uint64_t)count * plan->to->model.tensor_count > MAX_WORK)
        return refuse_work(plan);
    for (uint32_t rank = 0; rank < count; rank++)
        if (!add_rank(plan, rank, topo_rank_before(plan->from, plan->to, rank), out))
            return false;
    plan->pieces.work = 0;
    return true;
}
