/* Revisions, as stored and as compiled. Both are immutable and counted, and any thread may use
 * them.
 *
 * The coordinator keeps every revision as stored, which is small. Only the newest of each job, and
 * the few older ones that were last asked for, are also kept compiled.
 */
#pragma once

#include <stdatomic.h>

#include "base/arena.h"
#include "base/error.h"
#include "topod/store/v1/records.pb-c.h"
#include "topology/job.h"

typedef struct {
    uint64_t number;
    const Topod__Store__V1__Revision *record; /* its `job` has all but the spec */
    uint64_t digest;                          /* of the record's bytes */
    topo_arena arena;
    atomic_size_t references;
} srv_revision;

/* Decodes a stored record, and checks that it is this revision of this job. Fails with DATA_LOSS,
 * or FAILED_PRECONDITION for a newer format. */
TOPO_MUST_USE srv_revision *srv_revision_decode(const char *job, uint64_t number, const void *bytes,
                                                size_t size, topo_error *error);

typedef struct {
    const char *name;
    uint64_t number;
    const topo_job *job;
    const Topod__V1__JobSpec *spec;                 /* as it was applied */
    const Topod__Store__V1__Assignment *assignment; /* NULL: as the spec says */
    srv_revision *revision;
    topo_arena arena;
    atomic_size_t references;
} srv_snapshot;

/* Takes as long as the spec is large, so call it off the loops. */
TOPO_MUST_USE srv_snapshot *srv_snapshot_compile(srv_revision *revision, topo_error *error);

/* The same in two steps, for a revision whose record is yet to be written from what compiling
 * gives. The first takes an encoded JobSpec and Assignment, and fails as topo_job_new does. The
 * second takes a reference. */
TOPO_MUST_USE srv_snapshot *srv_snapshot_draft(ProtobufCBinaryData spec,
                                               ProtobufCBinaryData assignment, topo_error *error);
void srv_snapshot_seal(srv_snapshot *snapshot, srv_revision *revision);

/* The revision as the wire API shows it, spec and all. It points into the snapshot. */
Topod__V1__Job srv_snapshot_describe(const srv_snapshot *snapshot);

/* All four take NULL. The first two return their argument. */
srv_revision *srv_revision_ref(srv_revision *revision);
srv_snapshot *srv_snapshot_ref(srv_snapshot *snapshot);
void srv_revision_unref(srv_revision *revision);
void srv_snapshot_unref(srv_snapshot *snapshot);
