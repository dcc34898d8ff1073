#include "server/jobs/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/map.h"
#include "rpc/decode.h"
#include "server/jobs/records.h"

static bool read_revision(srv_revision *revision, const char *job, const void *bytes, size_t size,
                          topo_error *error) {
    const Topod__Store__V1__Revision *record = srv_record_decode(
        &topod__store__v1__revision__descriptor, bytes, size, &revision->arena, error);
    if (!record || !srv_check_format(record->format, error))
        return false;
    if (!record->job || !record->job->spec || record->job->revision != revision->number ||
        strcmp(record->job->spec->name, job) != 0)
        return topo_fail(error, TOPO_DATA_LOSS, "the record is of another job or revision");
    revision->record = record;
    revision->digest = topo_hash(0, bytes, size);
    return true;
}

srv_revision *srv_revision_decode(const char *job, uint64_t number, const void *bytes, size_t size,
                                  topo_error *error) {
    srv_revision *revision = malloc(sizeof *revision);
    if (!revision) {
        topo_fail_memory(error);
        return NULL;
    }
    *revision = (srv_revision){.number = number, .references = 1};
    if (read_revision(revision, job, bytes, size, error))
        return revision;
    topo_error_prefix(error, "revision %" PRIu64 " of job %s", number, job);
    srv_revision_unref(revision);
    return NULL;
}

srv_revision *srv_revision_ref(srv_revision *revision) {
    if (revision)
        atomic_fetch_add(&revision->references, 1);
    return revision;
}

void srv_revision_unref(srv_revision *revision) {
    if (revision && atomic_fetch_sub(&revision->references, 1) == 1) {
        topo_arena_fini(&revision->arena);
        free(revision);
    }
}

/* An unknown field is refused: a newer daemon wrote it, and it may change the placement. */
static void *decode_strictly(const ProtobufCMessageDescriptor *type, ProtobufCBinaryData bytes,
                             topo_arena *arena, topo_error *error) {
    return rpc_decode(type, type, bytes.data, bytes.len, arena, error);
}

static bool compile(srv_snapshot *snapshot, ProtobufCBinaryData spec,
                    ProtobufCBinaryData assignment, topo_error *error) {
    snapshot->spec =
        decode_strictly(&topod__v1__job_spec__descriptor, spec, &snapshot->arena, error);
    if (!snapshot->spec)
        return false;
    if (assignment.len) {
        snapshot->assignment = decode_strictly(&topod__store__v1__assignment__descriptor,
                                               assignment, &snapshot->arena, error);
        if (!snapshot->assignment)
            return false;
    }
    snapshot->name = snapshot->spec->name;
    snapshot->job = topo_job_new(snapshot->spec, snapshot->assignment, error);
    return snapshot->job;
}

srv_snapshot *srv_snapshot_draft(ProtobufCBinaryData spec, ProtobufCBinaryData assignment,
                                 topo_error *error) {
    srv_snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot) {
        topo_fail_memory(error);
        return NULL;
    }
    *snapshot = (srv_snapshot){.references = 1};
    if (compile(snapshot, spec, assignment, error))
        return snapshot;
    srv_snapshot_unref(snapshot);
    return NULL;
}

void srv_snapshot_seal(srv_snapshot *snapshot, srv_revision *revision) {
    snapshot->revision = srv_revision_ref(revision);
    snapshot->number = revision->number;
}

srv_snapshot *srv_snapshot_compile(srv_revision *revision, topo_error *error) {
    const Topod__Store__V1__Revision *record = revision->record;
    const char *job = record->job->spec->name;
    srv_snapshot *snapshot = srv_snapshot_draft(record->spec, record->assignment, error);
    if (snapshot && strcmp(snapshot->name, job) == 0) {
        srv_snapshot_seal(snapshot, revision);
        return snapshot;
    }
    if (snapshot)
        topo_error_set(error, TOPO_DATA_LOSS, "its spec is of job %s", snapshot->name);
    else if (error->code == TOPO_INVALID_ARGUMENT)
        error->code = TOPO_DATA_LOSS;
    topo_error_prefix(error, "cannot use revision %" PRIu64 " of job %s", revision->number, job);
    srv_snapshot_unref(snapshot);
    return NULL;
}

Topod__V1__Job srv_snapshot_describe(const srv_snapshot *snapshot) {
    Topod__V1__Job job = *snapshot->revision->record->job;
    job.spec = (Topod__V1__JobSpec *)snapshot->spec;
    return job;
}

srv_snapshot *srv_snapshot_ref(srv_snapshot *snapshot) {
    if (snapshot)
        atomic_fetch_add(&snapshot->references, 1);
    return snapshot;
}

void srv_snapshot_unref(srv_snapshot *snapshot) {
    if (snapshot && atomic_fetch_sub(&snapshot->references, 1) == 1) {
        topo_job_free((topo_job *)snapshot->job);
        srv_revision_unref(snapshot->revision);
        topo_arena_fini(&snapshot->arena);
        free(snapshot);
    }
}
