/* Copies shards out of a checkpoint, through one buffer of a fixed size.
 *
 * Exactly the shards' bytes are read. Padding is never written: it is left as a hole.
 */
#pragma once

#include "base/file.h"
#include "client/cli/commands/models/pieces.h"

/* Writes the pieces one after another, from the offset `start` of `out`, and ends the file there.
 * Shows its progress. */
TOPO_MUST_USE bool cli_copy_pieces(cli_context *cli, const cli_piece *pieces, size_t count,
                                   topo_new_file *out, uint64_t start);
