/* Runs a fuzz target once on each file of a folder, without libFuzzer. */
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"

static size_t replayed;

static int replay(const char *path, const struct stat *status, int kind) {
    if (kind != FTW_F)
        return 0;
    /* A block of exactly the input's size, so that the sanitizers see a read past its end. */
    size_t size = (size_t)status->st_size;
    uint8_t *data = malloc(size ? size : 1);
    FILE *file = fopen(path, "rb");
    int failed = !data || !file || fread(data, 1, size, file) != size;
    if (!failed) {
        fprintf(stderr, "%s\n", path);
        LLVMFuzzerTestOneInput(data, size);
        replayed++;
    }
    if (file)
        fclose(file);
    free(data);
    return failed;
}

int main(int argc, char **argv) {
    if (argc != 2 || ftw(argv[1], replay, 8) != 0 || replayed == 0) {
        fprintf(stderr, "usage: %s FOLDER, which holds at least one readable input\n", argv[0]);
        return 1;
    }
    return 0;
}
