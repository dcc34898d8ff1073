#include "client/cli/formats/checkpoint/safetensors.h"

#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/formats/input.h"
#include "client/cli/formats/json.h"
#include "topology/bounds.h"
#include "topology/dtype.h"

#define MAX_HEADER 100000000 /* the format's own limit */

static bool read_numbers(const json_t *list, uint64_t *out) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!json_is_integer(item) || json_integer_value(item) < 0)
            return false;
        out[i] = (uint64_t)json_integer_value(item);
    }
    return json_is_array(list);
}

static bool size_fits_shape(const cli_stored_tensor *tensor) {
    uint64_t bits = topo_dtype_bits(tensor->dtype);
    for (size_t i = 0; i < tensor->dim_count; i++)
        if (__builtin_mul_overflow(bits, tensor->shape[i], &bits))
            return false;
    return bits % 8 == 0 && bits / 8 == tensor->size;
}

static bool read_entry(const cli_reader *reader, const json_t *entry, uint64_t data_start,
                       cli_stored_tensor *tensor) {
    const char *dtype = json_string_value(json_object_get(entry, "dtype"));
    const json_t *shape = json_object_get(entry, "shape");
    const json_t *offsets = json_object_get(entry, "data_offsets");
    uint64_t span[2] = {0};

    if (!dtype)
        return cli_refuse(reader, "has no dtype");
    if (!topo_dtype_bits(dtype))
        return cli_refuse(reader, "has the unknown dtype \"%s\"", dtype);
    tensor->dtype = cli_need(topo_arena_strdup(reader->arena, dtype));
    tensor->dim_count = json_array_size(shape);
    tensor->shape = CLI_ARENA_NEW(reader->arena, uint64_t, tensor->dim_count);
    if (tensor->dim_count > TOPO_MAX_DIMS || !read_numbers(shape, tensor->shape))
        return cli_refuse(reader, "its shape must list at most %u whole numbers", TOPO_MAX_DIMS);
    if (json_array_size(offsets) != 2 || !read_numbers(offsets, span) || span[1] < span[0])
        return cli_refuse(reader, "its data_offsets must be [begin, end]");
    tensor->offset = data_start + span[0];
    tensor->size = span[1] - span[0];
    if (!size_fits_shape(tensor))
        return cli_refuse(reader, "its %" PRIu64 " bytes are not the size of %s %s", tensor->size,
                          dtype, cli_arena_shape(reader->arena, tensor->shape, tensor->dim_count));
    return true;
}

static bool read_entries(const cli_reader *reader, json_t *header, uint64_t data_start,
                         cli_weights_file *file) {
    const char *name;
    const json_t *entry;
    file->tensors = CLI_ARENA_NEW(reader->arena, cli_stored_tensor, json_object_size(header));
    json_object_foreach(header, name, entry) {
        if (strcmp(name, "__metadata__") == 0)
            continue;
        cli_stored_tensor *tensor = &file->tensors[file->tensor_count++];
        tensor->name = cli_need(topo_arena_strdup(reader->arena, name));
        tensor->file = file;
        if (!read_entry(reader, entry, data_start, tensor)) {
            topo_error_prefix(reader->error, "tensor %.200s", name);
            return false;
        }
    }
    return true;
}

/* An empty tensor comes before the one that starts where it lies. */
static int by_offset(const void *left, const void *right) {
    const cli_stored_tensor *a = left, *b = right;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return (a->size > b->size) - (a->size < b->size);
}

static bool check_tiling(const cli_reader *reader, const cli_weights_file *file,
                         uint64_t data_start, uint64_t file_size) {
    uint64_t end = data_start;
    for (size_t i = 0; i < file->tensor_count; i++) {
        const cli_stored_tensor *tensor = &file->tensors[i];
        if (tensor->offset < end)
            return cli_refuse(reader, "tensors %s and %s overlap", tensor[-1].name, tensor->name);
        if (tensor->offset > end)
            return cli_refuse(reader, "no tensor has the %" PRIu64 " bytes before %s",
                              tensor->offset - end, tensor->name);
        end += tensor->size;
    }
    if (end != file_size)
        return cli_refuse(reader,
                          "%s: it has %" PRIu64 " bytes, and its header describes %" PRIu64
                          "; download or copy it again",
                          end > file_size ? "cut short" : "too long", file_size, end);
    return true;
}

bool cli_safetensors_parse(const cli_reader *reader, char *header, size_t header_size,
                           uint64_t file_size, cli_weights_file *file) {
    uint64_t data_start = sizeof(uint64_t) + header_size;
    json_t *entries = cli_json_object(header, header_size, 0, reader->error);
    if (!entries) {
        topo_error_prefix(reader->error, "its header");
        return false;
    }
    bool ok = read_entries(reader, entries, data_start, file);
    json_decref(entries);
    if (!ok)
        return false;
    qsort(file->tensors, file->tensor_count, sizeof *file->tensors, by_offset);
    return check_tiling(reader, file, data_start, file_size);
}

static bool read_header(const cli_reader *reader, int fd, uint64_t file_size,
                        cli_weights_file *file) {
    uint64_t size;
    if (!cli_input_read(fd, file->path, &size, sizeof size, 0, reader->error))
        return false;
    size = le64toh(size);
    if (size > MAX_HEADER)
        return cli_refuse(reader,
                          "%s: not a safetensors file: its header would have %" PRIu64
                          " bytes, and the limit is 100 MB",
                          file->path, size);
    char *header = cli_need(malloc(size + 1));
    bool ok = cli_input_read(fd, file->path, header, size, sizeof size, reader->error);
    if (ok && !cli_safetensors_parse(reader, header, size, file_size, file)) {
        topo_error_prefix(reader->error, "%s", file->path);
        ok = false;
    }
    free(header);
    return ok;
}

bool cli_safetensors_read(const cli_reader *reader, cli_weights_file *file) {
    struct stat status;
    int fd = cli_input_open(file->path, &status, reader->error);
    if (fd < 0)
        return false;
    bool ok = read_header(reader, fd, (uint64_t)status.st_size, file);
    close(fd);
    return ok;
}

bool cli_stored_has_shape(const cli_stored_tensor *tensor, const uint64_t *shape,
                          size_t dim_count) {
    return tensor->dim_count == dim_count &&
           (dim_count == 0 || memcmp(tensor->shape, shape, dim_count * sizeof *shape) == 0);
}
