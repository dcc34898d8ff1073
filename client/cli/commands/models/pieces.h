/* Where a rank's shards lie in a checkpoint: what `reads` lists and `extract` copies.
 *
 * A box of a row-major tensor is equal runs of bytes at regular distances.
 *
 *   a cut of rows     . . . .      a cut of columns     . . x x
 *   is one run        x x x x      is one run a row     . . x x
 *                     x x x x                           . . x x
 */
#pragma once

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "client/cli/framework/context.h"
#include "topod/v1/topology_service.pb-c.h"
#include "topology/bounds.h"

/* All in bytes. `from` counts from the start of the file, and `to` from that of the shard. */
typedef struct {
    uint64_t from, to, length; /* of the first run */
    size_t loop_count;
    struct {
        uint64_t count, from_step, to_step;
    } loops[TOPO_MAX_DIMS]; /* innermost first */
} cli_runs;

/* The number of runs in the loops from `first_loop` outward. */
uint64_t cli_runs_count(const cli_runs *runs, size_t first_loop);

/* Where the run at `index` of that many begins. */
void cli_runs_at(const cli_runs *runs, size_t first_loop, uint64_t index, uint64_t *from,
                 uint64_t *to);

typedef struct {
    const Topod__V1__Shard *shard;
    const cli_stored_tensor *stored;
    uint64_t size; /* of the shard, padding included */
} cli_piece;

/* The runs of one of the shard's boxes. */
cli_runs cli_piece_runs(const cli_piece *piece, size_t box);

/* All of it lies in the context's arena. */
typedef struct {
    uint64_t revision;
    uint32_t rank;
    cli_piece *pieces; /* by file, then offset */
    size_t count;
    cli_checkpoint checkpoint; /* for its files: it has been finished with */
} cli_rank_pieces;

/* --model and --tensor. */
extern const cli_option cli_piece_options[];

/* For the job, worker and checkpoint that the command line names. */
TOPO_MUST_USE bool cli_rank_pieces_fetch(cli_context *cli, cli_rank_pieces *out);
