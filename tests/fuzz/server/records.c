/* Stored records: a key, a job's head, a revision, and all of them as the entries of a backup. */
#include <stdlib.h>
#include <string.h>

#include "rpc/decode.h"
#include "server/jobs/archive.h"
#include "tests/fuzz/fuzz.h"

static void read_key(const uint8_t *data, size_t size, topo_arena *arena) {
    char job[SRV_JOB_NAME_MAX + 1], again[SRV_JOB_NAME_MAX + 1], key[SRV_KEY_SIZE];
    uint64_t number, number_again;
    const char *text = topo_arena_copy(arena, data, size);
    if (!text || !srv_parse_key(text, job, &number))
        return;
    if (!srv_parse_key(number ? srv_revision_key(job, number, key) : srv_head_key(job, key), again,
                       &number_again) ||
        number != number_again || strcmp(job, again) != 0)
        abort();
}

static void read_revision(const uint8_t *data, size_t size) {
    topo_error error;
    srv_revision *revision = srv_revision_decode("job", 1, data, size, &error);
    if (revision)
        srv_snapshot_unref(srv_snapshot_compile(revision, &error));
    srv_revision_unref(revision);
}

/* The input is BackupEntry messages, each after a byte that gives its length. */
static void read_backup(const uint8_t *data, size_t size, topo_arena *arena) {
    srv_archive archive = {0};
    topo_error error;
    bool ok = true;
    for (size_t at = 0; ok && at < size && data[at] < size - at; at += 1 + data[at])
        ok = srv_archive_add(&archive,
                             rpc_decode(&topod__v1__backup_entry__descriptor, NULL, data + at + 1,
                                        data[at], arena, &error),
                             &error);
    if (ok && srv_archive_check(&archive, &error) &&
        (!archive.head || archive.head->n_revisions != srv_archive_count(&archive)))
        abort();
    srv_archive_fini(&archive);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    topo_arena arena = {0};
    topo_error error;
    const Topod__Store__V1__JobHead *head = srv_head_decode(data, size, &arena, &error);
    if (head && head->n_revisions && head->revisions[head->n_revisions - 1] > head->last_revision)
        abort();
    read_key(data, size, &arena);
    read_revision(data, size);
    read_backup(data, size, &arena);
    topo_arena_fini(&arena);
    return 0;
}
