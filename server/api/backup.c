/* Backup. The coordinator takes a reference to every revision at one moment, which copies nothing;
 * the call's loop then sends them as fast as the client reads. */
#include <stdlib.h>

#include "rpc/encode.h"
#include "server/access/audit.h"
#include "server/api/admin.h"
#include "server/jobs/registry.h"
#include "topod/v1/admin_service.pb-c.h"

/* A revision, or the head that ends a job. */
typedef struct {
    const char *job;
    srv_revision *revision; /* NULL for a head */
    const Topod__Store__V1__JobHead *head;
} record;

typedef struct {
    srv_handoff handoff;
    srv_jobs *jobs;
    srv_sync sync;
    topo_arena arena;
    record *records;
    size_t count;
    bool failed;
    topo_error error;

    size_t next;    /* the record being sent */
    topo_buf bytes; /* its encoding; empty before it is begun */
    size_t sent;
} backup;

static void backup_free(backup *self) {
    for (size_t i = 0; i < self->count; i++)
        srv_revision_unref(self->records[i].revision);
    topo_arena_fini(&self->arena);
    topo_buf_fini(&self->bytes);
    free(self);
}

/* ---- On the coordinator ---- */

/* What a restore needs of a head. The rest is about requests to this store. */
static const Topod__Store__V1__JobHead *copy_head(const Topod__Store__V1__JobHead *head,
                                                  topo_arena *arena) {
    Topod__Store__V1__JobHead *copy = TOPO_ARENA_NEW(arena, Topod__Store__V1__JobHead, 1);
    if (copy) {
        topod__store__v1__job_head__init(copy);
        copy->format = head->format;
        copy->last_revision = head->last_revision;
        copy->n_revisions = head->n_revisions;
        copy->revisions =
            topo_arena_copy(arena, head->revisions, head->n_revisions * sizeof(uint64_t));
    }
    return copy;
}

static bool collect(backup *self, const srv_registry *registry, topo_error *error) {
    size_t job_count, total = 0;
    const srv_job **jobs = srv_registry_list(registry, true, &self->arena, &job_count);
    for (size_t i = 0; i < job_count; i++)
        total += jobs[i]->revision_count + 1;
    self->records = TOPO_ARENA_NEW(&self->arena, record, total);
    for (size_t i = 0; self->records && i < job_count; i++) {
        const char *name = topo_arena_strdup(&self->arena, jobs[i]->name);
        for (size_t r = 0; r < jobs[i]->revision_count; r++)
            self->records[self->count++] =
                (record){.job = name, .revision = srv_revision_ref(jobs[i]->revisions[r])};
        self->records[self->count++] =
            (record){.job = name, .head = copy_head(jobs[i]->head, &self->arena)};
    }
    return !self->arena.failed || topo_fail_memory(error);
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    backup *self = TOPO_CONTAINER_OF(sync, backup, sync);
    if (error)
        self->error = *error;
    self->failed = error || !collect(self, self->jobs->registry, &self->error);
    srv_handoff_return(&self->handoff);
}

static void take_backup(srv_handoff *handoff) {
    backup *self = TOPO_CONTAINER_OF(handoff, backup, handoff);
    srv_sync_start(&self->sync, self->jobs->storage, on_synced);
}

/* ---- On the loop ---- */

static void send_piece(srv_call *call, backup *self, const record *current) {
    Topod__V1__BackupEntry entry = TOPOD__V1__BACKUP_ENTRY__INIT;
    entry.job = (char *)current->job;
    entry.revision = current->revision ? current->revision->number : 0;
    entry.data.data = (uint8_t *)self->bytes.data + self->sent;
    entry.data.len = TOPO_MIN(self->bytes.size - self->sent, SRV_BACKUP_PIECE);
    self->sent += entry.data.len;
    entry.last = !current->revision && self->sent == self->bytes.size;
    Topod__V1__BackupResponse reply = TOPOD__V1__BACKUP_RESPONSE__INIT;
    reply.entry = &entry;
    rpc_call_send(call->rpc, &reply.base);
}

static void send_more(srv_call *call) {
    backup *self = call->user;
    while (self->next < self->count) {
        if (!rpc_call_is_open(call->rpc) || !rpc_call_has_room(call->rpc))
            return;
        const record *current = &self->records[self->next];
        if (srv_caller_may(&call->caller, SRV_ROLE_OPERATOR, current->job)) {
            const ProtobufCMessage *message =
                current->revision ? &current->revision->record->base : &current->head->base;
            if (!self->bytes.size && !rpc_encode(message, &self->bytes)) {
                srv_call_fail_memory(call);
                return;
            }
            send_piece(call, self, current);
            if (self->sent < self->bytes.size)
                continue;
        }
        topo_buf_truncate(&self->bytes, 0);
        self->sent = 0;
        self->next++;
    }
    rpc_call_finish(call->rpc, TOPO_OK, NULL);
}

static void on_taken(srv_handoff *handoff, srv_call *call) {
    backup *self = TOPO_CONTAINER_OF(handoff, backup, handoff);
    if (call && !self->failed) {
        srv_audit(&(srv_audit_event){.action = "backup",
                                     .caller = srv_caller_name(&call->caller),
                                     .peer = rpc_call_peer(call->rpc)->address},
                  NULL);
        call->user = self;
        send_more(call);
        return;
    }
    if (call)
        rpc_call_fail(call->rpc, &self->error);
    backup_free(self);
}

static void begin(srv_call *call, ProtobufCMessage *request) {
    (void)request;
    backup *self = calloc(1, sizeof *self);
    if (!self) {
        srv_call_fail_memory(call);
        return;
    }
    self->jobs = call->jobs;
    srv_handoff_start(&self->handoff, call, take_backup, on_taken);
}

static void end(srv_call *call, topo_code code) {
    (void)code;
    if (call->user)
        backup_free(call->user);
}

const srv_handler srv_backup_handler = {.message = begin, .writable = send_more, .done = end};
