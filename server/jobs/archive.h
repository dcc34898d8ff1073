/* One job of a backup, as it is received and checked. No I/O, and any thread may own one.
 * All zeros is an empty one. */
#pragma once

#include "base/buf.h"
#include "server/jobs/records.h"
#include "server/jobs/snapshot.h"
#include "topod/v1/admin_service.pb-c.h"

typedef struct {
    char job[SRV_JOB_NAME_MAX + 1];
    topo_buf revision_list;                /* srv_revision pointers, ascending */
    const Topod__Store__V1__JobHead *head; /* NULL until the last entry has come */
    topo_arena arena;

    uint64_t number; /* of the record whose pieces are in `pieces` */
    topo_buf pieces;
} srv_archive;

/* Takes the next entry, which may be NULL. A backup that is damaged or out of order is
 * INVALID_ARGUMENT, and one of a newer format FAILED_PRECONDITION. */
TOPO_MUST_USE bool srv_archive_add(srv_archive *archive, const Topod__V1__BackupEntry *entry,
                                   topo_error *error);

/* Checks that it is complete, and that every revision compiles. Call it off the loops. */
TOPO_MUST_USE bool srv_archive_check(const srv_archive *archive, topo_error *error);

void srv_archive_fini(srv_archive *archive);

static inline size_t srv_archive_count(const srv_archive *archive) {
    return archive->revision_list.size / sizeof(srv_revision *);
}

static inline srv_revision *srv_archive_revision(const srv_archive *archive, size_t index) {
    return ((srv_revision **)(void *)archive->revision_list.data)[index];
}
