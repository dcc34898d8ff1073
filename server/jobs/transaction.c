#include "server/jobs/transaction.h"

#include "rpc/encode.h"
#include "server/jobs/names.h"
#include "server/jobs/records.h"

#define DELETE_IDS_KEPT 16

static void add(srv_transaction *self, store_op_kind kind, const char *key, const void *value,
                size_t size) {
    self->ops[self->txn.op_count++] =
        (store_op){kind, topo_arena_strdup(&self->arena, key), value, size};
}

/* `job` is what the registry has of `name`, or NULL. */
static void require_head(srv_transaction *self, const char *name, const srv_job *job) {
    char key[SRV_KEY_SIZE];
    self->compares[self->txn.compare_count++] = (store_compare){
        topo_arena_strdup(&self->arena, srv_head_key(name, key)), job ? job->head_version : 0};
}

void srv_transaction_init(srv_transaction *self, const srv_registry *registry, const char *job) {
    const srv_job *known = srv_registry_find_name(registry, job);
    self->arena = (topo_arena){0};
    self->job = job;
    self->head = known ? *known->head : (Topod__Store__V1__JobHead)TOPOD__STORE__V1__JOB_HEAD__INIT;
    self->head.format = SRV_RECORD_FORMAT;
    self->head.restore_id = 0;
    self->head.last_revision = srv_names_last_revision(registry, job);
    self->txn = (store_txn){.compares = self->compares, .ops = self->ops};
    require_head(self, job, known);
    /* An absent head may have come and been forgotten meanwhile. */
    if (!known && strcmp(job, SRV_OTHER_NAMES) != 0)
        require_head(self, SRV_OTHER_NAMES, srv_registry_find_name(registry, SRV_OTHER_NAMES));
}

void srv_transaction_fini(srv_transaction *self) {
    topo_arena_fini(&self->arena);
}

void srv_transaction_put_revision(srv_transaction *self, uint64_t number, const topo_buf *record) {
    char key[SRV_KEY_SIZE];
    add(self, STORE_PUT, srv_revision_key(self->job, number, key), record->data, record->size);
}

void srv_transaction_drop_revisions(srv_transaction *self) {
    char key[SRV_KEY_SIZE];
    add(self, STORE_DELETE_PREFIX, srv_revisions_prefix(self->job, key), NULL, 0);
}

void srv_transaction_advance(srv_transaction *self, uint64_t number, uint64_t keep,
                             const srv_job_hooks *hooks) {
    Topod__Store__V1__JobHead *head = &self->head;
    uint64_t *kept = TOPO_ARENA_NEW(&self->arena, uint64_t, head->n_revisions + 1);
    if (!kept)
        return;
    size_t count = 0;
    for (size_t i = 0; i < head->n_revisions; i++) {
        char key[SRV_KEY_SIZE];
        uint64_t old = head->revisions[i];
        /* What does not fit beside the head goes with the next change. */
        if (head->n_revisions - i >= keep && !hooks->pins(hooks->arg, self->job, old) &&
            self->txn.op_count + 1 < STORE_TXN_MAX)
            add(self, STORE_DELETE, srv_revision_key(self->job, old, key), NULL, 0);
        else
            kept[count++] = old;
    }
    kept[count++] = head->last_revision = number;
    head->revisions = kept;
    head->n_revisions = count;
    head->n_deleted_digests = 0;
}

void srv_transaction_delete(srv_transaction *self, const srv_job *job, const char *request_id) {
    Topod__Store__V1__JobHead *head = &self->head;
    char **ids = TOPO_ARENA_NEW(&self->arena, char *, DELETE_IDS_KEPT);
    uint64_t *digests = TOPO_ARENA_NEW(&self->arena, uint64_t, job->revision_count);
    const char *run_key = topo_arena_printf(&self->arena, SRV_RUN_PREFIX "%s", self->job);
    const char *replicas_prefix = topo_arena_printf(&self->arena, SRV_RUN_PREFIX "%s/", self->job);
    if (self->arena.failed)
        return;
    size_t older = TOPO_MIN(head->n_delete_request_ids, DELETE_IDS_KEPT - 1);
    for (size_t i = 0; i < older; i++)
        ids[i] = head->delete_request_ids[head->n_delete_request_ids - older + i];
    ids[older] = (char *)request_id;
    head->delete_request_ids = ids;
    head->n_delete_request_ids = older + 1;
    for (size_t i = 0; i < job->revision_count; i++)
        digests[i] = job->revisions[i]->digest;
    head->deleted_digests = digests;
    head->n_deleted_digests = job->revision_count;
    head->n_revisions = 0;
    srv_transaction_drop_revisions(self);
    add(self, STORE_DELETE, run_key, NULL, 0);
    add(self, STORE_DELETE_PREFIX, replicas_prefix, NULL, 0);
}

void srv_transaction_forget(srv_transaction *self, const srv_job *job) {
    char key[SRV_KEY_SIZE];
    require_head(self, job->name, job);
    add(self, STORE_DELETE_PREFIX, srv_job_prefix(job->name, key), NULL, 0);
    self->head.last_revision = TOPO_MAX(self->head.last_revision, job->head->last_revision);
}

bool srv_transaction_seal(srv_transaction *self, topo_error *error) {
    if (self->head.last_revision > INT64_MAX)
        return topo_fail(error, TOPO_FAILED_PRECONDITION,
                         "job %s has used up its revision numbers; use another name", self->job);
    topo_buf head = {0};
    char key[SRV_KEY_SIZE];
    bool encoded = rpc_encode(&self->head.base, &head);
    add(self, STORE_PUT, srv_head_key(self->job, key),
        topo_arena_copy(&self->arena, head.data, head.size), head.size);
    topo_buf_fini(&head);
    return (encoded && !self->arena.failed) || topo_fail_memory(error);
}
