#include "server/jobs/change.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/id.h"
#include "server/access/audit.h"
#include "server/jobs/draft.h"
#include "server/jobs/names.h"
#include "server/jobs/storage.h"
#include "server/jobs/transaction.h"
#include "server/runtime/broadcast.h"

#define COMMENT_MAX 4096
#define REQUEST_ID_MAX 1024
/* Each conflict means that another replica's change went through, so only a flood uses these up. */
#define ATTEMPTS 64

typedef struct {
    srv_jobs *jobs;
    srv_change change;
    srv_changed_fn changed;
    void *arg;
    topo_list queue; /* a ring of the changes to this job, in their order */
    char made_up_id[TOPO_ID_SIZE];
    unsigned attempts;
    uint64_t head_version; /* that this attempt started from */

    srv_draft draft;
    srv_change_result result;
    topo_buf disturbs;
    bool creates, failed, stored;
    topo_error error;

    /* One of these is in use at a time. */
    topo_message message;
    srv_sync sync;
    srv_load load;
    uv_work_t work;
    srv_commit commit;
    srv_broadcast broadcast;
} pending;

static void on_first_in_queue(topo_message *message);
static void attempt(pending *self);

/* ---- Ending ---- */

static void audit(const pending *self) {
    static const char *const actions[] = {
        [SRV_CHANGE_APPLY] = "apply",
        [SRV_CHANGE_ROLLBACK] = "rollback",
        [SRV_CHANGE_ASSIGN] = "assign",
        [SRV_CHANGE_DELETE] = "delete",
    };
    const srv_change *change = &self->change;
    /* Replicas race to assign hosts as a matter of course, and the losers are nobody's refusal. */
    if (!self->stored && (!self->failed || change->dry_run || !change->peer))
        return;
    srv_audit(
        &(srv_audit_event){
            .action = actions[change->kind],
            .job = change->job,
            .caller = change->updated_by,
            .peer = change->peer,
            .revision = self->stored && self->draft.snapshot ? self->draft.number : 0,
            .comment = change->comment,
            .forced = self->stored && self->disturbs.size,
        },
        self->stored ? NULL : &self->error);
}

static void finish(pending *self) {
    srv_jobs *jobs = self->jobs;
    topo_map_removes(&jobs->changing, self->change.job);
    if (!topo_list_empty(&self->queue)) {
        pending *next = TOPO_CONTAINER_OF(self->queue.next, pending, queue);
        topo_list_remove(&self->queue);
        /* The slot just freed is there for it, so this cannot fail. */
        if (topo_map_puts(&jobs->changing, next->change.job, next))
            topo_mailbox_post(&jobs->runtime->mailbox, &next->message, on_first_in_queue);
    }
    jobs->change_count--;
    audit(self);
    self->result.snapshot = self->draft.snapshot;
    self->result.disturbs = topo_buf_text(&self->disturbs);
    self->changed(self->arg, self->failed ? NULL : &self->result,
                  self->failed ? &self->error : NULL);
    srv_draft_fini(&self->draft);
    topo_buf_fini(&self->disturbs);
    free(self);
}

/* `error` may be the change's own. */
static void fail(pending *self, const topo_error *error) {
    if (error != &self->error)
        self->error = *error;
    self->failed = true;
    finish(self);
}

static void on_broadcast_done(srv_broadcast *broadcast) {
    finish(TOPO_CONTAINER_OF(broadcast, pending, broadcast));
}

/* Even a change that stored nothing waits for the loops: its reply vouches for a revision that the
 * feed may only just have brought. */
static void succeed(pending *self, bool changed) {
    self->result.changed = changed;
    srv_broadcast_start(&self->broadcast, self->jobs->runtime, NULL, on_broadcast_done);
}

/* ---- Committing ---- */

static void try_again(pending *self) {
    if (++self->attempts < ATTEMPTS) {
        attempt(self);
        return;
    }
    topo_error_set(&self->error, TOPO_ABORTED, "%d other changes to job %s came first; try again",
                   ATTEMPTS, self->change.job);
    fail(self, &self->error);
}

static void on_committed(srv_commit *commit, const topo_error *error) {
    pending *self = TOPO_CONTAINER_OF(commit, pending, commit);
    if (self->draft.snapshot)
        srv_registry_withdraw(self->jobs->registry, self->draft.snapshot);
    self->stored = !error;
    self->jobs->creating_count -= self->creates;
    if (self->stored && self->change.kind == SRV_CHANGE_DELETE)
        srv_names_trim(self->jobs);
    if (!error)
        succeed(self, true);
    else if (error->code == TOPO_ABORTED)
        try_again(self);
    else
        fail(self, error);
}

static void commit(pending *self) {
    srv_jobs *jobs = self->jobs;
    const srv_change *change = &self->change;
    srv_transaction transaction;
    srv_transaction_init(&transaction, jobs->registry, change->job);
    if (change->kind == SRV_CHANGE_DELETE) {
        srv_transaction_delete(&transaction, srv_registry_find(jobs->registry, change->job),
                               change->request_id);
    } else {
        srv_transaction_put_revision(&transaction, self->draft.number, &self->draft.record);
        srv_transaction_advance(&transaction, self->draft.number, jobs->limits.keep_revisions,
                                &jobs->hooks);
    }
    if (srv_transaction_seal(&transaction, &self->error)) {
        if (self->draft.snapshot)
            srv_registry_expect(jobs->registry, self->draft.snapshot);
        jobs->creating_count += self->creates;
        srv_commit_start(&self->commit, jobs->storage, &transaction.txn, on_committed);
    } else {
        fail(self, &self->error);
    }
    srv_transaction_fini(&transaction);
}

static bool check_disturbance(pending *self, topo_error *error) {
    const srv_change *change = &self->change;
    const srv_job_hooks *hooks = &self->jobs->hooks;
    const topo_job *next = self->draft.snapshot ? self->draft.snapshot->job : NULL;
    if (change->kind == SRV_CHANGE_ASSIGN ||
        !hooks->in_use(hooks->arg, change->job, next, &self->disturbs) || change->force ||
        change->dry_run)
        return true;
    return topo_fail(error, TOPO_FAILED_PRECONDITION,
                     "%s job %s would disturb its workers: %s; use --force to go ahead",
                     change->kind == SRV_CHANGE_DELETE ? "deleting" : "changing", change->job,
                     topo_buf_text(&self->disturbs));
}

static void commit_if_allowed(pending *self) {
    if ((self->creates && !srv_names_check_room(self->jobs, self->change.job, &self->error)) ||
        !check_disturbance(self, &self->error))
        fail(self, &self->error);
    else if (self->change.dry_run)
        succeed(self, true);
    else
        commit(self);
}

/* ---- Drafting ---- */

static uint64_t head_version(const pending *self) {
    const srv_job *job = srv_registry_find_name(self->jobs->registry, self->change.job);
    return job ? job->head_version : 0;
}

static uint64_t next_number(const pending *self) {
    return srv_names_last_revision(self->jobs->registry, self->change.job) + 1;
}

static void draft_in_pool(uv_work_t *work) {
    pending *self = TOPO_CONTAINER_OF(work, pending, work);
    self->failed = !srv_draft_make(&self->draft, &self->error);
}

static void on_drafted(uv_work_t *work, int status) {
    (void)status;
    pending *self = TOPO_CONTAINER_OF(work, pending, work);
    if (self->failed) {
        fail(self, &self->error);
    } else if (head_version(self) != self->head_version ||
               next_number(self) != self->draft.number) {
        try_again(self);
    } else if (self->draft.snapshot == self->draft.previous) {
        succeed(self, false);
    } else {
        if (self->change.dry_run && self->draft.previous)
            self->result.movement = &self->draft.movement;
        commit_if_allowed(self);
    }
}

static void start_draft(pending *self) {
    uv_queue_work(&self->jobs->runtime->uv, &self->work, draft_in_pool, on_drafted);
}

static void on_previous_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *error) {
    pending *self = TOPO_CONTAINER_OF(load, pending, load);
    self->draft.previous = srv_snapshot_ref(snapshot);
    if (snapshot)
        start_draft(self);
    else
        fail(self, error);
}

/* ---- Deciding ---- */

static void on_repeat_loaded(srv_load *load, srv_snapshot *snapshot, const topo_error *error) {
    pending *self = TOPO_CONTAINER_OF(load, pending, load);
    if (!snapshot) {
        fail(self, error);
        return;
    }
    self->draft.snapshot = srv_snapshot_ref(snapshot);
    if (self->change.spec && !srv_revision_has_spec(snapshot->revision, self->change.spec))
        self->result.warning = "this request_id has already made this revision, from another spec; "
                               "nothing was applied. Use a new request_id for each change";
    succeed(self, true);
}

static bool repeats_a_delete(const srv_change *change, const srv_job *job) {
    for (size_t i = 0; i < job->head->n_delete_request_ids; i++)
        if (strcmp(job->head->delete_request_ids[i], change->request_id) == 0)
            return true;
    return false;
}

static bool check_preconditions(const srv_change *change, const srv_registry *registry,
                                topo_error *error) {
    const srv_revision *newest = srv_registry_revision(registry, change->job, 0, error);
    if (change->create_only && newest)
        return topo_fail(error, TOPO_ALREADY_EXISTS,
                         "job %s already exists, at revision %" PRIu64
                         "; choose another name, or replace it without create_only",
                         change->job, newest->number);
    if (change->expected_revision && !newest)
        return topo_fail(error, TOPO_ABORTED,
                         "expected revision %" PRIu64 " of job %s, but there is no such job",
                         change->expected_revision, change->job);
    if (change->expected_revision && change->expected_revision != newest->number)
        return topo_fail(error, TOPO_ABORTED,
                         "expected revision %" PRIu64 " of job %s, but its newest is %" PRIu64
                         "; read it again, and retry",
                         change->expected_revision, change->job, newest->number);
    return newest || change->kind == SRV_CHANGE_APPLY;
}

static bool choose_source(pending *self, topo_error *error) {
    const srv_change *change = &self->change;
    if (change->kind != SRV_CHANGE_ROLLBACK && change->kind != SRV_CHANGE_ASSIGN)
        return true;
    uint64_t number = change->kind == SRV_CHANGE_ROLLBACK ? change->source_revision : 0;
    self->draft.source =
        srv_revision_ref(srv_registry_revision(self->jobs->registry, change->job, number, error));
    return self->draft.source;
}

static void attempt(pending *self) {
    const srv_change *change = &self->change;
    srv_registry *registry = self->jobs->registry;
    const srv_job *job = srv_registry_find_name(registry, change->job);
    bool deleting = change->kind == SRV_CHANGE_DELETE;
    srv_draft_fini(&self->draft);
    topo_buf_fini(&self->disturbs);
    self->draft = (srv_draft){.change = change, .number = next_number(self)};
    self->creates = !srv_registry_find(registry, change->job);
    self->head_version = head_version(self);

    const srv_revision *made = job && !deleting ? srv_job_made_by(job, change->request_id) : NULL;
    if (made)
        srv_registry_load(registry, &self->load, change->job, made->number, on_repeat_loaded);
    else if (job && deleting && repeats_a_delete(change, job))
        succeed(self, true);
    else if (!check_preconditions(change, registry, &self->error) ||
             !choose_source(self, &self->error))
        fail(self, &self->error);
    else if (deleting)
        commit_if_allowed(self);
    else if (job && job->revision_count)
        srv_registry_load(registry, &self->load, change->job, 0, on_previous_loaded);
    else
        start_draft(self);
}

static void on_synced(srv_sync *sync, const topo_error *error) {
    pending *self = TOPO_CONTAINER_OF(sync, pending, sync);
    if (error)
        fail(self, error);
    else
        attempt(self);
}

static void on_first_in_queue(topo_message *message) {
    pending *self = TOPO_CONTAINER_OF(message, pending, message);
    srv_sync_start(&self->sync, self->jobs->storage, on_synced);
}

/* ---- Submitting ---- */

static bool check_length(const char *field, const char *text, size_t limit, topo_error *error) {
    return !text || strlen(text) <= limit ||
           topo_fail(error, TOPO_INVALID_ARGUMENT,
                     "%s has %zu bytes, and the limit is %zu; shorten it", field, strlen(text),
                     limit);
}

/* Every revision has a request id, which also tells one job's history from another's. */
static bool ensure_request_id(pending *self, topo_error *error) {
    if (self->change.request_id && *self->change.request_id)
        return true;
    if (!topo_random_id(self->made_up_id, error))
        return false;
    self->change.request_id = self->made_up_id;
    return true;
}

static bool join_queue(pending *self, topo_error *error) {
    srv_jobs *jobs = self->jobs;
    pending *first = topo_map_gets(&jobs->changing, self->change.job);
    topo_list_init(&self->queue);
    if (first)
        topo_list_append(&first->queue, &self->queue);
    else if (topo_map_puts(&jobs->changing, self->change.job, self))
        topo_mailbox_post(&jobs->runtime->mailbox, &self->message, on_first_in_queue);
    else
        return topo_fail_memory(error);
    jobs->change_count++;
    return true;
}

bool srv_change_submit(srv_jobs *jobs, const srv_change *change, srv_changed_fn changed, void *arg,
                       topo_error *error) {
    if (!check_length("comment", change->comment, COMMENT_MAX, error) ||
        !check_length("request_id", change->request_id, REQUEST_ID_MAX, error))
        return false;
    if (jobs->change_count >= jobs->limits.max_pending_changes)
        return topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                         "%zu changes are in progress, which is the limit; "
                         "try again shortly, or raise --max-pending-changes",
                         jobs->change_count);
    pending *self = calloc(1, sizeof *self);
    if (!self)
        return topo_fail_memory(error);
    self->jobs = jobs;
    self->change = *change;
    self->changed = changed;
    self->arg = arg;
    if (ensure_request_id(self, error) && join_queue(self, error))
        return true;
    free(self);
    return false;
}
