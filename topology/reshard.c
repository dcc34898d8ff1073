#include "topology/reshard.h"

#include <string.h>

#include "base/map.h"
#include "topology/dtype.h"
#include "topology/holding.h"
#include "topology/plan.h"
#include "topology/reply.h"

/* What a step of a plan counts as in the work of a page. */
#define STEP_WORK 8

/* Lists the transfers of one worker. */
typedef struct {
    topo_plan *plan;
    topo_page *page;
    topo_holder holder;
    topo_rank_range old_rank;
    topo_scope itself; /* that rank, if its device had one */
    topo_surroundings around;
} lister;

static Topod__V1__TransferSource choose_source(const lister *l, const topo_piece *piece,
                                               topo_instance old, uint64_t ticket,
                                               topo_source *source) {
    topo_pieces *pieces = &l->plan->pieces;
    if (!old.tensor)
        return TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_CHECKPOINT;
    if (topo_piece_source(pieces, piece, old, &l->itself, 0, source))
        return TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_KEPT;
    for (uint32_t i = 0; i <= l->around.count; i++) {
        const topo_scope *scope = i < l->around.count ? &l->around.scopes[i] : &l->plan->live;
        if (topo_piece_source(pieces, piece, old, scope, ticket, source))
            return TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_DEVICE;
    }
    return TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_CHECKPOINT;
}

/* The ranks that want one piece have consecutive tickets, and so do one rank's layers and experts.
 * So holders take turns both ways, and no rank needs to know another's plan. */
static uint64_t ticket_of(const lister *l, topo_instance instance) {
    const topo_job *to = l->plan->to;
    const topo_tensor *tensor = instance.tensor;
    uint64_t ticket = (uint64_t)(tensor - to->model.tensors) + instance.layer + instance.expert;
    if (tensor->members)
        return ticket + l->holder.rank;
    topo_span replicas = topo_tensor_replicas(tensor, &to->layout);
    for (uint32_t i = 0; i < tensor->cut_count; i++)
        ticket += (uint64_t)replicas.size * topo_span_index(tensor->cuts[i].span, l->holder.rank);
    return ticket + topo_span_index(&replicas, l->holder.rank);
}

static Topod__V1__Transfer *new_transfer(const topo_query *query, const topo_piece *piece,
                                         size_t dims) {
    Topod__V1__Transfer *transfer = TOPO_QUERY_NEW(query, Topod__V1__Transfer, 1);
    Topod__V1__Box *box = TOPO_QUERY_NEW(query, Topod__V1__Box, 1);
    uint64_t *numbers = TOPO_QUERY_NEW(query, uint64_t, TOPO_BOX_NUMBERS * dims);
    if (!transfer || !box || !numbers)
        return NULL;
    topod__v1__transfer__init(transfer);
    transfer->box = box;
    topo_box_init(box, piece->runs, dims, numbers);
    return transfer;
}

static bool name_source(const lister *l, const topo_source *source, Topod__V1__Transfer *transfer) {
    const topo_query *query = l->page->query;
    transfer->source_rank = source->rank;
    transfer->source_device = topo_query_device_name(query, &l->plan->from->devices, source->rank);
    transfer->n_source_offset = transfer->box->n_offset;
    transfer->source_offset = topo_query_allocated(
        query, topo_arena_copy(query->arena, source->local,
                               transfer->n_source_offset * sizeof *source->local));
    return transfer->source_device && transfer->source_offset;
}

/* False if the page is full or the query has failed. */
static bool add_instance(const lister *l, const topo_shard *shard, topo_instance instance) {
    const topo_query *query = l->page->query;
    topo_plan *plan = l->plan;
    topo_page_position at = {topo_instance_key(&plan->to->model, instance)};
    topo_instance old = topo_plan_before(plan, instance);
    uint64_t ticket = ticket_of(l, instance);
    char *name = topo_query_instance_name(query, instance);
    if (!name || !topo_pieces_cut(&plan->pieces, shard, plan->from, old.tensor, query->error))
        return false;
    at.part = at.item == l->page->start.item ? l->page->start.part : 0;
    for (; at.part < plan->pieces.count; at.part++) {
        topo_piece piece;
        topo_source source;
        topo_pieces_at(&plan->pieces, at.part, &piece);
        Topod__V1__Transfer *transfer = new_transfer(query, &piece, shard->dim_count);
        if (!transfer)
            return false;
        transfer->tensor = name;
        transfer->bytes = topo_dtype_bytes(instance.tensor->bits, piece.elements);
        transfer->source = choose_source(l, &piece, old, ticket, &source);
        if (transfer->source != TOPOD__V1__TRANSFER_SOURCE__TRANSFER_SOURCE_CHECKPOINT &&
            !name_source(l, &source, transfer))
            return false;
        l->page->work = STEP_WORK * plan->pieces.work;
        void **item = topo_page_add(l->page, topod__v1__transfer__get_packed_size(transfer), at);
        if (!item)
            return false;
        *item = transfer;
    }
    return true;
}

static bool list_transfers(topo_plan *plan, topo_page *page, uint32_t rank) {
    const topo_model *model = &plan->to->model;
    uint32_t old_rank = topo_rank_before(plan->from, plan->to, rank);
    lister l = {plan, page, topo_holder_of(plan->to, rank), {old_rank, old_rank + 1}};
    l.itself = (topo_scope){&l.old_rank, old_rank != TOPO_NO_RANK};
    if (!topo_scope_around(&l.around, plan->from, plan->to, rank, &plan->lost, &plan->arena))
        return topo_fail_memory(plan->error);
    plan->pieces.work = 0;
    for (topo_instance at = topo_instance_at(model, page->start.item);
         at.tensor < model->tensors + model->tensor_count; at = (topo_instance){at.tensor + 1}) {
        if (!topo_held_instance(&l.holder, &at))
            continue;
        topo_shard shard;
        topo_shard_of(at.tensor, rank, plan->new_runs, &shard);
        for (; shard.box_count && topo_held_instance(&l.holder, &at); at.expert++)
            if (!add_instance(&l, &shard, at))
                return topo_page_full(page);
    }
    return true;
}

static Topod__V1__RankMovement *sum_rank(topo_plan *plan, const topo_query *query, uint32_t rank,
                                         topo_plan_sums *sums) {
    uint32_t old_rank = topo_rank_before(plan->from, plan->to, rank);
    Topod__V1__RankMovement *row = TOPO_QUERY_NEW(query, Topod__V1__RankMovement, 1);
    if (!row || !topo_plan_sum_rank(plan, rank, old_rank, sums))
        return NULL;
    topod__v1__rank_movement__init(row);
    row->rank = rank;
    row->device = topo_query_device_name(query, &plan->to->devices, rank);
    row->from_rank = old_rank == TOPO_NO_RANK ? -1 : (int32_t)old_rank;
    row->moved_bytes = sums->moved;
    row->kept_bytes = sums->kept;
    row->checkpoint_bytes = sums->checkpoint;
    return row->device ? row : NULL;
}

static bool list_ranks(topo_plan *plan, topo_page *page) {
    for (uint64_t rank = page->start.item; rank < plan->to->layout.rank_count; rank++) {
        topo_plan_sums sums;
        Topod__V1__RankMovement *row = sum_rank(plan, page->query, (uint32_t)rank, &sums);
        if (!row)
            return false;
        page->work = plan->pieces.work;
        void **item = topo_page_add(page, topod__v1__rank_movement__get_packed_size(row),
                                    (topo_page_position){rank});
        if (!item)
            return topo_page_full(page);
        *item = row;
    }
    return true;
}

static bool plan_worker(topo_plan *plan, topo_page *page, uint32_t rank, topo_plan_sums *sums,
                        Topod__V1__PlanReshardResponse *reply) {
    if (sums) {
        reply->ranks = TOPO_QUERY_NEW(page->query, Topod__V1__RankMovement *, 1);
        if (!reply->ranks)
            return false;
        reply->ranks[reply->n_ranks++] = sum_rank(plan, page->query, rank, sums);
        if (!reply->ranks[0])
            return false;
        page->bytes += topod__v1__rank_movement__get_packed_size(reply->ranks[0]);
    }
    if (!list_transfers(plan, page, rank))
        return false;
    reply->n_transfers = page->count;
    reply->transfers = (Topod__V1__Transfer **)page->items;
    return true;
}

static bool plan_job(topo_plan *plan, topo_page *page, topo_plan_sums *sums,
                     Topod__V1__PlanReshardResponse *reply) {
    if ((sums && !topo_plan_sum_job(plan, sums)) || !list_ranks(plan, page))
        return false;
    reply->n_ranks = page->count;
    reply->ranks = (Topod__V1__RankMovement **)page->items;
    return true;
}

bool topo_query_reshard(const topo_query *query, const topo_reshard_origin *origin,
                        const Topod__V1__PlanReshardRequest *request,
                        Topod__V1__PlanReshardResponse *reply) {
    topod__v1__plan_reshard_response__init(reply);
    uint64_t hash = topo_request_hash("PlanReshard", request->worker);
    uint32_t rank = 0;
    topo_page page;
    if ((request->worker && !topo_query_worker(query, request->worker, &rank)) ||
        !topo_page_open(&page, query, topo_hash(hash + request->from_revision, "", 0),
                        request->page_size, request->page_token))
        return false;

    topo_plan plan;
    topo_plan_sums sums = {0}, *wanted = *request->page_token ? NULL : &sums;
    bool planned = topo_plan_init(&plan, origin, query->job, query->error) &&
                   (request->worker ? plan_worker(&plan, &page, rank, wanted, reply)
                                    : plan_job(&plan, &page, wanted, reply));
    topo_plan_fini(&plan);
    reply->revision = query->revision;
    reply->from_revision = request->from_revision;
    reply->moved_ranks = sums.moved_ranks;
    reply->moved_bytes = sums.moved;
    reply->kept_bytes = sums.kept;
    reply->checkpoint_bytes = sums.checkpoint;
    reply->next_page_token = page.next_token;
    return planned;
}

void topo_reshard_movement(const topo_job *from, const topo_job *to, Topod__V1__Movement *out) {
    topod__v1__movement__init(out);
    topo_plan plan;
    topo_plan_sums sums;
    if (topo_plan_init(&plan, &(topo_reshard_origin){from}, to, NULL) &&
        topo_plan_sum_job(&plan, &sums)) {
        out->moved_ranks = sums.moved_ranks;
        out->moved_bytes = sums.moved;
        out->kept_bytes = sums.kept;
        out->checkpoint_bytes = sums.checkpoint;
    } else {
        out->not_counted = "the job is too large to sum with the time and memory at hand";
        for (uint32_t rank = 0; rank < to->layout.rank_count; rank++)
            out->moved_ranks += topo_rank_before(from, to, rank) != rank;
    }
    topo_plan_fini(&plan);
}
