/* A checkpoint: the safetensors files of a model's folder, and their tensors by name.
 *
 * The files are those that model.safetensors.index.json names. Without an index they are
 * model.safetensors or, failing that, every *.safetensors. Only headers are read.
 */
#pragma once

#include "base/map.h"
#include "client/cli/formats/checkpoint/safetensors.h"

typedef enum {
    CLI_EVERY_FILE,
    /* A worker's host may have only the files that its ranks read. A tensor of an absent file is
     * still found, but has only a name and that file. */
    CLI_FILES_AT_HAND,
} cli_files_needed;

typedef struct {
    cli_files_needed needed;
    const char *folder;
    const char *index;        /* the path of its index, which need not exist */
    const char *config;       /* likewise */
    const char *quant_config; /* that of hf_quant_config.json; NULL if there is none */
    cli_weights_file **files; /* by name; none if the folder has no weights */
    size_t file_count;
    topo_map tensors;
} cli_checkpoint;

/* `path` is a folder, or a file in one. A config that is not called config.json stands alone, with
 * no weights. Fails, naming the file, if one is damaged, contradicts the index, or is needed and
 * missing. Call fini whatever the result; all else lies in the reader's arena and outlasts it. */
TOPO_MUST_USE bool cli_checkpoint_init(const cli_reader *reader, cli_checkpoint *checkpoint,
                                       const char *path, cli_files_needed needed);
void cli_checkpoint_fini(cli_checkpoint *checkpoint);

/* Sets the error for a file that is absent but needed. Returns false. */
TOPO_MUST_USE bool cli_checkpoint_fail_absent(const cli_reader *reader,
                                              const cli_weights_file *file);

static inline const cli_stored_tensor *cli_checkpoint_find(const cli_checkpoint *checkpoint,
                                                           const char *name) {
    return topo_map_gets(&checkpoint->tensors, name);
}
