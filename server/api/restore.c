/* RestoreJob. A job can be too large for one transaction, so it is stored in steps:
 *
 *   clear what an earlier try left -> a revision -> ... -> the last, and list them in the head
 *
 * Until the last step the head lists nothing, so the job does not exist. Every step compares the
 * head and marks it with this restore's id, so any other change to the name stops the restore.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "rpc/encode.h"
#include "server/access/audit.h"
#include "server/api/admin.h"
#include "server/jobs/archive.h"
#include "server/jobs/names.h"
#include "server/jobs/transaction.h"
#include "server/runtime/broadcast.h"

/* What an entry costs in memory, beyond its data. */
#define ENTRY_OVERHEAD 4096

typedef struct {
    srv_archive archive;
    srv_handoff handoff;
    srv_jobs *jobs;
    size_t charged;            /* to jobs->restore_bytes */
    const char *caller, *peer; /* in the archive's arena */
    uint64_t id;
    uint64_t shift; /* added to every revision's number */
    size_t step;    /* the next: 0 clears, and the others each store a revision */
    Topod__V1__RestoreJobResponse reply;
    bool failed;
    topo_error error;

    uv_work_t work;
    srv_sync sync;
    srv_commit commit;
    srv_broadcast broadcast;
} restore;

static void restore_free(restore *self) {
    atomic_fetch_sub(&self->jobs->restore_bytes, self->charged);
    srv_archive_fini(&self->archive);
    free(self);
}

/* ---- On the coordinator ---- */

static void on_broadcast_done(srv_broadcast *broadcast) {
    srv_handoff_return(&TOPO_CONTAINER_OF(broadcast, restore, broadcast)->handoff);
}

/* `error` is NULL for success, and may be the restore's own. */
static void finish(restore *self, const topo_error *error) {
    self->failed = error;
    if (error && error != &self->error)
        self->error = *error;
    if (error || self->reply.changed)
        srv_audit(&(srv_audit_event){.action = "restore",
                                     .job = self->archive.job,
                                     .caller = self->caller,
                                     .peer = self->peer,
                                     .revision = error ? 0 : self->reply.revision},
                  error);
    srv_broadcast_start(&self->broadcast, self->jobs->runtime, NULL, on_broadcast_done);
}

static bool encode_shifted(const srv_revision *revision, uint64_t shift, topo_buf *out) {
    Topod__Store__V1__Revision record = *revision->record;
    Topod__V1__Job job = *record.job;
    job.revision += shift;
    record.job = &job;
    return rpc_encode(&record.base, out);
}

static void list_revisions(const restore *self, srv_transaction *transaction) {
    const Topod__Store__V1__JobHead *wanted = self->archive.head;
    Topod__Store__V1__JobHead *head = &transaction->head;
    head->last_revision = TOPO_MAX(head->last_revision, wanted->last_revision + self->shift);
    head->revisions = TOPO_ARENA_NEW(&transaction->arena, uint64_t, wanted->n_revisions);
    head->n_revisions = head->revisions ? wanted->n_revisions : 0;
    for (size_t i = 0; i < head->n_revisions; i++)
        head->revisions[i] = wanted->revisions[i] + self->shift;
    if (head->n_revisions)
        head->n_deleted_digests = 0;
    head->restore_id = 0;
}

static void take_step(restore *self);

static void on_committed(srv_commit *commit, const topo_error *error) {
    restore *self = TOPO_CONTAINER_OF(commit, restore, commit);
    const srv_job *job = srv_registry_find_name(self->jobs->registry, self->archive.job);
    if (error || self->step > srv_archive_count(&self->archive)) {
        self->reply.changed = !error;
        finish(self, error);
    } else if (job && job->head->restore_id == self->id) {
        take_step(self);
    } else {
        topo_error_set(&self->error, TOPO_ABORTED,
                       "job %s was changed while it was being restored; try again",
                       self->archive.job);
        finish(self, &self->error);
    }
}

static void take_step(restore *self) {
    size_t step = self->step++;
    topo_buf record = {0};
    srv_transaction transaction;
    srv_transaction_init(&transaction, self->jobs->registry, self->archive.job);
    transaction.head.restore_id = self->id;
    if (step == 0) {
        srv_transaction_drop_revisions(&transaction);
    } else {
        const srv_revision *revision = srv_archive_revision(&self->archive, step - 1);
        if (encode_shifted(revision, self->shift, &record))
            srv_transaction_put_revision(&transaction, revision->number + self->shift, &record);
    }
    if (step == srv_archive_count(&self->archive))
        list_revisions(self, &transaction);
    if (record.failed ? topo_fail_memory(&self->error)
                      : srv_transaction_seal(&transaction, &self->error))
        srv_commit_start(&self->commit, self->jobs->storage, &transaction.txn, on_committed);
    else
        finish(self, &self->error);
    srv_transaction_fini(&transaction);
    topo_buf_fini(&record);
}

static bool has_revision(const srv_job *job, const srv_revision *wanted) {
    const srv_revision *found = srv_job_made_by(job, wanted->record->request_id);
    return found && found->record->job->update_unix_ms == wanted->record->job->update_unix_ms;
}

/* A number may never mean two things under one name. So where the name may have had another history
 * here, the backup's revisions are numbered after that. */
static uint64_t shift_for(const srv_archive *archive, const srv_job *deleted, uint64_t last) {
    uint64_t first = srv_archive_revision(archive, 0)->number;
    uint64_t digest = srv_archive_revision(archive, srv_archive_count(archive) - 1)->digest;
    if (first > last)
        return 0;
    for (size_t i = 0; deleted && i < deleted->head->n_deleted_digests; i++)
        if (deleted->head->deleted_digests[i] == digest)
            return 0;
    return last + 1 - first;
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    restore *self = TOPO_CONTAINER_OF(sync, restore, sync);
    const srv_archive *archive = &self->archive;
    const srv_job *job = srv_registry_find_name(self->jobs->registry, archive->job);
    uint64_t last = srv_names_last_revision(self->jobs->registry, archive->job);
    size_t count = srv_archive_count(archive);
    const srv_revision *newest = count ? srv_archive_revision(archive, count - 1) : NULL;
    if (error) {
        finish(self, error);
    } else if (job && job->revision_count) {
        self->reply.revision = job->revisions[job->revision_count - 1]->number;
        self->reply.revision_count = (uint32_t)job->revision_count;
        topo_error_set(&self->error, TOPO_ALREADY_EXISTS,
                       "job %s exists here, and lacks the backup's newest revision; delete it "
                       "first to have the backup's",
                       archive->job);
        finish(self, !newest || has_revision(job, newest) ? NULL : &self->error);
    } else if (!newest && last >= archive->head->last_revision) {
        finish(self, NULL);
    } else if (newest && !srv_names_check_room(self->jobs, archive->job, &self->error)) {
        finish(self, &self->error);
    } else {
        self->shift = newest ? shift_for(archive, job, last) : 0;
        self->reply.revision = newest ? newest->number + self->shift : 0;
        self->reply.revision_count = (uint32_t)count;
        self->id =
            topo_hash(topo_monotonic_ns(), store_replica_id(self->jobs->storage->store), 16) | 1;
        self->step = newest && !job; /* without a head there is nothing to clear */
        take_step(self);
    }
}

static void check_in_pool(uv_work_t *work) {
    restore *self = TOPO_CONTAINER_OF(work, restore, work);
    self->failed = !srv_archive_check(&self->archive, &self->error);
}

static void on_checked(uv_work_t *work, int status) {
    (void)status;
    restore *self = TOPO_CONTAINER_OF(work, restore, work);
    if (self->failed)
        finish(self, &self->error);
    else
        srv_sync_start(&self->sync, self->jobs->storage, on_synced);
}

static void start(srv_handoff *handoff) {
    restore *self = TOPO_CONTAINER_OF(handoff, restore, handoff);
    uv_queue_work(&self->jobs->runtime->uv, &self->work, check_in_pool, on_checked);
}

/* ---- On the loop ---- */

static void on_restored(srv_handoff *handoff, srv_call *call) {
    restore *self = TOPO_CONTAINER_OF(handoff, restore, handoff);
    if (call && self->failed)
        rpc_call_fail(call->rpc, &self->error);
    else if (call)
        rpc_call_reply(call->rpc, &self->reply.base);
    restore_free(self);
}

/* The call's, made at first need. NULL once the call has been failed for want of memory. */
static restore *restore_of(srv_call *call) {
    restore *self = call->user ? call->user : calloc(1, sizeof *self);
    if (self)
        self->jobs = call->jobs;
    else
        srv_call_fail_memory(call);
    return call->user = self;
}

/* A job is held in memory until it is complete, beyond the reach of rpc/'s limits. */
static bool charge(restore *self, const Topod__V1__BackupEntry *entry, topo_error *error) {
    size_t cost = (entry ? entry->data.len : 0) + ENTRY_OVERHEAD;
    uint64_t limit = self->jobs->limits.max_restore_bytes;
    self->charged += cost;
    return atomic_fetch_add(&self->jobs->restore_bytes, cost) + cost <= limit ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                     "restores in progress are past the limit of %" PRIu64
                     " bytes; restore one job at a time, or raise --max-restore-bytes",
                     limit);
}

static void on_entry(srv_call *call, ProtobufCMessage *request) {
    const Topod__V1__BackupEntry *entry = ((Topod__V1__RestoreJobRequest *)request)->entry;
    restore *self = restore_of(call);
    if (self && (!charge(self, entry, &self->error) ||
                 !srv_archive_add(&self->archive, entry, &self->error)))
        rpc_call_fail(call->rpc, &self->error);
}

static void on_half_close(srv_call *call) {
    restore *self = restore_of(call);
    if (!self)
        return;
    topod__v1__restore_job_response__init(&self->reply);
    self->caller = topo_arena_strdup(&self->archive.arena, srv_caller_name(&call->caller));
    self->peer = topo_arena_strdup(&self->archive.arena, rpc_call_peer(call->rpc)->address);
    call->user = NULL;
    srv_handoff_start(&self->handoff, call, start, on_restored);
}

static void on_done(srv_call *call, topo_code code) {
    (void)code;
    if (call->user)
        restore_free(call->user);
}

const srv_handler srv_restore_handler = {
    .message = on_entry, .half_close = on_half_close, .done = on_done};
