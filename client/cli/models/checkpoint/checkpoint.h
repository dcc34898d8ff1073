/* A checkpoint: the safetensors files of a model's folder, and their tensors by name.
 *
 * The files are those that model.safetensors.index.json names. Without an index they are
 * model.safetensors or, failing that, every *.safetensors. Only headers are read.
 */
#pragma once

#include "base/map.h"
#include "client/cli/models/checkpoint/safetensors.h"

typedef struct {
    const char *folder;
    const char *config;       /* the path of its config, which need not exist */
    cli_weights_file **files; /* by name; none if the folder has no weights */
    size_t file_count;
    topo_map tensors;
} cli_checkpoint;

/* `path` is a folder, or a file in one. A config that is not called config.json stands alone, with
 * no weights. Fails, naming the file, if one is missing or damaged or contradicts the index.
 * Call fini whatever the result; all else lies in the context's arena and outlasts it. */
TOPO_MUST_USE bool cli_checkpoint_init(cli_context *cli, cli_checkpoint *checkpoint,
                                       const char *path);
void cli_checkpoint_fini(cli_checkpoint *checkpoint);

static inline const cli_stored_tensor *cli_checkpoint_find(const cli_checkpoint *checkpoint,
                                                           const char *name) {
    return topo_map_gets(&checkpoint->tensors, name);
}
