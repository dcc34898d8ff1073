/* The backup file: as it comes, and with its checksum put right, to reach the checks behind that.
 */
#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/archive.h"
#include "tests/fuzz/fuzz.h"

static void read_all(const uint8_t *data, size_t size) {
    cli_archive_reader reader;
    topo_error error;
    if (!cli_archive_open(&reader, data, size, &error))
        return;
    topo_arena arena = {0};
    bool whole = true;
    for (const Topod__V1__BackupEntry *entry; (entry = cli_archive_next(&reader, &arena));)
        whole = entry->last;
    if (!whole)
        abort();
    topo_arena_fini(&arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_all(data, size);
    if (size < SHA256_DIGEST_LENGTH)
        return 0;
    uint8_t *mended = malloc(size);
    if (!mended)
        abort();
    memcpy(mended, data, size);
    SHA256(mended, size - SHA256_DIGEST_LENGTH, mended + size - SHA256_DIGEST_LENGTH);
    read_all(mended, size);
    free(mended);
    return 0;
}
