/* The input is the index of a folder whose only other file, "w", holds the tensors a and b. */
#include <stdio.h>
#include <unistd.h>

#include "client/cli/formats/checkpoint/checkpoint.h"
#include "tests/fuzz/models/input.h"

static const char weights[] = "\x6a\0\0\0\0\0\0\0"
                              "{\"a\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
                              "\"b\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[1,2]} }"
                              "ab";

static const char *save(cli_context *cli, const char *folder, const char *name, const void *bytes,
                        size_t size) {
    const char *path = cli_sprintf(cli, "%s/%s", folder, name);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file) != 0)
        abort();
    return path;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cli_context cli = {0};
    cli_reader reader = {&cli.arena, &cli.error};
    char folder[] = "/tmp/topod-fuzz-XXXXXX";
    if (!mkdtemp(folder))
        abort();
    cli_weights_file file = {save(&cli, folder, "w", weights, sizeof weights - 1)};
    const char *index = save(&cli, folder, "model.safetensors.index.json", data, size);
    if (!cli_safetensors_read(&reader, &file))
        abort();
    cli_checkpoint checkpoint;
    bool ok = cli_checkpoint_init(&reader, &checkpoint, folder, CLI_FILES_AT_HAND);
    for (size_t i = 0; ok && i < checkpoint.file_count; i++)
        if (!checkpoint.files[i]->absent && !cli_checkpoint_find(&checkpoint, "b"))
            abort();
    cli_checkpoint_fini(&checkpoint);
    unlink(file.path);
    unlink(index);
    rmdir(folder);
    return fuzz_finish(&cli, ok);
}
