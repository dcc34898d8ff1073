/* The jobs: what the registry, the changes and the loops' views share.
 *
 *   change.h --commit--> store --feed--> registry.h --broadcast--> view.h
 */
#pragma once

#include "base/buf.h"
#include "base/map.h"
#include "server/jobs/storage.h"
#include "topology/job.h"

typedef struct srv_registry srv_registry;

/* All that jobs know of their hosts. Each runs on the coordinator. */
typedef struct {
    /* `job` has a new newest snapshot, or is deleted. For each job at start-up too. */
    void (*changed)(void *arg, const char *job);
    /* If making `job` into `next`, or deleting it for NULL, would disturb workers, appends how, and
     * returns true. */
    bool (*in_use)(void *arg, const char *job, const topo_job *next, topo_buf *out);
    /* Whether a revision of `job` must be kept however old it is. */
    bool (*pins)(void *arg, const char *job, uint64_t revision);
    void *arg;
} srv_job_hooks;

/* As the flags of the same names. */
typedef struct {
    uint64_t keep_revisions, keep_deleted_jobs, max_jobs, max_pending_changes, max_restore_bytes;
} srv_job_limits;

/* What one loop knows of the jobs. See view.h. */
typedef struct {
    topo_map by_name; /* of srv_view */
    topo_map waiting; /* job name -> those who wait for it */
} srv_views;

typedef struct {
    /* Any thread may use these. */
    srv_runtime *runtime;
    srv_storage *storage;
    srv_job_limits limits;
    srv_views *views;            /* one for each loop, and that loop's alone */
    atomic_size_t restore_bytes; /* that restores hold until they are complete */

    /* The coordinator's alone. */
    srv_job_hooks hooks; /* set them before the store's first batch */
    srv_registry *registry;
    topo_map changing; /* job name -> the first of its queue of changes */
    size_t change_count;
    size_t creating_count; /* new jobs that are being stored */
    srv_commit forgetting;
    bool is_forgetting;
} srv_jobs;

/* Call fini even if it fails: once the runtime has settled, and before that is gone. */
TOPO_MUST_USE bool srv_jobs_init(srv_jobs *jobs, srv_runtime *runtime, srv_storage *storage,
                                 const srv_job_limits *limits, topo_error *error);
void srv_jobs_fini(srv_jobs *jobs);
