/* A new shard, cut wherever the shards of the old revision end. Each piece then lies whole in every
 * old shard that has any of it.
 *
 *   old, 3 parts    |0 0 0 0|1 1 1 1|2 2 2 2|
 *   new shard           |- - - - - -|              two pieces: one of part 0, one of part 1
 */
#pragma once

#include "base/buf.h"
#include "topology/job.h"
#include "topology/scope.h"
#include "topology/shard.h"

/* All zeros is empty. Its memory is used again by each topo_pieces_cut. */
typedef struct {
    const topo_job *from;
    const topo_tensor *tensor; /* in `from` */
    topo_span replicas;
    uint32_t dim_count;
    size_t starts[TOPO_MAX_DIMS + 1]; /* of each dimension's segments */
    topo_buf segments;
    topo_buf owners;
    uint64_t count;
    uint64_t work; /* steps taken since this was zeroed, to which its user may add */
} topo_pieces;

typedef struct topo_segment topo_segment;

typedef struct {
    topo_run runs[TOPO_MAX_DIMS]; /* `local` is in the new shard */
    const topo_segment *segments[TOPO_MAX_DIMS];
    uint64_t elements;
} topo_piece;

typedef struct {
    uint32_t rank;
    uint64_t local[TOPO_MAX_DIMS]; /* where the piece lies in its shard */
} topo_source;

void topo_pieces_fini(topo_pieces *pieces);

/* Cuts `shard` by `tensor`, which has the same shape. With NULL, the pieces are the shard's boxes.
 * Fails with RESOURCE_EXHAUSTED only. */
TOPO_MUST_USE bool topo_pieces_cut(topo_pieces *pieces, const topo_shard *shard,
                                   const topo_job *from, const topo_tensor *tensor,
                                   topo_error *error);

/* The piece at `index`, which is below pieces->count. They are in row-major order. */
void topo_pieces_at(const topo_pieces *pieces, uint64_t index, topo_piece *out);

/* Finds a rank in `scope` that holds this piece of `instance`. Consecutive tickets get different
 * holders, in turn. */
TOPO_MUST_USE bool topo_piece_source(topo_pieces *pieces, const topo_piece *piece,
                                     topo_instance instance, const topo_scope *scope,
                                     uint64_t ticket, topo_source *out);
