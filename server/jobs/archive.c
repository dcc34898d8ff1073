#include "server/jobs/archive.h"

#include <stdio.h>

#include "server/store/store.h"

static bool blame_backup(const srv_archive *archive, topo_error *error) {
    if (error->code == TOPO_DATA_LOSS)
        error->code = TOPO_INVALID_ARGUMENT;
    topo_error_prefix(error, "the backup of job %s", archive->job);
    return false;
}

static bool end_revision(srv_archive *archive, topo_error *error) {
    srv_revision *revision = srv_revision_decode(archive->job, archive->number,
                                                 archive->pieces.data, archive->pieces.size, error);
    if (!revision)
        return false;
    topo_buf_truncate(&archive->pieces, 0);
    topo_buf_append(&archive->revision_list, &revision, sizeof revision);
    if (!archive->revision_list.failed)
        return true;
    srv_revision_unref(revision);
    return topo_fail_memory(error);
}

static bool add_piece(srv_archive *archive, const Topod__V1__BackupEntry *entry,
                      topo_error *error) {
    if (archive->head || (entry->last && entry->revision))
        return topo_fail(error, TOPO_DATA_LOSS,
                         "only its last entry, of revision 0, may have `last` set");
    if (archive->number && entry->revision != archive->number && !end_revision(archive, error))
        return false;
    if (!archive->number && entry->revision && archive->pieces.size)
        return topo_fail(error, TOPO_DATA_LOSS, "its entries are out of order");
    archive->number = entry->revision;
    if (archive->pieces.size + entry->data.len > STORE_VALUE_MAX)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED, "a record is past the limit of 16 MiB");
    topo_buf_append(&archive->pieces, entry->data.data, entry->data.len);
    if (archive->pieces.failed)
        return topo_fail_memory(error);
    if (entry->last)
        archive->head =
            srv_head_decode(archive->pieces.data, archive->pieces.size, &archive->arena, error);
    return !entry->last || archive->head;
}

bool srv_archive_add(srv_archive *archive, const Topod__V1__BackupEntry *entry, topo_error *error) {
    if (!entry)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "entry is missing; send those that Backup gave");
    if (!*archive->job) {
        if (strcmp(entry->job, SRV_OTHER_NAMES) != 0 && !topo_job_name_check(entry->job, error))
            return false;
        snprintf(archive->job, sizeof archive->job, "%s", entry->job);
    }
    return add_piece(archive, entry, error) || blame_backup(archive, error);
}

static bool check(const srv_archive *archive, topo_error *error) {
    if (srv_archive_count(archive) && !topo_job_name_check(archive->job, error))
        return false;
    if (archive->head->n_revisions != srv_archive_count(archive))
        return topo_fail(error, TOPO_DATA_LOSS, "it has %zu revisions, and should have %zu",
                         srv_archive_count(archive), archive->head->n_revisions);
    for (size_t i = 0; i < srv_archive_count(archive); i++) {
        srv_revision *revision = srv_archive_revision(archive, i);
        if (revision->number != archive->head->revisions[i])
            return topo_fail(error, TOPO_DATA_LOSS, "its revisions are not those that it lists");
        srv_snapshot *snapshot = srv_snapshot_compile(revision, error);
        if (!snapshot)
            return false;
        srv_snapshot_unref(snapshot);
    }
    return true;
}

bool srv_archive_check(const srv_archive *archive, topo_error *error) {
    if (!archive->head)
        return topo_fail(error, TOPO_INVALID_ARGUMENT,
                         "the backup is cut short: no entry had `last` set");
    return check(archive, error) || blame_backup(archive, error);
}

void srv_archive_fini(srv_archive *archive) {
    for (size_t i = 0; i < srv_archive_count(archive); i++)
        srv_revision_unref(srv_archive_revision(archive, i));
    topo_buf_fini(&archive->revision_list);
    topo_buf_fini(&archive->pieces);
    topo_arena_fini(&archive->arena);
}
