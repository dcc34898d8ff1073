#include "server/jobs/names.h"

#include <stdlib.h>

#include "server/jobs/records.h"
#include "server/jobs/transaction.h"

/* A tenth more than need be are forgotten, so that few deletes cost a second commit. */
#define SLACK_DIVISOR 10

uint64_t srv_names_last_revision(const srv_registry *registry, const char *name) {
    const srv_job *job = srv_registry_find_name(registry, name);
    if (!job)
        job = srv_registry_find_name(registry, SRV_OTHER_NAMES);
    return job ? job->head->last_revision : 0;
}

bool srv_names_check_room(const srv_jobs *jobs, const char *name, topo_error *error) {
    size_t count = srv_registry_count(jobs->registry).live + jobs->creating_count;
    return count < jobs->limits.max_jobs ||
           topo_fail(error, TOPO_RESOURCE_EXHAUSTED,
                     "cannot add job %s: the daemon has %zu, which is its limit; delete those "
                     "that are over (`topoctl list`), or raise --max-jobs",
                     name, count);
}

static int oldest_first(const void *a, const void *b) {
    uint64_t first = (*(const srv_job *const *)a)->head_version;
    uint64_t second = (*(const srv_job *const *)b)->head_version;
    return (first > second) - (first < second);
}

static void forget_oldest(srv_transaction *transaction, const srv_registry *registry, size_t most) {
    size_t count;
    const srv_job **all = srv_registry_list(registry, true, &transaction->arena, &count);
    if (!all)
        return;
    qsort(all, count, sizeof *all, oldest_first);
    for (size_t i = 0; i < count && most > 0; i++) {
        if (srv_job_is_deleted(all[i])) {
            srv_transaction_forget(transaction, all[i]);
            most--;
        }
    }
}

/* After any other failure, the next delete tries again. */
static void on_forgotten(srv_commit *commit, const topo_error *error) {
    srv_jobs *jobs = TOPO_CONTAINER_OF(commit, srv_jobs, forgetting);
    jobs->is_forgetting = false;
    if (!error || error->code == TOPO_ABORTED)
        srv_names_trim(jobs);
}

void srv_names_trim(srv_jobs *jobs) {
    size_t deleted = srv_registry_count(jobs->registry).deleted;
    uint64_t keep = jobs->limits.keep_deleted_jobs;
    if (jobs->is_forgetting || deleted <= keep)
        return;
    srv_transaction transaction;
    srv_transaction_init(&transaction, jobs->registry, SRV_OTHER_NAMES);
    forget_oldest(&transaction, jobs->registry,
                  TOPO_MIN(deleted - keep + keep / SLACK_DIVISOR, STORE_TXN_MAX - 1));
    if (srv_transaction_seal(&transaction, NULL)) {
        jobs->is_forgetting = true;
        srv_commit_start(&jobs->forgetting, jobs->storage, &transaction.txn, on_forgotten);
    }
    srv_transaction_fini(&transaction);
}
