/* The store transactions that change a job. Each compares the job's head and writes it anew. */
#pragma once

#include "server/jobs/registry.h"

typedef struct {
    store_txn txn;
    topo_arena arena; /* holds all of `txn` but the records that it was given */
    store_compare compares[STORE_TXN_MAX];
    store_op ops[STORE_TXN_MAX];
    Topod__Store__V1__JobHead head;
    const char *job;
} srv_transaction;

/* Starts from the head that the registry has of `job`, which is a valid name or SRV_OTHER_NAMES. */
void srv_transaction_init(srv_transaction *self, const srv_registry *registry, const char *job);
void srv_transaction_fini(srv_transaction *self);

/* A failure of these shows in srv_transaction_seal. */
void srv_transaction_put_revision(srv_transaction *self, uint64_t number, const topo_buf *record);
void srv_transaction_drop_revisions(srv_transaction *self);

/* Lists `number` as the newest, and drops those past the newest `keep` that are not pinned. */
void srv_transaction_advance(srv_transaction *self, uint64_t number, uint64_t keep,
                             const srv_job_hooks *hooks);

/* Leaves only the head. */
void srv_transaction_delete(srv_transaction *self, const srv_job *job, const char *request_id);

/* For a transaction on SRV_OTHER_NAMES: has that stand for the deleted `job` too. */
void srv_transaction_forget(srv_transaction *self, const srv_job *job);

/* Adds the head, after which `txn` is complete. */
TOPO_MUST_USE bool srv_transaction_seal(srv_transaction *self, topo_error *error);
