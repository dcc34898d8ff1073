#include "server/jobs/draft.h"

#include "base/clock.h"
#include "rpc/encode.h"
#include "server/jobs/records.h"
#include "topology/assign.h"
#include "topology/reshard.h"

static ProtobufCBinaryData bytes_of(const topo_buf *buf) {
    return (ProtobufCBinaryData){.len = buf->size, .data = (uint8_t *)buf->data};
}

/* Equal messages have equal encodings here: there is one encoder, and a spec has no unknown fields.
 */
static bool same_bytes(ProtobufCBinaryData a, ProtobufCBinaryData b) {
    return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

bool srv_revision_has_spec(const srv_revision *revision, const Topod__V1__JobSpec *spec) {
    topo_buf encoded = {0};
    bool same =
        rpc_encode(&spec->base, &encoded) && same_bytes(bytes_of(&encoded), revision->record->spec);
    topo_buf_fini(&encoded);
    return same;
}

static bool encode(const ProtobufCMessage *message, topo_buf *out, topo_error *error) {
    return rpc_encode(message, out) || topo_fail_memory(error);
}

/* Encodes the assignment that `plain`, the new spec on its own, inherits; nothing if none. */
static bool carry(const srv_snapshot *previous, const srv_snapshot *plain, topo_buf *out,
                  topo_error *error) {
    Topod__V1__Job job = TOPOD__V1__JOB__INIT;
    topo_job_describe(plain->job, &job);
    topo_arena arena = {0};
    Topod__Store__V1__Assignment *carried = NULL;
    bool ok = topo_assign_carry(previous->spec, previous->assignment, plain->spec, job.rank_count,
                                &arena, &carried, error) &&
              (!carried || encode(&carried->base, out, error));
    topo_arena_fini(&arena);
    return ok;
}

static bool compile(srv_draft *draft, ProtobufCBinaryData spec, topo_buf *assignment,
                    topo_error *error) {
    if (draft->change->kind == SRV_CHANGE_ASSIGN) {
        if (!encode(&draft->change->assignment->base, assignment, error))
            return false;
    } else {
        draft->snapshot = srv_snapshot_draft(spec, (ProtobufCBinaryData){0}, error);
        if (!draft->snapshot ||
            (draft->previous && !carry(draft->previous, draft->snapshot, assignment, error)))
            return false;
        if (!assignment->size)
            return true;
        srv_snapshot_unref(draft->snapshot);
    }
    draft->snapshot = srv_snapshot_draft(spec, bytes_of(assignment), error);
    return draft->snapshot;
}

static bool seal(srv_draft *draft, ProtobufCBinaryData spec, ProtobufCBinaryData assignment,
                 topo_error *error) {
    const srv_change *change = draft->change;
    Topod__V1__JobSpec name = TOPOD__V1__JOB_SPEC__INIT;
    name.name = (char *)change->job;
    Topod__V1__Job job = TOPOD__V1__JOB__INIT;
    topo_job_describe(draft->snapshot->job, &job);
    job.spec = &name;
    job.revision = draft->number;
    job.update_unix_ms = topo_unix_ms();
    job.updated_by = (char *)change->updated_by;
    job.comment = (char *)change->comment;

    Topod__Store__V1__Revision record = TOPOD__STORE__V1__REVISION__INIT;
    record.format = SRV_RECORD_FORMAT;
    record.job = &job;
    record.spec = spec;
    record.assignment = assignment;
    record.request_id = (char *)change->request_id;
    if (!encode(&record.base, &draft->record, error))
        return false;
    srv_revision *revision = srv_revision_decode(change->job, draft->number, draft->record.data,
                                                 draft->record.size, error);
    if (!revision)
        return false;
    srv_snapshot_seal(draft->snapshot, revision);
    srv_revision_unref(revision);
    return true;
}

static bool make_from(srv_draft *draft, ProtobufCBinaryData spec, topo_error *error) {
    if (draft->change->kind != SRV_CHANGE_ASSIGN && draft->previous &&
        same_bytes(spec, draft->previous->revision->record->spec)) {
        draft->snapshot = srv_snapshot_ref(draft->previous);
        return true;
    }
    topo_buf assignment = {0};
    bool ok =
        compile(draft, spec, &assignment, error) && seal(draft, spec, bytes_of(&assignment), error);
    topo_buf_fini(&assignment);
    if (ok && draft->change->dry_run && draft->previous)
        topo_reshard_movement(draft->previous->job, draft->snapshot->job, &draft->movement);
    return ok;
}

bool srv_draft_make(srv_draft *draft, topo_error *error) {
    topo_buf encoded = {0};
    bool ok = draft->source ? make_from(draft, draft->source->record->spec, error)
                            : encode(&draft->change->spec->base, &encoded, error) &&
                                  make_from(draft, bytes_of(&encoded), error);
    topo_buf_fini(&encoded);
    if (!ok) {
        srv_snapshot_unref(draft->snapshot);
        draft->snapshot = NULL;
    }
    return ok;
}

void srv_draft_fini(srv_draft *draft) {
    srv_snapshot_unref(draft->previous);
    srv_snapshot_unref(draft->snapshot);
    srv_revision_unref(draft->source);
    topo_buf_fini(&draft->record);
    *draft = (srv_draft){0};
}
