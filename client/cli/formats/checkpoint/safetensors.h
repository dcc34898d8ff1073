/* The header of one safetensors file.
 *
 *   | length: u64, little-endian | JSON: name -> dtype, shape, data_offsets | the tensors' bytes |
 *
 * A header is accepted only if its tensors tile the rest of the file exactly, so every offset that
 * comes from here can be read.
 */
#pragma once

#include "client/cli/formats/reader.h"

typedef struct cli_weights_file cli_weights_file;

typedef struct {
    const char *name;
    char *dtype;
    uint64_t *shape;
    size_t dim_count;
    const cli_weights_file *file;
    uint64_t offset, size; /* in bytes, from the start of the file */
} cli_stored_tensor;

/* All of it lies in the reader's arena. */
struct cli_weights_file {
    const char *path;
    cli_stored_tensor *tensors; /* by offset */
    size_t tensor_count;
    bool absent; /* an index names it, but it is not on this machine */
};

/* Fills in `file` from the header of the file at its path. Errors name the file. */
TOPO_MUST_USE bool cli_safetensors_read(const cli_reader *reader, cli_weights_file *file);

/* The same from the header's JSON, which it may change, in a file of `file_size` bytes. */
TOPO_MUST_USE bool cli_safetensors_parse(const cli_reader *reader, char *header, size_t header_size,
                                         uint64_t file_size, cli_weights_file *file);

bool cli_stored_has_shape(const cli_stored_tensor *tensor, const uint64_t *shape, size_t dim_count);
