#include "topology/pieces.h"

#include "topology/holding.h"
#include "topology/numbers.h"

/* For the segments and owners of one shard: enough to gather it from every rank of a job. */
#define MAX_BYTES ((size_t)96 << 20)
#define MAX_WORK ((uint64_t)1 << 26)

/* A stretch of one dimension with the same owners throughout. */
struct topo_segment {
    topo_run run;
    uint32_t first_owner;
    uint32_t owner_count; /* several only where units are replicated */
};

/* A choice of one part from each cut of a dimension. */
typedef struct {
    uint64_t local; /* of the segment, in the buffer that those parts leave */
    uint32_t key;   /* what they add to a rank, or to the number of a device_group's entry */
} owner;

void topo_pieces_fini(topo_pieces *pieces) {
    topo_buf_fini(&pieces->segments);
    topo_buf_fini(&pieces->owners);
}

/* The search for the owners of one position of a dimension. */
typedef struct {
    topo_pieces *pieces;
    const topo_cut *end; /* of the dimension's cuts */
    uint64_t reach;      /* how far on all owners found so far hold every element */
    uint64_t work_limit;
} search;

static bool exhausted(const search *s) {
    const topo_pieces *pieces = s->pieces;
    return pieces->segments.failed || pieces->owners.failed || pieces->work > s->work_limit ||
           pieces->segments.size + pieces->owners.size > MAX_BYTES;
}

static void find_owners(search *s, const topo_cut *cut, uint64_t length, owner at) {
    s->pieces->work++;
    if (cut == s->end) {
        s->reach = TOPO_MIN(s->reach, length - at.local);
        topo_buf_append(&s->pieces->owners, &at, sizeof at);
        return;
    }
    uint32_t section = 0, earlier = 0, copies; /* `earlier` parts are those of earlier groups */
    if (cut->group_length) {
        earlier = (uint32_t)(at.local / cut->group_length) * cut->parts;
        at.local %= cut->group_length;
    }
    while (cut->sections && at.local >= cut->sections[section])
        at.local -= cut->sections[section++];
    length = cut->sections ? cut->sections[section] : length;
    topo_cut one = topo_cut_of_section(cut, section);
    uint32_t first = topo_cut_owner(&one, length, at.local, &copies);
    for (uint32_t index = first; index < first + copies && !exhausted(s); index++) {
        topo_interval part = topo_cut_part(&one, length, index);
        owner next = {at.local - part.start,
                      at.key + (cut->span ? topo_span_offset(cut->span, earlier + index)
                                          : index * cut->weight)};
        s->reach = TOPO_MIN(s->reach, part.length - next.local);
        if (cut->sections) {
            next.local += topo_sections_length(cut, index, section);
            part.length = topo_sections_length(cut, index, cut->section_count);
            s->pieces->work += cut->section_count;
        }
        find_owners(s, cut + 1, part.length, next);
    }
}

static void cut_run(search *s, const topo_cut *cuts, uint64_t length, topo_run run) {
    topo_pieces *pieces = s->pieces;
    while (run.length && !exhausted(s)) {
        size_t before = pieces->owners.size / sizeof(owner);
        s->reach = run.length;
        find_owners(s, cuts, length, (owner){run.offset});
        topo_segment segment = {{run.offset, s->reach, run.local},
                                (uint32_t)before,
                                (uint32_t)(pieces->owners.size / sizeof(owner) - before)};
        topo_buf_append(&pieces->segments, &segment, sizeof segment);
        run = (topo_run){run.offset + s->reach, run.length - s->reach, run.local + s->reach};
    }
}

bool topo_pieces_cut(topo_pieces *pieces, const topo_shard *shard, const topo_job *from,
                     const topo_tensor *tensor, topo_error *error) {
    topo_buf_truncate(&pieces->segments, 0);
    topo_buf_truncate(&pieces->owners, 0);
    pieces->from = from;
    pieces->tensor = tensor;
    pieces->replicas =
        tensor && !tensor->members ? topo_tensor_replicas(tensor, &from->layout) : TOPO_SPAN_EMPTY;
    pieces->dim_count = shard->dim_count;
    pieces->count = 1;

    search s = {pieces, tensor ? tensor->cuts : NULL, .work_limit = pieces->work + MAX_WORK};
    for (uint32_t dim = 0; dim < shard->dim_count; dim++) {
        const topo_cut *cuts = s.end;
        while (tensor && s.end < tensor->cuts + tensor->cut_count && s.end->dim == dim)
            s.end++;
        const topo_extent *extent = &shard->dims[dim];
        for (uint32_t i = 0; i < extent->run_count; i++)
            cut_run(&s, cuts, tensor ? tensor->padded[dim] : UINT64_MAX, extent->runs[i]);
        pieces->starts[dim + 1] = pieces->segments.size / sizeof(topo_segment);
        pieces->count *= pieces->starts[dim + 1] - pieces->starts[dim];
    }
    if (pieces->segments.failed || pieces->owners.failed)
        return topo_fail_memory(error);
    return !exhausted(&s) ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "a shard has too many pieces to plan");
}

void topo_pieces_at(const topo_pieces *pieces, uint64_t index, topo_piece *out) {
    const topo_segment *segments = (const void *)pieces->segments.data;
    out->elements = 1;
    for (uint32_t dim = pieces->dim_count; dim-- > 0;) {
        size_t count = pieces->starts[dim + 1] - pieces->starts[dim];
        out->segments[dim] = &segments[pieces->starts[dim] + index % count];
        out->runs[dim] = out->segments[dim]->run;
        out->elements *= out->runs[dim].length;
        index /= count;
    }
}

/* A walk over the holders of a piece that lie in a scope. It counts whole ranges of them at once,
 * and stops at the one numbered `wanted`. */
typedef struct {
    topo_pieces *pieces;
    const topo_piece *piece;
    const topo_scope *scope;
    uint32_t offsets[2];
    uint32_t offset_count;
    uint64_t wanted;
    uint64_t seen;
    topo_source *out;
} walk;

/* These three return true once the wanted holder is found. */

static bool walk_replicas(walk *w, uint32_t first) {
    const topo_span *replicas = &w->pieces->replicas;
    uint32_t last = first + topo_span_offset(replicas, replicas->size - 1);
    w->pieces->work++;
    for (const topo_rank_range *range = topo_scope_from(w->scope, first);
         range < w->scope->ranges + w->scope->count && range->first <= last; range++) {
        uint32_t before = topo_span_count_below(replicas, first, range->first);
        uint32_t count = topo_span_count_below(replicas, first, range->end) - before;
        if (w->wanted - w->seen < count) {
            w->out->rank =
                first + topo_span_offset(replicas, before + (uint32_t)(w->wanted - w->seen));
            return true;
        }
        w->seen += count;
        w->pieces->work++;
    }
    return false;
}

static bool walk_shard(walk *w, uint32_t key) {
    const topo_tensor *tensor = w->pieces->tensor;
    if (!tensor->members) {
        for (uint32_t i = 0; i < w->offset_count; i++)
            if (walk_replicas(w, key + w->offsets[i]))
                return true;
        return false;
    }
    size_t end = tensor->cut_count ? key + 1 : tensor->spec->n_device_group;
    for (size_t entry = key; entry < end; entry++) {
        const Topod__V1__ReplicaGroup *group = tensor->spec->device_group[entry];
        for (size_t i = 0; i < group->n_replica_ids; i++)
            if (walk_replicas(w, (uint32_t)group->replica_ids[i]))
                return true;
    }
    return false;
}

static bool walk_owners(walk *w, uint32_t dim, uint32_t key) {
    if (dim == w->pieces->dim_count)
        return walk_shard(w, key);
    const topo_segment *segment = w->piece->segments[dim];
    const owner *owners =
        (const owner *)(const void *)w->pieces->owners.data + segment->first_owner;
    for (uint32_t i = 0; i < segment->owner_count; i++) {
        w->out->local[dim] = owners[i].local;
        if (walk_owners(w, dim + 1, key + owners[i].key))
            return true;
    }
    return false;
}

bool topo_piece_source(topo_pieces *pieces, const topo_piece *piece, topo_instance instance,
                       const topo_scope *scope, uint64_t ticket, topo_source *out) {
    walk w = {pieces, piece, scope, .wanted = ticket, .out = out};
    w.offset_count = topo_instance_offsets(pieces->from, instance, w.offsets);
    if (walk_owners(&w, 0, 0))
        return true;
    if (!w.seen)
        return false;
    w.wanted %= w.seen;
    w.seen = 0;
    return walk_owners(&w, 0, 0);
}
