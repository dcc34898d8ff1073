/* The input is a header, before 16 bytes of data. If it is accepted, its tensors tile those. */
#include "client/cli/formats/checkpoint/safetensors.h"
#include "tests/fuzz/models/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    cli_reader reader = {&cli.arena, &cli.error};
    cli_weights_file file = {"fuzz"};
    uint64_t end = 8 + size, file_size = end + 16;
    char *header = cli_need(topo_arena_copy(&cli.arena, data, size));
    bool ok = cli_safetensors_parse(&reader, header, size, file_size, &file);
    for (size_t i = 0; ok && i < file.tensor_count; i++) {
        if (file.tensors[i].offset != end || file.tensors[i].size > file_size - end)
            abort();
        end += file.tensors[i].size;
    }
    if (ok && end != file_size)
        abort();
    return fuzz_finish(&cli, ok);
}
