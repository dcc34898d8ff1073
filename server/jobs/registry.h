/* The registry: every job and its kept revisions, on the coordinator.
 *
 * It changes only when the store's feed says so. It then compiles each job's newest revision off
 * the loop, and sends the worker loops a new view. To change a job, see change.h.
 */
#pragma once

#include "server/jobs/jobs.h"
#include "server/jobs/snapshot.h"

/* Read it, and keep no pointer to it past the current callback. */
typedef struct {
    const char *name;
    uint64_t head_version; /* of the key from srv_head_key, for a compare */
    const Topod__Store__V1__JobHead *head;
    srv_revision **revisions; /* ascending */
    size_t revision_count;    /* 0 if the job is deleted */
} srv_job;

TOPO_MUST_USE srv_registry *srv_registry_new(srv_jobs *jobs);

/* Once the loops have stopped and nothing is being compiled. Takes NULL. */
void srv_registry_free(srv_registry *registry);

/* Takes a batch of the feed. Keys other than its own are ignored. */
TOPO_MUST_USE bool srv_registry_feed(srv_registry *registry, const store_batch *batch,
                                     topo_error *error);

/* NULL if there is no such job, or it is deleted. */
const srv_job *srv_registry_find(const srv_registry *registry, const char *name);

/* The same, but a deleted job is found too. */
const srv_job *srv_registry_find_name(const srv_registry *registry, const char *name);

/* Whether `job` is what is left of a deleted one. */
bool srv_job_is_deleted(const srv_job *job);

typedef struct {
    size_t live, deleted;
} srv_job_counts;

srv_job_counts srv_registry_count(const srv_registry *registry);

/* The jobs in name order, as an array in `arena`. With the deleted ones, SRV_OTHER_NAMES comes
 * last, so that a backup restores it only after the jobs whose numbers it would shift. NULL without
 * memory. */
TOPO_MUST_USE const srv_job **srv_registry_list(const srv_registry *registry, bool deleted_too,
                                                topo_arena *arena, size_t *count);

/* A kept revision, the newest for 0. Otherwise NOT_FOUND, saying which are kept. */
srv_revision *srv_registry_revision(const srv_registry *registry, const char *name, uint64_t number,
                                    topo_error *error);

/* The kept revision that a request made, or NULL. */
srv_revision *srv_job_made_by(const srv_job *job, const char *request_id);

/* The newest revision's snapshot, borrowed. NULL if there is no such job, or it is not compiled
 * yet; the `changed` hook says when it is. */
srv_snapshot *srv_registry_newest(const srv_registry *registry, const char *name);

typedef struct srv_load srv_load;

/* One of `snapshot` and `error` is NULL. Both are borrowed. */
typedef void (*srv_loaded_fn)(srv_load *load, srv_snapshot *snapshot, const topo_error *error);

/* Embed it in what is waiting. */
struct srv_load {
    topo_list link;
    srv_loaded_fn loaded;
};

/* Calls `loaded` exactly once, perhaps at once, with a revision's snapshot (the newest for 0),
 * compiling it if need be. */
void srv_registry_load(srv_registry *registry, srv_load *load, const char *name, uint64_t number,
                       srv_loaded_fn loaded);

/* Says that this replica is about to store `snapshot`, which saves compiling it again when it comes
 * back through the feed. Withdraw it once the commit has ended. */
void srv_registry_expect(srv_registry *registry, srv_snapshot *snapshot);
void srv_registry_withdraw(srv_registry *registry, srv_snapshot *snapshot);
